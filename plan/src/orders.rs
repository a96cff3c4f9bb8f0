//! What the coordinator wants of one node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::rules::{Send, Stream};
use fogcep_model::{Duration, Name, Time};

use crate::{Assignment, Digest};

/// A node keeps its last orders on its disk, and follows them with or without an uplink.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    /// The streams that it takes in, by name.
    pub streams: Vec<Declared>,
    /// A node takes in no events until it has been admitted.
    pub admission: Option<Admission>,
    /// Its stages, each after those whose results it reads.
    pub stages: Vec<Assignment>,
    /// The address of the parent that it was moved to, which it prefers to its own settings.
    pub parent: Option<Name>,
    /// The least time for which a rule on another node waits for this one, if any reads its events.
    pub patience: Option<Duration>,
}

impl Orders {
    /// A node reports this digest to say that it follows these orders.
    pub fn digest(&self) -> u64 {
        Digest::of(self).short()
    }
}

/// A stream that takes input.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// The stream's definition.
    pub stream: Arc<Stream>,
    /// When the fleet first had a stream of this name.
    pub since: Time,
    /// The results that must not become its events, because they would go round in a circle.
    pub own_results: Vec<OwnResults>,
}

/// The results of a rule that a stream feeds.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnResults {
    /// The rule's name.
    pub rule: Name,
    /// The clauses whose `TOPIC` and `BODY` tell its results where a broker carries no headers.
    pub sends: Vec<Send>,
    /// Whether one of those sends without headers, so that no reader gets any.
    pub are_unmarked: bool,
}

/// Permission to take in events. It is given once every stage waits for this origin.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// How far stages had read each stream without this origin. Its earlier events are late.
    pub floors: BTreeMap<Name, Time>,
    /// When the node was admitted.
    pub time: Time,
}

/// The streams that a node takes in.
#[derive(Clone, Debug, PartialEq)]
pub enum Takes {
    /// Every declared stream.
    All,
    /// Only the named streams. A relay takes none.
    Only(BTreeSet<Name>),
}

impl Takes {
    /// What a relay takes.
    pub const NOTHING: Self = Self::Only(BTreeSet::new());

    /// Whether the node is an origin of that stream.
    pub fn contains(&self, stream: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(streams) => streams.contains(stream),
        }
    }
}
