//! Lets a new origin take in events once every stage that reads it waits for it.

use std::collections::BTreeMap;

use fogcep_model::rules::At;
use fogcep_model::{Name, Time};
use fogcep_plan::{Admission, CLOUD};
use fogcep_planner::Placed;

use super::Coordinator;

impl Coordinator {
    /// Admits all that can be, and tells whether there was one.
    pub(super) fn admit(&mut self) -> bool {
        let admitted = Vec::from_iter(self.admissions());
        if admitted.is_empty() {
            return false;
        }
        for (name, admission) in admitted {
            self.roster.nodes.entry(name).and_modify(|entry| entry.admission = Some(admission));
        }
        self.roster.save(self.node.journal());
        true
    }

    /// The origins that wait to be admitted and now can be, each with its terms.
    pub(super) fn admissions(&self) -> impl Iterator<Item = (Name, Admission)> {
        let mut at_cloud = None;
        let applicants = self.roster.active().filter(|(_, entry)| entry.awaits_admission());
        applicants.filter_map(move |(origin, _)| {
            let at_cloud = at_cloud.get_or_insert_with(|| self.node.positions().collect());
            Some((origin.clone(), self.admission(origin, at_cloud)?))
        })
    }

    /// None while some home has not confirmed that its stage waits for this origin.
    fn admission(&self, origin: &Name, at_cloud: &BTreeMap<Name, Time>) -> Option<Admission> {
        let mut floors = BTreeMap::<Name, Time>::new();
        let readers = self.routing.plan.stages.iter().filter(|own| own.origins.contains(origin));
        for placed @ Placed { stage, roots, .. } in readers {
            let position = match placed.at() {
                _ if &*stage.home == CLOUD => at_cloud.get(&stage.name).copied(),
                Some(At::EachNode) => None,
                _ => {
                    let home = self.node.member(&stage.home);
                    let home = home.filter(|home| self.dispatch.is_current(home))?;
                    home.position.map(Time::from_micros)
                }
            };
            // A stage that this origin brought about has only its start.
            let position = position.unwrap_or(Time::MIN).max(self.register.start(&stage.name));
            for stream in roots {
                let floor = floors.entry(stream.clone()).or_insert(Time::MIN);
                *floor = position.max(*floor);
            }
        }
        Some(Admission { floors, time: self.time() })
    }
}
