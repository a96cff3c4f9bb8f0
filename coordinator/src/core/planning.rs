//! When the coordinator plans, and how a plan comes into force.
//!
//! It plans at once when the rules or the origins change. A little later it *renews* the plan, which
//! also stages the fallbacks. New statistics get a *review*, which changes nothing unless it gains.

use std::collections::BTreeMap;

use fogcep_model::{Duration, Name, Time};
use fogcep_planner::{Placed, Plan, Strategy};

use super::routing::Routing;
use super::{Coordinator, Error};

/// A renewal or a review comes this long after its cause, so that causes which come together cost
/// one plan, and none stands in the way of recovery.
const DELAY: Duration = Duration::from_seconds(5);

/// The steady time at which it plans next.
#[derive(Default)]
pub(super) struct Agenda {
    renewal: Option<Time>,
    review: Option<Time>,
}

impl Agenda {
    pub(super) fn call_for_renewal(&mut self, now: Time) {
        self.renewal.get_or_insert(now + DELAY);
    }

    pub(super) fn call_for_review(&mut self, now: Time) {
        self.review.get_or_insert(now + DELAY);
    }

    /// Until then the staged fallbacks are those of an older tree or plan.
    pub(super) fn awaits_renewal(&self) -> bool {
        self.renewal.is_some()
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.renewal.into_iter().chain(self.review).min()
    }
}

impl Coordinator {
    /// Plans for the tree as it is, and orders that. New stages begin `since` earlier.
    pub(super) fn replan(&mut self, since: Duration) -> Result<(), Error> {
        self.ask_for_statistics();
        self.enact(self.best_plan(), since)
    }

    /// Plans afresh, and stages the new plan's fallbacks on the nodes.
    pub(super) fn renew(&mut self) -> Result<(), Error> {
        self.replan(Duration::ZERO)?;
        self.stage_fallbacks();
        Ok(())
    }

    pub(super) fn plan_if_due(&mut self) -> Result<(), Error> {
        let now = self.steady();
        let is_review_due = self.agenda.review.take_if(|due| *due <= now).is_some();
        match self.agenda.renewal {
            Some(due) if due <= now => self.renew(),
            None if is_review_due => self.review(),
            // A renewal that is to come will use the statistics anyway.
            _ => Ok(()),
        }
    }

    /// Takes a better plan, if the statistics now show one.
    fn review(&mut self) -> Result<(), Error> {
        let plan = self.best_plan();
        let stages = plan.stages.iter().zip(&self.routing.plan.stages);
        let mut changed = stages.filter(|(new, old)| {
            (&new.stage.input, &new.stage.cover) != (&old.stage.input, &old.stage.cover)
        });
        if let Some((first, _)) = changed.next() {
            let (first, others) = (&first.stage.name, changed.count());
            tracing::info!(%first, others, "the statistics call for another plan");
            self.enact(plan, Duration::ZERO)?;
            self.stage_fallbacks();
        }
        Ok(())
    }

    /// For the tree as it is, and by the statistics as they are.
    fn best_plan(&self) -> Plan {
        let topology = self.roster.topology();
        let homes = self.register.homes(&topology);
        let strategy = match self.strategy {
            Strategy::Random(seed) => Strategy::Random(seed.wrapping_add(self.plan_revision)),
            strategy => strategy,
        };
        let (statistics, in_use) = (&self.surveys.statistics, Some(&self.routing.plan));
        Plan::new(&self.rulebook.program, topology, &homes, strategy, statistics, in_use)
    }

    fn enact(&mut self, plan: Plan, since: Duration) -> Result<(), Error> {
        // Stages with the same inputs begin at the same place.
        let inputs = |placed: &Placed| {
            (placed.stage.scope.clone(), placed.at().cloned(), placed.roots.clone())
        };
        let mut starts = BTreeMap::new();
        for placed in &plan.stages {
            starts.entry(inputs(placed)).or_insert_with(|| self.start(placed, since));
        }
        self.register.enter(&plan, |placed| starts[&inputs(placed)], self.node.journal());
        if self.roster.note_homes(plan.stages.iter().map(|placed| &placed.stage.home)) {
            self.roster.save(self.node.journal());
        }
        self.routing = Routing::new(plan);
        self.agenda.call_for_renewal(self.steady());
        self.issue_orders()
    }

    fn stage_fallbacks(&mut self) {
        self.agenda.renewal = None;
        if self.prepares_fallbacks {
            self.routing.fallbacks = self.routing.plan.fallbacks();
            self.dispatch.set_fallbacks(self.routing.plan.staged(&self.routing.fallbacks));
            self.dispatch.send(&mut self.node);
        }
    }

    /// Where a new stage begins: at its inputs' progress, as well as that is known here.
    fn start(&self, placed: &Placed, since: Duration) -> Time {
        let (program, now) = (&self.rulebook.program, self.time());
        let progress = |origin: &Name, stream: &Name| {
            let entry =
                self.roster.nodes.get(origin).filter(|entry| entry.takes.contains(stream))?;
            if !entry.events_clock {
                return Some(now - program.stream(stream)?.intake()?.late);
            }
            let report = self.report_of(origin)?;
            let reported = report.streams.iter().find(|own| *own.stream == **stream)?;
            Some(Time::from_micros(reported.progress)).filter(|progress| progress.is_finite())
        };
        let inputs = placed
            .origins
            .iter()
            .flat_map(|origin| placed.roots.iter().filter_map(|stream| progress(origin, stream)));
        let start = if placed.origins.is_empty() { now } else { inputs.min().unwrap_or(Time::MIN) };
        let first_event = self
            .node
            .settings()
            .recording
            .as_ref()
            .map_or(Time::MIN, |recording| *recording.start());
        (start - since).max(first_event)
    }
}
