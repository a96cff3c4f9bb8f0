//! The clauses that place a rule in a fleet.

use std::fmt;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{ExprKind, Program, Rule, Version};
use crate::{Duration, Name, Value};

/// `AT`: the rule runs as a separate copy in each *scope*.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum At {
    /// A scope is a node's name, and holds that node's own events.
    EachNode,
    /// A scope is a value of this label, and holds the events of all nodes that carry it.
    EachLabel(Name),
}

impl At {
    /// The column in which a result names its scope.
    pub fn column(&self) -> &str {
        match self {
            Self::EachNode => "node",
            Self::EachLabel(label) => label,
        }
    }
}

/// As a rule spells it.
impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EachNode => f.write_str("AT EACH NODE"),
            Self::EachLabel(label) => write!(f, "AT EACH {label}"),
        }
    }
}

/// `ESTIMATE stream WITHIN n METERS`.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// A stream that the rule reads, and that has a [`Sensor`](super::Sensor).
    pub stream: Name,
    /// How far from an unreachable sensor its stand-ins may be.
    pub meters: f64,
}

impl Rule {
    /// The copy of an `AT` rule for one scope: its results name the scope, and have ids of their
    /// own. A rule without `AT` stays as it is.
    pub fn in_scope(&self, scope: &Name) -> Self {
        let mut copy = self.clone();
        if self.at.is_some() {
            copy.version = Version(xxh3_64_with_seed(scope.as_bytes(), self.version.0));
            if let Some(column) = self.scope_column() {
                copy.values[column].kind = ExprKind::Literal(Value::Text(scope.clone()));
            }
        }
        copy
    }

    /// The column that waits for the scope. A rule that passes on its input's has none.
    fn scope_column(&self) -> Option<usize> {
        let name = self.at.as_ref()?.column();
        let column = self.fields.iter().position(|field| &*field.name == name)?;
        matches!(self.values[column].kind, ExprKind::Literal(_)).then_some(column)
    }
}

impl Program {
    /// The greatest `LATE` of its streams.
    pub fn longest_late(&self) -> Duration {
        self.streams.iter().filter_map(|own| Some(own.intake()?.late)).max().unwrap_or_default()
    }

    /// This program, with [`Rule::in_scope`] for each of its `AT` rules.
    pub fn in_scope(&self, scope: &Name) -> Self {
        let scoped = |rule: &Arc<Rule>| match rule.at {
            Some(_) => Arc::new(rule.in_scope(scope)),
            None => rule.clone(),
        };
        Self { rules: self.rules.iter().map(scoped).collect(), ..self.clone() }
    }
}
