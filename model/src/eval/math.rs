//! Mathematics and bits.

use super::{Fault, kernel};
use crate::rules::function::{Bits, Math};
use crate::{Duration, Value};

pub(super) fn apply(function: Math, args: &[Value]) -> Result<Value, Fault> {
    use Value::{Float, Int};
    let abs = |int: i64| int.checked_abs().ok_or(Fault::Overflow);
    let float = match (function, args) {
        (Math::Abs, &[Int(int)]) => return abs(int).map(Int),
        (Math::Abs, &[Value::Duration(span)]) => {
            return Ok(Duration::from_micros(abs(span.micros())?).into());
        }
        (Math::Sign, &[Int(int)]) => return Ok(Int(int.signum())),
        (Math::Sign, &[Float(x)]) => return Ok(Int(i64::from(x > 0.0) - i64::from(x < 0.0))),
        (Math::Round | Math::Floor | Math::Ceil | Math::Trunc, &[Int(int)]) => return Ok(Int(int)),
        (Math::Div, &[Int(_), Int(0)]) => return Err(Fault::DivisionByZero),
        (Math::Div, &[Int(a), Int(b)]) => return a.checked_div(b).map(Int).ok_or(Fault::Overflow),
        (Math::Pi, []) => std::f64::consts::PI,
        (Math::Round, &[Float(x), Int(digits)]) => round(x, digits),
        (Math::Power, &[Float(x), Float(exponent)]) => x.powf(exponent),
        (Math::Log, &[Float(base), Float(x)]) if base > 0.0 => x.log2() / base.log2(),
        (Math::Atan2, &[Float(y), Float(x)]) => y.atan2(x),
        (_, &[Float(x)]) => of_one_float(function).ok_or(Fault::Invalid)?(x),
        _ => return Err(Fault::Invalid),
    };
    kernel::finite(float).map(Float)
}

fn of_one_float(function: Math) -> Option<fn(f64) -> f64> {
    Some(match function {
        Math::Abs => f64::abs,
        Math::Round => f64::round,
        Math::Floor => f64::floor,
        Math::Ceil => f64::ceil,
        Math::Trunc => f64::trunc,
        Math::Sqrt => f64::sqrt,
        Math::Cbrt => f64::cbrt,
        Math::Exp => f64::exp,
        Math::Ln => f64::ln,
        Math::Log10 => f64::log10,
        Math::Log2 => f64::log2,
        Math::Sin => f64::sin,
        Math::Cos => f64::cos,
        Math::Tan => f64::tan,
        Math::Asin => f64::asin,
        Math::Acos => f64::acos,
        Math::Atan => f64::atan,
        Math::Degrees => f64::to_degrees,
        Math::Radians => f64::to_radians,
        Math::Sign | Math::Div | Math::Power | Math::Log | Math::Atan2 | Math::Pi => return None,
    })
}

/// To that many decimal places, halves away from zero.
fn round(x: f64, digits: i64) -> f64 {
    let scale = 10_f64.powi(digits.unsigned_abs().min(308) as i32);
    if digits < 0 {
        (x / scale).round() * scale
    } else if (x * scale).abs() < 2_f64.powi(52) {
        (x * scale).round() / scale
    } else {
        // A float has no digit so far behind its first.
        x
    }
}

pub(super) fn bits(function: Bits, args: &[Value]) -> Result<Value, Fault> {
    use Value::Int;
    Ok(match (function, args) {
        (Bits::Not, &[Int(a)]) => Int(!a),
        (Bits::And, &[Int(a), Int(b)]) => Int(a & b),
        (Bits::Or, &[Int(a), Int(b)]) => Int(a | b),
        (Bits::Xor, &[Int(a), Int(b)]) => Int(a ^ b),
        (Bits::ShiftLeft, &[Int(a), Int(by @ 0..64)]) => Int(a << by),
        (Bits::ShiftRight, &[Int(a), Int(by @ 0..64)]) => Int(a >> by),
        (Bits::Test, &[Int(a), Int(bit @ 0..64)]) => Value::Bool(a >> bit & 1 == 1),
        _ => return Err(Fault::Invalid),
    })
}
