//! Whether a rule's keys are independent of each other, so that one can be evaluated alone.

use std::collections::BTreeMap;

use super::{Body, Column, Comparison, Expr, ExprKind, Function, Input, JoinKind, Program, Rule};
use crate::Name;

/// A stream, and its columns that hold the rule's key.
type KeyedStream<'a> = (&'a Name, Option<Vec<usize>>);

impl Rule {
    /// For each stream that the rule reads, other than schedules, the columns that hold its key.
    ///
    /// There are none if a key is computed, or if an event can matter to several keys.
    pub fn key_columns(&self, program: &Program) -> Option<BTreeMap<Name, Vec<usize>>> {
        let streams: Vec<KeyedStream> = match &self.body {
            _ if self.reads_written_table => return None,
            Body::Pattern(pattern) => {
                pattern.variables.iter().map(|own| (&own.stream, Some(own.keys.clone()))).collect()
            }
            Body::Alarm(alarm) => branches(&alarm.input, &alarm.keys).collect(),
            Body::Query(query) => {
                let joins =
                    (1..).zip(&query.joins).filter(|(_, join)| join.kind != JoinKind::Table);
                let joined = joins.map(|(source, join)| {
                    let columns =
                        query.keys.iter().map(|key| equated(key, source, &join.condition));
                    (&join.right, columns.collect())
                });
                branches(&query.input, &query.keys).chain(joined).collect()
            }
        };
        let key_types = || self.fields[..self.key_count()].iter().map(|field| &field.ty);
        let mut all = BTreeMap::new();
        for (stream, columns) in streams.into_iter().filter(|(own, _)| !program.is_schedule(own)) {
            let (columns, fields) = (columns?, program.fields(stream)?);
            if !columns.iter().map(|&column| &fields[column].ty).eq(key_types())
                || *all.entry(stream.clone()).or_insert(columns.clone()) != columns
            {
                return None;
            }
        }
        Some(all)
    }
}

fn branches<'a>(input: &'a Input, keys: &'a [Expr]) -> impl Iterator<Item = KeyedStream<'a>> {
    input.branches.iter().map(|branch| {
        (&branch.stream, keys.iter().map(|key| branch.columns[field_of(key, 0)?]).collect())
    })
}

/// The field of `source` that the join's condition makes equal to `key`.
pub(super) fn equated(key: &Expr, source: usize, condition: &Expr) -> Option<usize> {
    condition.conjuncts().into_iter().find_map(|conjunct| match &conjunct.kind {
        ExprKind::Call(Function::Compare(Comparison::Equal), sides) => {
            let other = sides.iter().position(|side| side == key)?;
            field_of(&sides[1 - other], source)
        }
        _ => None,
    })
}

fn field_of(expr: &Expr, wanted: usize) -> Option<usize> {
    match expr.kind {
        ExprKind::Field { source, column: Column::Field(field), .. } if source == wanted => {
            Some(field)
        }
        _ => None,
    }
}
