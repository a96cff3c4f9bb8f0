//! Turns a recording into an engine's inputs, from the first event to the end.

use std::borrow::Cow;

use fogcep_model::Time;

use fogcep_recordings::{Error, Recording, Report};

pub(super) type Step = fogcep_engine::Input<'static>;

pub(super) type Next = Result<Step, Error>;

pub(super) struct Steps {
    recording: Recording,
    until: Option<Time>,
    has_ended: bool,
}

impl Steps {
    pub(super) fn new(recording: Recording, until: Option<Time>) -> Self {
        Self { recording, until, has_ended: false }
    }

    pub(super) fn into_report(self) -> Report {
        self.recording.report().clone()
    }

    fn try_next(&mut self) -> Result<Option<Step>, Error> {
        let end = self.until.map_or(Time::MAX, Time::next);
        // Reading goes on past the end, because a later row may have an earlier time.
        while let Some(mut batch) = self.recording.next_batch()? {
            if batch.until > end {
                batch = batch.take_before(end);
            }
            if !batch.is_empty() {
                return Ok(Some(Step::Batch(Cow::Owned(batch))));
            }
        }
        Ok(self.until.map(Step::Stop).or(self.recording.report().last_time.map(Step::End)))
    }
}

impl Iterator for Steps {
    type Item = Next;

    fn next(&mut self) -> Option<Next> {
        let next = if self.has_ended { None } else { self.try_next().transpose() };
        self.has_ended = !matches!(next, Some(Ok(Step::Batch(_))));
        next
    }
}
