//! What an operator is given to work on.

use std::cell::RefCell;

use fogcep_model::Time;
use fogcep_model::columns::Events;
use fogcep_model::key::Key;

use crate::Overload;
use crate::alarm::Outage;
use crate::expr::{Env, Faults};
use crate::filter::{Filters, Subscription};
use crate::state::Cell;
use crate::streams::Streams;
use crate::table::Tables;

/// The input between two watermarks. It holds whole instants.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    /// The previous watermark, even if the rule slept through that step. In the rule's first step,
    /// this is the time at which the rule begins. Earlier events are backfill.
    pub(crate) from: Time,
    /// The new watermark. Every event is earlier, and every earlier timer must run.
    pub(crate) until: Time,
    /// Alarms and `FILL` give nothing from this time on. It is [`Time::MAX`] unless a recording
    /// ends.
    pub(crate) clocks_until: Time,
    /// The tables can be read as of any time in the step, and by a pattern two windows before it.
    pub(crate) tables: &'a Tables,
    pub(crate) faults: &'a Faults,
    pub(crate) memory_limit_bytes: usize,
    /// The rule sees no event before this, not even as backfill.
    pub(crate) begins: Time,
    pub(crate) outages: &'a [Outage],
    /// If this is present, an alarm notes here the events that decide their keys afresh.
    pub(crate) decided: Option<&'a Decided>,
    pub(crate) input: &'a [Events],
    pub(crate) streams: &'a Streams,
    pub(crate) filters: &'a Filters,
}

/// Keys, each with the time of an event.
pub(crate) type Decided = RefCell<Vec<(Key, Time)>>;

/// The events that a subscription selects in one step.
#[derive(Clone, Copy)]
pub(crate) struct Selected<'a> {
    /// All of the stream's events.
    pub(crate) events: &'a Events,
    /// The rows that meet the conditions, ascending.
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

    /// Makes the environment in which compiled expressions see those rows, and tables as of `time`.
    #[inline]
    pub(crate) fn env<'r>(&self, time: Time, rows: &'r [&'r [Cell]]) -> Env<'r>
    where
        'a: 'r,
    {
        Env { rows, time, tables: self.tables, faults: self.faults }
    }

    /// Fails if `bytes` is more than the rule may hold. The pipeline checks this after each step,
    /// and an operator that can grow much within one step checks it as it grows.
    #[inline]
    pub(crate) fn check_memory(&self, time: Time, bytes: usize) -> Result<(), Overload> {
        if bytes <= self.memory_limit_bytes {
            return Ok(());
        }
        Err(Overload::memory(time, "state", self.memory_limit_bytes))
    }
}
