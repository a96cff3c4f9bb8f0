//! What a join remembers of one side.

use fogcep_model::{Duration, Time};
use serde::{Deserialize, Serialize};

use crate::output::Identity;
use crate::state::{Cell, Keys, Position, Ring, Rows, Slot, Timers, entry, vec_bytes};
use fogcep_model::columns::EventId;

/// The state of one join.
#[derive(Serialize, Deserialize)]
pub(crate) enum Buffers {
    Within(Box<(Recent<Identity>, Recent<EventId>)>),
    Latest(Box<Newest>),
    /// A table is its own buffer.
    None,
}

impl Buffers {
    /// Drops what no event at or after that time can meet.
    pub(super) fn forget_before(&mut self, time: Time) {
        match self {
            Self::Within(sides) => {
                sides.0.forget_before(time);
                sides.1.forget_before(time);
            }
            Self::Latest(newest) => newest.forget_before(time),
            Self::None => {}
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        match self {
            Self::Within(sides) => sides.0.memory_bytes() + sides.1.memory_bytes(),
            Self::Latest(newest) => newest.memory_bytes(),
            Self::None => 0,
        }
    }
}

/// The rows of the last so much time, in one ring, chained by key. Each has a label.
#[derive(Serialize, Deserialize)]
#[serde(bound(serialize = "L: Copy + Serialize", deserialize = "L: Copy + Deserialize<'de>"))]
pub(crate) struct Recent<L> {
    within: Duration,
    keys: Keys,
    /// For each key, its oldest and its newest row.
    chains: Vec<(Position, Position)>,
    ring: Ring<Link<L>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Link<L> {
    time: Time,
    label: L,
    slot: Slot,
    /// The key's next row, if the ring holds it.
    next: Position,
}

impl<L: Copy> Recent<L> {
    pub(super) fn new(within: Duration, key_width: usize, width: usize) -> Self {
        Self { within, keys: Keys::new(key_width), chains: Vec::new(), ring: Ring::new(width) }
    }

    pub(super) fn push(
        &mut self,
        key: &[Cell],
        time: Time,
        label: L,
        fill: impl FnOnce(&mut [Cell]),
    ) {
        let (slot, is_new) = self.keys.insert(key);
        let position = self.ring.push(Link { time, label, slot, next: Position::MAX }, fill);
        let (oldest, newest) = entry(&mut self.chains, slot);
        if is_new {
            *oldest = position;
        } else {
            self.ring.header_mut(*newest).next = position;
        }
        *newest = position;
    }

    /// The key's rows, oldest first.
    pub(super) fn rows(&self, key: &[Cell]) -> impl Iterator<Item = (L, &[Cell])> + use<'_, L> {
        let oldest = self.keys.find(key).map(|slot| self.chains[slot as usize].0);
        let next =
            |&at: &Position| Some(self.ring.header(at).next).filter(|&n| self.ring.contains(n));
        std::iter::successors(oldest, next)
            .map(|at| (self.ring.header(at).label, self.ring.cells(at)))
    }

    fn forget_before(&mut self, time: Time) {
        let oldest_needed = time - self.within;
        while let Some(&link) = self.ring.front().filter(|link| link.time < oldest_needed) {
            self.ring.pop();
            self.chains[link.slot as usize].0 = link.next;
            if !self.ring.contains(link.next) {
                self.keys.remove(link.slot);
            }
        }
        self.ring.shrink();
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.keys.memory_bytes() + vec_bytes(&self.chains) + self.ring.memory_bytes()
    }
}

/// The newest event of each key, for as long as it is fresh.
#[derive(Serialize, Deserialize)]
pub(crate) struct Newest {
    within: Option<Duration>,
    keys: Keys,
    ids: Vec<Option<EventId>>,
    rows: Rows,
    expiries: Timers,
}

impl Newest {
    pub(super) fn new(within: Option<Duration>, key_width: usize, width: usize) -> Self {
        let (keys, rows) = (Keys::new(key_width), Rows::new(width));
        Self { within, keys, ids: Vec::new(), rows, expiries: Timers::default() }
    }

    pub(super) fn set(&mut self, key: &[Cell], id: EventId, fill: impl FnOnce(&mut [Cell])) {
        let (slot, _) = self.keys.insert(key);
        *entry(&mut self.ids, slot) = Some(id);
        self.rows.write(slot as usize, fill);
        if let Some(within) = self.within {
            self.expiries.set(slot, id.time + within);
        }
    }

    pub(super) fn get(&self, key: &[Cell]) -> Option<(EventId, &[Cell])> {
        let slot = self.keys.find(key)? as usize;
        Some((self.ids[slot]?, self.rows.get(slot)))
    }

    fn forget_before(&mut self, time: Time) {
        while let Some((_, slot)) = self.expiries.pop_before(time) {
            self.keys.remove(slot);
        }
    }

    fn memory_bytes(&self) -> usize {
        let rows_bytes = vec_bytes(&self.ids) + self.rows.memory_bytes();
        self.keys.memory_bytes() + rows_bytes + self.expiries.memory_bytes()
    }
}
