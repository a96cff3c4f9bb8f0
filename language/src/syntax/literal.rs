//! Numbers, durations and the names of types.

use super::ast::{Expr, Form};
use super::expr::{node, operand};
use super::lexer::{Kind, Token};
use super::parser::Parser;
use crate::errors::{Result, Span};
use crate::limits;
use fogcep_model::rules::Function;
use fogcep_model::{Duration, Type, Value};

/// Each unit's length in microseconds, and its spellings.
const UNITS: [(i64, &[&str]); 7] = [
    (1, &["us", "µs", "micros", "microsecond", "microseconds"]),
    (1_000, &["ms", "millis", "millisecond", "milliseconds"]),
    (1_000_000, &["s", "sec", "secs", "second", "seconds"]),
    (60_000_000, &["m", "min", "mins", "minute", "minutes"]),
    (3_600_000_000, &["h", "hr", "hrs", "hour", "hours"]),
    (86_400_000_000, &["d", "day", "days"]),
    (604_800_000_000, &["w", "week", "weeks"]),
];

/// Each type, and what other SQL dialects call it.
const TYPES: [(Type, &[&str]); 6] = [
    (Type::Int, &["INT", "INTEGER", "BIGINT", "LONG"]),
    (Type::Float, &["FLOAT", "DOUBLE", "REAL"]),
    (Type::Text, &["TEXT", "STRING", "VARCHAR"]),
    (Type::Bool, &["BOOL", "BOOLEAN"]),
    (Type::Time, &["TIME", "TIMESTAMP"]),
    (Type::Point, &["POINT"]),
];

impl Token<'_> {
    /// The duration that this word is the unit of.
    pub(super) fn unit(&self) -> Option<Duration> {
        let unit = UNITS.iter().find(|(_, names)| names.iter().any(|name| self.is(name)));
        unit.map(|(micros, _)| Duration::from_micros(*micros))
    }

    /// The months that this word is the unit of.
    fn months(&self) -> Option<f64> {
        let units = [("month", 1.0), ("months", 1.0), ("year", 12.0), ("years", 12.0)];
        units.iter().find(|(name, _)| self.is(name)).map(|(_, months)| *months)
    }
}

/// A number, or a duration such as `2h` or `1 HOUR 30 MINUTES`.
pub(super) fn quantity(parser: &mut Parser) -> Result<Form> {
    let start = parser.here();
    if let Some(months) = parser.peek(1).months() {
        let count = number(parser, "")?;
        parser.advance();
        return Ok(Form::Months(as_float(&count) * months));
    }
    let Some(unit) = parser.peek(1).unit() else { return number(parser, "").map(Form::Literal) };
    let mut length = Duration::ZERO;
    while let (Kind::Number, Some(unit)) = (parser.peek(0).kind, parser.peek(1).unit()) {
        let count = number(parser, "")?;
        parser.advance();
        length = length + times(&count, unit, start.to(parser.previous()))?;
    }
    Ok(Form::Duration { length, unit })
}

pub(super) fn number(parser: &mut Parser, sign: &str) -> Result<Value> {
    let Token { text, span, .. } = parser.advance();
    let digits = text.replace('_', "").to_ascii_lowercase();
    let value = if let Some(hex) = digits.strip_prefix("0x") {
        i64::from_str_radix(&format!("{sign}{hex}"), 16).ok().map(Value::Int)
    } else if digits.contains(['.', 'e']) {
        format!("{sign}{digits}").parse::<f64>().ok().map(Value::from)
    } else {
        format!("{sign}{digits}").parse().ok().map(Value::Int)
    };
    value.filter(|value| !value.is_null()).ok_or_else(|| {
        let help = "an INT has 64 bits; a FLOAT, such as 1.5e20, reaches 1e308";
        span.error("this number is malformed or too large").help(help)
    })
}

/// An expression in a place that wants a duration, where a unit may follow: `limit MINUTES`.
pub(super) fn duration(parser: &mut Parser) -> Result<Expr> {
    let count = operand(parser)?;
    let Some(unit) = parser.peek(0).unit() else { return Ok(count) };
    let span = parser.advance().span;
    scaled(parser, count, unit, span)
}

pub(super) fn scaled(
    parser: &Parser,
    count: Expr,
    unit: Duration,
    unit_span: Span,
) -> Result<Expr> {
    let start = count.span.min(unit_span);
    let unit = node(parser, Form::Duration { length: unit, unit }, Vec::new(), unit_span)?;
    node(parser, Form::Operator(Function::Multiply), vec![unit, count], start)
}

pub(super) fn type_name(parser: &mut Parser) -> Result<Type> {
    if let Some((ty, _)) = TYPES.iter().find(|(_, names)| parser.at_any(names)) {
        parser.advance();
        return Ok(ty.clone());
    }
    let found = parser.peek(0).text;
    let found = &found[..found.floor_char_boundary(limits::NAME_BYTES)];
    Err(parser.expected("a type").suggest(found, TYPES.iter().map(|(_, names)| names[0])))
}

fn as_float(number: &Value) -> f64 {
    match number {
        Value::Int(int) => *int as f64,
        Value::Float(float) => *float,
        _ => f64::NAN,
    }
}

fn times(count: &Value, unit: Duration, span: Span) -> Result<Duration> {
    let micros = match count {
        Value::Int(count) => count.checked_mul(unit.micros()),
        _ => Some((as_float(count) * unit.micros() as f64).round())
            .filter(|micros| *micros < i64::MAX as f64)
            .map(|micros| micros as i64),
    };
    micros.map(Duration::from_micros).ok_or_else(|| span.error("this duration is too long"))
}
