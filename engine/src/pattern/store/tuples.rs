//! The stored results of one join of a tree.

use std::collections::VecDeque;

use fogcep_model::Time;

use super::index::Indexes;
use super::{Buffer, Held, KeyHash, Terms};
use crate::expr::Faults;
use crate::pattern::set::Set;
use crate::state::Position;

/// Partial matches in the order of their last events' times, with indexes.
///
/// A tuple holds the position of one event for each variable. It may outlive those events.
#[derive(Default)]
pub(crate) struct Tuples {
    /// For each place in a tuple, the buffer of its event.
    buffers: Vec<usize>,
    /// For each tuple, the time of its last event.
    times: VecDeque<Time>,
    events: VecDeque<Position>,
    start: Position,
    indexes: Indexes,
}

impl Tuples {
    pub(crate) fn new(buffers: Vec<usize>) -> Self {
        Self { buffers, ..Self::default() }
    }

    pub(crate) fn hold_index(&mut self, terms: Terms) -> Held {
        self.indexes.hold(terms)
    }

    #[inline]
    pub(crate) fn positions(&self) -> std::ops::Range<Position> {
        self.start..self.start + self.times.len() as Position
    }

    #[inline]
    pub(crate) fn time(&self, tuple: Position) -> Time {
        self.times[(tuple - self.start) as usize]
    }

    /// The key's tuples that end between two times, which are included.
    #[inline]
    pub(crate) fn ending(&self, index: &Held, key: KeyHash, times: [Time; 2]) -> &[Position] {
        let all = self.indexes.lists(index).get(key);
        let late = &all[all.partition_point(|&t| t < self.start || self.time(t) < times[0])..];
        &late[..late.partition_point(|&tuple| self.time(tuple) <= times[1])]
    }

    /// Binds a reader's variables to the tuple's events.
    #[inline]
    pub(crate) fn load(&self, tuple: Position, variables: Set, binding: &mut [Position]) {
        let offset = (tuple - self.start) as usize * self.buffers.len();
        for (place, variable) in variables.iter().enumerate() {
            binding[variable] = self.events[offset + place];
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, time: Time, variables: Set, binding: &[Position]) {
        self.times.push_back(time);
        self.events.extend(variables.iter().map(|variable| binding[variable]));
    }

    /// Drops the tuples that end before that time.
    pub(crate) fn expire(&mut self, cutoff: Time) {
        let expired = self.times.partition_point(|&time| time < cutoff);
        self.times.drain(..expired);
        self.events.drain(..expired * self.buffers.len());
        self.start += expired as Position;
        if self.times.len() < self.times.capacity() / 8 {
            self.times.shrink_to(2 * self.times.len() + 64);
            self.events.shrink_to(2 * self.events.len() + 256);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.expire(Time::MAX);
        self.indexes.clear();
    }

    /// Brings the indexes up to date.
    pub(crate) fn file(&mut self, buffers: &[Buffer], faults: &Faults) {
        let std::ops::Range { start, end } = self.positions();
        for index in self.indexes.in_use(end) {
            index.lists.sweep(start, end);
            for tuple in index.seen.max(start)..end {
                let row = |place: usize| {
                    let position =
                        self.events[(tuple - start) as usize * self.buffers.len() + place];
                    let log = buffers[self.buffers[place]].log();
                    log.contains(position).then(|| (log.header(position), log.cells(position)))
                };
                let key = row(0).and_then(|(head, _)| {
                    index.terms.iter().try_fold(head.partition, |key, (place, term)| {
                        term.extend(key, row(*place)?.1, faults)
                    })
                });
                if let Some(key) = key {
                    index.lists.with_room(key, start).push(tuple);
                }
            }
            index.seen = end;
        }
    }

    /// The memory of the tuples, without their indexes.
    #[inline]
    pub(crate) fn stored_bytes(&self) -> usize {
        (self.times.capacity() + self.events.capacity()) * size_of::<Position>()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.stored_bytes() + self.indexes.memory_bytes()
    }
}
