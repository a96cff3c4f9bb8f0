//! When the coordinator plans, and by which statistics.
//!
//! A change of the rules or of the origins is planned for at once. A little later the plan is
//! *renewed*: it is made again, and its fallbacks are staged. New statistics lead to a *review*,
//! which replaces the plan only if the planner finds a better one.

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Time};
use fogcep_node_core::Node;
use fogcep_planner::{Chooser, Homes, Plan, Strategy, Topology};
use fogcep_proto::Samples;

use super::surveys::Surveys;
use crate::core::catalog::Catalog;
use crate::core::membership::Membership;

/// A renewal or a review comes this long after its cause. Causes that come together then cost one
/// plan, and planning does not delay the recovery from a failure.
const DELAY: Duration = Duration::from_seconds(5);

#[derive(PartialEq)]
pub(super) enum Due {
    Renewal,
    Review,
}

pub(in crate::core) struct Planning {
    chooser: Box<dyn Chooser>,
    surveys: Surveys,
    /// The steady times of the next renewal and the next review.
    renewal: Option<Time>,
    review: Option<Time>,
}

impl Planning {
    pub(super) fn new(chooser: Box<dyn Chooser>) -> Self {
        Self { chooser, surveys: Surveys::default(), renewal: None, review: None }
    }

    pub(super) fn plan(
        &mut self,
        program: &Program,
        tree: Topology,
        homes: &Homes,
        old: &Plan,
    ) -> Plan {
        Plan::new(program, tree, homes, &mut *self.chooser, self.surveys.statistics(), Some(old))
    }

    pub(super) fn strategy(&self) -> Strategy {
        self.chooser.strategy()
    }

    pub(super) fn update_surveys(
        &mut self,
        catalog: &Catalog,
        membership: &Membership,
        root: &mut Node,
    ) {
        if self.chooser.uses_samples() {
            self.surveys.update(catalog, membership, root);
        }
    }

    pub(in crate::core) fn handle_samples(
        &mut self,
        samples: Vec<Samples>,
        membership: &Membership,
        root: &mut Node,
    ) {
        if !samples.is_empty() && self.surveys.record(samples, membership, root) {
            self.review.get_or_insert(root.clock().steady() + DELAY);
        }
    }

    pub(super) fn request_renewal(&mut self, now: Time) {
        self.renewal.get_or_insert(now + DELAY);
    }

    /// Until the renewal, the staged fallbacks are those of an older tree or plan.
    pub(super) fn awaits_renewal(&self) -> bool {
        self.renewal.is_some()
    }

    pub(super) fn mark_renewed(&mut self) {
        self.renewal = None;
    }

    pub(super) fn poll_due(&mut self, now: Time) -> Option<Due> {
        let review = self.review.take_if(|due| *due <= now).map(|_| Due::Review);
        // A renewal that is still to come will use the new statistics anyway.
        self.renewal.map_or(review, |due| (due <= now).then_some(Due::Renewal))
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.renewal.into_iter().chain(self.review).min()
    }
}

/// The planner keeps the flows of the `old` plan unless it finds a gain, so any difference is one.
pub(super) fn is_improvement(new: &Plan, old: &Plan) -> bool {
    let mut changed = new.stages.iter().zip(&old.stages).filter(|(new, old)| {
        (&new.stage.input, &new.stage.cover) != (&old.stage.input, &old.stage.cover)
    });
    let Some((first, _)) = changed.next() else { return false };
    let (first, others) = (&first.stage.name, changed.count());
    tracing::info!(%first, others, "the statistics call for another plan");
    true
}
