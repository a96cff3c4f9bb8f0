//! What a node is told when it starts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fogcep_engine::{Mechanism, Options};
use fogcep_language::{Duration, Name, Time};
use fogcep_store::Limits;

/// How a [`Node`](super::Node) is set up.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Unique in the fleet.
    pub name: Name,
    /// For `$node.LABEL` and `AT EACH label`.
    pub labels: BTreeMap<String, String>,
    /// The addresses of its parent and then of its backups. The cloud has none.
    pub uplinks: Vec<Name>,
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
    /// Present if events come through a broker.
    pub broker: Option<Broker>,
}

/// How a node watches its broker.
#[derive(Clone, Debug, Default)]
pub struct Broker {
    /// Markers are published whenever progress needs one. Publishing one this often besides keeps
    /// the clock fresh, so that an idle node still knows a late event when it sees one.
    pub marker_interval: Option<Duration>,
    /// Whether it holds events of streams without an `MQTT` clause too, as a simulated one does.
    pub carries_all_streams: bool,
}

impl Settings {
    /// A node of that name with no uplink, inlet or sink, and the default limits.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            labels: BTreeMap::new(),
            uplinks: Vec::new(),
            address: None,
            inlet: None,
            sinks: Vec::new(),
            memory_bytes: 1 << 30,
            journal: Limits::default(),
            mechanism: Mechanism::Auto,
            recording: None,
        }
    }

    pub(super) fn engine_options(&self, start: Option<Time>) -> Options {
        let rule_memory_bytes = self.memory_bytes / 2;
        Options { mechanism: self.mechanism, rule_memory_bytes, start, ..Options::default() }
    }
}
