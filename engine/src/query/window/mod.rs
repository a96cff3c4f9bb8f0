//! The windows of queries. Each kind has its own file.

mod fill;
mod growing;
mod hopping;
mod last;
mod latest;
mod periods;
mod session;
mod sliding;
mod tumbling;

use std::ops::Range;

use fogcep_model::Time;

pub(super) use self::growing::Growing;
pub(super) use self::hopping::Hopping;
pub(super) use self::last::Last;
pub(super) use self::latest::Latest;
pub(super) use self::session::Session;
pub(super) use self::sliding::Sliding;
pub(super) use self::tumbling::Tumbling;
use super::columnar::Chunk;
use super::select::{Select, Sink, Traits};
use crate::Overload;
use crate::aggregate::{Accumulator, Groups, Leaving};
use crate::input::Layout;
use crate::output::Identity;
use crate::snapshot::{Entry, Kind, Loader, Restored, Saver, Stored, put};
use crate::state::{Cell, Keys, Rows, Slot};

/// An event that has passed `WHERE`.
#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    pub(super) time: Time,
    pub(super) identity: Identity,
    pub(super) key: &'a [Cell],
    pub(super) cells: &'a [Cell],
    /// What the event adds to each aggregate.
    pub(super) inputs: &'a [Cell],
}

/// Decides which events each result covers, and when the result is given.
pub(super) trait Window: Send + 'static {
    /// Whether the window implements [`Window::add_all`].
    const TAKES_CHUNKS: bool = false;

    /// Gives the results that are due before the event, and then adds the event.
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload>;

    /// As [`Window::add`] for each event, but results at events are left to the caller.
    fn add_all(&mut self, _chunk: Chunk<'_>, _sink: &mut Sink<'_>) -> Result<(), Overload> {
        Ok(())
    }

    /// Gives what is due before `until`, and drops what no later result needs.
    fn advance(&mut self, _until: Time, _sink: &mut Sink<'_>) -> Result<(), Overload> {
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        None
    }

    fn undecided_from(&self) -> Option<Time> {
        None
    }

    fn memory_bytes(&self) -> usize;

    fn save(&self, saver: &mut Saver<'_>);

    fn restore(&mut self, select: &Select, loader: &mut Loader<'_>) -> Restored;
}

/// A window whose boundaries do not depend on its events, and so can take them in slices.
pub(super) trait Gridded: Window {
    /// The first start or end of a window after that time.
    fn next_boundary(&self, time: Time) -> Time;

    /// The first end of a window that is not before that boundary.
    fn closing(&self, boundary: Time) -> Time;

    /// As [`Window::add`], for all of a group's events between two boundaries. It is given the
    /// newest of those events, without inputs, and their aggregates.
    fn merge(
        &mut self,
        newest: Event<'_>,
        totals: impl Iterator<Item = Accumulator>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload>;
}

/// Stands in for the window of a query without aggregates, in which each event gives a result.
pub(super) struct EachEvent;

impl EachEvent {
    pub(super) const TRAITS: Traits =
        Traits { leaving: Leaving::Never, closes_later: false, starts_at_oldest: false };
}

impl Window for EachEvent {
    const TAKES_CHUNKS: bool = true;

    #[inline(always)]
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        sink.give(event.time, event.identity, event.key, event.cells)
    }

    fn memory_bytes(&self) -> usize {
        0
    }

    fn save(&self, _: &mut Saver<'_>) {}

    fn restore(&mut self, _: &Select, _: &mut Loader<'_>) -> Restored {
        Ok(())
    }
}

/// The groups whose windows are not empty, each with its aggregates.
struct Open {
    keys: Keys,
    groups: Groups,
    /// For a window that closes later, the bare fields of each group's newest event.
    newest: Rows,
}

impl Open {
    fn new(select: &Select, layout: &Layout<'_>) -> Self {
        let newest = Rows::new(select.kept.cells.len());
        Self { keys: Keys::new(layout.key_count()), groups: select.groups(), newest }
    }

    /// The slot of a group, which is opened if need be.
    #[inline(always)]
    fn slot(&mut self, key: &[Cell]) -> Slot {
        let (slot, is_new) = self.keys.insert(key);
        if is_new {
            self.groups.open(slot);
        }
        slot
    }

    /// Finds the slots of those rows of the chunk, and opens the groups that are new.
    fn find_slots(&mut self, chunk: &mut Chunk<'_>, rows: Range<usize>) {
        self.keys.insert_all(chunk.keys, rows, chunk.slots);
        self.groups.open(self.keys.slot_count() as Slot - 1);
    }

    /// Notes a group's newest event, in a window that closes later.
    #[inline(always)]
    fn keep_newest(&mut self, slot: Slot, event: &Event<'_>, select: &Select) {
        if self.newest.width() > 0 {
            self.newest.write(slot as usize, |kept| select.kept.copy(event.cells, kept));
        }
    }

    /// Gives the result of a window that closes at `end`, with the aggregates last computed.
    #[inline]
    fn give(&self, slot: Slot, end: Time, sink: &mut Sink<'_>) -> Result<(), Overload> {
        sink.give(end, Identity::default(), self.keys.key(slot), self.newest.get(slot as usize))
    }

    /// Gives the result at an event.
    #[inline(always)]
    fn give_at(
        &mut self,
        slot: Slot,
        start: Option<Time>,
        event: &Event<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload> {
        sink.summarize(&mut self.groups, slot, start, event.time);
        sink.give(event.time, event.identity, event.key, event.cells)
    }

    fn close(&mut self, slot: Slot) {
        self.groups.clear(slot);
        self.keys.remove(slot);
    }

    /// Saves each group as one window. `describe` adds what this kind of window needs.
    fn save(&self, saver: &mut Saver<'_>, describe: impl Fn(Slot, &mut Entry)) {
        for (slot, key) in self.keys.iter() {
            saver.key(Kind::Window, 0, key, |entry| {
                describe(slot, entry);
                self.groups.save(slot, entry);
                put(self.newest.get(slot as usize), &mut entry.cells);
            });
        }
    }

    /// Undoes [`Open::save`], and calls `restored` with each group and its entry.
    fn restore(
        &mut self,
        select: &Select,
        loader: &mut Loader<'_>,
        mut restored: impl FnMut(Slot, &Stored<'_>) -> Restored,
    ) -> Restored {
        loader.each(Kind::Window, 0, &select.key_types, |stored| {
            let slot = self.reopen(select, stored)?;
            self.groups.restore(slot, &select.aggregators, stored.entry, 0)?;
            restored(slot, stored)
        })
    }

    /// Opens a saved key's group, with the kept cells of its newest event and empty accumulators.
    fn reopen(&mut self, select: &Select, stored: &mut Stored<'_>) -> Restored<Slot> {
        let slot = self.keys.restore(&stored.key)?;
        self.groups.open(slot);
        self.newest.set(slot as usize, &stored.cells.row(&select.kept_types)?);
        Ok(slot)
    }

    fn memory_bytes(&self) -> usize {
        self.keys.memory_bytes() + self.groups.memory_bytes() + self.newest.memory_bytes()
    }
}
