//! Reads a stream of this node's journal.

use std::sync::Arc;

use crate::codec::FlowBatch;
use fogcep_model::columns::{Batch, Events};
use fogcep_model::{Field, Name, Time};
use fogcep_plan::{Gap, Source, Supplier};
use fogcep_store::{Error, Read};

use super::{Opening, Reader};
use crate::context::Context;

/// Its only state is its position: the journal gives the same events from there whenever asked.
pub(super) struct JournalReader {
    supplier: Supplier,
    stream: Name,
    stored_name: Name,
    fields: Arc<[Field]>,
    /// The fields that its reader passes on or filters by.
    needs: Vec<Field>,
    position: Time,
    previews: bool,
}

impl JournalReader {
    /// It gives the source's stream under the source's fields, and leaves selecting to its reader.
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

    /// A wiped node must not answer for the journal that it had before.
    fn is_here(&self, cx: &Context) -> bool {
        self.supplier.disk == cx.journal.id()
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
}

impl Reader for JournalReader {
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        if !self.is_here(cx) {
            return Ok(None);
        }
        let read = cx.journal.read(&self.stored_name, self.position)?.or_else(|| self.preview(cx));
        let Some(Read { events, until, lost }) = read else { return Ok(None) };
        let from = std::mem::replace(&mut self.position, until);

        let (node, stream) = (&self.supplier.node, &self.stored_name);
        let offset_bytes = cx.journal.offset_bytes(stream, until);
        cx.backlog.handle_read(stream, from..until, offset_bytes, cx.clock.steady());
        let first = events.as_ref().and_then(|events| events.times.first().copied());
        let mut gaps = cx.holes.within(stream, from..until);
        gaps.extend(
            first
                .into_iter()
                .flat_map(|first| cx.holes.lacking(node, stream, &self.needs, first..until)),
        );
        gaps.extend(lost.then(|| Gap {
            node: node.clone(),
            stream: stream.clone(),
            from,
            until,
            lacks: None,
        }));
        let mut batch = Batch::empty(until);
        if let Some(events) = events {
            batch.add(Events { stream: self.stream.clone(), ..events.conform(&self.fields) });
        }
        Ok(Some(FlowBatch { batch, gaps }))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        if let Some(position) = position.filter(|&own| own > self.position && self.is_here(cx)) {
            cx.wanted.add(&self.stored_name, position);
        }
    }
}
