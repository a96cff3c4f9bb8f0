//! Compiles operators and functions to closures. The common ones are typed, and the rest use the
//! model's evaluation over values.

use fogcep_model::eval::{Fault, kernel, like};
use fogcep_model::rules::{Comparison, Expr, ExprKind, Function};
use fogcep_model::{Type, Value};
use smallvec::SmallVec;

use super::{Compiled, Env};
use crate::state::Cell;

/// Compiles a call of `function`. `args` are the compiled `parts`.
pub(super) fn compile(
    function: Function,
    parts: &[Expr],
    args: Vec<Compiled>,
    ty: &Type,
) -> Compiled {
    use Function::{Add, Divide, Multiply, Remainder, Subtract};
    use Type::{Bool, Duration, Float, Int, Time};
    match (function, parts.first().map(|part| &part.ty), ty) {
        (Function::And, ..) => connect(args, 0),
        (Function::Or, ..) => connect(args, 1),
        (Function::Not, ..) => {
            let [arg] = exactly(args);
            Compiled::Int(Box::new(move |env| arg.int(env).map(|truth| 1 - truth)))
        }
        (Function::IsNull, ..) => {
            let [arg] = exactly(args);
            Compiled::Int(Box::new(move |env| Some(arg.with_cell(env, Cell::is_null).into())))
        }
        (Function::Coalesce, ..) => Compiled::Any(Box::new(move |env| {
            args.iter().map(|arg| arg.cell(env)).find(|cell| !cell.is_null()).unwrap_or_default()
        })),
        (Function::Compare(comparison), Some(Int | Bool | Time | Duration), _) => {
            compare(comparison, args, Compiled::int)
        }
        (Function::Compare(comparison), Some(Float), _) => {
            compare(comparison, args, Compiled::float)
        }
        (Function::Compare(comparison), ..) => {
            on_cells(args, move |a, b| Some(comparison.holds(a, b)))
        }
        (Function::Like, ..) => on_cells(args, |a, b| Some(like(a.text()?, b.text()?))),
        (Function::Cast, Some(Int), Float) => {
            let [arg] = exactly(args);
            Compiled::Float(Box::new(move |env| arg.int(env).map(kernel::int_to_float)))
        }
        (Add, _, Int | Duration) => on_ints(args, kernel::add_int),
        (Subtract, _, Int | Duration) => on_ints(args, kernel::subtract_int),
        (Multiply, _, Int) => on_ints(args, kernel::multiply_int),
        (Remainder, _, Int) => on_ints(args, kernel::remainder_int),
        (Add, _, Float) => on_floats(args, kernel::add_float),
        (Subtract, _, Float) => on_floats(args, kernel::subtract_float),
        (Multiply, _, Float) => on_floats(args, kernel::multiply_float),
        (Divide, Some(Float), _) => on_floats(args, kernel::divide_float),
        _ => on_values(function, parts, args, ty.clone()),
    }
}

fn exactly<const N: usize>(args: Vec<Compiled>) -> [Compiled; N] {
    args.try_into().ok().expect("a checked call fits its signature")
}

/// Compiles `AND`, for which a 0 is decisive, or `OR`, for which a 1 is.
fn connect(args: Vec<Compiled>, decisive: i64) -> Compiled {
    Compiled::Int(Box::new(move |env| {
        let mut outcome = Some(1 - decisive);
        for arg in &args {
            match arg.int(env) {
                Some(truth) if truth == decisive => return Some(decisive),
                Some(_) => {}
                None => outcome = None,
            }
        }
        outcome
    }))
}

/// Each comparison gets its own closure, so that no event has to branch on the operator.
fn compare<T: PartialOrd>(
    comparison: Comparison,
    args: Vec<Compiled>,
    read: impl Fn(&Compiled, &Env<'_>) -> Option<T> + Send + Sync + 'static,
) -> Compiled {
    let [a, b] = exactly(args);
    macro_rules! by_variant {
        ($($variant:ident),*) => {
            match comparison {$(
                Comparison::$variant => Compiled::Int(Box::new(move |env| {
                    let (a, b) = (read(&a, env), read(&b, env));
                    Some(Comparison::$variant.holds(&a?, &b?).into())
                })),
            )*}
        };
    }
    by_variant!(Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual)
}

fn on_ints(
    args: Vec<Compiled>,
    kernel: impl Fn(i64, i64) -> Result<i64, Fault> + Send + Sync + 'static,
) -> Compiled {
    let [a, b] = exactly(args);
    Compiled::Int(Box::new(move |env| {
        let (a, b) = (a.int(env), b.int(env));
        env.faults.or_null(kernel(a?, b?))
    }))
}

fn on_floats(
    args: Vec<Compiled>,
    kernel: impl Fn(f64, f64) -> Result<f64, Fault> + Send + Sync + 'static,
) -> Compiled {
    let [a, b] = exactly(args);
    Compiled::Float(Box::new(move |env| {
        let (a, b) = (a.float(env), b.float(env));
        env.faults.or_null(kernel(a?, b?))
    }))
}

/// A condition on two cells, which is null if either is.
fn on_cells(
    args: Vec<Compiled>,
    test: impl Fn(&Cell, &Cell) -> Option<bool> + Send + Sync + 'static,
) -> Compiled {
    let [a, b] = exactly(args);
    let test = move |a: &Cell, b: &Cell| if a.is_null() || b.is_null() { None } else { test(a, b) };
    Compiled::Int(Box::new(move |env| {
        a.with_cell(env, |a| b.with_cell(env, |b| test(a, b))).map(i64::from)
    }))
}

fn on_values(function: Function, parts: &[Expr], args: Vec<Compiled>, ty: Type) -> Compiled {
    // A literal stays a value, so that a zone's name or a polygon is not copied for each event.
    let literal = |part: &Expr| match &part.kind {
        ExprKind::Literal(value) => Some(value.clone()),
        _ => None,
    };
    let args: Vec<_> =
        parts.iter().zip(args).map(|(part, arg)| (literal(part), arg, part.ty.clone())).collect();
    Compiled::Any(Box::new(move |env| {
        let values = args
            .iter()
            .map(|(literal, arg, ty)| literal.clone().unwrap_or_else(|| arg.value(env, ty)));
        let outcome = function.apply(&values.collect::<SmallVec<[Value; 4]>>(), &ty);
        env.faults.or_null(outcome).as_ref().map_or(Cell::Null, Cell::from)
    }))
}
