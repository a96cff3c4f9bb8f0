//! Fetches events by key and interval when an event of the flow, the *cause*, calls for them.
//!
//! Each pull is a bounded subscription with its own credit, so no backlog can block it. The
//! watermark passes a cause only once the pulls for that cause are complete.

mod cause;
mod conflict;
mod rare_step;

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::Time;
use fogcep_plan::{Cause, Cover, Flow, Pull};
use fogcep_store::Error;

use self::cause::{PullCause, Target};
use self::conflict::ConflictDetector;
use self::rare_step::RareStep;
use super::merge::Merge;
use super::open::open;
use super::reader::{Opening, Reader};
use crate::codec::{Ask, BUFFER_ROWS, FlowBatch, Span, Terms};
use crate::flow::context::FlowContext;

/// Each open pull is asked for watermarks separately, so more than this many to one target are
/// combined.
const MAX_LIVE: usize = 4;

pub(super) struct Puller {
    flow: Flow,
    cover: Cover,
    cause: Box<dyn PullCause>,
    /// Merges the flow of causes, whose key is `None`, with the numbered pulls.
    merge: Merge<Option<u64>>,
    live: BTreeMap<u64, (Target, Arc<Ask>, Time)>,
    pulls: u64,
    /// The position at which the puller was opened.
    from: Time,
}

impl Puller {
    pub(super) fn open(
        pull: &Pull,
        input: &Flow,
        cover: &Cover,
        opening: &Opening,
        cx: &mut FlowContext,
    ) -> Self {
        let from = opening.terms.from;
        let (cause, earlier): (Box<dyn PullCause>, _) = match pull.cause {
            // A cause from before the position may still need events from after it.
            Cause::Step { window, .. } => {
                (Box::new(RareStep::new(pull, opening.terms.since)), opening.looking_back(window))
            }
            Cause::Conflict { period, before, after } => (
                Box::new(ConflictDetector::new(&pull.keys, period, before, after)),
                opening.clone(),
            ),
        };
        let mut merge = Merge::new(from, input.slices());
        merge.add(None, open(input, cover, &earlier, cx), earlier.terms.from);
        let (flow, cover) = (pull.flow.clone(), cover.only(pull.flow.streams()));
        Self { flow, cover, cause, merge, live: BTreeMap::new(), pulls: 0, from }
    }

    fn pull(&mut self, target: Target, mut spans: Vec<Span>, cx: &mut FlowContext) {
        let is_crowded = self.live.values().filter(|(own, ..)| *own == target).count() >= MAX_LIVE;
        for input in self.merge.inputs().filter(|_| is_crowded) {
            if let Some(number) = input.key.filter(|number| self.live[number].0 == target) {
                let (_, ask, from) = self.live.remove(&number).expect("it is live");
                spans.extend(ask.rest(self.flow.resumption(from, input.position())));
                input.finish(cx);
            }
        }
        if let Some(slices) = self.flow.slices() {
            // A pull may bring only whole slices, and none that was already passed on.
            let first = self.flow.resumption(self.from, self.merge.position());
            spans.iter_mut().for_each(|span| span.from = slices.floor(span.from).max(first));
        }
        let Some(terms) = Terms::asking(spans) else { return };
        let cover = match target {
            Some(origin) => self.cover.on(origin.name()),
            None => self.cover.clone(),
        };
        self.pulls += 1;
        self.live.extend(terms.ask.clone().map(|ask| (self.pulls, (target, ask, terms.from))));
        let from = terms.from;
        self.merge.add(Some(self.pulls), open(&self.flow, &cover, &terms.into(), cx), from);
        *cx.moved = true;
    }
}

impl Reader for Puller {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        let (position, mut spans) = (self.merge.position(), BTreeMap::new());
        for input in self.merge.inputs() {
            match input.key {
                // Further causes wait while a pull is open, so that they are pulled for in batches.
                None => input.fill((1, position), |batch| self.cause.see(batch, &mut spans), cx)?,
                Some(number) => {
                    input.fill((BUFFER_ROWS, position), |_| {}, cx)?;
                    if input.position() >= self.live[&number].1.until() {
                        self.live.remove(&number);
                        input.finish(cx);
                    }
                }
            }
        }
        spans.into_iter().for_each(|(target, spans)| self.pull(target, spans, cx));
        Ok(self.merge.release().map(|mut next| {
            self.cause.forget(next.batch.until);
            next.drop_repeats();
            next
        }))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext) {
        self.merge.want(position, cx);
    }

    fn close(&mut self, cx: &mut FlowContext) {
        self.merge.close(cx);
    }

    fn memory_bytes(&self) -> usize {
        self.merge.memory_bytes() + self.cause.memory_bytes()
    }
}
