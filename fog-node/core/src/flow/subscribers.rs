//! The readers of shared flows, each with a buffer of the events that it has yet to take.

use std::collections::BTreeMap;

use fogcep_model::columns::Batch;
use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, Flow, Gap, Source};

use super::select::Select;
use crate::codec::{FlowBatch, Terms};

/// The readers on this node that get their input from a shared flow.
#[derive(Default)]
pub(crate) struct Subscribers {
    pub(super) all: BTreeMap<SubscriberId, Subscriber>,
    /// The subscribers that no shared flow has taken on yet, each with the flow that it asks for.
    pub(super) joining: Vec<(SubscriberId, Flow, Cover)>,
    last_id: u64,
    /// Whether a subscriber has joined or left since the shared flows last worked.
    pub(super) has_changed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SubscriberId(u64);

impl Subscribers {
    /// Adds a subscriber that gets the part `source` of a shared flow.
    pub(super) fn join(
        &mut self,
        flow: &Flow,
        cover: &Cover,
        source: &Source,
        terms: &Terms,
    ) -> SubscriberId {
        self.last_id += 1;
        let id = SubscriberId(self.last_id);
        self.all.insert(id, Subscriber::new(source, terms));
        self.joining.push((id, flow.clone(), cover.only(flow.streams())));
        self.has_changed = true;
        id
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.all.values().map(|subscriber| subscriber.held.batch.size_bytes()).sum()
    }
}

/// What a shared flow gives.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gives {
    Events,
    LateEvents,
    Slices,
}

pub(super) struct Subscriber {
    select: Select,
    /// The fields that the subscriber reads. A gap in any other field does not concern it.
    needs: Vec<Name>,
    /// The terms on which the subscriber joined.
    terms: Terms,
    held: FlowBatch,
    /// The watermark of the last batch that was taken.
    taken: Time,
    pub(super) wanted: Option<Time>,
    /// A subscriber that lagged would soon lag again, so it runs apart until this steady time.
    pub(super) apart_until: Time,
}

impl Subscriber {
    fn new(source: &Source, terms: &Terms) -> Self {
        let mut read = source.clone();
        source.filter.iter().for_each(|filter| read.keep_columns_of(filter));
        Self {
            select: Select::new(source),
            needs: read.columns.iter().map(|&own| source.fields[own].name.clone()).collect(),
            terms: terms.clone(),
            held: Batch::empty(terms.from).into(),
            taken: terms.from,
            wanted: None,
            apart_until: Time::MIN,
        }
    }

    /// The terms of a run that would serve only this subscriber.
    pub(super) fn terms(&self, flow: &Flow) -> Terms {
        self.terms.moved_to(flow.resumption(self.terms.from, self.held.batch.until))
    }

    /// The subscriber's position, not counting how far it looks back.
    pub(super) fn position(&self) -> Time {
        self.held.batch.until.max(self.terms.since)
    }

    pub(super) fn rows(&self) -> usize {
        self.held.batch.len()
    }

    /// Buffers the subscriber's part of a run's batch. The run may have begun before the
    /// subscriber's position. If the flow gives no late events, the subscriber gets each event
    /// exactly once.
    pub(super) fn give(&mut self, next: &FlowBatch, gives: Gives) {
        let position = self.held.batch.until;
        let from = if gives == Gives::Events { position } else { Time::MIN };
        let mut batch = Batch::empty(next.batch.until.max(position));
        for events in &next.batch.streams {
            batch.streams.extend(self.select.of(events, events.count_before(from)));
        }
        let is_read = |gap: &&Gap| {
            gives == Gives::Slices || gap.lacks.as_ref().is_none_or(|own| self.needs.contains(own))
        };
        let since = from.max(self.terms.from);
        let gaps = next
            .gaps
            .iter()
            .filter(is_read)
            .filter_map(|gap| gap.clipped(since, Time::MAX))
            .collect();
        self.held.absorb(FlowBatch { gaps, ..batch.into() });
    }

    pub(super) fn take(&mut self) -> Option<FlowBatch> {
        let until = self.held.batch.until;
        let is_news = std::mem::replace(&mut self.taken, until) < until || self.rows() > 0;
        is_news.then(|| std::mem::replace(&mut self.held, Batch::empty(until).into()))
    }

    pub(super) fn unanswered(&self) -> Option<Time> {
        self.wanted.filter(|&wanted| wanted > self.held.batch.until)
    }
}
