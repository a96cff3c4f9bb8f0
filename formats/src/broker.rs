//! Types that a broker's client and a node's core share. Neither crate may depend on the other.

use std::collections::BTreeMap;

use fogcep_model::Name;

/// An MQTT client holds at most this many messages that the broker might send again.
pub const MAX_IN_DOUBT: u64 = 4096;

/// One record of a Kafka partition. The node stores its own offsets.
#[derive(Clone, Debug, PartialEq)]
pub struct LogRecord {
    /// The record's topic.
    pub topic: Name,
    /// The record's partition.
    pub partition: i32,
    /// The offset at which reading resumes.
    pub next: i64,
    /// The message, or `None` if the record only advances the offset.
    pub value: Option<Vec<u8>>,
}

/// The offset at which reading resumes, for each topic and partition.
pub type Cursors = BTreeMap<(Name, i32), i64>;
