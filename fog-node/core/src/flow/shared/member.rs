//! What one reader of a shared flow has been given, and has yet to take.

use crate::codec::{FlowBatch, Terms};
use fogcep_model::columns::Batch;
use fogcep_model::{Name, Time};
use fogcep_plan::{Flow, Gap, Source};

use crate::flow::select::Select;

/// What a shared flow gives.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gives {
    Events,
    LateEvents,
    Slices,
}

pub(super) struct Member {
    select: Select,
    /// The fields that it reads. A gap in another does not concern it.
    needs: Vec<Name>,
    /// Where its reader opened it.
    terms: Terms,
    held: FlowBatch,
    /// How far its reader has taken.
    taken: Time,
    pub(super) wanted: Option<Time>,
    /// Once it has been left out it would soon be again, so it keeps apart until this steady time.
    pub(super) apart_until: Time,
}

impl Member {
    pub(super) fn new(source: &Source, terms: &Terms) -> Self {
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

    /// How a run would be opened for it alone.
    pub(super) fn terms(&self, flow: &Flow) -> Terms {
        self.terms.moved_to(flow.resumption(self.terms.from, self.held.batch.until))
    }

    /// Where its reader stands, whatever it looks back.
    pub(super) fn place(&self) -> Time {
        self.held.batch.until.max(self.terms.since)
    }

    pub(super) fn rows(&self) -> usize {
        self.held.batch.len()
    }

    /// A run may have begun before this reader's position. If it gives no event late, the reader
    /// gets each exactly once.
    pub(super) fn give(&mut self, slice: &FlowBatch, gives: Gives) {
        let position = self.held.batch.until;
        let from = if gives == Gives::Events { position } else { Time::MIN };
        let mut batch = Batch::empty(slice.batch.until.max(position));
        for events in &slice.batch.streams {
            batch.streams.extend(self.select.of(events, events.count_before(from)));
        }
        let is_read = |gap: &&Gap| {
            gives == Gives::Slices || gap.lacks.as_ref().is_none_or(|own| self.needs.contains(own))
        };
        let since = from.max(self.terms.from);
        let gaps = slice
            .gaps
            .iter()
            .filter(is_read)
            .filter_map(|gap| gap.clipped(since, Time::MAX))
            .collect();
        self.held.absorb(FlowBatch { batch, gaps });
    }

    pub(super) fn take(&mut self) -> Option<FlowBatch> {
        let until = self.held.batch.until;
        let is_news = std::mem::replace(&mut self.taken, until) < until || self.rows() > 0;
        is_news.then(|| std::mem::replace(&mut self.held, Batch::empty(until).into()))
    }

    pub(super) fn unanswered(&self) -> Option<Time> {
        self.wanted.filter(|&wanted| wanted > self.held.batch.until)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.held.batch.size_bytes()
    }
}
