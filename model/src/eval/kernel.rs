//! Arithmetic and comparison on plain numbers, for the evaluator and for compiled loops alike.
//!
//! Durations add, subtract and negate as their microseconds do.

use std::fmt;

use super::Fault;
use crate::rules::Comparison;
use crate::{Duration, Time};

/// `a + b`.
#[inline]
pub fn add_int(a: i64, b: i64) -> Result<i64, Fault> {
    a.checked_add(b).ok_or(Fault::Overflow)
}

/// `a - b`.
#[inline]
pub fn subtract_int(a: i64, b: i64) -> Result<i64, Fault> {
    a.checked_sub(b).ok_or(Fault::Overflow)
}

/// `a * b`.
#[inline]
pub fn multiply_int(a: i64, b: i64) -> Result<i64, Fault> {
    a.checked_mul(b).ok_or(Fault::Overflow)
}

/// `a % b`, with the sign of `a`.
#[inline]
pub fn remainder_int(a: i64, b: i64) -> Result<i64, Fault> {
    if b == 0 { Err(Fault::DivisionByZero) } else { Ok(a.wrapping_rem(b)) }
}

/// `-a`.
#[inline]
pub fn negate_int(a: i64) -> Result<i64, Fault> {
    a.checked_neg().ok_or(Fault::Overflow)
}

/// `a + b`.
#[inline]
pub fn add_float(a: f64, b: f64) -> Result<f64, Fault> {
    finite(a + b)
}

/// `a - b`.
#[inline]
pub fn subtract_float(a: f64, b: f64) -> Result<f64, Fault> {
    finite(a - b)
}

/// `a * b`.
#[inline]
pub fn multiply_float(a: f64, b: f64) -> Result<f64, Fault> {
    finite(a * b)
}

/// `a / b`.
#[inline]
pub fn divide_float(a: f64, b: f64) -> Result<f64, Fault> {
    if b == 0.0 { Err(Fault::DivisionByZero) } else { finite(a / b) }
}

/// `a % b`, with the sign of `a`.
#[inline]
pub fn remainder_float(a: f64, b: f64) -> Result<f64, Fault> {
    if b == 0.0 { Err(Fault::DivisionByZero) } else { Ok(a % b) }
}

/// The float, unless it is infinite or not a number.
#[inline]
pub fn finite(float: f64) -> Result<f64, Fault> {
    match float {
        _ if float.is_finite() => Ok(float),
        _ if float.is_nan() => Err(Fault::Invalid),
        _ => Err(Fault::Overflow),
    }
}

/// `CAST(int AS FLOAT)`: the nearest float.
#[inline]
pub fn int_to_float(int: i64) -> f64 {
    int as f64
}

/// `CAST(float AS INT)`: the fraction is cut off.
#[inline]
pub fn float_to_int(float: f64) -> Result<i64, Fault> {
    const LIMIT: f64 = -(i64::MIN as f64);
    if (-LIMIT..LIMIT).contains(&float) { Ok(float as i64) } else { Err(Fault::Overflow) }
}

/// `time + duration`, within the calendar's years.
#[inline]
pub fn add_time(time: Time, duration: Duration) -> Result<Time, Fault> {
    Time::checked(add_int(time.micros(), duration.micros())?).ok_or(Fault::Overflow)
}

/// `time - duration`, within the calendar's years.
#[inline]
pub fn subtract_time(time: Time, duration: Duration) -> Result<Time, Fault> {
    Time::checked(subtract_int(time.micros(), duration.micros())?).ok_or(Fault::Overflow)
}

/// `duration * factor`, to the nearest microsecond.
#[inline]
pub fn scale(duration: Duration, factor: f64) -> Result<Duration, Fault> {
    float_to_int((duration.micros() as f64 * factor).round()).map(Duration::from_micros)
}

/// `duration / divisor`, to the nearest microsecond.
#[inline]
pub fn divide_duration(duration: Duration, divisor: f64) -> Result<Duration, Fault> {
    let micros = divide_float(duration.micros() as f64, divisor)?;
    float_to_int(micros.round()).map(Duration::from_micros)
}

impl Comparison {
    /// Whether the comparison is true of `a` and `b`.
    #[inline]
    pub fn holds<T: PartialOrd + ?Sized>(self, a: &T, b: &T) -> bool {
        match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterOrEqual => a >= b,
        }
    }

    /// The comparison that says the same with its sides exchanged.
    pub fn flipped(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    /// As a rule spells it.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.symbol())
    }
}
