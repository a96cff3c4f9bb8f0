//! The unit in which a flow advances.

use fogcep_model::columns::Batch;
use fogcep_model::{Duration, Time};
use fogcep_plan::{Gap, Grid};
use fogcep_proto::results::ResultBatch;

/// A reader takes no more from an input while it has buffered this many of its events.
pub(crate) const BUFFER_ROWS: usize = 4096;

/// An idle flow or stage still advances this often, so that its position stays within the journals.
pub(crate) const IDLE_STEP: Duration = Duration::from_seconds(6 * 3600);

/// The first watermark after `position` that a child sends without being asked.
pub(crate) fn next_idle_step(position: Time) -> Option<Time> {
    position.is_finite().then(|| Grid(IDLE_STEP).end(position))
}

/// A flow's next events and its new watermark.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowBatch {
    /// Some events may be late, that is, older than the watermark of the previous batch.
    pub batch: Batch,
    /// The spans of input that are known to be lost.
    pub gaps: Vec<Gap>,
    /// The flow of a result log gives these in place of events.
    pub results: Vec<ResultBatch>,
}

impl From<Batch> for FlowBatch {
    fn from(batch: Batch) -> Self {
        Self { batch, gaps: Vec::new(), results: Vec::new() }
    }
}

impl FlowBatch {
    /// Appends the flow's next batch.
    pub fn absorb(&mut self, next: Self) {
        let last = self.batch.last_time();
        let overlaps = next.batch.first_time().is_some_and(|first| Some(first) <= last);
        self.batch.until = next.batch.until;
        next.batch.streams.into_iter().for_each(|events| self.batch.add(events));
        next.gaps.into_iter().for_each(|gap| gap.add_to(&mut self.gaps));
        self.results.extend(next.results);
        if overlaps {
            // A flow that starts again gives some of its late events a second time.
            self.drop_repeats();
        }
    }

    /// Sorts the events and removes duplicates.
    pub fn drop_repeats(&mut self) {
        for events in &mut self.batch.streams {
            events.sort();
            let is_new = |&row: &usize| row == 0 || events.id(row) != events.id(row - 1);
            if !(0..events.len()).all(|row| is_new(&row)) {
                *events = events.select((0..events.len()).filter(is_new));
            }
        }
    }
}
