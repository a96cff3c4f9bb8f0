//! Aggregates of a list of values.

use std::collections::BTreeSet;

use fogcep_model::rules::Aggregate;
use fogcep_model::{Duration, Time, Type, Value};

/// Aggregates the values in their order. `ty` is the result's type. For `increase` the values are
/// the rises.
pub(super) fn of(function: &Aggregate, ty: &Type, mut values: Vec<Value>) -> Value {
    values.retain(|value| !value.is_null());
    let count = values.len() as f64;
    let floats = || values.iter().map(number);
    let total = || values.iter().map(whole).sum::<i128>();
    match function {
        Aggregate::Count => Value::Int(values.len() as i64),
        Aggregate::CountDistinct => Value::Int(BTreeSet::from_iter(&values).len() as i64),
        Aggregate::List => Value::List(values.into()),
        _ if values.is_empty() => Value::Null,
        Aggregate::First => values[0].clone(),
        Aggregate::Last => values.pop().into(),
        Aggregate::Min => values.into_iter().min().into(),
        Aggregate::Max => values.into_iter().max().into(),
        Aggregate::Sum | Aggregate::Increase => match ty {
            Type::Float => exact_sum(floats()).into(),
            _ => i64::try_from(total()).map_or(Value::Null, |total| from_whole(total, ty)),
        },
        Aggregate::Avg => match values[0] {
            Value::Float(_) => (exact_sum(floats()) / count).into(),
            _ => from_number(total() as f64 / count, ty),
        },
        Aggregate::Stddev => {
            let mean = exact_sum(floats()) / count;
            let alike = values.iter().all(|value| *value == values[0]);
            let squares = if alike { 0.0 } else { exact_sum(floats().map(|x| (x - mean).powi(2))) };
            (squares / (count - 1.0)).sqrt().into()
        }
        Aggregate::Percentile(fraction) => {
            values.sort();
            let rank = number(fraction) * (count - 1.0);
            between(&values[rank.floor() as usize], &values[rank.ceil() as usize], rank.fract(), ty)
        }
        Aggregate::Duration | Aggregate::Integral => unreachable!("these are taken `over_time`"),
    }
}

/// `duration` or `integral` from `start` to `end`, where each reading stands until the next.
pub(super) fn over_time(ty: &Type, readings: &[(Time, Value)], start: Time, end: Time) -> Value {
    let ends = readings.iter().skip(1).map(|(time, _)| *time).chain([end]);
    let spans = readings
        .iter()
        .zip(ends)
        .map(|((from, value), to)| (value, (to.min(end) - (*from).max(start)).max(Duration::ZERO)));
    match ty {
        _ if readings.is_empty() => Value::Null,
        Type::Duration => {
            let held = spans.filter(|(value, _)| **value == Value::Bool(true));
            held.fold(Duration::ZERO, |total, (_, span)| total + span).into()
        }
        _ => exact_sum(spans.map(|(value, span)| number(value) * span.seconds())).into(),
    }
}

/// What a counter's reading adds, and the reading that is accepted after it.
pub(super) fn rise(accepted: &Value, reading: &Value) -> (Value, Value) {
    let less = |a: &Value, b: &Value| match (a, b) {
        (Value::Int(a), Value::Int(b)) => a.checked_sub(*b).into(),
        _ => Value::from(number(a) - number(b)),
    };
    let zero = less(reading, reading);
    match (accepted, reading) {
        (_, Value::Null) => (Value::Null, accepted.clone()),
        (Value::Null, _) => (zero, reading.clone()),
        _ if reading >= accepted => (less(reading, accepted), reading.clone()),
        _ if 10.0 * number(reading) > 9.0 * number(accepted) => (zero, accepted.clone()),
        _ => (reading.clone().max(zero), reading.clone()),
    }
}

/// The value that share of the way from one number, time or duration to another.
pub(super) fn between(from: &Value, to: &Value, share: f64, ty: &Type) -> Value {
    from_number(number(from) + (number(to) - number(from)) * share, ty)
}

fn whole(value: &Value) -> i128 {
    match value {
        Value::Int(int) => (*int).into(),
        Value::Duration(duration) => duration.micros().into(),
        Value::Time(time) => time.micros().into(),
        _ => 0,
    }
}

/// Gives NaN for a value that is no number, time or duration.
fn number(value: &Value) -> f64 {
    match value {
        Value::Float(float) => *float,
        Value::Int(_) | Value::Duration(_) | Value::Time(_) => whole(value) as f64,
        _ => f64::NAN,
    }
}

fn from_whole(whole: i64, ty: &Type) -> Value {
    match ty {
        Type::Duration => Duration::from_micros(whole).into(),
        Type::Time => Time::from_micros(whole).into(),
        _ => whole.into(),
    }
}

fn from_number(number: f64, ty: &Type) -> Value {
    if *ty == Type::Float || number.is_nan() {
        number.into()
    } else {
        from_whole(number.round() as i64, ty)
    }
}

/// Adds in binary with one digit for every power of two that a float can hold, and rounds once.
fn exact_sum(floats: impl Iterator<Item = f64>) -> f64 {
    const MANTISSA_BITS: usize = 52;
    // The digit of number n counts 2^(n - 1074)s, and may hold any integer until carried.
    let mut digits = std::collections::BTreeMap::<usize, i128>::new();
    for float in floats {
        if !float.is_finite() {
            return f64::NAN;
        }
        let exponent = (float.abs().to_bits() >> MANTISSA_BITS) as usize;
        let fraction = i128::from(float.to_bits() & ((1 << MANTISSA_BITS) - 1));
        let mantissa = fraction | i128::from(exponent > 0) << MANTISSA_BITS;
        *digits.entry(exponent.max(1) - 1).or_default() += mantissa * float.signum() as i128;
    }
    let ones = |sign: i128| {
        let (mut ones, mut carry) = (Vec::new(), 0);
        let (lowest, highest) = (digits.keys().next()?, digits.keys().next_back()?);
        for place in *lowest..highest + i128::BITS as usize {
            carry += sign * digits.get(&place).unwrap_or(&0);
            ones.extend((carry & 1 == 1).then_some(place));
            carry >>= 1;
        }
        (carry == 0).then_some((sign as f64, ones))
    };
    let Some((sign, ones)) = ones(1).or_else(|| ones(-1)) else { return 0.0 };

    // The top 64 bits, the last of them set if any lower one is, round just as all would.
    let floor = ones.last().map_or(0, |top| top.saturating_sub(63));
    let top = ones.iter().fold(0_u64, |bits, place| bits | 1 << place.saturating_sub(floor));
    let power = floor as i32 - 1074;
    sign * top as f64 * 2_f64.powi(power / 2) * 2_f64.powi(power - power / 2)
}

#[cfg(test)]
mod tests {
    use super::exact_sum;

    #[test]
    fn sums_are_exact_and_rounded_once() {
        let half_step = f64::EPSILON / 2.0;
        let sums: [(&[f64], f64); 8] = [
            (&[], 0.0),
            (&[0.1; 10], 1.0),
            (&[1e16, 1.0, -1e16], 1.0),
            (&[-2.5, 1.0], -1.5),
            (&[1.0, half_step], 1.0),
            (&[1.0, half_step, 1e-300], 1.0 + f64::EPSILON),
            (&[f64::MAX, f64::MAX, -f64::MAX], f64::MAX),
            (&[5e-324, 5e-324], 1e-323),
        ];
        for (parts, sum) in sums {
            assert_eq!(exact_sum(parts.iter().copied()), sum, "{parts:?}");
        }
    }
}
