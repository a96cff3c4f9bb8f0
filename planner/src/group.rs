//! Stages that run on one node for one scope, and so can share their flows.

use std::collections::BTreeMap;

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name};
use fogcep_plan::{Grid, Suppliers};

use crate::cost::Profile;

/// Round trips may add this much to the delay of a rule without `DELAY`.
const USUAL_DELAY: Duration = Duration::from_seconds(1);

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub(crate) home: Name,
    pub(crate) scope: Option<Name>,
    /// Whether its stages run in the cloud and read only some gateways, since the others keep their keys.
    pub(crate) is_partial: bool,
    /// The numbers of its stages in the plan.
    pub(crate) stages: Vec<usize>,
    /// The journals that hold each stream which the group reads.
    pub(crate) suppliers: BTreeMap<Name, Suppliers>,
    pub(crate) profiles: BTreeMap<Name, Profile>,
    /// The periods of local keys that the plan in use has chosen.
    pub(crate) periods_in_use: BTreeMap<Name, Duration>,
}

impl Group {
    /// Whether any events of the stream come over a link.
    pub(crate) fn is_remote(&self, stream: &str) -> bool {
        self.suppliers[stream].iter().any(|supplier| supplier.node != self.home)
    }
}

/// How much later a stage's results may come for the sake of fewer bytes.
pub(crate) fn accepted_delay(program: &Program) -> Duration {
    program.rules.iter().map(|rule| rule.delay.unwrap_or(USUAL_DELAY)).min().unwrap_or(USUAL_DELAY)
}

/// The times at which origins send a stage's events together, if its `DELAY` leaves room for that.
pub(crate) fn pace(program: &Program) -> Option<Grid> {
    let spare = accepted_delay(program).micros() - USUAL_DELAY.micros();
    (spare > 0).then(|| Grid(Duration::from_micros(spare)))
}
