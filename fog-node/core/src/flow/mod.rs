//! Flows as they run: trees of readers that keep nothing but memory.
//!
//! Events are drawn up by `poll`, so a reader that is not polled holds a bounded amount and its
//! children run out of credit. The wish for progress goes down by `want`.

mod gather;
mod key;
mod merge;
mod pipe;
mod pull;
mod routed;
mod select;
mod shared;
mod source;
mod tap;
mod thin;

use std::sync::Arc;

use crate::codec::{FlowBatch, Terms};
use fogcep_model::columns::Batch;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Cover, Digest, Flow, Grid, Op};
use fogcep_store::Error;

pub(super) use self::key::key_of;
use self::merge::Merge;
use self::pull::Puller;
use self::routed::Routed;
pub(super) use self::shared::Shares;
pub(super) use self::tap::Tap;
use super::context::{Context, earliest};

/// A reader takes no more from an input while it holds this many of its events.
pub(super) const BUFFER_ROWS: usize = 4096;

/// With nothing to do, flows and stages still move this often, so that none falls out of a ring.
pub(super) const IDLE_STEP: Duration = Duration::from_seconds(6 * 3600);

/// The position that a child announces unasked, after that one.
pub(super) fn next_idle_step(position: Time) -> Option<Time> {
    position.is_finite().then(|| Grid(IDLE_STEP).end(position))
}

/// Where and how a flow is opened.
#[derive(Clone)]
pub(super) struct Opening {
    pub(super) terms: Terms,
    /// Streams that are read from their very beginning instead.
    pub(super) whole: Arc<[Name]>,
    /// Whether provisional results of this node's stages are read where there are no final ones.
    pub(super) previews: bool,
}

impl Opening {
    pub(super) fn at(from: Time) -> Self {
        Terms::at(from).into()
    }

    /// The same, from another position.
    fn moved_to(&self, from: Time) -> Self {
        Self { terms: self.terms.moved_to(from), ..self.clone() }
    }

    /// The same, from at least so far before where the stage stands. All that matters to a result
    /// lies within one window of it, so the horizons of a chain do not add.
    fn looking_back(&self, horizon: Duration) -> Self {
        self.moved_to(self.terms.from.min(self.terms.since - horizon))
    }
}

impl From<Terms> for Opening {
    fn from(terms: Terms) -> Self {
        Self { terms, whole: Arc::default(), previews: false }
    }
}

/// A running flow.
trait Reader: Send {
    /// The next slice, if the flow can move.
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error>;

    /// Asks for the progress that gets this flow to `position`, and for all that frees the events
    /// which it holds.
    fn want(&mut self, position: Option<Time>, cx: &mut Context);

    fn close(&mut self, _: &mut Context) {}

    fn memory_bytes(&self) -> usize {
        0
    }
}

fn open(flow: &Flow, cover: &Cover, opening: &Opening, cx: &mut Context) -> Box<dyn Reader> {
    match flow.op() {
        Op::Gather(gather) => gather::open(flow, gather, cover, opening, cx),
        Op::At(..) => Box::new(Routed::open(flow, cover, opening, cx)),
        Op::Merge(inputs) => {
            let mut merge = Merge::new(opening.terms.from, None);
            replace_inputs(&mut merge, inputs, cover, opening, cx);
            Box::new(merge)
        }
        Op::Match(part, input) => {
            let earlier = opening.looking_back(part.pattern.within);
            let matching = thin::Matching::new(part, opening.terms.from, cx);
            pipe::through(open(input, cover, &earlier, cx), matching)
        }
        Op::Pull(pull, input) => Box::new(Puller::open(pull, input, cover, opening, cx)),
        Op::Shared(source, input) => Box::new(cx.shares.join(input, cover, source, &opening.terms)),
        Op::Clock => Box::new(Clock(opening.terms.from)),
    }
}

/// Makes those flows the inputs of a merge. One that it already reads is not disturbed.
fn replace_inputs(
    merge: &mut Merge<[Digest; 2]>,
    flows: &[Flow],
    cover: &Cover,
    opening: &Opening,
    cx: &mut Context,
) {
    let keyed = flows.iter().map(|flow| ([flow.id(), cover.only(flow.streams()).digest()], flow));
    merge.replace(keyed, opening.terms.from, |flow, cx| open(flow, cover, opening, cx), cx);
}

/// The node's clock as progress.
struct Clock(Time);

impl Reader for Clock {
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        Ok(cx.time().filter(|&time| time > self.0).map(|time| {
            self.0 = time;
            Batch::empty(time).into()
        }))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        cx.wanted.clock = earliest([cx.wanted.clock, position]);
    }
}
