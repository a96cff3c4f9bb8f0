//! What a result means to a receiver that goes by the last message about a key.

use fogcep_model::{Duration, Value};
use fogcep_proto::{message, oneof, results as pb};

/// A result of an alarm or an `ON CHANGE` rule that comes in order needs no cue: it is its key's
/// present state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cue {
    /// It is about the key's past, and the present state is as it was.
    Past,
    /// It repeats the present state, after words about the past.
    Restated,
    /// With it the present state changes. That of an alarm is then `alarm_is_open`.
    Present,
    /// It opens or closes an incident that was over before it became known, and began so long ago.
    Bygone(Duration),
}

/// What a result means for its key's state, if provisional results count too.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// For an alarm, the key's state after this result.
    pub alarm_is_open: bool,
    /// What the result has to do with that state.
    pub cue: Option<Cue>,
    /// If it retracts the latest result of an `ON CHANGE` rule, the values of the one before.
    pub uncovered: Vec<Value>,
}

oneof! { Cue as pb::Cue, pb::cue::Kind { Past, Restated, Present, Bygone(age) } }
message! { Overlay as pb::Overlay { alarm_is_open, cue, uncovered } }

/// What an alarm's result says in its column `alarm`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AlarmChange {
    Raised,
    Reminder,
    Cleared,
}

impl AlarmChange {
    pub(crate) fn of(value: &Value) -> Self {
        match value {
            Value::Text(text) if **text == *"raised" => Self::Raised,
            Value::Text(text) if **text == *"cleared" => Self::Cleared,
            _ => Self::Reminder,
        }
    }

    pub(crate) fn leaves_open(self) -> bool {
        self != Self::Cleared
    }
}
