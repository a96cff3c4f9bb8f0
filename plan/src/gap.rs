//! Input that is lost for good.

use std::fmt;

use fogcep_language::{Name, Time};
use serde::{Deserialize, Serialize};

/// A span of an origin's stream that a stage will never evaluate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// The node whose events are missing.
    pub node: Name,
    /// Their stream.
    pub stream: Name,
    /// The first instant that is missing.
    pub from: Time,
    /// The first instant that is not.
    pub until: Time,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` of {}", self.stream, self.node)?;
        if self.from.is_finite() {
            write!(f, " from {}", self.from)?;
        }
        write!(f, " until {}", self.until)
    }
}
