//! One stream from all its suppliers: what runs for each of them, and where they meet.

use fogcep_engine::Slicer;
use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_plan::{Cover, Flow, Gather, Supplier};

use super::pipe::{Step, through};
use super::routed::Routed;
use super::select::Select;
use super::source::JournalReader;
use super::thin::Gate;
use super::{Opening, Reader};
use crate::context::Context;

pub(super) fn open(
    flow: &Flow,
    gather: &Gather,
    cover: &Cover,
    opening: &Opening,
    cx: &mut Context,
) -> Box<dyn Reader> {
    let is_whole = opening.whole.contains(&gather.source.stream);
    let opening = opening.moved_to(if is_whole { Time::MIN } else { opening.terms.from });
    let merged = Box::new(Routed::open(flow, cover, &opening, cx));
    // A contest must see which origin each row came from.
    let combines = gather.edge_filter.is_none() && opening.terms.ask.is_none();
    match gather.slicing.as_ref().filter(|_| combines) {
        Some(slicing) => through(merged, Combining(Slicer::new(slicing))),
        None => merged,
    }
}

/// The part of one supplier: this node itself, or one that it is host to.
pub(super) fn open_part(
    gather: &Gather,
    supplier: &Supplier,
    opening: &Opening,
    cx: &mut Context,
) -> Box<dyn Reader> {
    let Gather { source, slicing, edge_filter, .. } = gather;
    let horizon = edge_filter.as_ref().map(|edge_filter| edge_filter.horizon()).unwrap_or_default();
    let earlier = opening.looking_back(horizon);
    let mut reader = match &gather.supply {
        Some(supply) if supplier.node != cx.settings.name => {
            let cover =
                Cover::single(&source.stream, vec![Supplier { host: None, ..supplier.clone() }]);
            Box::new(cx.shares.join(supply, &cover, source, &earlier.terms))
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
        Some(edge_filter) => through(reader, Gate::new(gather, edge_filter, &opening.terms, cx)),
        None => reader,
    }
}

/// Gives a slice's rows when it has ended.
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

    /// A window closes after its last instant, so one message can bring its rows and close it.
    fn deadline(&self) -> Option<Time> {
        self.0.next_end().map(Time::next)
    }

    fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }
}

/// Makes one row of those that several suppliers have for a group and a slice.
struct Combining(Slicer);

impl Step for Combining {
    fn apply(&mut self, mut batch: Batch) -> Batch {
        batch.streams.iter_mut().for_each(|rows| *rows = self.0.combine(rows));
        batch
    }
}
