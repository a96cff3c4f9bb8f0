//! Reads a stream of this node's journal.

use std::sync::Arc;

use fogcep_model::columns::{Batch, Events};
use fogcep_model::{Field, Name, Time};
use fogcep_plan::{Source, Supplier};
use fogcep_store::{Error, Read};

use super::context::FlowContext;
use super::reader::{Opening, Reader};
use crate::codec::FlowBatch;
use crate::streams::gap;

/// The position is the reader's only state, because the journal always gives the same events from a
/// given position.
pub(super) struct JournalReader {
    supplier: Supplier,
    stream: Name,
    stored_name: Name,
    fields: Arc<[Field]>,
    /// The fields that the flow passes on or filters by.
    needs: Vec<Field>,
    position: Time,
    previews: bool,
}

impl JournalReader {
    /// The reader renames events to the source's stream and fields. It does not filter them.
    pub(super) fn open(source: &Source, supplier: &Supplier, opening: &Opening) -> Self {
        let mut needs = source.clone();
        source.filter.iter().for_each(|filter| needs.keep_columns_of(filter));
        Self {
            supplier: supplier.clone(),
            stream: source.stream.clone(),
            stored_name: supplier.stored_name(&source.stream),
            fields: source.fields.clone(),
            needs: needs.columns.into_iter().map(|field| source.fields[field].clone()).collect(),
            position: opening.terms.from,
            previews: opening.previews,
        }
    }

    /// A node whose disk was wiped must not answer for the journal that it had before.
    fn is_here(&self, cx: &FlowContext) -> bool {
        self.supplier.disk == cx.streams.journal.id()
    }

    fn preview(&self, cx: &FlowContext) -> Option<Read> {
        let preview = cx.streams.outputs.preview(&self.stored_name).map(|preview| &preview.results);
        let preview = preview.filter(|preview| self.previews && preview.until > self.position)?;
        let unread =
            |events: &Events| events.select(events.count_before(self.position)..events.len());
        Some(Read {
            events: preview.streams.first().map(unread),
            until: preview.until,
            lost: false,
        })
    }
}

impl Reader for JournalReader {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        if !self.is_here(cx) {
            return Ok(None);
        }
        let read =
            cx.streams.journal.read(&self.stored_name, self.position)?.or_else(|| self.preview(cx));
        let Some(Read { events, until, lost }) = read else { return Ok(None) };
        let from = std::mem::replace(&mut self.position, until);

        let (node, stream) = (&self.supplier.node, &self.stored_name);
        let offset_bytes = cx.streams.journal.offset_bytes(stream, until);
        cx.streams.backlog.handle_read(stream, from..until, offset_bytes, cx.clock.steady());
        let first = events.as_ref().and_then(|events| events.times.first().copied());
        let mut gaps = cx.streams.gaps.within(stream, from..until);
        if let Some(first) = first {
            gaps.extend(cx.streams.gaps.lacking(node, stream, &self.needs, first..until));
        }
        gaps.extend(lost.then(|| gap(node, stream, from..until)));
        let mut batch = Batch::empty(until);
        if let Some(events) = events {
            batch.add(Events { stream: self.stream.clone(), ..events.conform(&self.fields) });
        }
        Ok(Some(FlowBatch { gaps, ..batch.into() }))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext) {
        if let Some(position) = position.filter(|&own| own > self.position && self.is_here(cx)) {
            cx.streams.demand.add(&self.stored_name, position);
        }
    }
}
