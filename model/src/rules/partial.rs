//! The parts of aggregates that merge exactly, in any order.

use super::{Aggregate, Expr, ExprKind};
use crate::{Canonical, Field, Type, Value};

/// One thing that a [`Slicing`](super::Slicing) computes. Aggregates share them: `avg(x)` is made
/// of the partials of `sum(x)` and `count(x)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Partial {
    /// What is kept of the argument's values, nulls aside.
    pub measure: Measure,
    /// Reads only source 0.
    pub argument: Expr,
}

/// What a [`Partial`] keeps, and the columns that it has in a slice row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Their number.
    Count,
    /// Their sum, or nearly; and the exact rest as bytes, if there is any.
    Sum,
    /// The sum of their squares, in the same two columns.
    Squares,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The earliest; and how its event's time, origin and ordinal differ from the row's.
    First,
    /// The newest, in the same columns as the earliest.
    Last,
}

impl Partial {
    /// The partials that make up an aggregate, or the reason why it cannot be split into any.
    pub fn all_of(aggregate: &Expr, keys: &[Expr]) -> Result<Vec<Self>, &'static str> {
        use Measure::{Count, First, Last, Max, Min, Squares, Sum};
        let ExprKind::Aggregate { function, argument, .. } = &aggregate.kind else {
            return Ok(Vec::new());
        };
        let measures: &[Measure] = match function {
            Aggregate::Count => &[Count],
            Aggregate::Sum => &[Sum],
            Aggregate::Avg => &[Sum, Count],
            Aggregate::Stddev => &[Sum, Squares, Count],
            Aggregate::Min => &[Min],
            Aggregate::Max => &[Max],
            Aggregate::First => &[First],
            Aggregate::Last => &[Last],
            Aggregate::CountDistinct | Aggregate::Percentile(_) | Aggregate::List => {
                return Err("one of its aggregates needs every value");
            }
            Aggregate::Increase | Aggregate::Duration | Aggregate::Integral => {
                return Err("one of its aggregates needs the readings in their order");
            }
        };
        let any_value = Expr { ty: Type::Int, kind: ExprKind::Literal(Value::Int(1)) };
        let mut argument = argument.as_deref().cloned().unwrap_or(any_value);
        argument.rewrite(&mut |part| {
            if let ExprKind::Key(key) = part.kind {
                *part = keys[key].clone();
            }
        });
        if !argument.reads_only(|_| true) {
            return Err("one of its aggregates reads a table or an earlier event");
        }
        Ok(measures.iter().map(|&measure| Self { measure, argument: argument.clone() }).collect())
    }

    /// A name that is the same in every slicing. Slice rows are stored under it.
    pub(super) fn name(&self) -> String {
        format!("{:016x}", self.fingerprint())
    }

    /// Its columns in a slice row.
    pub fn fields(&self) -> Vec<Field> {
        let own = self.argument.ty.clone();
        let types = match self.measure {
            Measure::Count => vec![Type::Int],
            Measure::Sum | Measure::Squares => vec![own, Type::Bytes],
            Measure::Min | Measure::Max => vec![own],
            Measure::First | Measure::Last => vec![own, Type::Duration, Type::Text, Type::Int],
        };
        let name = self.name();
        let field = |(number, ty)| Field { name: format!("{name}.{number}").into(), ty };
        types.into_iter().enumerate().map(field).collect()
    }
}
