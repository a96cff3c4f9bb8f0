//! Functions applied to values.

use super::{Fault, Zone, bytes, calendar, connect, geo, kernel, math, text};
use crate::rules::Function;
use crate::{Duration, Type, Value};

impl Function {
    /// The value for arguments that fit one of its signatures, whose result has the type `ty`.
    /// Times that name no zone are in UTC.
    #[inline]
    pub fn apply(self, args: &[Value], ty: &Type) -> Result<Value, Fault> {
        self.apply_in(args, ty, Zone::utc())
    }

    /// As [`Function::apply`], with another default zone.
    pub fn apply_in(self, args: &[Value], ty: &Type, zone: &Zone) -> Result<Value, Fault> {
        let present = || args.iter().filter(|arg| !arg.is_null());
        Ok(match (self, args) {
            (Self::And, _) => connect(args.iter().cloned(), false),
            (Self::Or, _) => connect(args.iter().cloned(), true),
            (Self::IsNull, [value]) => value.is_null().into(),
            (Self::Coalesce, _) => present().next().cloned().into(),
            (Self::Least, _) => present().min().cloned().into(),
            (Self::Greatest, _) => present().max().cloned().into(),
            (Self::NullIf, [a, b]) => (a != b).then(|| a.clone()).into(),
            _ if args.iter().any(Value::is_null) => Value::Null,
            (Self::Compare(comparison), [a, b]) => comparison.holds(a, b).into(),
            (Self::Not, [Value::Bool(truth)]) => (!truth).into(),
            (Self::Negate, [Value::Int(int)]) => kernel::negate_int(*int)?.into(),
            (Self::Negate, [Value::Float(float)]) => (-float).into(),
            (Self::Negate, [Value::Duration(span)]) => duration(kernel::negate_int(span.micros()))?,
            (Self::Like, [Value::Text(a), Value::Text(pattern)]) => text::like(a, pattern).into(),
            (Self::Member(field), [Value::Record(event)]) => {
                event.get(usize::from(field)).map(|(_, value)| value.clone()).into()
            }
            (Self::Concat, _) => text::concat(args)?,
            (Self::Cast, [value]) => value.cast(ty, zone)?,
            (Self::Math(function), _) => math::apply(function, args)?,
            (Self::Bits(function), _) => math::bits(function, args)?,
            (Self::Text(function), _) => text::apply(function, args)?,
            (Self::Bytes(function), _) => bytes::apply(function, args)?,
            (Self::Calendar(function), _) => calendar::apply(function, args, zone)?,
            (Self::Geo(function), _) => geo::apply(function, args)?,
            (_, [a, b]) => arithmetic(self, a, b)?,
            _ => return Err(Fault::Invalid),
        })
    }
}

fn arithmetic(operator: Function, a: &Value, b: &Value) -> Result<Value, Fault> {
    use Function::{Add, Divide, Multiply, Remainder, Subtract};
    use Value::{Duration as Span, Float, Int, Time};
    Ok(match (operator, a, b) {
        (Add, &Int(a), &Int(b)) => Int(kernel::add_int(a, b)?),
        (Add, &Float(a), &Float(b)) => Float(kernel::add_float(a, b)?),
        (Add, &Span(a), &Span(b)) => duration(kernel::add_int(a.micros(), b.micros()))?,
        (Add, &Time(a), &Span(b)) => Time(kernel::add_time(a, b)?),
        (Subtract, &Int(a), &Int(b)) => Int(kernel::subtract_int(a, b)?),
        (Subtract, &Float(a), &Float(b)) => Float(kernel::subtract_float(a, b)?),
        (Subtract, &Span(a), &Span(b)) => duration(kernel::subtract_int(a.micros(), b.micros()))?,
        (Subtract, &Time(a), &Span(b)) => Time(kernel::subtract_time(a, b)?),
        (Subtract, &Time(a), &Time(b)) => duration(kernel::subtract_int(a.micros(), b.micros()))?,
        (Multiply, &Int(a), &Int(b)) => Int(kernel::multiply_int(a, b)?),
        (Multiply, &Float(a), &Float(b)) => Float(kernel::multiply_float(a, b)?),
        (Multiply, &Span(a), &Float(b)) => Span(kernel::scale(a, b)?),
        (Divide, &Float(a), &Float(b)) => Float(kernel::divide_float(a, b)?),
        (Divide, &Span(a), &Float(b)) => Span(kernel::divide_duration(a, b)?),
        (Divide, &Span(a), &Span(b)) => {
            Float(kernel::divide_float(a.micros() as f64, b.micros() as f64)?)
        }
        (Remainder, &Int(a), &Int(b)) => Int(kernel::remainder_int(a, b)?),
        (Remainder, &Float(a), &Float(b)) => Float(kernel::remainder_float(a, b)?),
        _ => return Err(Fault::Invalid),
    })
}

fn duration(micros: Result<i64, Fault>) -> Result<Value, Fault> {
    micros.map(|micros| Duration::from_micros(micros).into())
}
