//! Whether a rule's keys can be decided at their *homes*, the gateways at which they stay.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::keys::equated;
use super::{Alarm, Body, Column, Expr, ExprKind, JoinKind, Program, Rule, Table};
use crate::{Duration, Name, Value};

/// A table, and the parts of a rule's key by which the rule finds a row of it.
pub type OwnRow = (Name, Vec<usize>);

impl Rule {
    /// Why the cloud must give all results of this rule without `AT`, if it must.
    pub fn home_obstacle(&self, program: &Program) -> Option<String> {
        let streams = self.streams();
        let intakes =
            || streams.iter().map(|name| (name, program.stream(name).and_then(|own| own.intake())));
        let is_reader = |other: &&Arc<Self>| program.dependencies(other).contains(&self.name);
        let is_stateless = self.is_stateless(program);
        Some(if let Some((name, _)) = intakes().find(|(_, own)| own.is_none()) {
            format!("it reads `{name}`, which no gateway takes in")
        } else if let Some((name, _)) = intakes().find(|(_, own)| own.is_some_and(|it| it.roaming))
        {
            format!("`{name}` is ROAMING")
        } else if !self.estimates.is_empty() {
            "it estimates from the sensors of other gateways".into()
        } else if program.is_writer(&self.name) {
            "it writes a table".into()
        } else if is_stateless && self.delay.is_some() {
            "its DELAY lets events travel together".into()
        } else if self.reads_written_table {
            "it reads a table that a rule writes".into()
        } else if let Some(table) = self.tables().first().filter(|_| is_stateless) {
            format!(
                "it remembers no key, and a gateway is sent only its own keys' rows of `{table}`"
            )
        } else if !is_stateless && self.key_count() == 0 {
            "it has no key".into()
        } else if !is_stateless && self.key_columns(program).is_none() {
            "a key is computed, or an event can matter to several keys".into()
        } else if let Err(table) = self.own_rows(program) {
            format!("it reads other rows of `{table}` than those of its key")
        } else if self.expected().is_some() && self.expected_within().is_none() {
            "it has EXPECT, and a WHERE or a computed wait".into()
        } else {
            format!("`{}` reads its results", program.rules.iter().find(is_reader)?.name)
        })
    }

    /// Whether each result comes from one event alone, and no event is ever withdrawn or a repeat.
    pub fn is_stateless(&self, program: &Program) -> bool {
        let Body::Query(query) = &self.body else { return false };
        let is_plain = |name: &Name| {
            program.stream(name).and_then(|own| own.intake()).is_some_and(|own| !own.distinct)
        };
        self.reach() == Some(Duration::ZERO)
            && !self.remembers_values()
            && query.window.is_none()
            && query.joins.iter().all(|join| join.kind == JoinKind::Table)
            && self.streams().iter().all(is_plain)
    }

    /// The rows that it looks up or joins, or a table of which it needs more than its key can find.
    pub fn own_rows(&self, program: &Program) -> Result<BTreeSet<OwnRow>, Name> {
        let mut uses = Vec::new();
        for expression in self.expressions() {
            expression.walk(&mut |part| {
                if let ExprKind::Lookup { table, key, .. } = &part.kind {
                    uses.push((table.clone(), key.iter().map(|own| self.key_part(own)).collect()));
                }
            });
        }
        if let Body::Query(query) = &self.body {
            for (source, join) in
                (1..).zip(&query.joins).filter(|(_, own)| own.kind == JoinKind::Table)
            {
                let part = |&column: &usize| {
                    query
                        .keys
                        .iter()
                        .position(|key| equated(key, source, &join.condition) == Some(column))
                };
                let parts = program
                    .table(&join.right)
                    .and_then(|table| table.key.iter().map(part).collect());
                uses.push((join.right.clone(), parts));
            }
        }
        let own = |(name, parts): (Name, Option<Vec<usize>>)| {
            let fits = |parts: &Vec<usize>| {
                program.table(&name).is_some_and(|table| {
                    let types = table.key.iter().map(|&column| &table.fields[column].ty);
                    types.eq(parts.iter().map(|&part| &self.fields[part].ty))
                })
            };
            match parts.filter(fits) {
                Some(parts) => Ok((name, parts)),
                None => Err(name),
            }
        };
        uses.into_iter().map(own).collect()
    }

    /// Which part of the rule's key that expression is.
    fn key_part(&self, expression: &Expr) -> Option<usize> {
        let among = |keys: &[Expr]| keys.iter().position(|key| key == expression);
        match (&expression.kind, &self.body) {
            (&ExprKind::Key(part), _) => Some(part),
            (
                &ExprKind::Field { source, column: Column::Field(field), .. },
                Body::Pattern(pattern),
            ) => pattern.variables.get(source)?.keys.iter().position(|&key| key == field),
            (_, Body::Pattern(_)) => None,
            (_, Body::Alarm(alarm)) => among(&alarm.keys),
            (_, Body::Query(query)) => among(&query.keys),
        }
    }

    /// The name of its `EXPECT` table.
    pub fn expected(&self) -> Option<&Name> {
        let Body::Alarm(alarm) = &self.body else { return None };
        alarm.expect.as_ref()
    }

    /// For how long a key of its `EXPECT` table may go unheard, if that is a constant and every event counts.
    pub fn expected_within(&self) -> Option<Duration> {
        let Body::Alarm(Alarm { expect: Some(_), filter: None, raise, .. }) = &self.body else {
            return None;
        };
        let ExprKind::Literal(Value::Duration(length)) = raise.hold.as_ref()?.kind else {
            return None;
        };
        Some(length)
    }
}

impl Program {
    /// This program as a home runs it. The cloud delivers the results, and adds each home's own rows.
    pub fn for_homes(&self) -> Self {
        let quiet = |rule: &Arc<Rule>| Arc::new(Rule { sends: Vec::new(), ..Rule::clone(rule) });
        let empty = |table: &Arc<Table>| Arc::new(table.with_rows(Vec::new()));
        Self {
            streams: self.streams.clone(),
            tables: self.tables.iter().map(empty).collect(),
            rules: self.rules.iter().map(quiet).collect(),
        }
    }
}

impl Table {
    /// This table with other rows.
    pub fn with_rows(&self, rows: Vec<Vec<Value>>) -> Self {
        let Self { name, fields, key, writers, .. } = self;
        Self {
            name: name.clone(),
            fields: fields.clone(),
            key: key.clone(),
            rows,
            writers: writers.clone(),
        }
    }

    /// The key of one of its rows.
    pub fn key_of(&self, row: &[Value]) -> Vec<Value> {
        self.key.iter().map(|&column| row[column].clone()).collect()
    }
}
