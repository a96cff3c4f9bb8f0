//! A subscription's batches as [`Data`] messages.
//!
//! Both ends know the flow, so no name, field or origin that its definition holds is sent again.

use std::io::Read;

use fogcep_engine::columns::{Batch, Events, Malformed, Origin};
use fogcep_language::Time;
use fogcep_plan::Flow;
use fogcep_plan::versioned::{self, DecodeError};
use prost::encoding::{decode_varint, encode_varint};

use crate::{Data, Slice};

/// Below this, zstd's frame costs more than it saves.
const COMPRESS_FROM_BYTES: usize = 128;
/// A message holds at most this much of a batch.
const PART_BYTES: usize = 1 << 20;
/// The most that one batch may take, before or after compression. A batch holds whole instants.
pub const MAX_BATCH_BYTES: usize = 256 << 20;

/// [`Data`] that no sound child sends.
#[derive(Debug, thiserror::Error)]
pub enum BadData {
    /// It cannot be decoded.
    #[error("its events are malformed")]
    Malformed,
    /// Its gaps cannot be decoded.
    #[error("its gaps cannot be read: {0}")]
    Gaps(#[from] DecodeError),
    /// It breaks the order that progress promises.
    #[error("its events or its progress are out of order")]
    OutOfOrder,
    /// It was not allowed.
    #[error("it sent more than its credit")]
    BeyondCredit,
    /// It passes the limit.
    #[error("a batch is larger than {} MiB", MAX_BATCH_BYTES >> 20)]
    TooLarge,
}

impl From<Malformed> for BadData {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// What both ends of a subscription know.
struct Shared {
    /// Empty, and sorted by name.
    streams: Vec<Events>,
    origins: Vec<Origin>,
    position: Time,
}

impl Shared {
    fn new(flow: &Flow, from: Time) -> Self {
        let mut sources = flow.sources();
        let mut origins: Vec<_> = sources.iter().map(|source| Origin::new(&source.node)).collect();
        origins.sort();
        origins.dedup();
        sources.sort_by_key(|source| &source.stream);
        sources.dedup_by_key(|source| &source.stream);
        let streams = sources.iter().map(|s| Events::new(s.stream.clone(), s.fields.clone()));
        Self { streams: streams.collect(), origins, position: from }
    }
}

/// The sending end of a subscription.
pub struct Encoder {
    shared: Shared,
    subscription: u64,
}

impl Encoder {
    /// For that flow from that position.
    pub fn new(subscription: u64, flow: &Flow, from: Time) -> Self {
        Self { shared: Shared::new(flow, from), subscription }
    }

    /// The messages that carry the flow's next slice.
    pub fn encode(&mut self, slice: &Slice) -> Vec<Data> {
        let Shared { streams, origins, position } = &mut self.shared;
        let mut bytes = Vec::new();
        for events in slice.batch.streams.iter().filter(|events| !events.is_empty()) {
            let number = streams.partition_point(|stream| stream.stream < events.stream);
            encode_varint(number as u64, &mut bytes);
            events.pack(origins, &mut bytes);
        }
        let smaller = compress(&bytes);
        let compressed = smaller.is_some();
        let bytes = smaller.unwrap_or(bytes);

        let subscription = self.subscription;
        let part =
            |part: &[u8]| Data { subscription, events: part.into(), more: true, ..Data::default() };
        let mut messages: Vec<Data> = bytes.chunks(PART_BYTES).map(part).collect();
        let events = messages.pop().map(|last| last.events).unwrap_or_default();
        let advance = slice.batch.until.micros().wrapping_sub(position.micros());
        let gaps = if slice.gaps.is_empty() { Vec::new() } else { versioned::encode(&slice.gaps) };
        messages.push(Data { subscription, advance, events, compressed, more: false, gaps });
        *position = slice.batch.until;
        messages
    }
}

fn compress(bytes: &[u8]) -> Option<Vec<u8>> {
    if bytes.len() < COMPRESS_FROM_BYTES {
        return None;
    }
    zstd::bulk::compress(bytes, 1).ok().filter(|smaller| smaller.len() < bytes.len())
}

/// The receiving end of a subscription.
pub struct Decoder {
    shared: Shared,
    parts: Vec<u8>,
}

impl Decoder {
    /// For that flow from that position.
    pub fn new(flow: &Flow, from: Time) -> Self {
        Self { shared: Shared::new(flow, from), parts: Vec::new() }
    }

    /// The slice that this message completes, if it does.
    pub fn decode(&mut self, mut data: Data) -> Result<Option<Slice>, BadData> {
        self.parts.append(&mut data.events);
        if self.parts.len() > MAX_BATCH_BYTES {
            return Err(BadData::TooLarge);
        } else if data.more {
            return Ok(None);
        }
        let bytes = std::mem::take(&mut self.parts);
        let bytes = if data.compressed { decompress(&bytes)? } else { bytes };

        let Shared { streams, origins, position } = &mut self.shared;
        let mut batch =
            Batch::empty(Time::from_micros(position.micros().wrapping_add(data.advance)));
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let number = decode_varint(&mut rest).map_err(|_| BadData::Malformed)?;
            let stream = streams.get(number as usize).ok_or(BadData::Malformed)?;
            batch.streams.push(stream.clone().unpack(origins, &mut rest)?);
        }
        let sorted = |events: &Events| (0..events.len()).is_sorted_by_key(|row| events.id(row));
        let in_order = batch.until >= *position
            && batch.streams.is_sorted_by(|a, b| a.stream < b.stream)
            && batch.streams.iter().all(sorted)
            && batch.last_time().is_none_or(|last| last < batch.until);
        if !in_order {
            return Err(BadData::OutOfOrder);
        }
        *position = batch.until;
        let gaps = if data.gaps.is_empty() { Vec::new() } else { versioned::decode(&data.gaps)? };
        Ok(Some(Slice { batch, gaps }))
    }
}

fn decompress(bytes: &[u8]) -> Result<Vec<u8>, BadData> {
    let mut plain = Vec::new();
    let read = zstd::Decoder::with_buffer(bytes)
        .and_then(|decoder| decoder.take(MAX_BATCH_BYTES as u64 + 1).read_to_end(&mut plain));
    match read {
        Ok(..=MAX_BATCH_BYTES) => Ok(plain),
        Ok(_) => Err(BadData::TooLarge),
        Err(_) => Err(BadData::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use fogcep_engine::columns::EventId;
    use fogcep_language::{Field, Type};
    use fogcep_plan::{DiskId, Gap, Source};
    use prost::Message;

    use super::*;

    fn source() -> Source {
        let fields = [Field { name: "v".into(), ty: Type::Int }].into();
        Source::whole("gateway".into(), DiskId(1), "s".into(), fields)
    }

    fn slice(values: impl Iterator<Item = i64>, second: i64) -> Slice {
        let mut events = Events::new("s".into(), source().fields);
        let (time, origin) = (Time::from_seconds(second), Origin::new("gateway"));
        for (ordinal, value) in (0..).zip(values) {
            events.push(EventId { time, origin, ordinal }, &[value.into()]);
        }
        let mut batch = Batch::empty(Time::from_seconds(second + 1));
        batch.add(events);
        batch.into()
    }

    fn ends() -> (Encoder, Decoder) {
        let flow = Flow::Source(source().into());
        (Encoder::new(1, &flow, Time::MIN), Decoder::new(&flow, Time::MIN))
    }

    #[test]
    fn slices_of_any_size_arrive_whole() {
        let (mut encoder, mut decoder) = ends();
        let noise =
            (0..200_000u64).map(|n| n.wrapping_mul(n).wrapping_mul(0x9E37_79B9_7F4A_7C15) as i64);
        let gap =
            Gap { node: "gateway".into(), stream: "s".into(), from: Time::MIN, until: Time::MAX };
        let last = Slice { batch: Batch::empty(Time::MAX), gaps: vec![gap] };
        for (sent, parts) in
            [(slice(0..1, 1), 1), (slice(0..999, 2), 1), (slice(noise, 3), 3), (last, 1)]
        {
            let messages = encoder.encode(&sent);
            assert_eq!(messages.len(), parts);
            let received = messages.into_iter().filter_map(|data| decoder.decode(data).unwrap());
            assert_eq!(received.collect::<Vec<_>>(), [sent]);
        }
    }

    #[test]
    fn progress_alone_takes_a_few_bytes() {
        let (mut encoder, _) = ends();
        encoder.encode(&slice(0..0, 1_400_000_000));
        assert_eq!(encoder.encode(&slice(0..0, 1_400_000_060))[0].encoded_len(), 7);
    }

    #[test]
    fn progress_that_goes_back_or_overtakes_nothing_is_refused() {
        let (mut encoder, mut decoder) = ends();
        decoder.decode(encoder.encode(&slice(0..1, 5)).remove(0)).unwrap();
        let back = Data { advance: -1, ..Data::default() };
        let ahead = Data { advance: 0, ..encoder.encode(&slice(0..1, 9)).remove(0) };
        for data in [back, ahead] {
            assert!(matches!(decoder.decode(data), Err(BadData::OutOfOrder)));
        }
    }
}
