//! Decides which host takes the next turn.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fogcep_model::Time;

/// The nearest time at which each host has something to do. Equal times go by the hosts' numbers.
pub(super) struct Agenda {
    due: Vec<Time>,
    /// An entry that no longer matches its host's `due` is skipped.
    queue: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Agenda {
    pub(super) fn new(hosts: usize) -> Self {
        Self { due: vec![Time::MAX; hosts], queue: BinaryHeap::new() }
    }

    /// Gives the host a turn at that time, unless it has an earlier one. After each turn a host
    /// asks again for all that it still waits for.
    pub(super) fn wake(&mut self, host: usize, at: Time) {
        if at < self.due[host] {
            self.due[host] = at;
            self.queue.push(Reverse((at, host)));
        }
    }

    /// Takes the next turn, if it is before `limit`.
    pub(super) fn next_before(&mut self, limit: Time) -> Option<(Time, usize)> {
        while let Some(&Reverse((at, host))) = self.queue.peek().filter(|next| next.0.0 < limit) {
            self.queue.pop();
            if self.due[host] == at {
                self.due[host] = Time::MAX;
                return Some((at, host));
            }
        }
        None
    }
}
