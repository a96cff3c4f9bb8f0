//! Encodes any batch as packed columns, which is how a busy link sends events.
//!
//! The watermark comes first, then the length of the gaps and their `Gaps` message, and then each
//! stream's number and its packed events. Results come last, as `ResultBatches` after the
//! number that follows the last stream's.

use std::io::Read;

use fogcep_model::columns::{Batch, Events};
use fogcep_model::{Malformed, Time};
use fogcep_proto::results::{ResultBatch, ResultBatches};
use fogcep_proto::{Message, Stored};
use prost::encoding::{decode_varint, encode_varint};

use super::{BadData, Layout, MAX_BATCH_BYTES, read_time, write_time};
use crate::codec::FlowBatch;

/// Below this, zstd's frame costs more than it saves.
const COMPRESS_FROM_BYTES: usize = 128;
/// A value may pack into less than a byte, so the limit on bytes does not bound their memory.
pub(super) const MAX_VALUES: usize = 1 << 28;

/// Writes a batch whose watermark advances from `position` to `until`, with its results in that form.
pub(super) fn write(
    next: &FlowBatch,
    results: Vec<ResultBatch>,
    (position, until): (Time, Time),
    layout: &Layout,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_time(until, position, &mut bytes);
    let gaps = next.gaps.to_bytes();
    encode_varint(gaps.len() as u64, &mut bytes);
    bytes.extend(gaps);
    for events in next.batch.streams.iter().filter(|events| !events.is_empty()) {
        encode_varint(layout.number(events) as u64, &mut bytes);
        events.pack(&layout.origins, &mut bytes);
    }
    if !results.is_empty() {
        encode_varint(layout.streams.len() as u64, &mut bytes);
        bytes.extend(ResultBatches { batches: results }.encode_to_vec());
    }
    bytes
}

pub(super) fn read(
    mut bytes: &[u8],
    position: Time,
    layout: &Layout,
) -> Result<FlowBatch, BadData> {
    let size = |bytes: &mut &[u8]| {
        decode_varint(bytes).ok().and_then(|size| usize::try_from(size).ok()).ok_or(Malformed)
    };
    let mut batch = Batch::empty(read_time(position, &mut bytes)?);
    let length = size(&mut bytes)?;
    let gaps = Stored::from_bytes(bytes.split_off(..length).ok_or(Malformed)?)?;
    let mut room = MAX_VALUES;
    while !bytes.is_empty() {
        let number = size(&mut bytes)?;
        if number == layout.streams.len() {
            let results = ResultBatches::decode(bytes).map_err(|_| Malformed)?.batches;
            return Ok(FlowBatch { batch, gaps, results });
        }
        let Events { stream, fields, .. } = layout.streams.get(number).ok_or(Malformed)?;
        if batch.streams.last().is_some_and(|last| last.stream >= *stream) {
            return Err(BadData::OutOfOrder);
        }
        // An event's id takes as much as three values.
        let values = Events::packed_len(bytes)?.saturating_mul(fields.len() + 3);
        room = room.checked_sub(values).ok_or(BadData::TooLarge)?;
        let empty = Events::new(stream.clone(), fields.clone());
        batch.streams.push(empty.unpack(&layout.origins, &mut bytes)?);
    }
    Ok(FlowBatch { gaps, ..batch.into() })
}

/// Returns `None` if compression saves nothing.
pub(super) fn compress(bytes: &[u8]) -> Option<Vec<u8>> {
    if bytes.len() < COMPRESS_FROM_BYTES {
        return None;
    }
    zstd::bulk::compress(bytes, 1).ok().filter(|smaller| smaller.len() < bytes.len())
}

pub(super) fn decompress(bytes: &[u8]) -> Result<Vec<u8>, BadData> {
    let mut plain = Vec::new();
    let read = zstd::Decoder::with_buffer(bytes)
        .and_then(|decoder| decoder.take(MAX_BATCH_BYTES as u64 + 1).read_to_end(&mut plain));
    match read {
        Ok(..=MAX_BATCH_BYTES) => Ok(plain),
        Ok(_) => Err(BadData::TooLarge),
        Err(_) => Err(BadData::Malformed),
    }
}

#[test]
fn a_batch_that_claims_too_many_values_is_refused_unread() {
    let layout = Layout::new(vec![Events::new("s".into(), [].into())], Vec::new());
    let mut bytes =
        write(&Batch::empty(Time::MAX).into(), Vec::new(), (Time::MIN, Time::MAX), &layout);
    [0, MAX_VALUES as u64].into_iter().for_each(|number| encode_varint(number, &mut bytes));
    assert!(matches!(read(&bytes, Time::MIN, &layout), Err(BadData::TooLarge)));
}
