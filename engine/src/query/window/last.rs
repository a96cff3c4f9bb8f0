//! `LAST n`.
//!
//! Each group has a ring with the inputs of its last n events, which its aggregates hold too.
//! However old they are, the next event may need them, so no group is ever forgotten.

use fogcep_model::Time;

use super::{Event, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::Leaving;
use crate::input::Layout;
use crate::snapshot::{Kind, Loader, Restored, Saver, put};
use crate::state::{Cell, Ring, Slot, vec_bytes};

pub(crate) struct Last {
    size: u32,
    open: Open,
    rings: Vec<Ring<()>>,
    rings_bytes: usize,
}

impl Last {
    pub(crate) const TRAITS: Traits =
        Traits { leaving: Leaving::Oldest, closes_later: false, starts_at_oldest: true };

    pub(crate) fn new(size: u32, select: &Select, layout: &Layout<'_>) -> Self {
        Self { size, open: Open::new(select, layout), rings: Vec::new(), rings_bytes: 0 }
    }

    #[inline(always)]
    fn push(&mut self, slot: Slot, inputs: &[Cell]) {
        if slot as usize == self.rings.len() {
            self.rings.push(Ring::new(inputs.len()));
        }
        let ring = &mut self.rings[slot as usize];
        self.open.groups.add(slot, inputs, 0);
        if ring.len() == self.size as usize {
            self.open.groups.remove(slot, ring.cells(ring.start()), 0);
            ring.pop();
        }
        let before = ring.memory_bytes();
        ring.push((), |cells| Cell::copy_all(inputs, cells));
        self.rings_bytes = (self.rings_bytes + ring.memory_bytes()).saturating_sub(before);
    }
}

impl Window for Last {
    #[inline]
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let slot = self.open.slot(event.key);
        self.push(slot, event.inputs);
        self.open.give_at(slot, None, &event, sink)
    }

    fn memory_bytes(&self) -> usize {
        self.open.memory_bytes() + vec_bytes(&self.rings) + self.rings_bytes
    }

    fn save(&self, saver: &mut Saver<'_>) {
        for (slot, key) in self.open.keys.iter() {
            let ring = &self.rings[slot as usize];
            saver.key(Kind::Retained, 0, key, |entry| {
                entry.set_times(std::iter::repeat_n(Time::MAX, ring.len()));
                put((ring.start()..ring.end()).flat_map(|row| ring.cells(row)), &mut entry.cells);
            });
        }
    }

    fn restore(&mut self, select: &Select, loader: &mut Loader<'_>) -> Restored {
        loader.each(Kind::Retained, 0, &select.key_types, |stored| {
            let slot = self.open.reopen(select, stored)?;
            for _ in stored.times()? {
                self.push(slot, &stored.cells.row(select.input_types())?);
            }
            Ok(())
        })
    }
}
