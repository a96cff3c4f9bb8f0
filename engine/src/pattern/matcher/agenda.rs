//! The events and deadlines of a step that call for work, in order.

use std::cmp::Ordering;
use std::collections::VecDeque;

use fogcep_model::{Duration, Time};
use smallvec::SmallVec;

use crate::pattern::model::Side;
use crate::pattern::store::{Buffer, Head, Held, Lookup};
use crate::state::Position;
use crate::step::Step;

/// One of a rule's buffers, and the goals that wait for its events.
pub(crate) struct Listener {
    pub(super) buffer: Held,
    /// The goals whose last event, and the goals whose first event, may come from this buffer.
    pub(super) lasts: SmallVec<[usize; 2]>,
    pub(super) firsts: SmallVec<[usize; 2]>,
    /// The goals whose automata take this buffer's events, each with the place in its chain.
    pub(super) arrivals: Vec<(usize, usize)>,
    /// The buffer that the waiting goal searches first, if it does so by partition alone.
    pub(super) partner: Option<usize>,
    /// The events whose deadlines are still to come, in order. They can be rebuilt from the buffer.
    pending: VecDeque<(Time, Position)>,
    /// The end of the log after the last step.
    pub(super) seen: Position,
}

/// An event of a listener, either as it comes or at its deadline.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub(super) time: Time,
    pub(super) event: Position,
    pub(super) listener: u32,
    pub(super) side: Side,
}

impl Listener {
    pub(super) fn new(buffer: Held) -> Self {
        let (lasts, firsts, arrivals, pending) = Default::default();
        Self { buffer, lasts, firsts, arrivals, partner: None, pending, seen: 0 }
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.pending.front().map(|&(deadline, _)| deadline)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.pending.capacity() * size_of::<(Time, Position)>()
    }

    /// Adds this buffer's items for the step. If `replays`, automata see all its events again.
    #[inline]
    pub(super) fn gather(
        &mut self,
        (listener, buffers): (u32, &[Buffer]),
        (step, window): (&Step<'_>, Duration),
        replays: bool,
        items: &mut Vec<Item>,
    ) {
        let log = buffers[self.buffer.number].log();
        let new = std::mem::replace(&mut self.seen, log.end()).max(log.start())..log.end();
        let item = |event| Item { time: log.header(event).time, event, listener, side: Side::Last };
        if replays && !self.arrivals.is_empty() {
            items.extend((log.start()..log.end()).map(item));
        } else if let Some(partner) = self.partner.map(|number| &buffers[number]) {
            let may_join = |&event: &Position| {
                partner.may_have(&Lookup::Partition, log.header(event).partition)
            };
            items.extend(
                new.clone().filter(may_join).map(item).filter(|item| item.time >= step.from),
            );
        } else if !self.lasts.is_empty() || !self.arrivals.is_empty() {
            items.extend(new.clone().map(item).filter(|item| item.time >= step.from));
        }
        if self.firsts.is_empty() {
            return;
        }
        let mut is_sorted = true;
        for event in new {
            let deadline = log.header(event).time + window;
            if deadline >= step.from {
                is_sorted &= self.pending.back().is_none_or(|last| last.0 <= deadline);
                self.pending.push_back((deadline, event));
            }
        }
        if !is_sorted {
            self.pending.make_contiguous().sort();
        }
        let due = self
            .pending
            .drain(..self.pending.partition_point(|&(deadline, _)| deadline < step.until));
        items.extend(due.map(|(time, event)| Item { time, event, listener, side: Side::First }));
        if self.pending.len() < self.pending.capacity() / 8 {
            self.pending.shrink_to(2 * self.pending.len() + 64);
        }
    }
}

impl Item {
    /// Within an instant, events come first in their total order, and then deadlines by partition.
    /// Items that compare equal complete together.
    #[inline]
    pub(super) fn order<'a>(&self, other: &Self, head: impl Fn(&Self) -> &'a Head) -> Ordering {
        self.time.cmp(&other.time).then_with(|| match (self.side, other.side) {
            (Side::Last, Side::First) => Ordering::Less,
            (Side::First, Side::Last) => Ordering::Greater,
            // A tick is an event of many partitions.
            (Side::Last, Side::Last) => {
                let (own, other) = (head(self), head(other));
                own.cmp_listed(other).then(own.partition.cmp(&other.partition))
            }
            (Side::First, Side::First) => head(self).partition.cmp(&head(other).partition),
        })
    }
}
