//! The seam between the engine's frame and what runs one rule.
//!
//! An operator is built with a [`Wiring`], through which it subscribes to the events that it
//! wants. It is then fed [`Step`]s, one dynamic call each, and pushes results to an [`Output`].

use std::cell::RefCell;

use fogcep_model::rules::{Body, Expr, Program, Rule, Slicing};
use fogcep_model::{Name, Time};

use crate::circuit::Streams;
use crate::expr::{Env, Faults};
use crate::filter::{Filters, Subscription};
use crate::output::Output;
use crate::pattern::Store;
use crate::snapshot::{Loader, Restored, Saver};
use crate::state::Cell;
use crate::table::Tables;
use crate::{Mechanism, Options, Overload};
use fogcep_model::columns::Events;

/// Runs one rule.
pub(crate) trait Operator: Send {
    /// Takes the step's events and runs every timer before `step.until`, in order of time.
    ///
    /// It is called for the rule's first step; whenever a subscription has rows, its `EXPECT`
    /// table changes, or its deadline lies before `step.until`; and now and then with nothing to
    /// do, so that it can drop stale state. After an error it is dropped.
    fn feed(&mut self, step: &Step<'_>, output: &mut Output) -> Result<(), Overload>;

    /// No later than its first timer, which runs in a step whose `until` lies beyond it.
    fn next_deadline(&self) -> Option<Time>;

    /// The earliest time, before the last `step.until`, for which it may still give a result.
    /// Only a rule with `FILL LINEAR` may have one.
    fn undecided_from(&self) -> Option<Time> {
        None
    }

    /// About how much memory it holds. It is asked after every call of [`Operator::feed`].
    fn memory_bytes(&self) -> usize;

    /// Writes its state, between two steps.
    fn save(&self, saver: &mut Saver<'_>);

    /// Takes over the saved state of a rule with the same name and version. The operator is new.
    fn restore(&mut self, loader: &mut Loader<'_>) -> Restored;

    /// For an alarm: takes over, while still new, the raised alarms of another version's checkpoint.
    fn inherit(&mut self, _loader: &mut Loader<'_>) -> Restored {
        Ok(())
    }
}

/// The operator for a rule.
pub(crate) fn build(rule: &Rule, wiring: &mut Wiring<'_>) -> Box<dyn Operator> {
    if let (true, Body::Query(query)) = (wiring.options.takes_slices, &rule.body)
        && let Ok(slicing) = Slicing::of(rule, wiring.program)
    {
        return crate::query::sliced::build((rule, query), &slicing, wiring);
    }
    match &rule.body {
        _ if wiring.options.mechanism == Mechanism::Reference => {
            crate::reference::build(rule, wiring)
        }
        Body::Pattern(pattern) => crate::pattern::build(rule, pattern, wiring),
        Body::Query(query) => crate::query::build(rule, query, wiring),
        Body::Alarm(alarm) => crate::alarm::build(rule, alarm, wiring),
    }
}

/// What an operator is built with.
pub(crate) struct Wiring<'a> {
    /// Holds the fields of every stream, and the tables in the order of [`Step::tables`].
    pub(crate) program: &'a Program,
    pub(crate) options: &'a Options,
    pub(crate) streams: &'a Streams,
    pub(crate) filters: &'a mut Filters,
    pub(crate) patterns: &'a mut Store,
    /// What its subscriptions wake.
    pub(crate) node: usize,
}

impl Wiring<'_> {
    /// Asks for the events of a stream for which all the conditions are true. Each condition
    /// [reads only](Expr::reads_only) one source, whichever its number. Equal ones are shared.
    pub(crate) fn subscribe(&mut self, stream: &Name, conditions: &[&Expr]) -> Subscription {
        let stream = self.streams.number(stream).expect("a program is closed");
        self.filters.subscribe(self.node, stream, conditions)
    }
}

/// Whole instants of input.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    /// The `until` of the step before, even if the rule slept through it; in the rule's first
    /// step, the time at which it begins. Events before this are backfill.
    pub(crate) from: Time,
    /// Every event is earlier, and every timer that is earlier must run.
    pub(crate) until: Time,
    /// Alarms and `FILL` give nothing from here on. [`Time::MAX`] unless a recording ends.
    pub(crate) clocks_until: Time,
    /// As of any time in the step, and for a pattern as of two windows before it.
    pub(crate) tables: &'a Tables,
    /// Where the rule's faults are counted.
    pub(crate) faults: &'a Faults,
    pub(crate) memory_limit_bytes: usize,
    /// The rule sees no event before this, not even as backfill.
    pub(crate) begins: Time,
    pub(crate) input: &'a [Events],
    pub(crate) streams: &'a Streams,
    pub(crate) filters: &'a Filters,
    /// What the circuit's pattern rules share.
    pub(crate) patterns: &'a RefCell<Store>,
}

/// The events that a subscription selects in one step.
#[derive(Clone, Copy)]
pub(crate) struct Selected<'a> {
    /// All of the stream's events.
    pub(crate) events: &'a Events,
    /// Those that meet the conditions, ascending.
    pub(crate) rows: &'a [u32],
}

impl<'a> Step<'a> {
    /// What the subscription selects, backfill included.
    #[inline]
    pub(crate) fn selected(&self, subscription: Subscription) -> Selected<'a> {
        self.selected_from(self.begins, subscription)
    }

    /// What the subscription selects, less any backfill.
    #[inline]
    pub(crate) fn fresh(&self, subscription: Subscription) -> Selected<'a> {
        self.selected_from(self.from, subscription)
    }

    /// What the subscription selects from that time on.
    #[inline]
    pub(crate) fn selected_from(&self, time: Time, subscription: Subscription) -> Selected<'a> {
        let events = self.streams.events(subscription.stream(), self.input);
        let rows = self.filters.rows(subscription);
        let old = rows.iter().take_while(|&&row| events.times[row as usize] < time).count();
        Selected { events, rows: &rows[old..] }
    }

    /// What compiled expressions are evaluated in: those rows, and the tables as of `time`.
    #[inline]
    pub(crate) fn env<'r>(&self, time: Time, rows: &'r [&'r [Cell]]) -> Env<'r>
    where
        'a: 'r,
    {
        Env { rows, time, tables: self.tables, faults: self.faults }
    }

    /// Fails if `bytes` is more than the rule may hold. The frame checks this after each step;
    /// an operator that can grow much within one checks it as it grows.
    #[inline]
    pub(crate) fn check_memory(&self, time: Time, bytes: usize) -> Result<(), Overload> {
        if bytes <= self.memory_limit_bytes {
            return Ok(());
        }
        Err(Overload::memory(time, "state", self.memory_limit_bytes))
    }
}
