//! Matches a part of a pattern, and passes on only the events that took part.

use std::sync::Arc;

use fogcep_engine::Sieve;
use fogcep_engine::columns::{Batch, Events};
use fogcep_language::Time;
use fogcep_plan::PartialMatch;
use fogcep_proto::Slice;
use fogcep_store::Error;

use super::{Opening, Reader};
use crate::core::context::Context;

/// It starts a horizon early, which rebuilds all that it would hold had it never stopped.
pub(super) struct Partial {
    definition: Arc<PartialMatch>,
    pub(super) input: Reader,
    sieve: Sieve,
    from: Time,
}

impl Partial {
    pub(super) fn open(definition: &Arc<PartialMatch>, opening: Opening, cx: &mut Context) -> Self {
        let earlier = Opening { from: opening.from - definition.horizon(), ..opening };
        Self {
            definition: definition.clone(),
            input: Reader::open(&definition.input, earlier, cx),
            sieve: Sieve::new(
                &definition.streams,
                &definition.pattern,
                cx.settings.engine_options(None),
            ),
            from: opening.from,
        }
    }

    pub(super) fn poll(&mut self, cx: &mut Context) -> Result<Option<Slice>, Error> {
        let Some(Slice { batch, gaps }) = self.input.poll(cx)? else { return Ok(None) };
        let is_matched =
            |events: &Events| self.definition.streams.iter().any(|s| s.name == events.stream);
        let (streams, others): (Vec<_>, Vec<_>) = batch.streams.into_iter().partition(is_matched);
        let mut batch = self.sieve.feed(&Batch { streams, until: batch.until });
        for mut events in others {
            if events.count_before(self.from) > 0 {
                events.take_before(self.from);
            }
            batch.add(events);
        }
        Ok(Some(Slice { batch, gaps }))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.sieve.memory_bytes() + self.input.memory_bytes()
    }
}
