//! What expressions mean: their functions, their conversions, and a plain evaluator.
//!
//! [`Expr::eval`] is the definition. Compiled expressions call the same [`kernel`]s for arithmetic
//! and comparison, and [`Function::apply`] for the rest.

mod apply;
mod bytes;
mod cache;
mod calendar;
mod convert;
mod digits;
mod doubts;
mod fault;
mod geo;
pub mod kernel;
mod layout;
mod math;
mod signature;
mod spelling;
#[cfg(test)]
mod tests;
mod text;
mod timestamp;
mod zone;

pub use bytes::from_base64;
pub use convert::{Misfit, means_no_value};
pub use digits::SPREADSHEET;
pub use doubts::Doubts;
pub use fault::Fault;
pub use layout::{check_layout, layouts};
pub use signature::Signature;
pub use spelling::is_western_offset;
pub use text::{compile_regex, like};
pub use zone::{Fold, Zone};

use crate::Value;
use crate::rules::{Expr, ExprKind, Function};

/// What an expression is evaluated against.
pub trait Scope {
    /// The value of an expression that is not a literal, a call or a `CASE`.
    fn leaf(&mut self, expr: &Expr) -> Value;

    /// The value of a call, if this scope has its own way to compute it.
    #[inline(always)]
    fn call(&mut self, _call: &Expr) -> Option<Value> {
        None
    }

    /// Counts an operation that gave null for want of a value.
    fn fault(&mut self, fault: Fault);

    /// The zone of times and functions that name none.
    fn zone(&self) -> &Zone {
        Zone::utc()
    }
}

impl Expr {
    /// The value in that scope. `AND`, `OR`, `CASE` and `coalesce` go from left to right and stop
    /// once their value is known.
    pub fn eval(&self, scope: &mut impl Scope) -> Value {
        match &self.kind {
            ExprKind::Literal(value) => value.clone(),
            ExprKind::Case(arms, otherwise) => {
                let chosen = arms.iter().find(|(condition, _)| condition.holds(scope));
                chosen.map_or(&**otherwise, |(_, value)| value).eval(scope)
            }
            ExprKind::Call(Function::And, parts) => {
                connect(parts.iter().map(|part| part.eval(scope)), false)
            }
            ExprKind::Call(Function::Or, parts) => {
                connect(parts.iter().map(|part| part.eval(scope)), true)
            }
            ExprKind::Call(Function::Coalesce, parts) => {
                let mut values = parts.iter().map(|part| part.eval(scope));
                values.find(|value| !value.is_null()).unwrap_or_default()
            }
            ExprKind::Call(function, parts) => {
                if let Some(value) = scope.call(self) {
                    return value;
                }
                let outcome = match &parts[..] {
                    [a] => function.apply_in(&[a.eval(scope)], &self.ty, scope.zone()),
                    [a, b] => {
                        function.apply_in(&[a.eval(scope), b.eval(scope)], &self.ty, scope.zone())
                    }
                    _ => {
                        let args: Vec<_> = parts.iter().map(|part| part.eval(scope)).collect();
                        function.apply_in(&args, &self.ty, scope.zone())
                    }
                };
                outcome.unwrap_or_else(|fault| {
                    scope.fault(fault);
                    Value::Null
                })
            }
            _ => scope.leaf(self),
        }
    }

    /// Whether a condition is true, and so neither false nor null.
    pub fn holds(&self, scope: &mut impl Scope) -> bool {
        matches!(self.eval(scope), Value::Bool(true))
    }
}

/// `AND`, which one false decides, or `OR`, which one true decides.
fn connect(values: impl Iterator<Item = Value>, decisive: bool) -> Value {
    let mut outcome = Value::Bool(!decisive);
    for value in values {
        match value {
            Value::Bool(truth) if truth == decisive => return value,
            Value::Bool(_) => {}
            _ => outcome = Value::Null,
        }
    }
    outcome
}
