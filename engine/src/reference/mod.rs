//! The language's meaning, written out plainly and slowly.
//!
//! Tests compare the tuned operators with this code, so it shares none of their parts. It works on
//! values, keeps whole events in plain lists, and computes every result afresh. Only the frame
//! around all operators is common: tables, ticks, result ids, `ON CHANGE` and `SUPPRESS`.

mod aggregate;
mod alarm;
mod binding;
mod candidate;
mod environment;
mod group;
mod join;
mod machine;
mod pattern;
mod query;
mod row;
mod saved;
mod window;

use std::sync::Arc;

use fogcep_model::rules::{Body, Program, Rule};
use fogcep_model::{Name, Time};

use self::environment::{Environment, Event, Key};
use self::machine::Machine;
use self::saved::Schema;
use crate::Overload;
use crate::filter::Subscription;
use crate::operator::Operator;
use crate::output::Output;
use crate::pattern::Patterns;
use crate::setup::Setup;
use crate::snapshot::{Loader, Restored, Saver};
use crate::step::Step;

pub(crate) fn build(rule: &Rule, setup: &mut Setup<'_>) -> Box<dyn Operator> {
    match rule.body {
        Body::Pattern(_) => Box::new(Reference::<pattern::Partitions>::new(rule, setup)),
        Body::Query(_) => Box::new(Reference::<query::Groups>::new(rule, setup)),
        Body::Alarm(_) => Box::new(Reference::<alarm::AlarmStates>::new(rule, setup)),
    }
}

struct Reference<M> {
    rule: Rule,
    /// The streams and tables that the rule may read, without rules.
    program: Program,
    inputs: Vec<(Name, Subscription)>,
    machine: M,
}

impl<M: Machine> Reference<M> {
    fn new(rule: &Rule, setup: &mut Setup<'_>) -> Self {
        let program = setup.program.part(std::slice::from_ref(&rule.name));
        let program =
            Program { tables: setup.program.tables.clone(), rules: Vec::new(), ..program };
        let subscribe = |stream: Name| (stream.clone(), setup.subscribe(&stream, &[]));
        let inputs = rule.streams().into_iter().map(subscribe).collect();
        Self { rule: rule.clone(), program, inputs, machine: M::default() }
    }
}

impl<M: Machine> Operator for Reference<M> {
    fn feed(
        &mut self,
        step: &Step<'_>,
        _: &mut Patterns,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let takes_backfill = matches!(self.rule.body, Body::Pattern(_))
            || self.rule.plain_silence(&self.program).is_some();
        let mut all = Vec::new();
        for (stream, subscription) in &self.inputs {
            let is_tick = self.program.is_schedule(stream);
            let new = if takes_backfill {
                step.selected(*subscription)
            } else {
                step.fresh(*subscription)
            };
            all.extend(new.rows.iter().map(|&row| {
                let (id, values) = (new.events.id(row as usize), new.events.values(row as usize));
                Arc::new(Event { stream: stream.clone(), id, values, is_tick })
            }));
        }
        all.sort_by(|a, b| a.list_order(b));
        self.machine.feed(
            &all,
            Environment { rule: &self.rule, program: &self.program, step },
            output,
        )
    }

    fn next_deadline(&self) -> Option<Time> {
        self.machine.next_deadline()
    }

    fn undecided_from(&self) -> Option<Time> {
        self.machine.undecided_from()
    }

    fn memory_bytes(&self) -> usize {
        const TYPICAL_EVENT_BYTES: usize = 256;
        self.machine.events_held() * TYPICAL_EVENT_BYTES
    }

    fn save(&self, saver: &mut Saver<'_>) {
        self.machine.save(&Schema::new(&self.rule, &self.program), saver);
    }

    fn restore(&mut self, loader: &mut Loader<'_>) -> Restored {
        self.machine.restore(&Schema::new(&self.rule, &self.program), loader)
    }
}
