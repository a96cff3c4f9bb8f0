//! One deadline for each slot.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fogcep_model::Time;

use super::{Slot, vec_bytes};

/// Gives back deadlines in order of time. Equal deadlines come in no particular order.
///
/// Deadlines with a fixed delay arrive sorted and go through a queue, and others go through a heap.
/// Postponing or cancelling a deadline only overwrites it. Its entry is fixed when it comes first.
#[derive(Clone, Debug)]
pub(crate) struct Timers {
    slots: Vec<Timer>,
    sorted: VecDeque<(Time, Slot)>,
    unsorted: BinaryHeap<Reverse<(Time, Slot)>>,
    /// The time of the first entry.
    earliest: Time,
}

/// [`Time::MAX`] stands for none.
#[derive(Clone, Copy, Debug)]
struct Timer {
    deadline: Time,
    /// The time of the slot's one valid entry, which is never after the deadline.
    queued: Time,
}

impl Default for Timers {
    fn default() -> Self {
        let (sorted, unsorted) = Default::default();
        Self { slots: Vec::new(), sorted, unsorted, earliest: Time::MAX }
    }
}

impl Timers {
    /// Sets or moves the slot's deadline. [`Time::MAX`] cancels it.
    #[inline(always)]
    pub(crate) fn set(&mut self, slot: Slot, deadline: Time) {
        if self.slots.len() <= slot as usize {
            self.slots.resize(slot as usize + 1, Timer { deadline: Time::MAX, queued: Time::MAX });
        }
        let timer = &mut self.slots[slot as usize];
        timer.deadline = deadline;
        if deadline < timer.queued {
            self.enqueue(slot, deadline);
        }
    }

    #[inline]
    pub(crate) fn cancel(&mut self, slot: Slot) {
        if let Some(timer) = self.slots.get_mut(slot as usize) {
            timer.deadline = Time::MAX;
        }
    }

    /// The slot's deadline, or [`Time::MAX`].
    #[inline]
    pub(crate) fn deadline(&self, slot: Slot) -> Time {
        self.slots.get(slot as usize).map_or(Time::MAX, |timer| timer.deadline)
    }

    /// Returns a time that is no later than the first deadline.
    #[inline]
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        (self.earliest < Time::MAX).then_some(self.earliest)
    }

    /// Removes and returns the first deadline, if it lies before `until`.
    #[inline]
    pub(crate) fn pop_before(&mut self, until: Time) -> Option<(Time, Slot)> {
        if self.earliest < until { self.pop_surfaced(until) } else { None }
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        let entries = self.sorted.capacity() + self.unsorted.capacity();
        vec_bytes(&self.slots) + entries * size_of::<(Time, Slot)>()
    }

    fn pop_surfaced(&mut self, until: Time) -> Option<(Time, Slot)> {
        while self.earliest < until {
            let (time, slot) = self.dequeue()?;
            let timer = &mut self.slots[slot as usize];
            if timer.queued != time {
                continue;
            }
            timer.queued = Time::MAX;
            match std::mem::replace(&mut timer.deadline, Time::MAX) {
                deadline if deadline == time => return Some((time, slot)),
                postponed => self.set(slot, postponed),
            }
        }
        None
    }

    fn enqueue(&mut self, slot: Slot, time: Time) {
        if self.sorted.len() + self.unsorted.len() > 2 * self.slots.len() + 16 {
            self.drop_overtaken_entries();
        }
        self.slots[slot as usize].queued = time;
        self.earliest = self.earliest.min(time);
        match self.sorted.back() {
            Some(&(last, _)) if time < last => self.unsorted.push(Reverse((time, slot))),
            _ => self.sorted.push_back((time, slot)),
        }
    }

    fn dequeue(&mut self) -> Option<(Time, Slot)> {
        let entry = match self.sorted.front() {
            Some(&(time, _)) if time == self.earliest => self.sorted.pop_front(),
            _ => self.unsorted.pop().map(|entry| entry.0),
        };
        self.find_earliest();
        entry
    }

    fn find_earliest(&mut self) {
        let sorted = self.sorted.front().map_or(Time::MAX, |entry| entry.0);
        self.earliest = self.unsorted.peek().map_or(sorted, |entry| sorted.min(entry.0.0));
    }

    /// Bringing a deadline forward leaves its old entry behind.
    #[cold]
    fn drop_overtaken_entries(&mut self) {
        self.sorted.clear();
        self.unsorted.clear();
        let queued = (0..).zip(&self.slots).filter(|(_, timer)| timer.queued < Time::MAX);
        self.unsorted.extend(queued.map(|(slot, timer)| Reverse((timer.queued, slot))));
        self.find_earliest();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deadlines_come_in_order_however_they_are_moved() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut timers, mut model) = (Timers::default(), [Time::MAX; 5]);
            for now in 0..500 {
                let slot = random.usize(..model.len());
                let delay = [random.i64(0..5), random.i64(0..500)][random.usize(..2)];
                model[slot] =
                    if random.u8(..8) == 0 { Time::MAX } else { Time::from_micros(now + delay) };
                timers.set(slot as Slot, model[slot]);
                let until = Time::from_micros(now);
                while let Some((time, slot)) = timers.pop_before(until) {
                    assert_eq!(Some(&time), model.iter().min(), "seed {seed}");
                    assert_eq!(std::mem::replace(&mut model[slot as usize], Time::MAX), time);
                }
                assert!(model.iter().all(|&deadline| deadline >= until), "seed {seed}");
                assert!(timers.sorted.len() + timers.unsorted.len() < 30, "seed {seed}");
            }
        }
    }
}
