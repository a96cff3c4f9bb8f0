//! Flows: deterministic functions of journals.

use std::fmt;
use std::sync::Arc;

use fogcep_language::rules::{Expr, Pattern, Stream};
use fogcep_language::{Duration, Field, Name};
use serde::{Deserialize, Serialize};

use crate::versioned;

/// Events computed from journals, on the node that runs the flow and the nodes below it.
///
/// A flow keeps nothing on disk. It can be started at any position, and then gives every event
/// that its reader needs from there on, so a reader recovers from anything by subscribing again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flow {
    /// A stream in this node's journal.
    Source(Source),
    /// What a child computes.
    Remote {
        /// The child's name.
        node: Name,
        /// What it runs.
        flow: Arc<Flow>,
    },
    /// Several flows in order, as far as the slowest has come. A merge of none never moves.
    Merge(Vec<Flow>),
    /// A flow, less the events of a pattern's streams that take part in no partial match.
    Match(Box<PartialMatch>),
    /// No events, and this node's clock as progress: the input of a rule on schedules alone.
    Clock,
}

/// A stream in a node's journal, filtered and projected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The node whose journal it is.
    pub node: Name,
    /// Which of the journals that a node of that name has had.
    pub disk: DiskId,
    /// A declared stream, or a rule whose stage runs on that node.
    pub stream: Name,
    /// The fields that the reader expects. One that stored events lack is null.
    pub fields: Arc<[Field]>,
    /// Only events of which this is true go on. It reads them as source 0.
    pub filter: Option<Expr>,
    /// The numbers of the fields that go on, ascending.
    pub columns: Vec<usize>,
}

/// The part of a pattern whose inputs all lie below one node.
///
/// An event is passed on once, when the first match that it takes part in completes. It may then
/// be up to a window older than the flow's position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartialMatch {
    /// The streams that the pattern names.
    pub streams: Vec<Arc<Stream>>,
    /// All `ANY`, with no `NOT` or quantifier.
    pub pattern: Pattern,
    /// The events of those streams, from all their origins. Those of other streams pass through.
    pub input: Flow,
}

impl PartialMatch {
    /// How far before a position its input must start, for the matches from that position on.
    pub fn horizon(&self) -> Duration {
        self.pattern.within
    }
}

impl Flow {
    /// The hash of this definition, by which nodes name it.
    pub fn id(&self) -> FlowId {
        FlowId(xxhash_rust::xxh3::xxh3_128(&versioned::encode(self)))
    }

    /// The flows that this one reads directly.
    pub fn inputs(&self) -> &[Self] {
        match self {
            Self::Source(_) | Self::Clock => &[],
            Self::Remote { flow, .. } => std::slice::from_ref(flow),
            Self::Merge(inputs) => inputs,
            Self::Match(partial) => std::slice::from_ref(&partial.input),
        }
    }

    /// Every journal stream that this flow covers.
    pub fn sources(&self) -> Vec<&Source> {
        match self {
            Self::Source(source) => vec![source],
            _ => self.inputs().iter().flat_map(Self::sources).collect(),
        }
    }
}

/// The hash of a flow's definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlowId(pub u128);

/// A random number that a journal draws when it is created. It tells a wiped node from its past.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskId(pub u64);

impl fmt::Display for DiskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
