//! All that flows and stages read.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::columns::Batch;
use fogcep_model::{Name, Time};
use fogcep_store::Journal;

use super::Settings;
use super::backlog::Backlog;
use super::clock::Clock;
use super::flow::Shares;
use super::holes::Holes;
use super::ledger::Ledger;
use super::links::Children;
use super::stage::Roll;

/// The parts of a node that its flows and stages share.
pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) clock: Clock,
    pub(crate) journal: Journal,
    pub(crate) backlog: Backlog,
    pub(crate) holes: Holes,
    pub(crate) ledger: Ledger,
    pub(crate) children: Children,
    pub(crate) roll: Roll,
    pub(crate) shares: Shares,
    pub(crate) wanted: Wanted,
    /// For a stream of results whose stage runs provisionally: what that gave beyond the journal.
    pub(crate) previews: BTreeMap<Name, Preview>,
    /// The streams of results whose stages have waited for an absent node beyond their patience.
    pub(crate) stalled: BTreeSet<Name>,
    /// The journal will soon drop the events before this.
    pub(crate) expiring: Option<Time>,
    /// Grows whenever the three above change in a way that a stage must look at.
    pub(crate) local_revision: u64,
    /// In a simulation: no event is left, so progress is infinite.
    pub(crate) input_ended: bool,
    /// Set by whoever got further, so that the others get another look.
    pub(crate) moved: bool,
}

/// Provisional results as a stream, for the provisional copies of the rules that read them.
pub(crate) struct Preview {
    pub(crate) results: Batch,
    pub(crate) missing: BTreeSet<Name>,
}

impl Context {
    /// Grows whenever who can be reached, or who is stalled, may have changed.
    pub(crate) fn revision(&self) -> u64 {
        self.children.revision() + self.local_revision
    }

    /// What progress by the clock has reached.
    pub(crate) fn time(&self) -> Option<Time> {
        if self.input_ended { Some(Time::MAX) } else { self.clock.time() }
    }
}

/// The nearest positions that readers wait for. Progress that nobody wants is neither synced nor
/// sent, which is what keeps an idle fleet quiet.
#[derive(Default)]
pub(crate) struct Wanted {
    streams: BTreeMap<Name, Time>,
    pub(crate) clock: Option<Time>,
}

impl Wanted {
    pub(crate) fn add(&mut self, stream: &Name, position: Time) {
        let nearest = self.streams.entry(stream.clone()).or_insert(position);
        *nearest = position.min(*nearest);
    }

    pub(crate) fn of(&self, stream: &str) -> Option<Time> {
        self.streams.get(stream).copied()
    }
}

/// The earliest of those that are there.
pub(crate) fn earliest(times: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    times.into_iter().flatten().min()
}
