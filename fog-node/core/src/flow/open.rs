//! Builds the tree of readers for a flow's definition.

use fogcep_model::columns::Batch;
use fogcep_model::{Duration, Time};
use fogcep_plan::{Cover, Digest, Flow, Op};
use fogcep_store::Error;

use super::context::FlowContext;
use super::matching::Matching;
use super::merge::Merge;
use super::pull::Puller;
use super::reader::{Opening, Reader};
use super::routed::Routed;
use super::{gather, pipe};
use crate::clock::earliest;
use crate::codec::FlowBatch;

pub(super) fn open(
    flow: &Flow,
    cover: &Cover,
    opening: &Opening,
    cx: &mut FlowContext,
) -> Box<dyn Reader> {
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
            let matching = Matching::new(part, opening.terms.from, cx.settings);
            pipe::through(open(input, cover, &earlier, cx), matching)
        }
        Op::Pull(pull, input) => Box::new(Puller::open(pull, input, cover, opening, cx)),
        Op::Shared(source, input) => {
            Box::new(cx.subscribers.join(input, cover, source, &opening.terms))
        }
        &Op::Clock(lag) => Box::new(ClockReader { position: opening.terms.from, lag }),
    }
}

/// Makes `flows` the inputs of a merge. An input that the merge already reads keeps running.
pub(super) fn replace_inputs(
    merge: &mut Merge<[Digest; 2]>,
    flows: &[Flow],
    cover: &Cover,
    opening: &Opening,
    cx: &mut FlowContext,
) {
    let keyed = flows.iter().map(|flow| ([flow.id(), cover.only(flow.streams()).digest()], flow));
    merge.replace(keyed, opening.terms.from, |flow, cx| open(flow, cover, opening, cx), cx);
}

/// Gives no events, and the node's clock less a lag as its watermark.
struct ClockReader {
    position: Time,
    lag: Duration,
}

impl Reader for ClockReader {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        let watermark = cx.clock.watermark().map(|time| time - self.lag);
        Ok(watermark.filter(|&time| time > self.position).map(|time| {
            self.position = time;
            Batch::empty(time).into()
        }))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext) {
        let due = position.map(|position| position + self.lag);
        cx.streams.demand.clock = earliest([cx.streams.demand.clock, due]);
    }
}
