//! Checked rules: what the compiler gives, the planner places and the engine runs.
//!
//! Everything here is resolved and typed, and holds no source positions. Streams, tables and rules
//! refer to each other by name, and to fields by number, so a part of a program is a program too.

mod alarm;
mod canonical;
mod display;
mod expr;
mod fleet;
pub mod function;
mod homes;
mod keys;
mod local_grid;
mod partial;
mod pattern;
mod query;
mod reach;
mod rule;
mod slicing;
mod stream;
mod table;

use std::sync::Arc;

pub use alarm::{Alarm, Trigger};
pub use expr::{Aggregate, Column, Expr, ExprKind, Pick};
pub use fleet::{At, Estimate};
pub use function::{Comparison, Function};
pub use homes::OwnRow;
pub use local_grid::LocalGrid;
pub use partial::{Measure, Partial};
pub use pattern::{Contiguity, Keep, Pattern, Shape, Skip, Times, Variable};
pub use query::{Branch, Fill, FillWith, Input, Join, JoinKind, Period, Query, Window};
pub use rule::{Body, Delivery, OnChange, Rule, Send, Template, TemplatePart, Version};
pub use slicing::Slicing;
pub use stream::{Cron, Format, Intake, PathStep, Raw, Sensor, Source, Stream, TimeFrom};
pub use table::{Table, Write, Writer};

use crate::{Field, Name};

/// A closed set of checked streams, tables and rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// Sorted by name.
    pub streams: Vec<Arc<Stream>>,
    /// Sorted by name.
    pub tables: Vec<Arc<Table>>,
    /// Each rule stands after the rules whose results it reads, and otherwise in order of name.
    pub rules: Vec<Arc<Rule>>,
}

impl Program {
    /// The declared stream of that name.
    pub fn stream(&self, name: &str) -> Option<&Arc<Stream>> {
        let found = self.streams.binary_search_by(|stream| (*stream.name).cmp(name));
        found.ok().map(|index| &self.streams[index])
    }

    /// Whether a `SCHEDULE` has that name.
    pub fn is_schedule(&self, name: &str) -> bool {
        self.stream(name).is_some_and(|stream| matches!(stream.source, Source::Schedule { .. }))
    }

    /// The table of that name.
    pub fn table(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.iter().find(|table| &*table.name == name)
    }

    /// The rule of that name.
    pub fn rule(&self, name: &str) -> Option<&Arc<Rule>> {
        self.rules.iter().find(|rule| &*rule.name == name)
    }

    /// Whether the rule of that name writes to one of its tables.
    pub fn is_writer(&self, name: &str) -> bool {
        self.tables.iter().flat_map(|table| &table.writers).any(|writer| &*writer.rule == name)
    }

    /// The fields of a declared stream, or of a rule's results.
    pub fn fields(&self, name: &str) -> Option<&Arc<[Field]>> {
        match self.stream(name) {
            Some(stream) => Some(&stream.fields),
            None => self.rule(name).map(|rule| &rule.fields),
        }
    }

    /// Every stream and rule that `rule` depends on directly, the writers of its tables included.
    /// Sorted, and without repeats.
    pub fn dependencies(&self, rule: &Rule) -> Vec<Name> {
        let tables = rule.tables();
        let tables = tables.iter().filter_map(|name| self.table(name));
        let mut names = rule.streams();
        names.extend(tables.flat_map(|table| &table.writers).map(|writer| writer.rule.clone()));
        names.sort();
        names.dedup();
        names
    }

    /// A program that runs only the named rules. Any other rule that they depend on becomes a
    /// stream of [`Source::Results`], which the caller must feed.
    pub fn part(&self, names: &[Name]) -> Self {
        let rules: Vec<_> =
            self.rules.iter().filter(|rule| names.contains(&rule.name)).cloned().collect();
        let mut inputs: Vec<Name> = rules.iter().flat_map(|rule| self.dependencies(rule)).collect();
        inputs.retain(|input| !names.contains(input));
        inputs.sort();
        inputs.dedup();
        let stream = |name: &Name| {
            self.stream(name).cloned().or_else(|| {
                let fields = self.rule(name)?.fields.clone();
                Some(Arc::new(Stream { name: name.clone(), fields, source: Source::Results }))
            })
        };
        let read: Vec<Name> = rules.iter().flat_map(|rule| rule.tables()).collect();
        Self {
            streams: inputs.iter().filter_map(stream).collect(),
            tables: self.tables.iter().filter(|t| read.contains(&t.name)).cloned().collect(),
            rules,
        }
    }
}
