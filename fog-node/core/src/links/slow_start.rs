//! Cuts a subscription's first batches into parts, so that an upload gets on over a link that keeps
//! breaking.
//!
//! A parent resumes from the last whole batch, so a batch that is larger than what a connection
//! lasts for would be sent again for ever. The parts grow with what the subscription has sent.

use fogcep_model::Time;
use fogcep_model::columns::{Batch, Cursor};
use fogcep_plan::Grid;
use fogcep_proto::Wire;

use crate::codec::{Data, Encoder, FlowBatch};
use crate::flow::results;
use crate::result_log::ResultBatch;

const FIRST_PART_BYTES: usize = 1 << 10;
/// A part takes at most one in so many of the bytes before it, and so does the loss at a break.
const SHARE: usize = 4;

pub(super) struct SlowStart {
    sent_bytes: usize,
    /// A flow of slices can resume only between two of them.
    slices: Option<Grid>,
}

impl SlowStart {
    pub(super) fn new(slices: Option<Grid>) -> Self {
        Self { sent_bytes: 0, slices }
    }

    /// Encodes parts from the front of `next` until the rest is small enough, or is one instant.
    pub(super) fn encode_front(
        &mut self,
        next: &mut FlowBatch,
        encoder: &mut Encoder,
    ) -> Vec<Data> {
        let (mut messages, count) = (Vec::new(), rows(next));
        let row_bytes = encoder.plain_bytes(next).div_ceil(count.max(1));
        loop {
            let room = (FIRST_PART_BYTES.max(self.sent_bytes / SHARE) / row_bytes).max(1);
            let part = match next.results.is_empty() {
                _ if rows(next) <= room => None,
                true => self.first_events(next, room, encoder.position()),
                false => first_results(next, room, encoder.position()),
            };
            let Some(part) = part else { return messages };
            let encoded = encoder.encode_exact(&part);
            self.count(&encoded);
            messages.extend(encoded);
        }
    }

    pub(super) fn count(&mut self, sent: &[Data]) {
        let bytes = sent.iter().map(Data::encoded_len).sum();
        self.sent_bytes = self.sent_bytes.saturating_add(bytes);
    }

    /// Takes about `room` events, up to a watermark that lies after `position`.
    fn first_events(&self, next: &mut FlowBatch, room: usize, position: Time) -> Option<FlowBatch> {
        let streams = next.batch.streams.iter();
        let mut times = Vec::from_iter(streams.flat_map(|events| events.times.iter().copied()));
        times.sort();
        let boundary = |&time: &Time| self.slices.map_or(time, |slices| slices.floor(time));
        let cut = times[room..].iter().map(boundary).find(|&cut| cut > position.max(times[0]))?;
        let gaps = std::mem::take(&mut next.gaps);
        Some(FlowBatch { gaps, ..next.batch.take_before(cut).into() })
    }
}

fn rows(next: &FlowBatch) -> usize {
    next.batch.len() + next.results.iter().map(|batch| batch.ids.len()).sum::<usize>()
}

/// Takes at most `room` results, up to a cursor that lies after `position`.
fn first_results(next: &mut FlowBatch, room: usize, position: Time) -> Option<FlowBatch> {
    let (mut whole, mut left) = (0, room);
    while let Some(batch) = next.results.get(whole).filter(|batch| batch.ids.len() <= left) {
        (whole, left) = (whole + 1, left - batch.ids.len());
    }
    let last = &next.results[whole.saturating_sub(1)];
    let end = last.cursor.checked_add(last.ids.len().min(room) as u64)?.checked_sub(1)?;
    // A relay passes on cursors that its children have chosen.
    let until = Some(results::position(Cursor(end)));
    let until = until.filter(|&until| position < until && until < next.batch.until)?;
    let taken = if whole == 0 {
        let batch = ResultBatch::from_wire(last.clone()).ok()?;
        next.results[0] = batch.without_first(room).to_wire();
        vec![batch.select(0..room).to_wire()]
    } else {
        next.results.drain(..whole).collect()
    };
    Some(FlowBatch { results: taken, ..Batch::empty(until).into() })
}
