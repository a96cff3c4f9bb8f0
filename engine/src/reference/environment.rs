//! Events as plain values, and how expressions are evaluated over them.

use std::cmp::Ordering;

use fogcep_model::columns::EventId;
use fogcep_model::rules::{Column, Expr, ExprKind, Program, Rule};
use fogcep_model::{Name, Time, Value, eval};

use crate::state::Cell;
use crate::step::Step;

/// The values of a partition's keys.
pub(super) type Key = Vec<Value>;

pub(super) struct Event {
    pub(super) stream: Name,
    pub(super) id: EventId,
    pub(super) values: Vec<Value>,
    pub(super) is_tick: bool,
}

impl Event {
    pub(super) fn time(&self) -> Time {
        self.id.time
    }

    pub(super) fn get(&self, column: Column) -> Value {
        match column {
            Column::Time => self.time().into(),
            Column::Field(field) => self.values[field].clone(),
        }
    }

    /// Events of different streams at one time are simultaneous: neither precedes.
    pub(super) fn precedes(&self, other: &Self) -> bool {
        self.time() < other.time() || self.stream == other.stream && self.id < other.id
    }

    /// A total order, in which events of equal time go by stream name.
    pub(super) fn list_order(&self, other: &Self) -> Ordering {
        (self.time(), &self.stream, self.id).cmp(&(other.time(), &other.stream, other.id))
    }
}

/// All that a rule sees besides its events.
#[derive(Clone, Copy)]
pub(super) struct Environment<'a> {
    pub(super) rule: &'a Rule,
    pub(super) program: &'a Program,
    pub(super) step: &'a Step<'a>,
}

impl Environment<'_> {
    /// The value of an expression whose leaves, lookups aside, are given by `leaf`.
    pub(super) fn eval(self, expr: &Expr, time: Time, leaf: &dyn Fn(&Expr) -> Value) -> Value {
        expr.eval(&mut Scope { env: self, time, leaf })
    }

    pub(super) fn table_number(self, name: &str) -> usize {
        let number = self.program.tables.iter().position(|table| &*table.name == name);
        number.expect("a program is closed")
    }

    pub(super) fn table_row(self, table: usize, cells: &[Cell]) -> Vec<Value> {
        let fields = self.program.tables[table].fields.iter();
        cells.iter().zip(fields).map(|(cell, field)| cell.to_value(&field.ty)).collect()
    }

    /// The keys and rows of a table as an event of that time sees them, by key.
    pub(super) fn table_rows(self, name: &str, time: Time) -> Vec<(Key, Vec<Value>)> {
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
    env: Environment<'a>,
    time: Time,
    leaf: &'a dyn Fn(&Expr) -> Value,
}

impl eval::Scope for Scope<'_> {
    fn leaf(&mut self, expr: &Expr) -> Value {
        let ExprKind::Lookup { table, key, column } = &expr.kind else {
            return (self.leaf)(expr);
        };
        let key: Vec<Cell> = key.iter().map(|part| Cell::from(&part.eval(self))).collect();
        let row = self.env.step.tables[self.env.table_number(table)].get(&key, self.time);
        row.map_or(Value::Null, |row| row[*column].to_value(&expr.ty))
    }

    fn fault(&mut self, _: eval::Fault) {
        self.env.step.faults.add(1);
    }
}
