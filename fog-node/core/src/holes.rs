//! Spans in which a stream of this node's journal is known to be incomplete.

use std::collections::BTreeMap;
use std::ops::Range;

use fogcep_model::{Field, Name, Time};
use fogcep_plan::Gap;
use fogcep_store::{Error, Journal};
use serde::{Deserialize, Serialize};

const NOTE: &str = "holes";

/// Whoever reads across one of these is told, so a gap travels to every result that it may touch.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Holes(BTreeMap<Name, StreamHoles>);

#[derive(Default, Serialize, Deserialize)]
struct StreamHoles {
    gaps: Vec<Gap>,
    /// For a stream of results: the spans in which its stage's gaps may have changed them.
    doubtful: Vec<Gap>,
    /// Fields that the stream gained, each with the end of the events decoded without it.
    gained: Vec<(Field, Time)>,
}

impl Holes {
    pub(crate) fn load(journal: &mut Journal) -> Result<Self, Error> {
        Ok(journal.note(NOTE)?.pop().unwrap_or_default())
    }

    pub(crate) fn add(&mut self, journal: &mut Journal, stream: &Name, gap: Gap) {
        gap.add_to(&mut self.0.entry(stream.clone()).or_default().gaps);
        journal.set_note(NOTE, self);
    }

    pub(crate) fn set_doubtful(&mut self, journal: &mut Journal, stream: &Name, gaps: Vec<Gap>) {
        if self.0.get(stream).map_or(&[][..], |holes| &holes.doubtful) != gaps {
            self.0.entry(stream.clone()).or_default().doubtful = gaps;
            journal.set_note(NOTE, self);
        }
    }

    pub(crate) fn add_field(
        &mut self,
        journal: &mut Journal,
        stream: &Name,
        field: &Field,
        lacking_until: Time,
    ) {
        let gained = &mut self.0.entry(stream.clone()).or_default().gained;
        gained.retain(|(earlier, _)| earlier != field);
        gained.push((field.clone(), lacking_until));
        journal.set_note(NOTE, self);
    }

    /// The gaps of a stream between two positions.
    pub(crate) fn within(&self, stream: &Name, span: Range<Time>) -> Vec<Gap> {
        let gaps =
            self.0.get(stream).into_iter().flat_map(|own| own.gaps.iter().chain(&own.doubtful));
        gaps.filter_map(|gap| gap.clipped(span.start, span.end)).collect()
    }

    /// For each of those fields, the part of a span whose events were stored without it.
    pub(crate) fn lacking(
        &self,
        node: &Name,
        stream: &Name,
        needs: &[Field],
        span: Range<Time>,
    ) -> Vec<Gap> {
        let gained = self.0.get(stream).into_iter().flat_map(|holes| &holes.gained);
        let gap = |(field, until): &(Field, Time)| {
            let (node, stream, lacks) = (node.clone(), stream.clone(), Some(field.name.clone()));
            Gap { node, stream, from: span.start, until: *until, lacks }
                .clipped(span.start, span.end)
        };
        gained.filter(|(field, _)| needs.contains(field)).filter_map(gap).collect()
    }
}
