//! Lets a new origin take in events once every stage that reads it waits for it.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use fogcep_model::rules::At;
use fogcep_model::{Name, Time};
use fogcep_node_core::Node;
use fogcep_plan::{Admission, CLOUD};
use fogcep_planner::{Placed, Plan};

use super::outbox::Outbox;
use super::stages::StageTable;
use crate::core::membership::Membership;

/// The origins that wait to be admitted and now can be. Each gets a floor for each stream: the
/// position of its furthest reader, before which its events are late.
pub(super) fn admissions(
    plan: &Plan,
    stages: &StageTable,
    outbox: &Outbox,
    membership: &Membership,
    root: &Node,
) -> Vec<(Name, Admission)> {
    let at_cloud = LazyCell::new(|| BTreeMap::from_iter(root.stages().positions()));
    let admission = |origin: &Name| {
        let mut floors = BTreeMap::<Name, Time>::new();
        let readers = plan.stages.iter().filter(|placed| placed.origins.contains(origin));
        for placed @ Placed { stage, roots, .. } in readers {
            let position = match placed.at() {
                _ if &*stage.home == CLOUD => at_cloud.get(&stage.name).copied(),
                None | Some(At::EachNode) => None,
                _ => {
                    // The origin waits until the home confirms that its stage waits for the origin.
                    let home = root
                        .links()
                        .member(&stage.home)
                        .filter(|home| outbox.is_confirmed(home))?;
                    home.position.map(Time::from_micros)
                }
            };
            // A stage that was made for this origin has no position yet, only a start.
            let position = position.unwrap_or(Time::MIN).max(stages.record(&stage.name).start);
            for stream in roots {
                let floor = floors.entry(stream.clone()).or_insert(Time::MIN);
                *floor = position.max(*floor);
            }
        }
        Some((origin.clone(), Admission { floors, time: root.clock().time_or_steady() }))
    };
    let waiting = membership.active().filter(|(_, record)| record.awaits_admission());
    waiting.filter_map(|(origin, _)| admission(origin)).collect()
}
