//! The planner's view of some nodes, without running them.

use fogcep_language::rules::{At, Program};
use fogcep_plan::{CLOUD, Takes};
use fogcep_planner::{Homes, Node, Plan, Strategy, Topology, TopologyError};

use crate::NodeSpec;

/// The plan that a coordinator makes when all those nodes are under their parents.
pub fn plan(
    program: &Program,
    nodes: &[NodeSpec],
    strategy: Strategy,
) -> Result<Plan, TopologyError> {
    let node = |spec: &NodeSpec| Node {
        takes: Takes::Only(spec.streams.iter().cloned().collect()),
        labels: spec.labels.clone(),
        backups: spec.uplinks.clone(),
        ..Node::new(&spec.name, spec.uplinks.first().map_or("", |parent| parent))
    };
    let cloud = (!nodes.iter().any(NodeSpec::is_cloud)).then(|| Node::new(CLOUD, ""));
    let topology = Topology::new(nodes.iter().map(node).chain(cloud))?;
    Ok(Plan::new(program, topology, &Homes::new(), strategy))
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
