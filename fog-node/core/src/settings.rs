//! A node's settings, which are fixed while it runs.

use std::collections::BTreeMap;
use std::str::FromStr;

use fogcep_engine::{Mechanism, Options};
use fogcep_formats::{Audience, MqttPresets};
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name};
use fogcep_proto::Member;
use fogcep_store::Limits;
use serde::Deserialize;

/// How a node is set up.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The name is unique in the fleet.
    pub name: Name,
    /// The labels, which rules read through `$node.LABEL` and `AT EACH label`.
    pub labels: BTreeMap<String, String>,
    /// The addresses of its parent and then of its backups. The cloud has none.
    pub uplinks: Vec<Name>,
    /// How fast its uplink is. The planner spares slow links first.
    pub bits_per_second: u64,
    /// The longest that its uplink stays silent.
    pub ping_interval: Duration,
    /// The address at which children can dial the node.
    pub address: Option<Name>,
    /// This is present if the node takes in events.
    pub inlet: Option<Inlet>,
    /// The names of the sinks that its driver delivers to.
    pub sinks: Vec<Name>,
    /// What their messages show. A sink that is not here sends a rule's `BODY`, or else JSON.
    pub audiences: BTreeMap<Name, Audience>,
    /// The sinks that publish to an MQTT broker, from which their results may come back.
    pub mqtt_sinks: BTreeMap<Name, MqttPresets>,
    /// One rule may use half of this, and the events that wait for their watermark a quarter.
    pub memory_bytes: usize,
    /// How much the journal keeps.
    pub journal: Limits,
    /// The mechanism that finds the candidates of patterns.
    pub mechanism: Mechanism,
}

/// How a node takes in events.
#[derive(Clone, Debug, Default)]
pub struct Inlet {
    /// Whether the node's clock is the greatest event time that it has taken in.
    pub events_clock: bool,
    /// The streams that the node takes in. An empty list means all of them.
    pub streams: Vec<Name>,
    /// The brokers that events come through.
    pub brokers: Vec<Broker>,
    /// Markers are published whenever a watermark needs one, and also at this interval. That keeps
    /// the watermark of an idle node current, so that it still recognises a late event. Only
    /// with these markers does a node record when it did not listen.
    pub marker_interval: Option<Duration>,
}

/// A broker holds events until the node has stored them.
#[derive(Clone, Debug)]
pub struct Broker {
    /// The broker's name in the status.
    pub name: String,
    /// The streams that come through the broker.
    pub carries: Carries,
}

/// The streams that come through a broker.
#[derive(Clone, Debug)]
pub enum Carries {
    /// The streams with an `MQTT` clause.
    Mqtt,
    /// The streams that a Kafka topic is routed to.
    Topics(Vec<TopicRoute>),
    /// All streams, as with a simulated broker.
    All,
}

/// A Kafka topic, and a stream that it feeds.
#[derive(Clone, Debug)]
pub struct TopicRoute {
    /// The topic's exact name.
    pub topic: Name,
    /// A stream that takes input.
    pub stream: Name,
}

impl Broker {
    pub(crate) fn carries(&self, stream: &Stream) -> bool {
        match &self.carries {
            Carries::Mqtt => stream.intake().is_some_and(|intake| !intake.topics.is_empty()),
            Carries::Topics(routes) => routes.iter().any(|route| route.stream == stream.name),
            Carries::All => true,
        }
    }

    pub(crate) fn is_kafka(&self) -> bool {
        matches!(self.carries, Carries::Topics(_))
    }

    pub(crate) fn routes(&self) -> &[TopicRoute] {
        if let Carries::Topics(routes) = &self.carries { routes } else { &[] }
    }
}

/// A link's speed in bits a second, written as `256kbit` or `1.5Mbit`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Bandwidth(pub u64);

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let number = ["bit/s", "bit", "bps"].iter().find_map(|unit| lower.strip_suffix(unit));
        let bits = number.and_then(|number| {
            let prefixes = [("k", 1e3), ("m", 1e6), ("g", 1e9), ("", 1.0)];
            prefixes.iter().find_map(|(prefix, factor)| {
                Some(number.strip_suffix(prefix)?.trim().parse::<f64>().ok()? * factor)
            })
        });
        let bits = bits.filter(|bits| (1.0..1e15).contains(bits)).map(|bits| Self(bits as u64));
        bits.ok_or(format!("`{text}` is not a bandwidth such as `256kbit` or `1.5Mbit`"))
    }
}

impl TryFrom<String> for Bandwidth {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Settings {
    /// A node of that name with no uplink, inlet or sink, and the default limits.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            labels: BTreeMap::new(),
            uplinks: Vec::new(),
            bits_per_second: 100_000_000,
            ping_interval: Duration::from_seconds(200),
            address: None,
            inlet: None,
            sinks: Vec::new(),
            audiences: BTreeMap::new(),
            mqtt_sinks: BTreeMap::new(),
            memory_bytes: 1 << 30,
            journal: Limits::default(),
            mechanism: Mechanism::Auto,
        }
    }

    /// The node's description of itself, as far as its settings determine it.
    pub(crate) fn describe(&self) -> Member {
        Member {
            name: self.name.to_string(),
            labels: self.labels.clone(),
            inlet: self.inlet.as_ref().map(|inlet| fogcep_proto::Inlet {
                events_clock: inlet.events_clock,
                streams: inlet.streams.iter().map(ToString::to_string).collect(),
            }),
            address: self.address.as_deref().unwrap_or_default().into(),
            bits_per_second: self.bits_per_second,
            memory_bytes: self.memory_bytes as u64,
            ..Member::default()
        }
    }

    pub(crate) fn engine_options(&self) -> Options {
        let rule_memory_bytes = self.memory_bytes / 2;
        Options { mechanism: self.mechanism, rule_memory_bytes, ..Options::default() }
    }
}

/// The longest name of a node.
const MAX_NAME_BYTES: usize = 64;

/// Refuses a node's name that would not stay plain text in a topic, a URL, a label or a terminal.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_BYTES
        && name.chars().all(is_plain)
    {
        return Ok(());
    }
    let shown = &name[..name.floor_char_boundary(MAX_NAME_BYTES + 1)];
    Err(format!(
        "{shown:?} is no name for a node: use up to {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` and `.`, \
         and begin with a letter or a digit"
    ))
}
