//! Types that a broker's client and a node's core share. Neither crate may depend on the other.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_model::rules::TemplatePart;

/// An MQTT client holds at most this many messages that the broker might send again.
pub const MAX_IN_DOUBT: u64 = 4096;

/// A name and a value that travel beside a payload. Each transport spells the attributes of a
/// CloudEvent in its own way, and its inlet gives them their bare names.
pub type Header = (String, String);

/// The header that holds a payload's media type.
pub const CONTENT_TYPE: &str = "datacontenttype";
/// The header by which a sink marks a result with the name of its rule.
pub const RULE_HEADER: &str = "fogcep-rule";
/// By default the MQTT sink publishes a result under this and the name of its rule.
pub const RESULT_TOPICS: &str = "fogcep/results/";
/// The most headers of one message. An inlet passes on one more, to show that there were too many.
pub const MAX_HEADERS: usize = 256;

/// What an MQTT sink's settings tell of its messages.
#[derive(Clone, Debug)]
pub struct MqttPresets {
    /// The topic of a rule that has no `TOPIC`.
    pub topic: Vec<TemplatePart>,
    /// The body of a rule that has no `BODY`.
    pub body: Option<Vec<TemplatePart>>,
    /// Whether the sink speaks only MQTT 3.1.1.
    pub drops_headers: bool,
    /// Whether its results keep their mark: it speaks only MQTT 5, or its own node reads its broker
    /// and so remembers them.
    pub keeps_marks: bool,
}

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
    /// The record's headers.
    pub headers: Vec<Header>,
}

/// The offset at which reading resumes, for each topic and partition.
pub type Cursors = BTreeMap<(Name, i32), i64>;
