//! Matches a part of a pattern, and passes on only the events that took part.

use fogcep_engine::Prefilter;
use fogcep_model::columns::{Batch, Events};
use fogcep_model::{Name, Time};
use fogcep_plan::PartialMatch;

use super::pipe::Step;
use crate::settings::Settings;

/// The input must start one window early. That rebuilds the state that an uninterrupted run would
/// have.
pub(super) struct Matching {
    prefilter: Prefilter,
    streams: Vec<Name>,
    from: Time,
}

impl Matching {
    pub(super) fn new(part: &PartialMatch, from: Time, settings: &Settings) -> Self {
        Self {
            prefilter: Prefilter::new(&part.streams, &part.pattern, settings.engine_options()),
            streams: part.streams.iter().map(|stream| stream.name.clone()).collect(),
            from,
        }
    }

    /// The batch must hold only the pattern's streams.
    pub(super) fn matched(&mut self, batch: &Batch) -> Batch {
        self.prefilter.feed(batch)
    }
}

impl Step for Matching {
    /// Events of other streams pass through.
    fn apply(&mut self, batch: Batch) -> Batch {
        let is_matched = |events: &Events| self.streams.contains(&events.stream);
        let (streams, others): (Vec<_>, Vec<_>) = batch.streams.into_iter().partition(is_matched);
        let mut batch = self.matched(&Batch { streams, until: batch.until });
        for mut events in others {
            if events.count_before(self.from) > 0 {
                events.take_before(self.from);
            }
            batch.add(events);
        }
        batch
    }

    fn memory_bytes(&self) -> usize {
        self.prefilter.memory_bytes()
    }
}
