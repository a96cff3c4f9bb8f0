//! Whether a rule's keys can be decided at their *homes*, the gateways at which they stay.

use std::sync::Arc;

use super::{Alarm, Body, ExprKind, JoinKind, Program, Rule, Table};
use crate::{Duration, Value};

impl Rule {
    /// Why the cloud must decide all keys of this rule without `AT`, if it must.
    pub fn home_obstacle(&self, program: &Program) -> Option<String> {
        let streams = self.streams();
        let intakes =
            || streams.iter().map(|name| (name, program.stream(name).and_then(|own| own.intake())));
        let is_reader = |other: &&Arc<Self>| program.dependencies(other).contains(&self.name);
        Some(if self.key_count() == 0 {
            "it has no key".into()
        } else if let Some((name, _)) = intakes().find(|(_, own)| own.is_none()) {
            format!("it reads `{name}`, which no gateway takes in")
        } else if let Some((name, _)) = intakes().find(|(_, own)| own.is_some_and(|it| it.roaming))
        {
            format!("`{name}` is ROAMING")
        } else if let Some(table) = self.without_expect().tables().first() {
            format!("it looks up `{table}`, whose rows are not sent to gateways")
        } else if self.key_columns(program).is_none() {
            "a key is computed, or an event can matter to several keys".into()
        } else if !self.estimates.is_empty() {
            "it estimates from the sensors of other gateways".into()
        } else if self.expected().is_some() && self.expected_within().is_none() {
            "it has EXPECT, and a WHERE or a computed wait".into()
        } else if self.is_memoryless() {
            "it remembers nothing of a key".into()
        } else {
            format!("`{}` reads its results", program.rules.iter().find(is_reader)?.name)
        })
    }

    /// The name of its `EXPECT` table.
    pub fn expected(&self) -> Option<&str> {
        let Body::Alarm(alarm) = &self.body else { return None };
        alarm.expect.as_deref()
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

    fn without_expect(&self) -> Self {
        let mut rule = self.clone();
        if let Body::Alarm(alarm) = &mut rule.body {
            alarm.expect = None;
        }
        rule
    }

    /// Whether each result comes from one event alone.
    pub fn is_memoryless(&self) -> bool {
        let Body::Query(query) = &self.body else { return false };
        self.reach() == Some(Duration::ZERO)
            && query.window.is_none()
            && query.joins.iter().all(|join| join.kind == JoinKind::Table)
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
