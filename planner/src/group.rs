//! Stages that run on one node for one scope, and so can share their flows.

use std::collections::BTreeMap;

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name};
use fogcep_plan::{Grid, Suppliers};

use crate::cost::{Load, Profile};
use crate::ways::Way;

/// What round trips may add to the delay of a rule without `DELAY`.
const USUAL_DELAY: Duration = Duration::from_seconds(1);

#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) home: Name,
    pub(crate) scope: Option<Name>,
    /// Their numbers in the plan.
    pub(crate) stages: Vec<usize>,
    /// For each stream that one of them reads.
    pub(crate) suppliers: BTreeMap<Name, Suppliers>,
    pub(crate) profiles: BTreeMap<Name, Profile>,
    /// The [`Choice::periods`] of the plan in use.
    pub(crate) periods_in_use: BTreeMap<Name, Duration>,
}

impl Group {
    /// Whether any events of the stream come over a link.
    pub(crate) fn is_remote(&self, stream: &str) -> bool {
        self.suppliers[stream].iter().any(|supplier| supplier.node != self.home)
    }
}

/// What was decided for a group.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choice {
    /// For each of its stages.
    pub(crate) ways: Vec<Way>,
    pub(crate) loads: Vec<Load>,
    /// For each stream and each window rule with local keys, how often the origins renew them.
    pub(crate) periods: BTreeMap<Name, Duration>,
}

/// How much later a stage's results may come for the sake of fewer bytes.
pub(crate) fn accepted_delay(program: &Program) -> Duration {
    program.rules.iter().map(|rule| rule.delay.unwrap_or(USUAL_DELAY)).min().unwrap_or(USUAL_DELAY)
}

/// When origins send its events, if it can wait longer than round trips take.
pub(crate) fn pace(program: &Program) -> Option<Grid> {
    let spare = accepted_delay(program).micros() - USUAL_DELAY.micros();
    (spare > 0).then(|| Grid(Duration::from_micros(spare)))
}
