//! `ALARM` rules.
//!
//! This file puts a step's events, timers and changes of the `EXPECT` table in order of time.
//! [`machine`] says what each of them does to its partition.

mod machine;
mod outage;
mod plan;
mod states;

use fogcep_model::Time;
use fogcep_model::rules::{self, Rule};

use self::machine::Machine;
pub use self::outage::{Concerns, Outage};
use self::plan::Plan;
use self::states::AlarmStates;
use crate::Overload;
use crate::expr::Compiled;
use crate::input::{self, History, Layout, Reader};
use crate::operator::Operator;
use crate::output::Output;
use crate::pattern::Patterns;
use crate::setup::Setup;
use crate::snapshot::{Kind, Loader, Malformed, Restored, Saver};
use crate::state::Cell;
use crate::step::Step;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    Running,
    /// The recording is over.
    Ended,
}

struct Alarm {
    reader: Reader,
    history: History,
    /// The conjuncts of `WHERE` that the shared filters have not tested.
    filter: Vec<Compiled>,
    plan: Plan,
    /// The number of the `EXPECT` table.
    expect: Option<usize>,
    key_count: usize,
    event: Vec<Cell>,
    /// Room for the row of a key that has had no event.
    unheard: Vec<Cell>,
    states: AlarmStates,
    phase: Phase,
}

pub(crate) fn build(rule: &Rule, alarm: &rules::Alarm, setup: &mut Setup<'_>) -> Box<dyn Operator> {
    let mut layout = Layout::new(setup.program, &alarm.keys);
    let plan = Plan::new(rule, alarm, &mut layout);
    let broadcasts = input::broadcasts(&alarm.input, &alarm.keys, setup);
    let (shared, own) = input::split_filter(alarm.filter.as_ref(), &rule.expressions(), broadcasts);
    let filter = own.into_iter().map(|conjunct| layout.compile(conjunct)).collect();

    let mut tables = setup.program.tables.iter();
    Box::new(Alarm {
        expect: tables.position(|table| Some(&table.name) == alarm.expect.as_ref()),
        reader: Reader::new(&alarm.input, &shared, broadcasts, &layout, setup),
        history: History::new(&mut layout),
        filter,
        key_count: alarm.keys.len(),
        event: vec![Cell::Null; layout.width()],
        unheard: vec![Cell::Null; layout.width()],
        states: AlarmStates::new(layout.key_types(), plan.kept_fields(&alarm.input, &layout)),
        plan,
        phase: Phase::New,
    })
}

impl Operator for Alarm {
    fn feed(
        &mut self,
        step: &Step<'_>,
        _: &mut Patterns,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let Self { reader, history, filter, plan, event, unheard, states, .. } = self;
        let mut machine = Machine { plan, states, key_count: self.key_count, step, output };
        let table = self.expect.map(|table| &step.tables[table]);
        if self.phase == Phase::New {
            machine.adopt(step.from, event);
            for (key, _) in table.iter().flat_map(|table| table.rows(step.from)) {
                unheard[..key.len()].clone_from_slice(key);
                machine.expect(step.from, unheard, step.from);
                reader.seen.iter_mut().for_each(|seen| _ = seen.insert(key));
            }
        }
        let until = step.until.min(step.clocks_until);
        self.phase = if until == step.clocks_until { Phase::Ended } else { Phase::Running };
        if let Some(silence) = plan.plain_silence.filter(|_| step.from < step.clocks_until) {
            let mut backfill = reader.cursor_from(step.begins.max(step.from - silence), step);
            while backfill.next_time() < step.from
                && let Some(arrival) = reader.next(&mut backfill, event, step.from)
            {
                machine.take_late(&arrival, event)?;
            }
        }

        let changes = table.into_iter().flat_map(|table| table.changes());
        let mut changes = changes
            .filter(|(c, _)| c.time >= step.from && c.was_present != c.is_present)
            .peekable();
        let mut cursor = reader.cursor(step);
        loop {
            let time = cursor.next_time().min(until);
            while let Some((change, key)) = changes.next_if(|(change, _)| change.time < time) {
                machine.advance(change.time.next())?;
                // An added row counts as heard, and a deleted one ends the watch.
                if change.is_present {
                    unheard[..key.len()].clone_from_slice(key);
                    machine.expect(change.time, unheard, change.time.next());
                    reader.seen.iter_mut().for_each(|seen| _ = seen.insert(key));
                } else {
                    machine.states.forget(key);
                    history.partitions.forget(key);
                    reader.seen.iter_mut().for_each(|seen| _ = seen.remove_key(key));
                }
            }
            machine.advance(time)?;
            if time == until {
                return Ok(());
            }
            let Some(arrival) = reader.next(&mut cursor, event, time) else { continue };
            history.recall(step, time, event);
            if Compiled::all_hold(filter, &step.env(time, &[event])) {
                machine.take(&arrival, event)?;
            }
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        self.states.next_deadline().filter(|_| self.phase != Phase::Ended)
    }

    fn memory_bytes(&self) -> usize {
        let history_bytes = self.history.partitions.memory_bytes();
        self.states.memory_bytes() + self.reader.memory_bytes() + history_bytes
    }

    fn save(&self, saver: &mut Saver<'_>) {
        self.states.save(self.phase != Phase::New, saver);
        self.reader.save(saver);
        self.history.partitions.save(Kind::Previous, saver);
    }

    fn restore(&mut self, loader: &mut Loader<'_>) -> Restored {
        // The next step tells whether the recording is over.
        self.phase =
            if loader.alarm.ok_or(Malformed)?.has_started { Phase::Running } else { Phase::New };
        self.states.restore(loader)?;
        self.reader.restore(&self.states.key_types, loader)?;
        self.history.partitions.restore(Kind::Previous, loader)
    }

    fn inherit(&mut self, loader: &mut Loader<'_>) -> Restored {
        self.states.inherit(loader)
    }
}
