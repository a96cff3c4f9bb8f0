//! Derives each node's orders from a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::{Duration, Name, Time};
use fogcep_node_core::{Homes, Settings};
use fogcep_plan::{Assignment, CLOUD, Declared, Flow, Gap, Orders, OwnResults, Stage};
use fogcep_planner::{Placed, Plan};

use super::loops::own_results;
use super::routing::Routing;
use super::stages::StageTable;
use crate::core::catalog::Catalog;
use crate::core::membership::Membership;
use crate::core::membership::record::NodeRecord;

/// The stored state from which, together with a plan, all orders follow.
pub(super) struct OrderWriter<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) membership: &'a Membership,
    pub(super) stages: &'a StageTable,
    pub(super) homes: &'a Homes,
    /// The coordinator's own settings.
    pub(super) settings: &'a Settings,
}

impl<'a> OrderWriter<'a> {
    pub(super) fn for_cloud(&self, routing: &Routing) -> Orders {
        let stages = routing.plan().at_cloud().map(|it| self.assignment(it, routing.input(it)));
        let (cloud, own) = (&self.membership.nodes()[CLOUD], self.own_results());
        Orders { stages: stages.collect(), ..self.without_stages(cloud, &own) }
    }

    pub(super) fn for_fog_nodes(&self, plan: &Plan) -> BTreeMap<&'a Name, Orders> {
        let nodes = self.membership.nodes().iter().filter(|(name, _)| &***name != CLOUD);
        let own = self.own_results();
        let mut all =
            BTreeMap::from_iter(nodes.map(|(name, it)| (name, self.without_stages(it, &own))));
        let mut for_homes = self.homes.orders(self.catalog.program());
        for placed @ Placed { stage, .. } in &plan.stages {
            if let Some(orders) = all.get_mut(&stage.home) {
                let mut assignment = self.assignment(placed, &stage.input);
                for_homes
                    .remove(&stage.name)
                    .unwrap_or_default()
                    .add_to(&mut assignment, self.catalog.program());
                orders.stages.push(assignment);
            }
        }
        for (origin, patience) in patiences(plan) {
            if let Some(orders) = all.get_mut(origin) {
                orders.patience = Some(orders.patience.map_or(patience, |own| own.min(patience)));
            }
        }
        all
    }

    fn own_results(&self) -> BTreeMap<Name, Vec<OwnResults>> {
        own_results(self.catalog.program(), &self.settings.mqtt_sinks)
    }

    fn without_stages(&self, node: &NodeRecord, own: &BTreeMap<Name, Vec<OwnResults>>) -> Orders {
        let taken = self.catalog.program().streams.iter().filter(|stream| {
            stream.intake().is_some() && !node.is_retired && node.takes.contains(&stream.name)
        });
        let declared = taken.map(|it| Declared {
            stream: it.clone(),
            since: self.catalog.declared_at(&it.name),
            own_results: own.get(&it.name).cloned().unwrap_or_default(),
        });
        Orders {
            streams: declared.collect(),
            admission: node.admission.clone(),
            stages: Vec::new(),
            parent: node.moved_to.clone(),
            patience: None,
        }
    }

    fn assignment(&self, placed: &Placed, input: &Flow) -> Assignment {
        let (stage, record) = (&placed.stage, self.stages.record(&placed.stage.name));
        Assignment {
            stage: Stage { input: input.clone(), ..stage.clone() },
            incarnation: record.incarnation,
            start: record.start,
            paused: stage.program.rules.iter().any(|rule| self.catalog.is_paused(&rule.name)),
            departed: self.lost_input(placed, record.incarnation),
            moved: Vec::new(),
            granted: None,
            ends: None,
        }
    }

    /// The input that a stage will never get, unless it has read that input already.
    fn lost_input(&self, placed @ Placed { stage, .. }: &Placed, incarnation: u64) -> Vec<Gap> {
        let gap = |node: &Name, stream: &Name, until| Gap {
            node: node.clone(),
            stream: stream.clone(),
            from: Time::MIN,
            until,
            lacks: None,
            is_outage: false,
        };
        let mut gaps = Vec::new();
        let departures = self.membership.departures().iter();
        for departure in departures.filter(|departure| departure.concerns(placed, incarnation)) {
            let streams = departure.streams.intersection(&placed.roots);
            gaps.extend(streams.map(|stream| gap(&departure.node, stream, departure.time)));
        }
        // A stage that has moved lacks its predecessor's state, and its readers lack the last results.
        let copies = stage.cover.streams().filter(|(_, all)| all[0].scope.is_some());
        let upstream =
            copies.flat_map(|(stream, all)| all.iter().map(|own| own.stored_name(stream)));
        for name in upstream.chain([stage.name.clone()]) {
            let predecessor = self.stages.predecessor(&name);
            gaps.extend(predecessor.map(|(node, start)| gap(node, &name, start.next())));
        }
        gaps
    }
}

/// Each origin that a stage on another node reads, with the time for which that stage waits for it.
fn patiences(plan: &Plan) -> impl Iterator<Item = (&Name, Duration)> {
    // Many stages share their origins, which are then gone through only once.
    let mut readers = BTreeMap::new();
    for Placed { stage, origins, .. } in &plan.stages {
        for rule in &stage.program.rules {
            let patience = rule.patience.min(rule.give_up);
            let key = (&stage.home, Arc::as_ptr(origins));
            let (_, least) = readers.entry(key).or_insert((origins, patience));
            *least = patience.min(*least);
        }
    }
    readers.into_iter().flat_map(|((home, _), (origins, patience))| {
        origins.iter().filter(move |&origin| origin != home).map(move |origin| (origin, patience))
    })
}
