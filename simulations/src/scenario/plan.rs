//! The planner's view of some nodes, without running them.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::columns::Events;
use fogcep_model::rules::{At, Program, Rule};
use fogcep_node_core::Tally;
use fogcep_plan::{CLOUD, KeyHomes, Takes};
use fogcep_planner::{Homes, Node, Plan, Statistics, Strategy, Topology, TopologyError};

use crate::NodeSpec;

/// So many events of a stream at most are counted for each origin.
const COUNTED_EVENTS: usize = 8000;

/// What the origins of those events would report once they had taken in a good many.
pub fn statistics(program: &Program, events: &[Events]) -> Statistics {
    let mut statistics = Statistics::default();
    statistics.ask_about(program);
    for survey in Vec::from_iter(statistics.surveys().cloned()) {
        let Some(all) = events.iter().find(|own| own.stream == survey.stream) else { continue };
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for (row, origin) in all.origins.iter().enumerate() {
            let own = rows.entry(origin.name()).or_default();
            own.extend((own.len() < COUNTED_EVENTS).then_some(row));
        }
        for (origin, rows) in rows {
            let (mut tally, span) =
                (Tally::new(&survey), all.times[rows[rows.len() - 1]] - all.times[rows[0]]);
            tally.count(&survey, Some(all.select(rows.into_iter())), span);
            statistics.record(&origin.into(), tally.report());
        }
    }
    statistics
}

/// The plan that a coordinator with those statistics makes when all nodes are under their parents.
pub fn plan(
    program: &Program,
    nodes: &[NodeSpec],
    statistics: &Statistics,
    mut strategy: Strategy,
) -> Result<Plan, TopologyError> {
    let node = |spec: &NodeSpec| Node {
        takes: Takes::Only(spec.streams.iter().cloned().collect()),
        labels: spec.labels.clone(),
        backups: spec.uplinks.clone(),
        latency: spec.latency,
        bits_per_second: spec.bits_per_second,
        memory_bytes: spec.memory_bytes as u64,
        ..Node::new(&spec.name, spec.uplinks.first().map_or("", |parent| parent))
    };
    let cloud = (!nodes.iter().any(NodeSpec::is_cloud)).then(|| Node::new(CLOUD, ""));
    let topology = Topology::new(nodes.iter().map(node).chain(cloud))?;
    let in_cloud = |rule: &Arc<Rule>| {
        Some((rule.name.clone(), KeyHomes::Cloud { reason: rule.home_obstacle(program)? }))
    };
    let homes =
        Homes { keys: program.rules.iter().filter_map(in_cloud).collect(), ..Homes::default() };
    Ok(Plan::new(program, topology, &homes, &mut strategy, statistics, None))
}

/// For rules without a scenario: two relays that are each other's backup, with two gateways each.
/// Every gateway takes in every stream, and has its relay's name for each label that the rules use.
pub fn typical_nodes(program: &Program) -> Vec<NodeSpec> {
    let mut nodes = NodeSpec::tree(&[2, 2], 1);
    let streams = program.streams.iter().filter(|stream| stream.intake().is_some());
    for gateway in nodes.iter_mut().filter(|node| node.name.starts_with("gateway")) {
        gateway.streams = streams.clone().map(|stream| stream.name.clone()).collect();
        for rule in &program.rules {
            if let Some(At::EachLabel(label)) = &rule.at {
                gateway.labels.insert(label.to_string(), gateway.uplinks[0].to_string());
            }
        }
    }
    nodes
}
