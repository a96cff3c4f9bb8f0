//! `BATCH n`, and aggregates with no window.
//!
//! A group's aggregates hold all its events since its last batch ended, or since the rule began.

use super::{Event, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::Leaving;
use crate::input::Layout;
use crate::snapshot::{Loader, Restored, Saver, ensure};
use crate::state::{entry, vec_bytes};

pub(crate) struct Growing {
    /// If this is None, every event gives a result and nothing is forgotten.
    batch_size: Option<u32>,
    open: Open,
    /// For each group, the number of events in its batch.
    counts: Vec<u32>,
}

impl Growing {
    pub(crate) const TRAITS: Traits =
        Traits { leaving: Leaving::Never, closes_later: false, starts_at_oldest: true };

    pub(crate) fn new(batch_size: Option<u32>, select: &Select, layout: &Layout<'_>) -> Self {
        Self { batch_size, open: Open::new(select, layout), counts: Vec::new() }
    }
}

impl Window for Growing {
    #[inline]
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let slot = self.open.slot(event.key);
        self.open.groups.add(slot, event.inputs, 0);
        if let Some(batch_size) = self.batch_size {
            let count = entry(&mut self.counts, slot);
            *count = (*count + 1) % batch_size;
            if *count > 0 {
                return Ok(());
            }
        }
        self.open.give_at(slot, None, &event, sink)?;
        if self.batch_size.is_some() {
            self.open.close(slot);
        }
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        self.open.memory_bytes() + vec_bytes(&self.counts)
    }

    fn save(&self, saver: &mut Saver<'_>) {
        self.open.save(saver, |slot, entry| {
            entry.batch_events = self.counts.get(slot as usize).copied().unwrap_or(0);
        });
    }

    fn restore(&mut self, select: &Select, loader: &mut Loader<'_>) -> Restored {
        self.open.restore(select, loader, |slot, stored| {
            let Some(size) = self.batch_size else { return Ok(()) };
            *entry(&mut self.counts, slot) = stored.entry.batch_events;
            ensure(stored.entry.batch_events < size)
        })
    }
}
