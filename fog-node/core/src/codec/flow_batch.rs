//! One step of a flow.

use fogcep_model::columns::Batch;
use fogcep_plan::Gap;

/// A flow's next events and its new position.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowBatch {
    /// Some of the events may be late: older than the last slice's position.
    pub batch: Batch,
    /// What should be among the events, and is lost.
    pub gaps: Vec<Gap>,
}

impl From<Batch> for FlowBatch {
    fn from(batch: Batch) -> Self {
        Self { batch, gaps: Vec::new() }
    }
}

impl FlowBatch {
    /// Adds the flow's next slice.
    pub fn absorb(&mut self, next: Self) {
        let last = self.batch.last_time();
        let overlaps = next.batch.first_time().is_some_and(|first| Some(first) <= last);
        self.batch.until = next.batch.until;
        next.batch.streams.into_iter().for_each(|events| self.batch.add(events));
        next.gaps.into_iter().for_each(|gap| gap.add_to(&mut self.gaps));
        if overlaps {
            // A flow that starts again gives some of its late events a second time.
            self.drop_repeats();
        }
    }

    /// Puts the events in order, each once.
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
