//! Numbers and durations.

use super::ast::{Expr, Form};
use super::lexer::{Kind, Token};
use super::parser::Parser;
use crate::errors::{Result, Span};
use fogcep_model::rules::Function;
use fogcep_model::{Duration, Value};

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

impl Parser<'_> {
    /// A number, or a duration such as `2h` or `1 HOUR 30 MINUTES`.
    pub(super) fn quantity(&mut self) -> Result<Form> {
        let start = self.here();
        if let Some(months) = self.peek(1).months() {
            let count = self.number("")?;
            self.advance();
            return Ok(Form::Months(as_float(&count) * months));
        }
        let Some(unit) = self.peek(1).unit() else { return self.number("").map(Form::Literal) };
        let mut length = Duration::ZERO;
        while let (Kind::Number, Some(unit)) = (self.peek(0).kind, self.peek(1).unit()) {
            let count = self.number("")?;
            self.advance();
            length = length + times(&count, unit, start.to(self.previous()))?;
        }
        Ok(Form::Duration { length, unit })
    }

    pub(super) fn number(&mut self, sign: &str) -> Result<Value> {
        let Token { text, span, .. } = self.advance();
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
    pub(super) fn duration(&mut self) -> Result<Expr> {
        let count = self.operand()?;
        let Some(unit) = self.peek(0).unit() else { return Ok(count) };
        let span = self.advance().span;
        self.scaled(count, unit, span)
    }

    pub(super) fn scaled(&self, count: Expr, unit: Duration, unit_span: Span) -> Result<Expr> {
        let start = count.span.min(unit_span);
        let unit = self.node(Form::Duration { length: unit, unit }, Vec::new(), unit_span)?;
        self.node(Form::Operator(Function::Multiply), vec![unit, count], start)
    }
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
