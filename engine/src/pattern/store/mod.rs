//! What pattern rules share: buffers of events, their indexes, and the joins of trees.
//!
//! Rules that ask for the same thing get the same one. Whichever of them runs first in a step
//! brings it up to date, and it counts in full towards the memory of each. What nobody holds any
//! more is emptied.

mod buffer;
mod chains;
mod index;

mod lists;
mod order;
mod partitions;
mod saved;
mod ticks;
mod tuples;

use std::sync::Arc;

use fogcep_model::rules::Expr;
use fogcep_model::{Duration, Name, Time};
use foldhash::HashMap;

pub(super) use self::buffer::{Buffer, Lookup};
pub(super) use self::index::Terms;
pub(super) use self::lists::Lists;
pub(super) use self::order::{Cut, Head, Span};
pub(super) use self::partitions::Found;
pub(super) use fogcep_model::key::KeyHash;

pub(super) use self::tuples::Tuples;
use super::tree::Joins;
use crate::Overload;
use crate::filter::Subscription;
use crate::operator::{Step, Wiring};

/// The shared state of a circuit's pattern rules.
#[derive(Default)]
pub(crate) struct Store {
    pub(super) buffers: Vec<Buffer>,
    pub(super) joins: Joins,
    /// For each buffer, the window of its rules.
    windows: Vec<Duration>,
    /// For each buffer, what names it in a checkpoint.
    fingerprints: Vec<u128>,
    numbers: HashMap<u128, usize>,
    /// For each stream, the buffers that take its events as they are.
    takers: Vec<Takers>,
    /// The number of the current step, and where it starts.
    pub(super) step: u64,
    pub(super) from: Time,
    /// The steps of search that all rules have taken.
    #[cfg(test)]
    pub(super) work: std::cell::Cell<u64>,
}

#[derive(Default)]
struct Takers {
    buffers: Vec<usize>,
    /// The last step that they took together.
    step: u64,
}

/// Which events a rule wants buffered.
pub(super) struct Wanted<'a> {
    pub(super) stream: &'a Name,
    /// Each reads only source 0.
    pub(super) conditions: &'a [Expr],
    pub(super) keys: &'a [usize],
    /// Rules with other windows do not share, so that none pays for another's memory.
    pub(super) window: Duration,
    /// See [`Buffer::audience`].
    pub(super) audience: &'a [usize],
}

impl Store {
    pub(crate) fn begin_step(&mut self, from: Time) {
        (self.step, self.from) = (self.step + 1, from);
        if let Some(turn) = (self.step as usize).checked_rem(self.buffers.len()) {
            let buffer = &mut self.buffers[turn];
            if buffer.lease.holders() == 0 && buffer.log.end() > 0 {
                buffer.clear();
            }
            self.joins.tidy(self.step);
        }
    }

    /// Subscribes the rule that is being built, and finds or makes the buffer.
    pub(super) fn hold_buffer(wiring: &mut Wiring<'_>, wanted: &Wanted<'_>) -> Held {
        let conditions: Vec<&Expr> = wanted.conditions.iter().collect();
        let subscription = wiring.subscribe(wanted.stream, &conditions);
        let fingerprint = saved::fingerprint(wanted, wiring.program, &wiring.patterns.fingerprints);
        let fields = wiring.program.fields(wanted.stream).cloned().unwrap_or_default();
        let Self { buffers, windows, fingerprints, numbers, takers, .. } = wiring.patterns;
        let number = *numbers.entry(fingerprint).or_insert_with(|| {
            takers.resize_with(takers.len().max(subscription.stream() + 1), Takers::default);
            if wanted.audience.is_empty() {
                takers[subscription.stream()].buffers.push(buffers.len());
            }
            buffers.push(Buffer::new(subscription, fields, wanted));
            windows.push(wanted.window);
            fingerprints.push(fingerprint);
            buffers.len() - 1
        });
        buffers[number].lease.hold(number)
    }

    /// Lets the buffer take in the step, unless it has.
    #[inline]
    pub(super) fn fill(&mut self, number: usize, step: &Step<'_>) -> Result<(), Overload> {
        let buffer = &mut self.buffers[number];
        if std::mem::replace(&mut buffer.filed_in, self.step) == self.step {
            return Ok(());
        }
        if !buffer.audience.is_empty() {
            buffer.expire(self.from);
            self.spread_ticks(number, step)?;
        } else if std::mem::replace(&mut buffer.taken_in, self.step) != self.step {
            buffer.take_step(step, self.from);
            let subscription = buffer.subscription;
            self.take_together(subscription, step);
        }
        self.file(number, step);
        Ok(())
    }

    /// Lets the other buffers of a stream take their events while its columns are in the cache.
    /// With fewer events than buffers it would not pay to go through them.
    #[inline]
    fn take_together(&mut self, first: Subscription, step: &Step<'_>) {
        let takers = &mut self.takers[first.stream()];
        if step.selected_from(Time::MIN, first).events.len() < takers.buffers.len()
            || std::mem::replace(&mut takers.step, self.step) == self.step
        {
            return;
        }
        for &number in &takers.buffers {
            let buffer = &mut self.buffers[number];
            if buffer.taken_in != self.step
                && buffer.lease.holders() > 0
                && !step.selected_from(Time::MIN, buffer.subscription).rows.is_empty()
            {
                buffer.taken_in = self.step;
                buffer.take_step(step, self.from);
            }
        }
    }

    /// Builds the indexes of the buffer that were asked for since it was filled.
    #[inline]
    pub(super) fn file(&mut self, number: usize, step: &Step<'_>) {
        self.buffers[number].file(step.faults);
    }
}

/// Counts those who hold a shared thing.
#[derive(Default)]
pub(super) struct Lease(Arc<()>);

impl Lease {
    pub(super) fn hold(&self, number: usize) -> Held {
        Held { number, _lease: self.0.clone() }
    }

    #[inline]
    pub(super) fn holders(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// The number of a buffer, an index or a join, which is kept for as long as this is.
#[derive(Clone)]
pub(super) struct Held {
    pub(super) number: usize,
    _lease: Arc<()>,
}
