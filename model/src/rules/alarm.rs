//! `ALARM` rules.

use super::{Body, Expr, ExprKind, Input, Program, Rule};
use crate::{Duration, Name, Value};

/// What an `ALARM` rule watches.
#[derive(Clone, Debug, PartialEq)]
pub struct Alarm {
    /// `ON`: source 0.
    pub input: Input,
    /// `WHERE`.
    pub filter: Option<Expr>,
    /// `PARTITION BY`: plain fields.
    pub keys: Vec<Expr>,
    /// `RAISE WHEN`.
    pub raise: Trigger,
    /// `CLEAR WHEN`; without it, the opposite of `raise`, at once.
    pub clear: Option<Trigger>,
    /// `REMIND EVERY`.
    pub remind: Option<Duration>,
    /// `EXPECT`: a table whose key has the types of `keys`.
    pub expect: Option<Name>,
}

/// What raises or clears an alarm.
#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    /// The condition; none stands for `SILENT`.
    pub condition: Option<Expr>,
    /// `FOR`, as a duration.
    pub hold: Option<Expr>,
}

impl Alarm {
    /// Every expression in it.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let triggers = std::iter::once(&self.raise).chain(&self.clear);
        let triggers = triggers.flat_map(|t| t.condition.iter().chain(&t.hold));
        self.filter.iter().chain(&self.keys).chain(triggers)
    }
}

impl Rule {
    /// The column that says `raised` or `cleared`, if it is an alarm.
    pub fn alarm_column(&self) -> Option<usize> {
        self.values.iter().position(|value| value.kind == ExprKind::AlarmChange)
    }

    /// Whether it is an alarm whose results tell when it opens and closes. An `ON CHANGE` of other columns
    /// drops some of those, so the results then tell only their key's latest values.
    pub fn tells_incidents(&self) -> bool {
        let passes = |column| {
            self.on_change.iter().all(|own| own.columns.iter().any(|watched| watched.0 == column))
        };
        self.alarm_column().is_some_and(passes)
    }

    /// The length of the silence that raises it, if it is an alarm that needs nothing of a key but
    /// its latest event. Such an alarm takes backfill, so events can be left out and sent late.
    pub fn plain_silence(&self, program: &Program) -> Option<Duration> {
        let Body::Alarm(Alarm { input, filter, raise, clear: None, .. }) = &self.body else {
            return None;
        };
        let (None, Some(hold)) = (&raise.condition, &raise.hold) else { return None };
        let ExprKind::Literal(Value::Duration(length)) = hold.kind else { return None };
        let is_plain = matches!(&input.branches[..], [only] if !program.is_schedule(&only.stream))
            && filter.iter().all(|filter| filter.reads_only(|_| true))
            && !self.remembers_values()
            && !self.reads_written_table;
        (is_plain && length > Duration::ZERO).then_some(length)
    }
}
