//! Why a record gives no event.

use fogcep_model::Time;
use fogcep_model::eval::Misfit;

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) reason: String,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    Unreadable,
    /// A value had two readings, which puts the others of its file in doubt.
    Ambiguous,
    Late(Box<Untimely>),
    Early(Box<Untimely>),
}

/// An event that was late, or too far ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untimely {
    /// The time that it brought.
    pub time: Time,
    /// `FIELD = VALUE` of the stream's `SENSOR`, or else of its first TEXT field.
    pub device: Option<String>,
}

impl Refusal {
    /// `part` is a field's name or a clause.
    #[cold]
    pub(crate) fn misfit(part: &str, misfit: &Misfit) -> Self {
        Self { reason: format!("{part}: {misfit}"), ..misfit.clone().into() }
    }

    pub(crate) fn on_line(self, line: u64) -> Self {
        Self { reason: format!("line {line}: {}", self.reason), ..self }
    }
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self { reason, cause: Cause::Unreadable }
    }
}

impl From<&str> for Refusal {
    fn from(reason: &str) -> Self {
        reason.to_owned().into()
    }
}

impl From<Misfit> for Refusal {
    fn from(misfit: Misfit) -> Self {
        let cause = if misfit.is_ambiguous() { Cause::Ambiguous } else { Cause::Unreadable };
        Self { reason: misfit.to_string(), cause }
    }
}
