//! What can go wrong in a [`Runtime`](super::Runtime).

use fogcep_model::{Name, Time, Type, Value};

use super::MAX_PENDING_BYTES;
use crate::Overload;

/// Why an event was refused. Nothing of it was kept, and the runtime goes on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum PushError {
    /// No stream of that name takes input. Schedules and rules make their own events.
    #[error("no stream `{stream}` takes events; there are: {}", known.join(", "))]
    UnknownStream { stream: Name, known: Vec<Name> },
    /// The stream declares no field of that name.
    #[error("`{stream}` has no field `{field}`; it has: {}", known.join(", "))]
    UnknownField { stream: Name, field: Name, known: Vec<Name> },
    /// The event names a field twice.
    #[error("the event gives `{stream}.{field}` twice")]
    RepeatedField { stream: Name, field: Name },
    /// A value is not of its field's type.
    #[error("`{stream}.{field}` is {expected}, but the event gives {value:?}")]
    WrongType { stream: Name, field: Name, expected: Type, value: Value },
    /// The rules have already run through the event's time.
    #[error("an event of `{stream}` at {time} is late: time has advanced to {advanced_to}")]
    Late { stream: Name, time: Time, advanced_to: Time },
    /// The event's time lies beyond the calendar's years.
    #[error("an event of `{stream}` has a time outside the calendar: {micros} microseconds")]
    TimeOutOfRange { stream: Name, micros: i64 },
    /// Too many events wait for time to advance.
    #[error("{} MiB of events wait; call `advance_to` first", MAX_PENDING_BYTES >> 20)]
    Full,
}

/// Rules that were stopped. Time has advanced all the same, and the other rules go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", Vec::from_iter(rules.iter().map(|(rule, why)| format!("`{rule}` is overloaded: {why}"))).join("; "))]
#[non_exhaustive]
pub struct Overloaded {
    /// Each rule's name, and why it was stopped. A rule is reported once.
    pub rules: Vec<(Name, Overload)>,
}
