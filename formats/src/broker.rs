//! What a broker's client and a node's core must agree on, although neither may use the other.

use std::collections::BTreeMap;

use fogcep_model::Name;

/// An MQTT client holds at most this many messages that the broker might send again.
pub const MAX_IN_DOUBT: u64 = 4096;

/// A step through one partition of a log, in which the node keeps its own place.
#[derive(Clone, Debug, PartialEq)]
pub struct LogRecord {
    /// The log.
    pub topic: Name,
    /// Which part of it.
    pub partition: i32,
    /// The offset at which to go on.
    pub next: i64,
    /// None if the step passes no message.
    pub value: Option<Vec<u8>>,
}

/// For each topic and partition, the offset at which to go on.
pub type Cursors = BTreeMap<(Name, i32), i64>;
