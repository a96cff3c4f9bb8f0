//! Converts a segment. What was damaged stays lost, and the journal reports it as a gap.

use std::error::Error as StdError;

use fogcep_proto::journal::{Contents, EventChunk, ResultChunk};
use fogcep_proto::results::ResultBatches;
use fogcep_proto::values::Events;
use fogcep_proto::{Malformed, Message};
use fogcep_store::Error;

use super::files::{Files, HEADER_BYTES, JournalId};
use super::results;
use crate::v1::{self, blob, get, records};

/// The journal's own.
const COMPRESSION_LEVEL: i32 = 1;

records! {
    Contents { written, event_chunks }
    // Version 1 had the segment's number before the offset.
    EventChunk { stream, from, until, offset: |bytes| get::<(u64, _)>(bytes).map(|it| it.1) }
}

pub(super) fn is_segment(file: &str) -> bool {
    file.strip_suffix(".segment").is_some_and(|number| number.parse::<u64>().is_ok())
}

/// Replaces a segment of version 1. Like version 1, this reads on past a damaged header.
pub(super) fn upgrade(files: &mut Files, file: &str, id: JournalId) -> Result<(), Error> {
    if files.header(file)?.is_some_and(|header| header.version > 1) {
        return Ok(());
    }
    let (mut head, mut chunks_start) = (id.header(), HEADER_BYTES);
    let Some(list) = files.frame(file, id, &mut chunks_start)? else {
        // The journal finds the same damage under the new header, and reports it.
        let damaged = files.rest(file, HEADER_BYTES)?;
        return files.replace(file, &[&head, &damaged]);
    };
    let old: Contents = v1::decode(&list).map_err(Error::unreadable(file))?;

    let (mut contents, mut body) =
        (Contents { written: old.written, ..Contents::default() }, vec![]);
    for chunk in old.event_chunks {
        let Some(old_offset) = chunk.offset else {
            contents.event_chunks.extend((chunk.stream != results::STREAM).then_some(chunk));
            continue;
        };
        let Some(payload) = files.frame(file, id, &mut (chunks_start + u64::from(old_offset)))?
        else {
            let stream = chunk.stream;
            tracing::error!(file, stream, "a chunk is damaged; its events are reported as a gap");
            continue;
        };
        let converted = convert_chunk(chunk, &payload, body.len() as u32, &mut contents);
        id.push_frame(&converted.map_err(Error::unreadable(file))?, &mut body);
    }
    id.push_frame(&contents.encode_to_vec(), &mut head);
    files.replace(file, &[&head, &body])
}

/// Lists the chunk in `contents` at that offset, and gives its new payload.
fn convert_chunk(
    chunk: EventChunk,
    mut payload: &[u8],
    offset: u32,
    contents: &mut Contents,
) -> Result<Vec<u8>, Box<dyn StdError>> {
    let events: Events = v1::decode(&zstd::decode_all(blob::<&[u8]>(&mut payload)?)?)?;
    let message = if chunk.stream == results::STREAM {
        // The chunk's `until` will not do: it is the last cursor of the batch after the chunk.
        let batches = results::batches(events)?;
        let last = batches.last().ok_or(Malformed)?;
        let last_cursor = last.cursor.saturating_add(last.ids.len() as u64).saturating_sub(1);
        contents.result_chunks.push(ResultChunk { last_cursor, offset });
        ResultBatches { batches }.encode_to_vec()
    } else {
        contents.event_chunks.push(EventChunk { offset: Some(offset), ..chunk });
        events.encode_to_vec()
    };
    Ok(zstd::bulk::compress(&message, COMPRESSION_LEVEL)?)
}

#[cfg(test)]
mod tests {
    use fogcep_model::columns::{EventId, Events, Origin};
    use fogcep_model::{Canonical, Field, Time, Type, Value};

    use super::*;

    /// One event of that stream, in version 1's bytes.
    fn one_event(stream: &str, time: i64, value: Value) -> Vec<u8> {
        let mut events =
            Events::new(stream.into(), [Field { name: "x".into(), ty: Type::Bytes }].into());
        let id = EventId { time: Time::from_micros(time), origin: Origin::default(), ordinal: 0 };
        events.push(id, &[value]);
        let mut packed = Vec::new();
        events.pack(&[], &mut packed);
        (stream, events.fields, packed).canonical()
    }

    #[test]
    fn a_chunk_of_results_ends_at_its_own_last_cursor() {
        // The chunk holds result 7, and the batch after it holds results 8 to 12.
        let (head, tail) =
            ((1_u8, 7_u64, "r", 1_u64), (vec![9_u128], 0_u8, false, 0_u8, 0_u8, 0_u8));
        let batch = [head.canonical(), one_event("r", 0, Value::Null), tail.canonical()].concat();
        let events = one_event(results::STREAM, 7, Value::Bytes(batch.into()));
        let payload = zstd::bulk::compress(&events, 1).unwrap().canonical();
        let chunk =
            EventChunk { stream: results::STREAM.into(), from: 7, until: 12, offset: Some(0) };
        let mut contents = Contents::default();
        convert_chunk(chunk, &payload, 0, &mut contents).unwrap();
        assert_eq!(contents.result_chunks, [ResultChunk { last_cursor: 7, offset: 0 }]);
    }
}
