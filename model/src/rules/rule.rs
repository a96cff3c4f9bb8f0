//! What all rules have in common.

use std::sync::Arc;

use super::{Alarm, At, Estimate, Expr, ExprKind, Input, JoinKind, Pattern, Query};
use crate::{Duration, Field, Name};

/// A checked rule. Its results are a stream of its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// Unique among streams, tables and rules.
    pub name: Name,
    /// Changes when the meaning does.
    pub version: Version,
    /// The pattern, query or alarm.
    pub body: Body,
    /// A result's columns. The first [`Rule::key_count`] are the partition keys.
    pub fields: Arc<[Field]>,
    /// For each column, its value.
    pub values: Vec<Expr>,
    /// `ON CHANGE`.
    pub on_change: Option<OnChange>,
    /// `SUPPRESS`.
    pub suppress: Option<Duration>,
    /// Its `SEND` clauses.
    pub sends: Vec<Send>,
    /// `AT`; without it the rule sees the whole fleet.
    pub at: Option<At>,
    /// `PATIENCE`: how long to wait for an unreachable node before going on provisionally.
    pub patience: Duration,
    /// `GIVE UP AFTER`: how long until results become final without that node.
    pub give_up: Duration,
    /// `DELAY`: the delay that it accepts for fewer bytes.
    pub delay: Option<Duration>,
    /// Its `ESTIMATE` clauses, each for another stream.
    pub estimates: Vec<Estimate>,
    /// Whether a rule writes to one of [`Rule::tables`].
    pub reads_written_table: bool,
}

/// A hash of all that decides a rule's results: not its layout, its comments, its `SEND` clauses,
/// its `DELAY`, or how it waits for an unreachable node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Version(pub u64);

/// The three kinds of rule.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// `PATTERN`.
    Pattern(Pattern),
    /// `SELECT`.
    Query(Query),
    /// `ALARM`.
    Alarm(Alarm),
}

impl Body {
    /// `pattern`, `query` or `alarm`.
    pub fn form(&self) -> &'static str {
        match self {
            Self::Pattern(_) => "pattern",
            Self::Query(_) => "query",
            Self::Alarm(_) => "alarm",
        }
    }
}

/// `ON CHANGE column [BY x], … [OR EVERY d]`.
#[derive(Clone, Debug, PartialEq)]
pub struct OnChange {
    /// Columns of the result, each with the least difference that counts; durations in seconds.
    pub columns: Vec<(usize, Option<f64>)>,
    /// A result this long after the last one passed passes too.
    pub or_every: Option<Duration>,
}

/// `SEND … TO sink`.
#[derive(Clone, Debug, PartialEq)]
pub struct Send {
    /// The sink's name in the node's settings.
    pub sink: Name,
    /// Which results the sink gets.
    pub delivery: Delivery,
    /// `TOPIC`.
    pub topic: Option<Template>,
    /// `BODY`.
    pub body: Option<Template>,
    /// `RETRACT BODY`.
    pub retract_body: Option<Template>,
    /// `WITHIN`: the greatest age, on its key's clock, at which a result is still sent.
    pub within: Option<Duration>,
}

/// Which results a sink gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// Each result as soon as it is known, and each later word that changes it.
    First,
    /// The same, but nothing provisional.
    Final,
    /// Every change of status too.
    All,
}

/// Text with `{{name}}` holes.
pub type Template = Vec<TemplatePart>;

/// A piece of a [`Template`].
#[derive(Clone, Debug, PartialEq)]
pub enum TemplatePart {
    /// Text that is sent as it is written.
    Text(Name),
    /// The result's column of that number.
    Column(usize),
    /// `{{rule}}`.
    Rule,
    /// `{{id}}`.
    Id,
    /// `{{ts}}`.
    Time,
    /// `{{status}}`.
    Status,
    /// `{{revision}}`.
    Revision,
    /// `{{late}}`.
    Late,
    /// `{{missing}}`.
    Missing,
}

impl Rule {
    /// How many partition keys it has.
    pub fn key_count(&self) -> usize {
        match &self.body {
            Body::Pattern(pattern) => {
                pattern.variables.iter().map(|v| v.keys.len()).max().unwrap_or(0)
            }
            Body::Query(query) => query.keys.len(),
            Body::Alarm(alarm) => alarm.keys.len(),
        }
    }

    /// Every expression in it.
    pub fn expressions(&self) -> Vec<&Expr> {
        let values = self.values.iter();
        match &self.body {
            Body::Pattern(pattern) => pattern.expressions().chain(values).collect(),
            Body::Query(query) => query.expressions().chain(values).collect(),
            Body::Alarm(alarm) => alarm.expressions().chain(values).collect(),
        }
    }

    /// Whether it remembers values of events that its `WHERE` drops.
    pub fn remembers_values(&self) -> bool {
        let mut found = false;
        for expression in self.expressions() {
            expression.walk(&mut |part| {
                found |= matches!(part.kind, ExprKind::Previous(_) | ExprKind::Newest(_));
            });
        }
        found
    }

    /// The streams and rules whose events it reads. Sorted, and without repeats.
    pub fn streams(&self) -> Vec<Name> {
        let branches = |input: &Input| input.branches.iter().map(|b| b.stream.clone()).collect();
        let mut names: Vec<Name> = match &self.body {
            Body::Pattern(pattern) => pattern.variables.iter().map(|v| v.stream.clone()).collect(),
            Body::Query(query) => branches(&query.input),
            Body::Alarm(alarm) => branches(&alarm.input),
        };
        if let Body::Query(query) = &self.body {
            let joins = query.joins.iter().filter(|join| join.kind != JoinKind::Table);
            names.extend(joins.map(|join| join.right.clone()));
        }
        names.sort();
        names.dedup();
        names
    }

    /// The tables that it reads. Sorted, and without repeats.
    pub fn tables(&self) -> Vec<Name> {
        let mut names: Vec<Name> = match &self.body {
            Body::Pattern(_) => Vec::new(),
            Body::Query(query) => {
                let joins = query.joins.iter().filter(|join| join.kind == JoinKind::Table);
                joins.map(|join| join.right.clone()).collect()
            }
            Body::Alarm(alarm) => alarm.expect.iter().cloned().collect(),
        };
        for expression in self.expressions() {
            expression.walk(&mut |part| {
                if let ExprKind::Lookup { table, .. } = &part.kind {
                    names.push(table.clone());
                }
            });
        }
        names.sort();
        names.dedup();
        names
    }
}
