//! A scenario's nodes: those that it lists, and those that it generates.

use fogcep_model::Name;
use fogcep_plan::CLOUD;
use toml::Spanned;

use super::file::{File, Node, ScenarioError, Text, Topology, listing};
use crate::NodeSpec;

/// The most nodes that `[topology]` makes.
const MAX_GENERATED: usize = 10_000;

/// Returns the cloud first, and then the nodes of the tree below it.
pub(super) fn read(file: &File, text: &Text) -> Result<Vec<NodeSpec>, ScenarioError> {
    let mut nodes = vec![NodeSpec::new(CLOUD, &[])];
    if let Some(topology) = &file.topology {
        nodes
            .extend(generate(topology.get_ref()).map_err(|problem| text.error(topology, problem))?);
    }
    for (number, node) in file.node.iter().enumerate() {
        let spec = spec(node, text)?;
        let is_repeat = file.node[..number].iter().any(|earlier| earlier.name == node.name);
        if spec.is_cloud() && !is_repeat {
            nodes[0] = spec;
        } else if nodes.iter().any(|other| other.name == spec.name) {
            return Err(text.error(&node.name, format!("two nodes are called `{}`", spec.name)));
        } else {
            nodes.push(spec);
        }
    }
    for node in &file.node {
        for uplink in node.parent.iter().chain(&node.backups) {
            find(&nodes, uplink, text)?;
            if *uplink == node.name {
                return Err(text.error(uplink, "a node cannot be its own parent or backup"));
            }
        }
    }
    for parent in file.node.iter().filter_map(|node| node.parent.as_ref()) {
        if let Some(cycle) = cycle_above(parent.get_ref(), &nodes) {
            let problem = format!("these parents form a cycle: {}", cycle.join(" → "));
            return Err(text.error(parent, problem));
        }
    }
    Ok(nodes)
}

/// The number of the node that the scenario names there.
pub(super) fn find(
    nodes: &[NodeSpec],
    name: &Spanned<Name>,
    text: &Text,
) -> Result<usize, ScenarioError> {
    nodes.iter().position(|node| node.name == *name.get_ref()).ok_or_else(|| {
        let known = listing(nodes.iter().map(|node| &*node.name));
        text.error(name, format!("no node is called `{}`; there are {known}", name.get_ref()))
    })
}

fn spec(node: &Node, text: &Text) -> Result<NodeSpec, ScenarioError> {
    let name = node.name.get_ref();
    fogcep_node_core::check_name(name).map_err(|problem| text.error(&node.name, problem))?;
    let mut spec = NodeSpec::new(name, &[]);
    let uplinks = node.parent.iter().chain(&node.backups);
    match (spec.is_cloud(), uplinks.clone().next(), &node.parent) {
        (true, Some(uplink), _) => return Err(text.error(uplink, "the cloud has no uplink")),
        (false, _, None) => {
            let problem = format!("`{name}` needs a parent, such as parent = \"{CLOUD}\"");
            return Err(text.error(&node.name, problem));
        }
        _ => spec.uplinks = uplinks.map(|uplink| uplink.get_ref().clone()).collect(),
    }
    spec.latency = node.latency.map_or(spec.latency, |latency| latency.0);
    spec.bits_per_second = node.bandwidth.map_or(spec.bits_per_second, |bandwidth| bandwidth.0);
    spec.memory_bytes = node.memory.map_or(spec.memory_bytes, |size| size.as_u64() as usize);
    spec.disk_bytes = node.disk.map_or(spec.disk_bytes, |size| size.as_u64());
    spec.labels = node.labels.clone();
    Ok(spec)
}

/// The names on a cycle of parents above `start`, with the first one repeated at the end.
fn cycle_above(start: &Name, nodes: &[NodeSpec]) -> Option<Vec<Name>> {
    let mut path = vec![start.clone()];
    loop {
        let node = nodes.iter().find(|node| Some(&node.name) == path.last())?;
        let parent = node.uplinks.first()?;
        let seen = path.iter().position(|name| name == parent);
        path.push(parent.clone());
        if let Some(first) = seen {
            return Some(path.split_off(first));
        }
    }
}

fn generate(topology: &Topology) -> Result<Vec<NodeSpec>, String> {
    let leaves = topology.fanout.iter().try_fold(1_usize, |all, &each| all.checked_mul(each));
    if !(1..=8).contains(&topology.fanout.len())
        || !leaves.is_some_and(|leaves| (1..=MAX_GENERATED).contains(&leaves))
    {
        return Err(format!(
            "`fanout` takes 1 to 8 levels that make 1 to {MAX_GENERATED} gateways"
        ));
    }
    let mut nodes = NodeSpec::tree(&topology.fanout, topology.backups);
    for node in &mut nodes {
        node.latency = topology.latency.map_or(node.latency, |latency| latency.0);
        node.bits_per_second = topology.bandwidth.map_or(node.bits_per_second, |rate| rate.0);
        node.memory_bytes = topology.memory.map_or(node.memory_bytes, |s| s.as_u64() as usize);
    }
    Ok(nodes)
}

impl NodeSpec {
    /// A tree under the cloud, with so many children for each node of each level.
    ///
    /// The last level's nodes are `gateway-1` and so on, and carry their parent's name as the label
    /// `site`; the others are `relay-1` and so on. A node's backups are the next nodes of its
    /// parent's level.
    pub fn tree(fanout: &[usize], backups: usize) -> Vec<Self> {
        let (mut nodes, mut above) = (Vec::new(), vec![Name::from(CLOUD)]);
        for (level, &children) in fanout.iter().enumerate() {
            let (is_last, start) = (level + 1 == fanout.len(), nodes.len());
            for number in 0..above.len() * children {
                let from_parent = above.iter().cycle().skip(number / children);
                let uplinks = from_parent.take(above.len().min(backups.saturating_add(1)));
                let uplinks: Vec<&str> = uplinks.map(|name| &**name).collect();
                nodes.push(if is_last {
                    Self::new(&format!("gateway-{}", number + 1), &uplinks)
                        .labelled("site", uplinks[0])
                } else {
                    Self::new(&format!("relay-{}", start + number + 1), &uplinks)
                });
            }
            above = nodes[start..].iter().map(|node| node.name.clone()).collect();
        }
        nodes
    }
}
