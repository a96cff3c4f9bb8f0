//! Flows: deterministic functions of journals.

use std::sync::Arc;

use fogcep_model::rules::{Expr, Pattern, Stream};
use fogcep_model::{Duration, Name, Time};

use crate::{Cover, Digest, Gather, Grid, Source};

/// Events computed from the journals of a [`Cover`]. It is valid on any tree.
///
/// A flow keeps nothing on disk. It can be started at any position, and then gives every event
/// that its readers need from there on, so a reader recovers from anything by subscribing again.
/// It may also give needless events, repeats, and *late* events, which lie behind its position but
/// come before any result that they matter to. Only the stage ever decides a result.
#[derive(Clone, Debug)]
pub struct Flow(Arc<Definition>);

#[derive(Debug)]
struct Definition {
    id: Digest,
    op: Op,
    streams: Vec<Name>,
}

/// The last step of a [`Flow`].
#[derive(Clone, Debug)]
pub enum Op {
    /// One stream from all its suppliers, merged on the way up.
    Gather(Box<Gather>),
    /// Several flows in order, as far as the slowest has come.
    Merge(Vec<Flow>),
    /// A flow, less the events that take part in no partial match.
    Match(PartialMatch, Flow),
    /// A flow, and what it gives cause to ask for.
    Pull(Pull, Flow),
    /// A flow that runs on that node while all its suppliers are below it, and else at its reader.
    At(Name, Flow),
    /// One reader's part of a flow that runs once for all its readers on a node.
    Shared(Source, Flow),
    /// No events, and this node's clock less that lag as the watermark. It moves a rule on schedules
    /// alone, and one whose keys are all at their homes.
    Clock(Duration),
}

/// A relaxation of a pattern.
///
/// An event is passed on once, when the first match that it takes part in completes. It may then
/// be up to a window late.
#[derive(Clone, Debug, PartialEq)]
pub struct PartialMatch {
    /// The streams that the pattern names.
    pub streams: Vec<Arc<Stream>>,
    /// A pattern whose steps are all `ANY`, with no `NOT` and no quantifier.
    pub pattern: Pattern,
}

/// Events that travel only when asked for, by key and interval.
#[derive(Clone, Debug)]
pub struct Pull {
    /// What is asked for, and when.
    pub cause: Cause,
    /// The columns of the cause's events that give the key.
    pub keys: Vec<usize>,
    /// A [`Gather`] with as many [`asked_by`](Gather::asked_by).
    pub flow: Flow,
}

/// Why events are pulled.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// An event of a pattern's rare step needs those of a frequent one around it, from everywhere.
    Step {
        /// The rare step's stream.
        stream: Name,
        /// The rare step's conditions that read only its own event.
        filter: Option<Expr>,
        /// The pattern's window.
        window: Duration,
        /// Whether the window before the event is needed.
        before: bool,
        /// Whether the window after it is.
        after: bool,
        /// Whether its own instant is.
        beside: bool,
    },
    /// Two origins hold one key, so what each decided alone does not count. Both must send it all.
    ///
    /// An origin holds a key from an event that it sent until the end of the next period.
    Conflict {
        /// The period of the [`Heartbeat`](crate::Heartbeat) by which origins say which keys they hold.
        period: Grid,
        /// How far back another origin's event can make an event matter.
        before: Duration,
        /// How far ahead it can do so.
        after: Duration,
    },
}

impl Flow {
    /// The flow that ends in that step.
    pub fn new(op: Op) -> Self {
        let id = Digest::of(&op);
        let mut streams = match &op {
            Op::Gather(gather) => vec![gather.source.stream.clone()],
            _ => op.inputs().flat_map(Self::streams).cloned().collect(),
        };
        streams.sort();
        streams.dedup();
        Self(Arc::new(Definition { id, op, streams }))
    }

    /// The flow that never moves.
    pub fn nothing() -> Self {
        Self::new(Op::Merge(Vec::new()))
    }

    /// The merge of those flows, or the only one.
    pub fn merged(mut flows: Vec<Self>) -> Self {
        if flows.len() == 1 { flows.remove(0) } else { Self::new(Op::Merge(flows)) }
    }

    /// The hash of its definition, by which nodes name it.
    pub fn id(&self) -> Digest {
        self.0.id
    }

    /// The flow's last operator.
    pub fn op(&self) -> &Op {
        &self.0.op
    }

    /// The streams that it gives, sorted.
    pub fn streams(&self) -> &[Name] {
        &self.0.streams
    }

    /// This flow and all that it is made of, outermost first.
    pub fn parts(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.op().inputs().flat_map(Self::parts)).collect()
    }

    /// The gathers from which the flow's events come.
    pub fn gathers(&self) -> impl Iterator<Item = &Gather> {
        self.parts().into_iter().filter_map(|part| match part.op() {
            Op::Gather(gather) => Some(&**gather),
            _ => None,
        })
    }

    /// The grid of slices, if the flow gives partial aggregates. A slice's rows come once it has ended.
    pub fn slices(&self) -> Option<Grid> {
        match self.op() {
            Op::Gather(gather) => gather.slicing.as_ref().map(|slicing| Grid(slicing.length)),
            op => op.inputs().next()?.slices(),
        }
    }

    /// Whether it may hold back an event and give it late.
    pub fn holds_back(&self) -> bool {
        match self.op() {
            Op::Gather(gather) => gather.edge_filter.is_some(),
            Op::Match(..) | Op::Pull(..) => true,
            op => op.inputs().any(Self::holds_back),
        }
    }

    /// Where to subscribe again to a flow that was started at `from` and has reached `position`.
    pub fn resumption(&self, from: Time, position: Time) -> Time {
        self.slices().map_or(position, |slices| slices.floor(position)).max(from)
    }

    /// This flow without the streams that have no supplier in `cover`, or none if no stream is left.
    pub fn within(&self, cover: &Cover) -> Option<Self> {
        if self.streams().iter().all(|stream| cover.of(stream).is_some()) {
            return Some(self.clone());
        }
        Some(match self.op() {
            Op::Gather(_) | Op::Clock(_) | Op::Shared(..) => return None,
            Op::Merge(inputs) => {
                let left: Vec<_> = inputs.iter().filter_map(|input| input.within(cover)).collect();
                (!left.is_empty()).then(|| Self::merged(left))?
            }
            Op::Match(part, input) => Self::new(Op::Match(part.clone(), input.within(cover)?)),
            Op::At(node, input) => Self::new(Op::At(node.clone(), input.within(cover)?)),
            Op::Pull(pull, input) => match (input.within(cover), pull.flow.within(cover)) {
                (Some(input), Some(_)) => Self::new(Op::Pull(pull.clone(), input)),
                // With no cause left, the watermark must still come from somewhere.
                (input, pulled) => input.or(pulled)?,
            },
        })
    }
}

impl Op {
    /// The flows that it reads directly.
    pub fn inputs(&self) -> impl Iterator<Item = &Flow> {
        let (inputs, pulled) = match self {
            Self::Gather(_) | Self::Clock(_) => (&[][..], None),
            Self::Merge(inputs) => (&inputs[..], None),
            Self::Pull(pull, input) => (std::slice::from_ref(input), Some(&pull.flow)),
            Self::Match(_, input) | Self::At(_, input) | Self::Shared(_, input) => {
                (std::slice::from_ref(input), None)
            }
        };
        inputs.iter().chain(pulled)
    }
}

impl From<Gather> for Flow {
    fn from(gather: Gather) -> Self {
        Self::new(Op::Gather(gather.into()))
    }
}

impl PartialEq for Flow {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}
