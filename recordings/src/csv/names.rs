//! Routes rows to streams by the name in one of their cells.

use std::sync::Arc;

use fogcep_model::rules::Stream;

use super::chunk::Chunk;
use super::grid::Spans;
use crate::input::{find_stream, no_such_stream};
use fogcep_formats::refusal::Refusal;

const SLOTS: usize = 1024;
const UNKNOWN: u32 = u32::MAX;

/// Remembers the stream of each name shorter than 16 bytes. Finding it again takes no branch that
/// depends on the stream, which the processor would mispredict at nearly every row.
pub(super) struct Names {
    slots: Box<[(Key, u32); SLOTS]>,
    /// The stream of each row of a chunk.
    found: Vec<u32>,
}

impl Default for Names {
    fn default() -> Self {
        Self { slots: Box::new([(Key([0; 2]), UNKNOWN); SLOTS]), found: Vec::new() }
    }
}

impl Names {
    /// Appends each row to the list of its stream, or to `refusals`.
    pub(super) fn distribute(
        &mut self,
        chunk: Chunk,
        column: usize,
        streams: &[Arc<Stream>],
        rows: &mut [Vec<u32>],
        refusals: &mut Vec<(u32, Refusal)>,
    ) {
        let cells = chunk.column(column);
        self.found.resize(chunk.rows(), UNKNOWN);
        let mut row = 0;
        while let Some(missed) = recall(&self.slots, cells, row, &mut self.found[row as usize..]) {
            let name = String::from_utf8_lossy(chunk.cell(missed, column));
            let stream = find_stream(streams, &name).map_or(UNKNOWN, |stream| stream as u32);
            if stream == UNKNOWN {
                refusals.push((missed, no_such_stream(streams, &name).into()));
            } else if let Some(key) = cells.padded(missed).map(Key) {
                self.slots[key.slot()] = (key, stream);
            }
            self.found[missed as usize] = stream;
            row = missed + 1;
        }
        // This is a separate loop, so that no row waits for the previous row's look-up.
        for (row, &stream) in (0..).zip(&self.found) {
            if let Some(rows) = rows.get_mut(stream as usize) {
                rows.push(row);
            }
        }
    }
}

/// Finds the streams from the row `first` on, and gives the first row whose name is not known.
#[inline(never)]
fn recall(slots: &[(Key, u32); SLOTS], cells: Spans, first: u32, found: &mut [u32]) -> Option<u32> {
    for (row, found) in (first..).zip(found) {
        match cells.padded(row).map(Key).map(|key| (key, slots[key.slot()])) {
            Some((key, (known, stream))) if key == known => *found = stream,
            _ => return Some(row),
        }
    }
    None
}

/// A short cell and the byte after it, which marks the cell's end. A key is never zero.
#[derive(Clone, Copy, PartialEq)]
struct Key([u64; 2]);

impl Key {
    #[inline(always)]
    fn slot(self) -> usize {
        let hash = (self.0[0] ^ self.0[1]).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash >> (64 - SLOTS.ilog2())) as usize
    }
}
