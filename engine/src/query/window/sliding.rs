//! `SLIDING d`.
//!
//! One ring holds the inputs of all groups' events in (t - d, t], and a group's aggregates hold
//! exactly its events in the ring. So an event costs one addition and, later, one removal, and a
//! group is forgotten when its last event leaves.

use fogcep_language::{Duration, Time};
use serde::{Deserialize, Serialize};

use super::{Event, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::Leaving;
use crate::input::Layout;
use crate::state::{Ring, Slot, entry, vec_bytes};

#[derive(Serialize, Deserialize)]
pub(crate) struct Sliding {
    size: Duration,
    open: Open,
    ring: Ring<(Time, Slot)>,
    /// For each group, its events in the ring.
    counts: Vec<u32>,
}

impl Sliding {
    pub(crate) const TRAITS: Traits =
        Traits { leaving: Leaving::Oldest, closes_later: false, starts_at_oldest: false };

    pub(crate) fn new(size: Duration, select: &Select, layout: &Layout<'_>) -> Self {
        let open = Open::new(select, layout);
        Self { size, ring: Ring::new(open.groups.input_width()), open, counts: Vec::new() }
    }

    /// Lets out the events up to and including that time.
    #[inline(always)]
    fn evict(&mut self, start: Time) {
        while let Some(&(_, slot)) = self.ring.front().filter(|(time, _)| *time <= start) {
            self.counts[slot as usize] -= 1;
            if self.counts[slot as usize] == 0 {
                self.open.close(slot);
            } else {
                self.open.groups.remove(slot, self.ring.cells(self.ring.start()), 0);
            }
            self.ring.pop();
        }
    }
}

impl Window for Sliding {
    #[inline(always)]
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let start = event.time - self.size;
        // Adding first keeps a group open whose only event is about to leave.
        let slot = self.open.slot(event.key);
        *entry(&mut self.counts, slot) += 1;
        self.open.groups.add(slot, event.inputs, 0);
        self.evict(start);
        self.ring.push((event.time, slot), |cells| cells.clone_from_slice(event.inputs));
        self.open.give_at(slot, Some(start), &event, sink)
    }

    fn advance(&mut self, until: Time, _: &mut Sink<'_>) -> Result<(), Overload> {
        self.evict(until - self.size);
        self.ring.shrink();
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        self.open.memory_bytes() + self.ring.memory_bytes() + vec_bytes(&self.counts)
    }
}
