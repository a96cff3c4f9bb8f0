//! Compares a fleet's results with those of a central run over the same events.

mod central;
mod comparable;

use std::collections::{BTreeMap, BTreeSet};

use fogcep_engine::Mechanism;
use fogcep_formats::{ResultRow, Status};
use fogcep_model::Name;
use fogcep_model::columns::ResultId;
use serde::Serialize;

use self::central::Central;
use self::comparable::Comparable;
use crate::fleet::Fleet;

/// How many broken promises are described.
const MAX_EXAMPLES: usize = 10;

/// How a fleet's results differ from the central run's.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    /// How many the central run gave.
    pub results: usize,
    /// Of those, how many the fleet did not give as final, or gave with other columns.
    pub missing: usize,
    /// Final results that the central run did not give.
    pub extra: usize,
    /// Results whose id was repeated, other than to settle a provisional one.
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

    /// Compares every result that the coordinator has stored with a central run by that mechanism.
    ///
    /// The result log only grows, so this also tells whether every earlier moment was safe.
    ///
    /// # Panics
    /// If the fleet has no [`Options::recording`](crate::Options::recording).
    pub fn of(fleet: &Fleet, mechanism: Mechanism) -> Self {
        let recording =
            fleet.cluster.options.recording.clone().expect("a central run needs a recording");
        let (program, nodes) =
            (fleet.program(), Vec::from_iter(fleet.cluster.hosts.iter().map(|host| &host.spec)));
        let central = Central { program: &program, nodes: &nodes, recording, mechanism };
        let central = central.run(&fleet.trace().events.events(&program));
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
        let mut latest: BTreeMap<ResultId, ResultRow> = BTreeMap::new();
        for row in fleet.results() {
            match (latest.insert(row.id, row).map(|earlier| earlier.status), row.status) {
                (None, Status::Retracted) => comparison.blame("retracted, but never given", &row),
                (None, _) | (Some(Status::Provisional), Status::Final | Status::Retracted) => {}
                (Some(earlier), _) => {
                    comparison.duplicates += 1;
                    comparison.blame(&format!("repeated after it was {earlier}"), &row);
                    continue;
                }
            }
            if row.status != Status::Final || !comparable.contains(&row) {
                continue;
            }
            if expected.get(&row.id).is_some_and(|twin| is_same(twin, &row)) {
                expected.remove(&row.id);
            } else {
                comparison.extra += 1;
                if row.missing.is_empty() || !has_gap(&row) {
                    comparison.blame("extra", &row);
                }
            }
        }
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
}

fn is_same(one: &ResultRow, other: &ResultRow) -> bool {
    let content = |own: &ResultRow| (own.events.times[own.row], own.events.values(own.row));
    content(one) == content(other)
}
