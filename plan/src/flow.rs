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
    Source(Arc<Source>),
    /// What a child computes.
    Remote(Arc<Remote>),
    /// Several flows in order, as far as the slowest has come.
    Merge(Vec<Flow>),
    /// A flow, less the events of a pattern's streams that take part in no partial match.
    Match(Arc<PartialMatch>),
    /// No events, and this node's clock as progress: the input of a rule on schedules alone.
    Clock,
}

/// A flow that a child runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    /// The child's name.
    pub node: Name,
    /// What it runs.
    pub flow: Flow,
    /// That flow's id, so that naming a tree never hashes a subtree twice.
    pub id: FlowId,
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
    /// Which copy of it, if it is an `AT` rule.
    pub scope: Option<Name>,
    /// The fields that the reader expects. One that stored events lack is null.
    pub fields: Arc<[Field]>,
    /// Only events of which this is true go on. It reads them as source 0.
    pub filter: Option<Expr>,
    /// The numbers of the fields that go on, ascending.
    pub columns: Vec<usize>,
}

impl Source {
    /// Every event of the stream, with all its fields.
    pub fn whole(node: Name, disk: DiskId, stream: Name, fields: Arc<[Field]>) -> Self {
        let columns = (0..fields.len()).collect();
        Self { node, disk, stream, scope: None, fields, filter: None, columns }
    }

    /// The stream's name in the journal.
    pub fn stored_name(&self) -> Name {
        scoped(&self.stream, self.scope.as_ref())
    }
}

/// The name of one copy of an `AT` rule, `rule@scope`; or that of any other rule.
pub fn scoped(rule: &Name, scope: Option<&Name>) -> Name {
    scope.map_or_else(|| rule.clone(), |scope| format!("{rule}@{scope}").into())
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
    /// The flow that never moves.
    pub const NOTHING: Self = Self::Merge(Vec::new());

    /// What the child of that name computes.
    pub fn remote(node: Name, flow: Self) -> Self {
        Self::Remote(Arc::new(Remote { node, id: flow.id(), flow }))
    }

    /// The merge of those flows, or the only one.
    pub fn merged(mut flows: Vec<Self>) -> Self {
        if flows.len() == 1 { flows.remove(0) } else { Self::Merge(flows) }
    }

    /// The hash of this definition, by which nodes name it.
    pub fn id(&self) -> FlowId {
        let ids = || Vec::from_iter(self.inputs().iter().map(Self::id));
        let bytes = match self {
            Self::Source(_) | Self::Clock => versioned::encode(self),
            Self::Remote(remote) => versioned::encode(&("remote", &remote.node, remote.id)),
            Self::Merge(_) => versioned::encode(&("merge", ids())),
            Self::Match(part) => versioned::encode(&("match", &part.streams, &part.pattern, ids())),
        };
        FlowId(xxhash_rust::xxh3::xxh3_128(&bytes).to_le_bytes())
    }

    /// The flows that this one reads directly.
    pub fn inputs(&self) -> &[Self] {
        match self {
            Self::Source(_) | Self::Clock => &[],
            Self::Remote(remote) => std::slice::from_ref(&remote.flow),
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FlowId(pub [u8; 16]);

/// A random number that a journal draws when it is created. It tells a wiped node from its past.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskId(pub u64);

impl fmt::Display for DiskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
