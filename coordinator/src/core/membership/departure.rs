//! The record that stages have stopped reading an origin, from which they learn of their gaps.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::rules::{At, Program};
use fogcep_model::{Name, Time};
use fogcep_planner::Placed;
use fogcep_proto::{catalog, message};

use super::record::NodeRecord;

/// The state of the fleet at the moment when its membership changes.
#[derive(Clone, Copy)]
pub(in crate::core) struct AsOf<'a> {
    pub(crate) time: Time,
    pub(crate) program: &'a Program,
    /// The incarnation of the newest stage.
    pub(crate) last_incarnation: u64,
}

/// Streams of an origin that stages no longer read, although they may not have read them to the end.
pub(in crate::core) struct Departure {
    pub(crate) node: Name,
    pub(crate) streams: BTreeSet<Name>,
    /// The `AT EACH label` stages of these label values lose the origin.
    labels: BTreeMap<String, String>,
    /// Whether the origin only changed its labels, so that all other stages still read it.
    labels_only: bool,
    pub(crate) time: Time,
    /// Under `--clock events`, `time` cannot be compared with a stage's position. The departure then
    /// concerns the stages that already existed: those up to this incarnation.
    last_incarnation: Option<u64>,
}

message! {
    Departure as catalog::Departure { node, streams, labels, labels_only, time, last_incarnation }
}

impl Departure {
    /// What stages lose when the origin `old` goes. `new` is its successor on the same journal.
    pub(super) fn between(
        node: &Name,
        old: &NodeRecord,
        new: Option<&NodeRecord>,
        as_of: AsOf,
    ) -> impl Iterator<Item = Self> + use<> {
        let streams = as_of.program.streams.iter().map(|stream| stream.name.clone());
        let had = streams.filter(|stream| old.takes.contains(stream));
        let (kept, lost): (BTreeSet<_>, _) =
            had.partition(|stream| new.is_some_and(|new| new.takes.contains(stream)));
        let mut lost_labels = old.labels.clone();
        lost_labels
            .retain(|label, value| new.is_some_and(|new| new.labels.get(label) != Some(value)));

        let (time, last_incarnation) =
            (as_of.time, old.events_clock.then_some(as_of.last_incarnation));
        let departure = |streams, labels, labels_only| Self {
            node: node.clone(),
            streams,
            labels,
            labels_only,
            time,
            last_incarnation,
        };
        let both = [departure(lost, old.labels.clone(), false), departure(kept, lost_labels, true)];
        both.into_iter()
            .filter(|it| !(it.streams.is_empty() || it.labels_only && it.labels.is_empty()))
    }

    /// Whether this incarnation of a stage used to read the origin.
    pub(crate) fn concerns(&self, placed: &Placed, incarnation: u64) -> bool {
        let scope = placed.stage.scope.as_deref();
        let was_in_scope = match placed.at() {
            None if scope.is_none() => !self.labels_only,
            None | Some(At::EachNode) => !self.labels_only && scope == Some(&self.node),
            Some(At::EachLabel(label)) => self.labels.get(&**label).map(String::as_str) == scope,
        };
        was_in_scope && self.last_incarnation.is_none_or(|last| incarnation <= last)
    }
}
