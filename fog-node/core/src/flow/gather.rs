//! Gathers one stream from all its suppliers, and builds the operators that run for each.

use fogcep_engine::Slicer;
use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_plan::{Cover, Flow, Gather, Supplier};

use super::context::FlowContext;
use super::edge_filter::EdgeFilterRunner;
use super::pipe::{Step, through};
use super::reader::{Opening, Reader};
use super::results::{self, ResultReader};
use super::routed::Routed;
use super::select::Select;
use super::source::JournalReader;

pub(super) fn open(
    flow: &Flow,
    gather: &Gather,
    cover: &Cover,
    opening: &Opening,
    cx: &mut FlowContext,
) -> Box<dyn Reader> {
    let is_whole = opening.whole.contains(&gather.source.stream);
    let opening = opening.moved_to(if is_whole { Time::MIN } else { opening.terms.from });
    let merged = Box::new(Routed::open(flow, cover, &opening, cx));
    // Rows stay apart if a reader needs their origins to detect an ownership conflict.
    let combines = gather.edge_filter.is_none() && opening.terms.ask.is_none();
    match gather.slicing.as_ref().filter(|_| combines) {
        Some(slicing) => through(merged, Combining(Slicer::new(slicing))),
        None => merged,
    }
}

/// Opens the operators for one supplier, which is this node or a node that it hosts them for.
pub(super) fn open_part(
    gather: &Gather,
    supplier: &Supplier,
    opening: &Opening,
    cx: &mut FlowContext,
) -> Box<dyn Reader> {
    let Gather { source, slicing, edge_filter, .. } = gather;
    let horizon = edge_filter.as_ref().map(|edge_filter| edge_filter.horizon()).unwrap_or_default();
    let earlier = opening.looking_back(horizon);
    let mut reader: Box<dyn Reader> = match &gather.supply {
        Some(supply) if supplier.node != cx.settings.name => {
            let cover =
                Cover::single(&source.stream, vec![Supplier { host: None, ..supplier.clone() }]);
            Box::new(cx.subscribers.join(supply, &cover, source, &earlier.terms))
        }
        _ if *source.stream == *results::SOURCE => {
            Box::new(ResultReader { disk: supplier.disk, position: opening.terms.from })
        }
        _ => {
            let select = Select::new(source).asked(opening.terms.ask.clone(), &gather.asked_by);
            through(Box::new(JournalReader::open(source, supplier, &earlier)), select)
        }
    };
    if let Some(slicing) = slicing {
        reader = through(reader, Slicing(Slicer::new(slicing)));
    }
    match edge_filter {
        Some(edge_filter) => {
            through(reader, EdgeFilterRunner::new(gather, edge_filter, &opening.terms, cx.settings))
        }
        None => reader,
    }
}

/// Aggregates events into slices, and gives a slice's rows once the slice has ended.
struct Slicing(Slicer);

impl Step for Slicing {
    fn apply(&mut self, batch: Batch) -> Batch {
        batch.streams.iter().for_each(|events| self.0.add(events));
        let mut rows = Batch::empty(batch.until);
        if self.0.next_end().is_some_and(|end| end <= batch.until) {
            rows.add(self.0.take(batch.until));
        }
        rows
    }

    /// A window closes just after its last instant. Waiting for that watermark lets one message
    /// carry the rows and close the window.
    fn deadline(&self) -> Option<Time> {
        self.0.next_end().map(Time::next)
    }

    fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }
}

/// Combines the rows that several suppliers give for the same group and slice.
struct Combining(Slicer);

impl Step for Combining {
    fn apply(&mut self, mut batch: Batch) -> Batch {
        batch.streams.iter_mut().for_each(|rows| *rows = self.0.combine(rows));
        batch
    }
}
