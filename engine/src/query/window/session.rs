//! `SESSION gap`.
//!
//! A group is open from its first event until `gap` after its last. An event at that very instant
//! still extends it.

use fogcep_model::{Duration, Time};

use super::{Event, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::Leaving;
use crate::input::Layout;
use crate::snapshot::{Loader, Restored, Saver, ensure};
use crate::state::Timers;

pub(crate) struct Session {
    gap: Duration,
    open: Open,
    ends: Timers,
}

impl Session {
    pub(crate) const TRAITS: Traits =
        Traits { leaving: Leaving::Never, closes_later: true, starts_at_oldest: true };

    pub(crate) fn new(gap: Duration, select: &Select, layout: &Layout<'_>) -> Self {
        Self { gap, open: Open::new(select, layout), ends: Timers::default() }
    }
}

impl Window for Session {
    #[inline]
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        self.advance(event.time, sink)?;
        let slot = self.open.slot(event.key);
        self.open.groups.add(slot, event.inputs, 0);
        self.open.keep_newest(slot, &event, sink.select);
        self.ends.set(slot, event.time + self.gap);
        Ok(())
    }

    #[inline]
    fn advance(&mut self, until: Time, sink: &mut Sink<'_>) -> Result<(), Overload> {
        while let Some((end, slot)) = self.ends.pop_before(until) {
            sink.summarize(&mut self.open.groups, slot, None, end);
            self.open.give(slot, end, sink)?;
            self.open.close(slot);
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        self.ends.next_deadline()
    }

    fn memory_bytes(&self) -> usize {
        self.open.memory_bytes() + self.ends.memory_bytes()
    }

    fn save(&self, saver: &mut Saver<'_>) {
        self.open.save(saver, |slot, entry| entry.set_times([self.ends.deadline(slot)]));
    }

    fn restore(&mut self, select: &Select, loader: &mut Loader<'_>) -> Restored {
        let watermark = loader.watermark;
        self.open.restore(select, loader, |slot, stored| {
            let end = stored.time()?;
            self.ends.set(slot, end);
            ensure(end >= watermark)
        })
    }
}
