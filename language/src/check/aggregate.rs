//! Aggregate functions, in queries and patterns alike.

use std::sync::Arc;

use super::constant::Constants;
use super::expr::Typer;
use super::typed::Typed;
use crate::errors::Result;
use crate::syntax::ast::{self, Form, Word};
use fogcep_model::rules::{Aggregate, Expr, ExprKind};
use fogcep_model::{Type, Value};

pub(super) const AGGREGATES: [(&str, Aggregate); 14] = [
    ("count", Aggregate::Count),
    ("sum", Aggregate::Sum),
    ("avg", Aggregate::Avg),
    ("min", Aggregate::Min),
    ("max", Aggregate::Max),
    ("stddev", Aggregate::Stddev),
    ("first", Aggregate::First),
    ("last", Aggregate::Last),
    ("median", Aggregate::Percentile(Value::Float(0.5))),
    ("percentile", Aggregate::Percentile(Value::Null)),
    ("list", Aggregate::List),
    ("increase", Aggregate::Increase),
    ("duration", Aggregate::Duration),
    ("integral", Aggregate::Integral),
];

pub(super) fn named(name: &Word) -> Option<Aggregate> {
    AGGREGATES.into_iter().find(|(known, _)| name.is(known)).map(|(_, function)| function)
}

/// Whether it needs the readings before its window.
pub(super) fn looks_back(function: &Aggregate) -> bool {
    matches!(function, Aggregate::Increase | Aggregate::Duration | Aggregate::Integral)
}

/// The one argument of a call such as `prev(x)`.
pub(super) fn sole_argument<'a>(call: &'a ast::Expr, name: &Word) -> Result<&'a ast::Expr> {
    match (&call.parts[..], &call.form) {
        (_, Form::Call { distinct: true, .. }) if !name.is("count") => {
            Err(name.span.error("only `count` takes DISTINCT"))
        }
        ([argument], _) => Ok(argument),
        _ if name.is("min") || name.is("max") => Err(call
            .span
            .error(format!("`{name}` is an aggregate, and takes one argument"))
            .help("`least` and `greatest` choose among their arguments")),
        _ => Err(call.span.error(format!("`{name}` takes one argument"))),
    }
}

impl Typer<'_> {
    /// The aggregate that `call` names, over source 0.
    pub(super) fn aggregate(
        &self,
        call: &ast::Expr,
        name: &Word,
        function: Aggregate,
    ) -> Result<Typed> {
        let distinct = matches!(call.form, Form::Call { distinct: true, .. });
        let (function, argument) = match (function, &call.parts[..]) {
            (Aggregate::Percentile(Value::Null), [argument, fraction]) if !distinct => {
                (Aggregate::Percentile(self.fraction(fraction)?), argument)
            }
            (Aggregate::Percentile(Value::Null), _) => {
                return Err(call.span.error("write `percentile(x, 0.95)`"));
            }
            (Aggregate::Count, [argument]) if distinct => (Aggregate::CountDistinct, argument),
            (function, _) => (function, sole_argument(call, name)?),
        };
        let (ty, argument) = match (&function, &argument.form, argument.parts.len()) {
            (Aggregate::Count, Form::Star, 0) => (Type::Int, None),
            _ => {
                let (ty, argument) = self.aggregated(name, &function, argument)?;
                (ty, Some(Box::new(argument)))
            }
        };
        Ok(Typed::new(ty, ExprKind::Aggregate { function, source: 0, argument }, call.span))
    }

    /// The type of an aggregate's result, and its argument.
    fn aggregated(
        &self,
        name: &Word,
        function: &Aggregate,
        argument: &ast::Expr,
    ) -> Result<(Type, Expr)> {
        use Aggregate as A;
        let argument = self.infer(argument, None)?;
        let given = argument.expr.ty.clone();
        let number = matches!(given, Type::Int | Type::Float);
        let ordered = !matches!(given, Type::Point | Type::List(_) | Type::Record(_));
        let (takes, gives) = match function {
            A::Count | A::CountDistinct => (given, Type::Int),
            A::First | A::Last => (given.clone(), given),
            A::List => (given.clone(), Type::List(Arc::new(given))),
            A::Min | A::Max if ordered => (given.clone(), given),
            A::Sum | A::Avg if given == Type::Duration => (Type::Duration, Type::Duration),
            A::Sum | A::Increase if number => (given.clone(), given),
            A::Avg if number => (given, Type::Float),
            A::Stddev | A::Percentile(_) | A::Integral if number => (Type::Float, Type::Float),
            A::Duration if given == Type::Bool => (Type::Bool, Type::Duration),
            _ => {
                let help = match (function, &given) {
                    (A::Duration, _) => "it measures a condition: `duration(speed > 0)`",
                    (_, Type::Duration) => "`seconds(d)` makes a number of a duration",
                    (_, Type::Bool) => "count with `CASE WHEN x THEN 1 ELSE 0 END`",
                    _ => "it needs numbers",
                };
                return Err(argument.span.error(format!("`{name}` takes no {given}")).help(help));
            }
        };
        Ok((gives, self.coerce(argument, &takes)?))
    }

    fn fraction(&self, expr: &ast::Expr) -> Result<Value> {
        match Constants(self.symbols).value(expr)? {
            Value::Int(whole @ 0..=1) => Ok(Value::Float(whole as f64)),
            Value::Float(fraction @ 0.0..=1.0) => Ok(Value::Float(fraction)),
            _ => Err(expr.span.error("a percentile is a fraction from 0 to 1, such as 0.95")),
        }
    }
}
