//! Runs a flow once for all its subscribers on this node, so that an event crosses each link once.
//!
//! Subscribers at about the same position share a *run*. A subscriber that falls behind leaves its
//! run, and gets its own when it is ready to go on. Runs that have come close are closed and opened
//! again as one.

use std::collections::BTreeMap;

use fogcep_model::{Duration, Time};
use fogcep_plan::{Cover, Digest, EdgeFilter, Flow};
use fogcep_store::Error;

use super::context::FlowContext;
use super::open::open;
use super::reader::Reader;
use super::subscribers::{Gives, Subscriber, SubscriberId, Subscribers};
use crate::clock::earliest;
use crate::codec::{BUFFER_ROWS, FlowBatch, IDLE_STEP, Terms};

/// A subscriber with this many buffered events leaves its run, if another one waits for more.
const LAG_ROWS: usize = 4 * BUFFER_ROWS;
/// Such a subscriber is not joined to another run for this long.
const APART: Duration = Duration::from_seconds(60);
/// Runs this close are joined. The one ahead waits while the other catches up.
const NEAR: Duration = Duration::from_seconds(10);

/// A flow with a supply may read a shared flow without one, so the latter sort first.
#[derive(Default)]
pub(crate) struct SharedFlows(BTreeMap<(bool, [Digest; 2]), SharedFlow>);

impl SharedFlows {
    /// Polls each run once, and hands the batch to the run's subscribers.
    pub(crate) fn work(&mut self, cx: &mut FlowContext) -> Result<(), Error> {
        cx.subscribers.has_changed = false;
        for (id, flow, cover) in cx.subscribers.joining.drain(..) {
            let has_supply = flow.gathers().any(|gather| gather.supply.is_some());
            let shared = self.0.entry((has_supply, [flow.id(), cover.digest()]));
            shared.or_insert_with(|| SharedFlow::new(flow, cover)).waiting.push(id);
        }
        self.0.values_mut().try_for_each(|shared| shared.work(cx))?;
        self.0.retain(|_, shared| !shared.runs.is_empty() || !shared.waiting.is_empty());
        Ok(())
    }

    /// Passes the subscribers' requests for watermarks on to the runs.
    pub(crate) fn want(&mut self, cx: &mut FlowContext) {
        for run in self.0.values_mut().rev().flat_map(|shared| &mut shared.runs) {
            let wanted = earliest(run.among(cx.subscribers).map(Subscriber::unanswered));
            run.reader.iter_mut().for_each(|reader| reader.want(wanted, cx));
        }
        *cx.moved |= cx.subscribers.has_changed;
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let runs = self.0.values().flat_map(|shared| &shared.runs);
        runs.flat_map(|run| &run.reader).map(|reader| reader.memory_bytes()).sum()
    }
}

impl Reader for SubscriberId {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        Ok(cx.subscribers.all.get_mut(self).and_then(Subscriber::take))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext) {
        cx.subscribers.all.entry(*self).and_modify(|subscriber| subscriber.wanted = position);
    }

    fn close(&mut self, cx: &mut FlowContext) {
        cx.subscribers.all.remove(self);
        cx.subscribers.has_changed = true;
    }
}

struct SharedFlow {
    flow: Flow,
    cover: Cover,
    gives: Gives,
    runs: Vec<Run>,
    /// The subscribers that are on no run.
    waiting: Vec<SubscriberId>,
}

struct Run {
    /// This is `None` until the run is opened.
    reader: Option<Box<dyn Reader>>,
    subscribers: Vec<SubscriberId>,
}

/// The properties that decide whether two runs can be joined.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RunKey {
    /// The position at which the run resumes in the middle of a slice, if it does.
    mid_slice: Option<Time>,
    keeps_apart: bool,
    position: Time,
}

impl SharedFlow {
    fn new(flow: Flow, cover: Cover) -> Self {
        let gives = match flow.slices() {
            Some(_) => Gives::Slices,
            None if flow.holds_back() => Gives::LateEvents,
            None => Gives::Events,
        };
        Self { flow, cover, gives, runs: Vec::new(), waiting: Vec::new() }
    }

    fn work(&mut self, cx: &mut FlowContext) -> Result<(), Error> {
        self.waiting.retain(|id| cx.subscribers.all.contains_key(id));
        self.runs.retain_mut(|run| {
            run.subscribers.retain(|id| cx.subscribers.all.contains_key(id));
            if let Some(mut reader) = run.reader.take_if(|_| run.subscribers.is_empty()) {
                reader.close(cx);
            }
            !run.subscribers.is_empty()
        });
        let is_ready = |id: &mut SubscriberId| cx.subscribers.all[id].rows() < BUFFER_ROWS;
        let ready = self.waiting.extract_if(.., is_ready);
        self.runs.extend(ready.map(|id| Run { reader: None, subscribers: vec![id] }));
        if self.runs.len() > 1 {
            self.join_runs(cx);
        }
        for run in &mut self.runs {
            let (rows, now) =
                (|id: &SubscriberId| cx.subscribers.all[id].rows(), cx.clock.steady());
            if run.subscribers.iter().all(|id| rows(id) >= BUFFER_ROWS) {
                continue;
            }
            for id in Vec::from_iter(run.subscribers.extract_if(.., |own| rows(own) >= LAG_ROWS)) {
                cx.subscribers.all.entry(id).and_modify(|own| own.apart_until = now + APART);
                self.waiting.push(id);
            }
            if run.reader.is_none() {
                let terms = run.terms(&self.flow, cx.subscribers);
                run.reader = Some(open(&self.flow, &self.cover, &terms.into(), cx));
                *cx.moved = true;
            }
            let reader = run.reader.as_mut().expect("it is open");
            let Some(next) = reader.poll(cx)? else { continue };
            for id in &run.subscribers {
                let subscriber = cx.subscribers.all.get_mut(id).expect("it has not left");
                subscriber.give(&next, self.gives);
            }
        }
        Ok(())
    }

    fn key(&self, run: &Run, cx: &FlowContext) -> RunKey {
        let is_mid_slice =
            |from: &Time| self.flow.slices().is_some_and(|own| own.floor(*from) < *from);
        RunKey {
            mid_slice: run
                .among(cx.subscribers)
                .map(|own| own.terms(&self.flow).from)
                .find(is_mid_slice),
            keeps_apart: run.among(cx.subscribers).any(|own| own.apart_until > cx.clock.steady()),
            position: run
                .among(cx.subscribers)
                .map(Subscriber::position)
                .min()
                .unwrap_or(Time::MIN),
        }
    }

    fn join_runs(&mut self, cx: &mut FlowContext) {
        let runs = std::mem::take(&mut self.runs);
        let mut runs = Vec::from_iter(runs.into_iter().map(|run| (self.key(&run, cx), run)));
        runs.sort_by_key(|(key, _)| *key);
        let mut last: Option<(RunKey, bool)> = None;
        for (key, mut run) in runs {
            let is_new = run.reader.is_none();
            let joins = last.replace((key, is_new)).is_some_and(|(last, was_new)| {
                // Idle stages that start together may be that far apart.
                let near = if is_new && was_new { IDLE_STEP } else { NEAR };
                (last.mid_slice, last.keeps_apart) == (key.mid_slice, key.keeps_apart)
                    && (is_new && was_new || !key.keeps_apart)
                    && key.position <= last.position + near
            });
            match self.runs.last_mut().filter(|_| joins) {
                Some(other) => {
                    other.subscribers.append(&mut run.subscribers);
                    let readers = other.reader.take().into_iter().chain(run.reader);
                    readers.for_each(|mut reader| reader.close(cx));
                }
                None => self.runs.push(run),
            }
        }
    }
}

impl Run {
    /// The terms that serve all subscribers of the run.
    fn terms(&self, flow: &Flow, subscribers: &Subscribers) -> Terms {
        let all = Vec::from_iter(self.among(subscribers).map(|own| own.terms(flow)));
        let since = all.iter().map(|own| own.since).max().expect("a run has a reader");
        // The flow looks back from the foremost subscriber, so it must open earlier for the others.
        let edge_filters = flow.gathers().filter_map(|gather| gather.edge_filter.as_ref());
        let horizon = edge_filters.map(EdgeFilter::horizon).max().unwrap_or_default();
        let from = |own: &Terms| {
            if own.since < since { own.from.min(own.since - horizon) } else { own.from }
        };
        Terms::at(since).moved_to(all.iter().map(from).fold(since, Time::min))
    }

    fn among<'a>(&'a self, subscribers: &'a Subscribers) -> impl Iterator<Item = &'a Subscriber> {
        self.subscribers.iter().filter_map(|id| subscribers.all.get(id))
    }
}
