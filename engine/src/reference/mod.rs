//! The language's meaning, written out plainly and slowly.
//!
//! This is what tests hold the tuned operators against, so it shares none of their parts: it works
//! on [`Value`]s, keeps whole events in plain lists, and computes every result afresh from them.
//! Only the frame around all operators is common: tables, ticks, result ids, and the last clauses.

mod aggregate;
mod alarm;
mod binding;
mod candidate;
mod group;
mod join;
mod pattern;
mod query;
mod row;
mod saved;
mod window;

use std::cmp::Ordering;
use std::sync::Arc;

use fogcep_model::rules::{Body, Column, Expr, ExprKind, Program, Rule};
use fogcep_model::{Name, Time, Value, eval};

use self::saved::Schema;
use crate::Overload;
use crate::filter::Subscription;
use crate::operator::{Operator, Step, Wiring};
use crate::output::Output;
use crate::snapshot::{Loader, Restored, Saver};
use crate::state::Cell;
use fogcep_model::columns::EventId;

/// The values of a partition's keys.
type Key = Vec<Value>;

struct Event {
    stream: Name,
    id: EventId,
    values: Vec<Value>,
    is_tick: bool,
}

impl Event {
    fn time(&self) -> Time {
        self.id.time
    }

    fn get(&self, column: Column) -> Value {
        match column {
            Column::Time => self.time().into(),
            Column::Field(field) => self.values[field].clone(),
        }
    }

    /// Events of different streams at one time are simultaneous: neither precedes.
    fn precedes(&self, other: &Self) -> bool {
        self.time() < other.time() || self.stream == other.stream && self.id < other.id
    }

    /// Where one list is needed, equal times go by stream name.
    fn list_order(&self, other: &Self) -> Ordering {
        (self.time(), &self.stream, self.id).cmp(&(other.time(), &other.stream, other.id))
    }
}

/// What one kind of rule remembers, and how it goes on.
trait Machine: Default + Send {
    /// Takes a step's events, in list order, and runs the timers before its end.
    fn feed(
        &mut self,
        events: &[Arc<Event>],
        world: World<'_>,
        output: &mut Output,
    ) -> Result<(), Overload>;

    fn next_deadline(&self) -> Option<Time>;

    fn undecided_from(&self) -> Option<Time> {
        None
    }

    fn events_held(&self) -> usize;

    fn save(&self, schema: &Schema<'_>, saver: &mut Saver<'_>);

    fn restore(&mut self, schema: &Schema<'_>, loader: &mut Loader<'_>) -> Restored;
}

/// All that a rule sees besides its events.
#[derive(Clone, Copy)]
struct World<'a> {
    rule: &'a Rule,
    program: &'a Program,
    step: &'a Step<'a>,
}

impl World<'_> {
    /// The value of an expression whose leaves, lookups aside, are given by `leaf`.
    fn eval(self, expr: &Expr, time: Time, leaf: &dyn Fn(&Expr) -> Value) -> Value {
        expr.eval(&mut Scope { world: self, time, leaf })
    }

    fn table_number(self, name: &str) -> usize {
        let number = self.program.tables.iter().position(|table| &*table.name == name);
        number.expect("a program is closed")
    }

    fn table_row(self, table: usize, cells: &[Cell]) -> Vec<Value> {
        let fields = self.program.tables[table].fields.iter();
        cells.iter().zip(fields).map(|(cell, field)| cell.to_value(&field.ty)).collect()
    }

    /// The keys and rows of a table as an event of that time sees them, by key.
    fn table_rows(self, name: &str, time: Time) -> Vec<(Key, Vec<Value>)> {
        let table = self.table_number(name);
        let key = |row: &[Value]| {
            self.program.tables[table].key.iter().map(|k| row[*k].clone()).collect()
        };
        let rows = self.step.tables[table].rows(time).map(|(_, row)| self.table_row(table, row));
        let mut rows: Vec<(Key, _)> = rows.map(|row| (key(&row), row)).collect();
        rows.sort();
        rows
    }
}

struct Scope<'a> {
    world: World<'a>,
    time: Time,
    leaf: &'a dyn Fn(&Expr) -> Value,
}

impl eval::Scope for Scope<'_> {
    fn leaf(&mut self, expr: &Expr) -> Value {
        let ExprKind::Lookup { table, key, column } = &expr.kind else {
            return (self.leaf)(expr);
        };
        let key: Vec<Cell> = key.iter().map(|part| Cell::from(&part.eval(self))).collect();
        let row = self.world.step.tables[self.world.table_number(table)].get(&key, self.time);
        row.map_or(Value::Null, |row| row[*column].to_value(&expr.ty))
    }

    fn fault(&mut self, _: eval::Fault) {
        self.world.step.faults.add(1);
    }
}

/// The reference operator for a rule.
pub(crate) fn build(rule: &Rule, wiring: &mut Wiring<'_>) -> Box<dyn Operator> {
    match rule.body {
        Body::Pattern(_) => Box::new(Reference::<pattern::Partitions>::new(rule, wiring)),
        Body::Query(_) => Box::new(Reference::<query::Groups>::new(rule, wiring)),
        Body::Alarm(_) => Box::new(Reference::<alarm::Watches>::new(rule, wiring)),
    }
}

struct Reference<M> {
    rule: Rule,
    /// Only its streams and tables.
    program: Program,
    inputs: Vec<(Name, Subscription)>,
    machine: M,
}

impl<M: Machine> Reference<M> {
    fn new(rule: &Rule, wiring: &mut Wiring<'_>) -> Self {
        let program = wiring.program.part(std::slice::from_ref(&rule.name));
        let program =
            Program { tables: wiring.program.tables.clone(), rules: Vec::new(), ..program };
        let subscribe = |stream: Name| (stream.clone(), wiring.subscribe(&stream, &[]));
        let inputs = rule.streams().into_iter().map(subscribe).collect();
        Self { rule: rule.clone(), program, inputs, machine: M::default() }
    }
}

impl<M: Machine> Operator for Reference<M> {
    fn feed(&mut self, step: &Step<'_>, output: &mut Output) -> Result<(), Overload> {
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
        self.machine.feed(&all, World { rule: &self.rule, program: &self.program, step }, output)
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
