//! Matches a part of a pattern, and passes on only the events that took part.

use fogcep_engine::Prefilter;
use fogcep_model::columns::{Batch, Events};
use fogcep_model::{Name, Time};
use fogcep_plan::PartialMatch;

use crate::context::Context;
use crate::flow::pipe::Step;

/// Its input starts a window early, which rebuilds all that it would hold had it never stopped.
pub(in crate::flow) struct Matching {
    prefilter: Prefilter,
    streams: Vec<Name>,
    from: Time,
}

impl Matching {
    pub(in crate::flow) fn new(part: &PartialMatch, from: Time, cx: &Context) -> Self {
        Self {
            prefilter: Prefilter::new(
                &part.streams,
                &part.pattern,
                cx.settings.engine_options(None),
            ),
            streams: part.streams.iter().map(|stream| stream.name.clone()).collect(),
            from,
        }
    }

    /// For a batch of the pattern's streams alone.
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
