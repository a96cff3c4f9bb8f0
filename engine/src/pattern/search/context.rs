//! What a search reads, and what it may spend.

use fogcep_model::Time;
use fogcep_model::rules::Pick;

use super::{Bindings, Missing, Seen, Trial};
use crate::Overload;
use crate::expr::{Env, Faults};
use crate::pattern::model::Model;
use crate::pattern::store::{Buffer, Head, Store};
use crate::state::{Cell, Position};
use crate::step::Step;
use crate::table::Tables;

/// One event may cost one step of search for this many bytes of the rule's memory limit. That
/// allows many passes over all that the rule can hold. A small limit gets `LEAST_WORK_LIMIT`.
const BYTES_PER_STEP: usize = 8;
const LEAST_WORK_LIMIT: usize = 1 << 21;

/// The limit that ended a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Work,
    /// A mechanism's runs or tuples outgrew the memory limit.
    PartialMatches,
    Candidates,
    Results,
}

pub(crate) type Flow = Result<(), Stop>;

impl Stop {
    #[cold]
    pub(crate) fn overload(self, at: Time, memory_limit_bytes: usize) -> Overload {
        match self {
            Self::Work => {
                let millions = work_limit(memory_limit_bytes) / 1_000_000;
                Overload::new(
                    at,
                    format!("more than {millions} million steps of search for one event"),
                )
            }
            Self::PartialMatches => Overload::memory(at, "partial matches", memory_limit_bytes),
            Self::Candidates => {
                Overload::memory(at, "candidates for one event", memory_limit_bytes)
            }
            Self::Results => Overload::results(at),
        }
    }
}

fn work_limit(memory_limit_bytes: usize) -> u64 {
    (memory_limit_bytes / BYTES_PER_STEP).max(LEAST_WORK_LIMIT) as u64
}

/// One rule's view of one step. Work is counted in steps, about one for each event looked at.
pub(crate) struct Context<'a> {
    pub(crate) model: &'a Model,
    pub(crate) store: &'a Store,
    pub(crate) faults: &'a Faults,
    /// The rule sees no event before this.
    pub(crate) begins: Time,
    pub(crate) memory_limit_bytes: usize,
    tables: &'a Tables,
    work: std::cell::Cell<u64>,
    work_allowed: std::cell::Cell<u64>,
    /// Candidates that begin later than this are skipped.
    ceiling: std::cell::Cell<Option<Head>>,
}

impl<'a> Context<'a> {
    #[inline]
    pub(crate) fn new(model: &'a Model, store: &'a Store, step: &Step<'a>) -> Self {
        let Step { faults, tables, begins, memory_limit_bytes, .. } = *step;
        let (work, work_allowed) = (0.into(), work_limit(memory_limit_bytes).into());
        Self {
            model,
            store,
            faults,
            begins,
            memory_limit_bytes,
            tables,
            work,
            work_allowed,
            ceiling: None.into(),
        }
    }

    /// The steps of search that have been counted here.
    #[inline]
    pub(crate) fn work(&self) -> u64 {
        self.work.get()
    }

    /// Renews the limits for the next event.
    #[inline]
    pub(crate) fn begin_event(&self) {
        self.ceiling.set(None);
        self.work_allowed.set(self.work() + work_limit(self.memory_limit_bytes));
    }

    /// Notes that a candidate with that first event was found, which skips all that begin later.
    pub(crate) fn lower_ceiling(&self, first: &Head) {
        self.ceiling.set(Some(*first));
    }

    /// Whether the candidates that begin with that event are skipped by one that has been found.
    #[inline]
    pub(crate) fn is_above_ceiling(&self, variable: usize, first: Position) -> bool {
        self.ceiling
            .get()
            .is_some_and(|ceiling| ceiling.cmp_listed(self.head(variable, first)).is_lt())
    }

    /// Counts work without checking the limit, for loops that end soon anyway.
    #[inline]
    pub(crate) fn count_work(&self, steps: usize) {
        self.work.set(self.work() + steps as u64);
    }

    #[inline]
    pub(crate) fn spend(&self, steps: usize) -> Flow {
        self.count_work(steps);
        if self.work() <= self.work_allowed.get() { Ok(()) } else { Err(Stop::Work) }
    }

    #[inline]
    pub(crate) fn buffer(&self, variable: usize) -> &'a Buffer {
        &self.store.buffers[self.model.variables[variable].buffer]
    }

    #[inline]
    pub(crate) fn head(&self, variable: usize, position: Position) -> &'a Head {
        self.buffer(variable).head(position)
    }

    #[inline]
    pub(crate) fn trial(
        &self,
        variable: usize,
        position: Position,
        previous: Seen<Position>,
    ) -> Trial<'a> {
        let log = self.buffer(variable).log();
        let (cells, time) = (log.cells(position), log.header(position).time);
        Trial { variable, cells, time, previous, outer: None }
    }

    /// The row that an expression means by that pick of that variable.
    #[inline]
    pub(crate) fn cells<'t>(
        &self,
        known: &impl Bindings,
        mut trials: Option<&'t Trial<'t>>,
        variable: usize,
        pick: Pick,
    ) -> Seen<&'t [Cell]>
    where
        'a: 't,
    {
        while let Some(trial) = trials {
            match (pick, trial.previous) {
                _ if trial.variable != variable => trials = trial.outer,
                (Pick::Current, _) | (Pick::First, Err(Missing::Unbound)) => return Ok(trial.cells),
                (Pick::Previous, previous) => {
                    return Ok(self.buffer(variable).log().cells(previous?));
                }
                (Pick::First | Pick::Last, _) => break,
            }
        }
        Ok(self.buffer(variable).log().cells(known.pick(variable, pick)?))
    }

    #[inline]
    pub(crate) fn env<'r>(&self, time: Time, rows: &'r [&'r [Cell]]) -> Env<'r>
    where
        'a: 'r,
    {
        Env { rows, time, tables: self.tables, faults: self.faults }
    }
}
