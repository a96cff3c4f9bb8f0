//! Fetches events by key and interval, when a flow gives cause to.
//!
//! Each pull is a bounded subscription with credit of its own, so no backlog can stand in its way.
//! The flow's position passes a cause only together with the answers to it.

mod contest;
mod step;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::codec::{Ask, FlowBatch, Span, Terms};
use fogcep_model::Time;
use fogcep_model::columns::{Batch, Origin};
use fogcep_plan::{Cause, Cover, Flow, Pull};
use fogcep_store::Error;

use self::contest::Holders;
use self::step::Neighbours;
use super::merge::Merge;
use super::{BUFFER_ROWS, Opening, Reader};
use crate::context::Context;

/// Each live pull is asked for progress on its own, so beyond this many to one target they are joined.
const MAX_LIVE: usize = 4;

/// One origin, or all.
type Target = Option<Origin>;

/// Works out what must be pulled.
trait Asker: Send {
    /// Adds the spans that the batch gives cause for, and that it has not asked for yet.
    fn see(&mut self, batch: &Batch, spans: &mut BTreeMap<Target, Vec<Span>>);

    /// Forgets what can matter to nothing from that position on.
    fn forget(&mut self, position: Time);

    fn memory_bytes(&self) -> usize;
}

pub(super) struct Puller {
    flow: Flow,
    cover: Cover,
    asker: Box<dyn Asker>,
    /// The cause is its first input, and has no number.
    merge: Merge<Option<u64>>,
    live: BTreeMap<u64, (Target, Arc<Ask>, Time)>,
    pulls: u64,
    /// Where it was opened.
    from: Time,
}

impl Puller {
    pub(super) fn open(
        pull: &Pull,
        input: &Flow,
        cover: &Cover,
        opening: &Opening,
        cx: &mut Context,
    ) -> Self {
        let from = opening.terms.from;
        let (asker, earlier): (Box<dyn Asker>, _) = match pull.cause {
            // A cause from before the position may still be asking for events after it.
            Cause::Step { window, .. } => {
                (Box::new(Neighbours::new(pull, opening.terms.since)), opening.looking_back(window))
            }
            Cause::Conflict { .. } => (Box::new(Holders::new(pull)), opening.clone()),
        };
        let mut merge = Merge::new(from, input.slices());
        merge.add(None, super::open(input, cover, &earlier, cx), earlier.terms.from);
        let (flow, cover) = (pull.flow.clone(), cover.only(pull.flow.streams()));
        Self { flow, cover, asker, merge, live: BTreeMap::new(), pulls: 0, from }
    }

    fn pull(&mut self, target: Target, mut spans: Vec<Span>, cx: &mut Context) {
        let is_crowded = self.live.values().filter(|(own, ..)| *own == target).count() >= MAX_LIVE;
        for input in self.merge.inputs().filter(|_| is_crowded) {
            if let Some(number) = input.key.filter(|number| self.live[number].0 == target) {
                let (_, ask, from) = self.live.remove(&number).expect("it is live");
                spans.extend(ask.rest(self.flow.resumption(from, input.position())));
                input.finish(cx);
            }
        }
        if let Some(slices) = self.flow.slices() {
            // Only whole slices may come, and none that has been passed on.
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
        self.merge.add(Some(self.pulls), super::open(&self.flow, &cover, &terms.into(), cx), from);
        cx.moved = true;
    }
}

impl Reader for Puller {
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        let (position, mut spans) = (self.merge.position(), BTreeMap::new());
        for input in self.merge.inputs() {
            match input.key {
                // No more causes are taken while some wait for answers, so that they go in batches.
                None => input.fill((1, position), |batch| self.asker.see(batch, &mut spans), cx)?,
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
        Ok(self.merge.release().map(|mut slice| {
            self.asker.forget(slice.batch.until);
            slice.drop_repeats();
            slice
        }))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        self.merge.want(position, cx);
    }

    fn close(&mut self, cx: &mut Context) {
        self.merge.close(cx);
    }

    fn memory_bytes(&self) -> usize {
        self.merge.memory_bytes() + self.asker.memory_bytes()
    }
}
