//! Compares a fleet's results with those of a central run over the same events.

mod central;
mod comparable;
mod places;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use fogcep_engine::Mechanism;
use fogcep_formats::{ResultRow, Status};
use fogcep_model::columns::ResultId;
use fogcep_model::{Name, Time, Value};
use serde::Serialize;

use self::central::Central;
use self::comparable::Comparable;
pub use self::places::Places;
use crate::fleet::Fleet;

/// How many broken promises are described.
const MAX_EXAMPLES: usize = 10;

/// How a fleet's results differ from the central run's.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    /// How many the central run gave.
    pub results: usize,
    /// Of those, how many the fleet has not left standing as final, or has with other columns.
    pub missing: usize,
    /// Standing final results that the central run did not give.
    pub extra: usize,
    /// Results whose id was repeated, other than to settle or to correct one.
    pub duplicates: usize,
    /// Provisional results that were never settled.
    pub unsettled: usize,
    /// How many of all these no gap accounts for.
    pub unexplained: usize,
    /// The first few of those, in words.
    pub examples: Vec<String>,
    /// What could not be compared, and why.
    pub left_out: Vec<String>,
}

impl Comparison {
    /// Whether the fleet kept its promise: the central results, each once, or else a gap that
    /// accounts for the difference.
    pub fn holds(&self) -> bool {
        self.unexplained == 0
    }

    fn blame(&mut self, what: &str, row: &ResultRow) {
        self.unexplained += 1;
        if self.examples.len() < MAX_EXAMPLES {
            let mut json = Vec::new();
            row.write_json(&mut json);
            self.examples.push(format!("{what}: {}", String::from_utf8_lossy(&json).trim_end()));
        }
    }

    /// Compares the results that stand at the coordinator with a central run by that mechanism.
    ///
    /// # Panics
    /// If the fleet has no [`Options::recording`](crate::Options::recording).
    pub fn of(fleet: &Fleet, mechanism: Mechanism) -> Self {
        let recording =
            fleet.cluster.options.recording.clone().expect("a central run needs a recording");
        let (program, nodes) =
            (fleet.program(), Vec::from_iter(fleet.cluster.hosts.iter().map(|host| &host.spec)));
        let central = Central { program: &program, nodes: &nodes, recording, mechanism };
        let events = fleet.trace().events.events(&program);
        let central = central.run(&events);
        let comparable = Comparable::new(fleet, &nodes);
        let rows = central.iter().flat_map(|results| {
            (0..results.ids.len()).map(move |row| ResultRow::new(results, row))
        });
        let mut expected: BTreeMap<ResultId, ResultRow> =
            rows.filter(|row| comparable.contains(row)).map(|row| (row.id, row)).collect();

        let statuses = nodes.iter().filter_map(|node| fleet.status(&node.name));
        let rules = statuses.flat_map(|status| status.rules).filter(|rule| !rule.gaps.is_empty());
        let with_gaps: BTreeSet<Name> = rules.map(|rule| rule.rule.into()).collect();
        let has_gap = |row: &ResultRow| with_gaps.contains(&row.events.stream);

        let mut comparison = Comparison { results: expected.len(), ..Comparison::default() };
        let mut latest = comparison.last_words(fleet);
        fleet.alarms_about_nodes().iter().for_each(|id| _ = latest.remove(id));
        let standing = latest.values().filter(|row| row.status == Status::Final);
        let mut extra = Vec::from_iter(standing.filter(|row| comparable.contains(row)));
        extra.retain(|row| {
            let is_expected =
                expected.get(&row.id).is_some_and(|twin| content(twin) == content(row));
            !is_expected || expected.remove(&row.id).is_none()
        });
        // A late event has another id than it would have had in time, and so have its results.
        let has_late_events = fleet.trace().events.has_old_events();
        // A broker's backlog is late too, if the gateway has lost its watermark with its disk.
        // A corrected result keeps its id, and so does one that a key's former home gave rightly.
        let places = LazyCell::new(|| Places::of(&program, events.iter()));
        let has_other_id = |row: &ResultRow| {
            has_late_events || row.late || row.revision > 0 || places.count(row) > 1
        };
        if extra.iter().any(|row| has_other_id(row)) {
            let mut by_content = BTreeMap::<_, Vec<_>>::new();
            expected
                .values()
                .for_each(|row| by_content.entry(content(row)).or_default().push(row.id));
            extra.retain(|row| {
                let twins = by_content.get_mut(&content(row));
                let twin = twins.filter(|_| has_other_id(row)).and_then(Vec::pop);
                twin.and_then(|id| expected.remove(&id)).is_none()
            });
        }
        extra.sort_by_key(|row| row.events.times[row.row]);
        comparison.extra = extra.len();
        // Nobody can know which earlier results a lost node's late events would have changed.
        let is_explained =
            |row: &ResultRow| has_gap(row) && (has_late_events || !row.missing.is_empty());
        extra
            .iter()
            .filter(|row| !is_explained(row))
            .for_each(|row| comparison.blame("extra", row));
        for row in latest.values().filter(|row| row.status == Status::Provisional) {
            comparison.unsettled += 1;
            if !comparable.is_stranded(row) {
                comparison.blame("never settled", row);
            }
        }
        let mut missing: Vec<_> = expected.into_values().collect();
        missing.sort_by_key(|row| row.events.times[row.row]);
        comparison.missing = missing.len();
        missing.iter().filter(|row| !has_gap(row)).for_each(|row| comparison.blame("missing", row));
        Comparison { left_out: comparable.left_out, ..comparison }
    }

    /// The last word under each id. Each word must be one that may follow the one before.
    fn last_words<'a>(&mut self, fleet: &'a Fleet) -> BTreeMap<ResultId, ResultRow<'a>> {
        use Status::{Final, Provisional, Retracted};
        let mut latest = BTreeMap::new();
        for row in fleet.results() {
            let Some(earlier) = latest.insert(row.id, row) else {
                if row.status == Retracted || row.revision > 0 {
                    self.blame("corrected, but never given", &row);
                }
                continue;
            };
            let is_sound = match (earlier.status, row.status) {
                (_, Provisional) | (Retracted, Retracted) => false,
                (Provisional, _) => row.revision == 0,
                // A key on its own clock gives a result after the stage has retracted its provisional twin.
                (Retracted, Final) if earlier.revision == 0 && row.revision == 0 => row.late,
                _ => row.revision == earlier.revision + 1,
            };
            if !is_sound {
                self.duplicates += 1;
                self.blame(&format!("repeated after it was {}", earlier.status), &row);
            }
        }
        latest
    }
}

fn content(ResultRow { events, row, .. }: &ResultRow) -> (Name, Time, Vec<Value>) {
    (events.stream.clone(), events.times[*row], events.values(*row))
}
