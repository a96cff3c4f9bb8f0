//! The newest batches of the result log, which are in memory and in the log but not yet in a segment.

use fogcep_model::columns::Cursor;
use fogcep_proto::Message;
use fogcep_proto::results::{ResultBatch, ResultBatches};

/// A segment's chunk of results is about this large. A read of one result decodes its whole chunk.
const CHUNK_BYTES: usize = 64 << 10;

pub(super) fn last_cursor(batch: &ResultBatch) -> Cursor {
    (Cursor(batch.cursor) + batch.ids.len()).previous()
}

#[derive(Default)]
pub(super) struct ResultTail {
    /// The results up to this cursor were moved to segments.
    pub(super) sealed: Cursor,
    /// Each batch after its last cursor, as an encoded list of one. Protobuf reads lists that are
    /// written one after another as a single list.
    batches: Vec<(Cursor, Vec<u8>)>,
    pub(super) memory_bytes: usize,
}

impl ResultTail {
    pub(super) fn last_cursor(&self) -> Cursor {
        self.batches.last().map_or(self.sealed, |&(last, _)| last)
    }

    pub(super) fn add(&mut self, batch: ResultBatch) {
        let entry = (last_cursor(&batch), ResultBatches { batches: vec![batch] }.encode_to_vec());
        self.memory_bytes += size_of_val(&entry) + entry.1.len();
        self.batches.push(entry);
    }

    /// The next batches after that cursor as encoded [`ResultBatches`], with their last cursor. It
    /// takes no further batch once it has `max_results` results or a chunk's bytes.
    pub(super) fn chunk(&self, after: Cursor, max_results: usize) -> Option<(Cursor, Vec<u8>)> {
        let unread = &self.batches[self.batches.partition_point(|&(last, _)| last <= after)..];
        let (mut chunk, rest) = unread.split_first().map(|(first, rest)| (first.clone(), rest))?;
        for (last, encoded) in rest {
            if chunk.0 >= after + max_results || chunk.1.len() >= CHUNK_BYTES {
                break;
            }
            chunk.0 = *last;
            chunk.1.extend(encoded);
        }
        Some(chunk)
    }

    pub(super) fn mark_sealed(&mut self, last_cursor: Cursor) {
        *self = Self { sealed: last_cursor, ..Self::default() };
    }
}
