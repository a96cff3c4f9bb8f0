//! What a node is told when it starts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::str::FromStr;

use fogcep_engine::{Mechanism, Options};
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name, Time};
use fogcep_store::Limits;
use serde::Deserialize;

/// How a [`Node`](super::Node) is set up.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Unique in the fleet.
    pub name: Name,
    /// For `$node.LABEL` and `AT EACH label`.
    pub labels: BTreeMap<String, String>,
    /// The addresses of its parent and then of its backups. The cloud has none.
    pub uplinks: Vec<Name>,
    /// How fast its uplink is. The planner spares slow links first.
    pub bits_per_second: u64,
    /// Where children can dial it.
    pub address: Option<Name>,
    /// Present if it takes in events.
    pub inlet: Option<Inlet>,
    /// The names of the sinks that its driver delivers to.
    pub sinks: Vec<Name>,
    /// One rule may take half of this, and events that wait for progress a quarter.
    pub memory_bytes: usize,
    /// How much the journal keeps.
    pub journal: Limits,
    /// What finds the candidates of patterns.
    pub mechanism: Mechanism,
    /// In a simulation, the times of the first and the last event. Rules then begin and end as they
    /// do on a recording.
    pub recording: Option<RangeInclusive<Time>>,
}

/// How a node takes in events.
#[derive(Clone, Debug, Default)]
pub struct Inlet {
    /// Its clock is the greatest event time that it has taken in.
    pub events_clock: bool,
    /// The only streams that it takes in; all of them if empty.
    pub streams: Vec<Name>,
    /// Those that events come through.
    pub brokers: Vec<Broker>,
    /// Markers are published whenever progress needs one. Publishing one this often besides keeps
    /// the clock fresh, so that an idle node still knows a late event when it sees one.
    pub marker_interval: Option<Duration>,
}

/// Something that holds events until the node has stored them.
#[derive(Clone, Debug)]
pub struct Broker {
    /// What the status calls it.
    pub name: String,
    /// Whose events it holds.
    pub carries: Carries,
}

/// The streams that come through a broker.
#[derive(Clone, Debug)]
pub enum Carries {
    /// Those with an `MQTT` clause.
    Mqtt,
    /// Those that a Kafka topic is routed to.
    Topics(Vec<TopicRoute>),
    /// Every one, as a simulated broker does.
    All,
}

/// A Kafka topic, and a stream that it feeds.
#[derive(Clone, Debug)]
pub struct TopicRoute {
    /// Its exact name.
    pub topic: Name,
    /// One that takes input.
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
            address: None,
            inlet: None,
            sinks: Vec::new(),
            memory_bytes: 1 << 30,
            journal: Limits::default(),
            mechanism: Mechanism::Auto,
            recording: None,
        }
    }

    pub(crate) fn engine_options(&self, start: Option<Time>) -> Options {
        let rule_memory_bytes = self.memory_bytes / 2;
        Options { mechanism: self.mechanism, rule_memory_bytes, start, ..Options::default() }
    }
}
