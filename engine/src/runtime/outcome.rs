//! One result as plain values.

use std::fmt;
use std::sync::Arc;

use fogcep_model::columns::{ResultId, Results};
use fogcep_model::{Field, Name, Time, Value};

/// One result of a rule.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The rule's name.
    pub rule: Name,
    /// The same whenever the same rule meets the same events.
    pub id: ResultId,
    /// Its `ts`.
    pub time: Time,
    /// The rule's columns, the partition keys first.
    pub fields: Arc<[Field]>,
    /// One for each column.
    pub values: Vec<Value>,
}

impl Outcome {
    pub(super) fn all_of(results: &Results) -> impl Iterator<Item = Self> {
        let Results { events, ids } = results;
        ids.iter().enumerate().map(|(row, &id)| Self {
            rule: events.stream.clone(),
            id,
            time: events.times[row],
            fields: events.fields.clone(),
            values: events.values(row),
        })
    }

    /// The value in the column of that name, if the rule has such a column.
    pub fn get(&self, column: &str) -> Option<&Value> {
        Some(&self.values[self.fields.iter().position(|field| *field.name == *column)?])
    }
}

/// The time, the rule, and each column as `name=value`.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.time, self.rule)?;
        let mut columns = self.fields.iter().zip(&self.values);
        columns.try_for_each(|(field, value)| write!(f, " {}={value}", field.name))
    }
}
