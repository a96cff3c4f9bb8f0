//! The buffers of events that pattern rules share, and their indexes.
//!
//! Rules that ask for the same events get the same buffer. The first of them to run in a step
//! brings it up to date, and it counts in full towards the memory of each. A buffer that no rule
//! holds any more is emptied.

mod buffer;
mod chains;
mod index;

mod lease;
mod lists;
mod order;
mod partitions;
mod saved;
mod term;
mod ticks;
mod tuples;

pub(super) use fogcep_model::key::KeyHash;
use fogcep_model::rules::Expr;
use fogcep_model::{Duration, Name, Time};
use foldhash::HashMap;

pub(super) use self::buffer::{Buffer, Lookup};
pub(super) use self::index::Terms;
pub(super) use self::lease::{Held, Lease};
pub(super) use self::lists::Lists;
pub(super) use self::order::{Cut, Head, Span};
pub(super) use self::partitions::Found;
pub(super) use self::term::Term;
pub(super) use self::tuples::Tuples;
use crate::Overload;
use crate::filter::Subscription;
use crate::setup::Setup;
use crate::step::Step;

/// The buffers of one pipeline.
#[derive(Default)]
pub(crate) struct Store {
    pub(super) buffers: Vec<Buffer>,

    /// For each buffer, the window of its rules.
    windows: Vec<Duration>,
    /// For each buffer, the hash that names it in a checkpoint.
    fingerprints: Vec<u128>,
    numbers: HashMap<u128, usize>,
    /// For each stream, the buffers that take its events as they are.
    consumers: Vec<Consumers>,
    /// The number of the current step, and where it starts.
    pub(super) step: u64,
    pub(super) from: Time,
}

#[derive(Default)]
struct Consumers {
    buffers: Vec<usize>,
    /// The last step whose events these buffers took together.
    step: u64,
}

/// Which events a rule wants buffered.
pub(crate) struct Wanted<'a> {
    pub(super) stream: &'a Name,
    /// Each condition reads only source 0.
    pub(super) conditions: &'a [Expr],
    pub(super) keys: &'a [usize],
    /// Rules with other windows do not share, so that none pays for another's memory.
    pub(super) window: Duration,
    /// See [`Buffer::key_sources`].
    pub(super) key_sources: &'a [usize],
}

impl Store {
    pub(crate) fn begin_step(&mut self, from: Time) {
        (self.step, self.from) = (self.step + 1, from);
        if let Some(turn) = (self.step as usize).checked_rem(self.buffers.len()) {
            let buffer = &mut self.buffers[turn];
            if buffer.lease.holders() == 0 && buffer.log.end() > 0 {
                buffer.clear();
            }
        }
    }

    /// Subscribes the rule that is being built, and finds or makes the buffer.
    pub(super) fn hold_buffer(&mut self, setup: &mut Setup<'_>, wanted: &Wanted<'_>) -> Held {
        let conditions: Vec<&Expr> = wanted.conditions.iter().collect();
        let subscription = setup.subscribe(wanted.stream, &conditions);
        let fingerprint = saved::fingerprint(wanted, setup.program, &self.fingerprints);
        let fields = setup.program.fields(wanted.stream).cloned().unwrap_or_default();
        let Self { buffers, windows, fingerprints, numbers, consumers, .. } = self;
        let number = *numbers.entry(fingerprint).or_insert_with(|| {
            consumers
                .resize_with(consumers.len().max(subscription.stream() + 1), Consumers::default);
            if wanted.key_sources.is_empty() {
                consumers[subscription.stream()].buffers.push(buffers.len());
            }
            buffers.push(Buffer::new(subscription, fields, wanted));
            windows.push(wanted.window);
            fingerprints.push(fingerprint);
            buffers.len() - 1
        });
        buffers[number].lease.hold(number)
    }

    /// Lets the buffer take in the step's events, unless it has done so already.
    #[inline]
    pub(super) fn fill(&mut self, number: usize, step: &Step<'_>) -> Result<(), Overload> {
        let buffer = &mut self.buffers[number];
        if std::mem::replace(&mut buffer.filed_in, self.step) == self.step {
            return Ok(());
        }
        if !buffer.key_sources.is_empty() {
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
        let consumers = &mut self.consumers[first.stream()];
        if step.selected_from(Time::MIN, first).events.len() < consumers.buffers.len()
            || std::mem::replace(&mut consumers.step, self.step) == self.step
        {
            return;
        }
        for &number in &consumers.buffers {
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
