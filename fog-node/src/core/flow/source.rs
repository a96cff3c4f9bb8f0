//! Reads a stream of this node's journal.

use std::sync::Arc;

use fogcep_engine::Filter;
use fogcep_engine::columns::{Batch, Events};
use fogcep_language::rules::{Column, ExprKind};
use fogcep_language::{Field, Name, Time};
use fogcep_plan::{Gap, Source};
use fogcep_proto::Slice;
use fogcep_store::{Error, Read};

use super::Opening;
use crate::core::context::Context;

/// Its only state is its position: the journal gives the same events from there whenever asked.
pub(super) struct SourceReader {
    source: Arc<Source>,
    stored_name: Name,
    filter: Option<Filter>,
    /// The fields that it passes on or filters by.
    needs: Vec<Field>,
    position: Time,
    previews: bool,
}

impl SourceReader {
    pub(super) fn open(source: &Arc<Source>, opening: Opening) -> Self {
        let mut needs = source.columns.clone();
        if let Some(filter) = &source.filter {
            filter.walk(&mut |part| {
                if let ExprKind::Field { column: Column::Field(field), .. } = part.kind {
                    needs.push(field);
                }
            });
        }
        Self {
            source: source.clone(),
            stored_name: source.stored_name(),
            filter: source.filter.as_ref().map(|filter| Filter::new(filter, &source.fields)),
            needs: needs.into_iter().map(|field| source.fields[field].clone()).collect(),
            position: if opening.whole.contains(&source.stream) { Time::MIN } else { opening.from },
            previews: opening.previews,
        }
    }

    pub(super) fn poll(&mut self, cx: &mut Context) -> Result<Option<Slice>, Error> {
        // A wiped node must not answer for the journal that it had before.
        if self.source.disk != cx.journal.id() {
            return Ok(None);
        }
        let read = cx.journal.read(&self.stored_name, self.position)?.or_else(|| self.preview(cx));
        let Some(Read { events, until, lost }) = read else { return Ok(None) };
        let from = std::mem::replace(&mut self.position, until);

        let mut gaps = cx.holes.within(&self.source, &self.stored_name, &self.needs, from, until);
        if lost {
            gaps.push(Gap {
                node: self.source.node.clone(),
                stream: self.stored_name.clone(),
                from,
                until,
            });
        }
        let mut batch = Batch::empty(until);
        events.into_iter().for_each(|events| batch.add(self.reduce(events)));
        Ok(Some(Slice { batch, gaps }))
    }

    fn preview(&self, cx: &Context) -> Option<Read> {
        let preview = cx.previews.get(&self.stored_name).map(|preview| &preview.results);
        let preview = preview.filter(|preview| self.previews && preview.until > self.position)?;
        let unread =
            |events: &Events| events.select(events.count_before(self.position)..events.len());
        Some(Read {
            events: preview.streams.first().map(unread),
            until: preview.until,
            lost: false,
        })
    }

    fn reduce(&mut self, events: Events) -> Events {
        let mut events = events.conform(&self.source.fields);
        events.stream = self.source.stream.clone();
        let rows = self.filter.as_mut().map(|filter| filter.rows(&events));
        events.project(|field| self.source.columns.contains(&field));
        match rows {
            Some(rows) => events.select(rows.iter().map(|&row| row as usize)),
            None => events,
        }
    }

    pub(super) fn want(&self, position: Time, cx: &mut Context) {
        if position > self.position && self.source.disk == cx.journal.id() {
            cx.wanted.add(&self.stored_name, position);
        }
    }
}
