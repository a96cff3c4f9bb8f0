//! The tree of nodes.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::{Duration, Name};
use fogcep_plan::{CLOUD, DiskId, Takes};
use petgraph::stable_graph::{NodeIndex, StableDiGraph};
use petgraph::visit::{Dfs, Walker};

/// What the planner knows of a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Its name, which is unique in the fleet.
    pub name: Name,
    /// The node that it dials. The cloud's parent is ignored.
    pub parent: Name,
    /// The identity of its journal.
    pub disk: DiskId,
    /// The streams of which it is an origin.
    pub takes: Takes,
    /// The labels by which `AT EACH label` groups nodes.
    pub labels: BTreeMap<String, String>,
    /// The nodes that it dials, in this order, when its parent is away.
    pub backups: Vec<Name>,
    /// The one-way delay of its uplink.
    pub latency: Duration,
    /// The bandwidth of its uplink.
    pub bits_per_second: u64,
    /// All the memory that it may use.
    pub memory_bytes: u64,
}

impl Node {
    /// A relay under that parent, with no labels or backups, a fast link and plenty of memory.
    pub fn new(name: &str, parent: &str) -> Self {
        let (labels, backups) = (BTreeMap::new(), Vec::new());
        Self {
            name: name.into(),
            parent: parent.into(),
            disk: DiskId(0),
            takes: Takes::NOTHING,
            labels,
            backups,
            latency: Duration::from_millis(10),
            bits_per_second: 100_000_000,
            memory_bytes: 1 << 30,
        }
    }
}

/// Why some nodes do not form a tree.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TopologyError {
    /// No node is the cloud.
    #[error("no node is called `{CLOUD}`")]
    NoRoot,
    /// Two nodes have this name.
    #[error("two nodes are called `{0}`")]
    Duplicate(Name),
    /// The first node's parent is the second, which does not exist.
    #[error("the parent of `{0}` is `{1}`, and no node is called that")]
    UnknownParent(Name, Name),
    /// These nodes form a cycle. The first is repeated at the end.
    #[error("these nodes' parents form a cycle that never reaches `{CLOUD}`: {}", .0.join(" → "))]
    Cycle(Vec<Name>),
}

/// Nodes that form a tree under the cloud.
#[derive(Clone, Debug)]
pub struct Topology {
    /// Edges lead from parent to child.
    graph: StableDiGraph<Node, ()>,
    by_name: BTreeMap<Name, NodeIndex>,
}

impl Topology {
    /// The tree of these nodes, the cloud among them.
    pub fn new(nodes: impl IntoIterator<Item = Node>) -> Result<Self, TopologyError> {
        let (mut graph, mut by_name) = (StableDiGraph::new(), BTreeMap::new());
        for node in nodes {
            let name = node.name.clone();
            if by_name.insert(name.clone(), graph.add_node(node)).is_some() {
                return Err(TopologyError::Duplicate(name));
            }
        }
        let root = *by_name.get(CLOUD).ok_or(TopologyError::NoRoot)?;
        // petgraph lists neighbours newest first, so this makes children come by name.
        for (name, &child) in by_name.iter().rev().filter(|&(_, &index)| index != root) {
            let parent = &graph[child].parent;
            let unknown = || TopologyError::UnknownParent(name.clone(), parent.clone());
            graph.add_edge(*by_name.get(parent).ok_or_else(unknown)?, child, ());
        }
        let reached: BTreeSet<_> = Dfs::new(&graph, root).iter(&graph).collect();
        let topology = Self { graph, by_name };
        match topology.by_name.iter().find(|(_, index)| !reached.contains(index)) {
            Some((unreached, _)) => Err(TopologyError::Cycle(topology.cycle_above(unreached))),
            None => Ok(topology),
        }
    }

    fn cycle_above(&self, start: &Name) -> Vec<Name> {
        let mut path = vec![start.clone()];
        loop {
            let parent = self.graph[self.by_name[&path[path.len() - 1]]].parent.clone();
            let seen = path.iter().position(|name| *name == parent);
            path.push(parent);
            if let Some(first) = seen {
                return path.split_off(first);
            }
        }
    }

    /// The node of that name.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.by_name.get(name).map(|&index| &self.graph[index])
    }

    /// All nodes, by name.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.by_name.values().map(|&index| &self.graph[index])
    }

    /// A node's children, by name.
    pub fn children(&self, name: &str) -> impl Iterator<Item = &Node> {
        let children =
            self.by_name.get(name).into_iter().flat_map(|&index| self.graph.neighbors(index));
        children.map(|child| &self.graph[child])
    }

    /// That node, its parent, and so on up to the cloud.
    pub fn upward(&self, name: &str) -> impl Iterator<Item = &Node> {
        let parent = |node: &&Node| self.node(&node.parent).filter(|_| &*node.name != CLOUD);
        std::iter::successors(self.node(name), parent)
    }

    /// Whether the first node is the second or lies below it.
    pub fn is_within(&self, name: &str, top: &str) -> bool {
        self.upward(name).any(|node| &*node.name == top)
    }
}

/// A tree in which some nodes have other parents.
#[derive(Clone, Copy)]
pub(crate) struct Moved<'a> {
    pub(crate) topology: &'a Topology,
    /// Each moved node's new parent.
    pub(crate) moves: &'a BTreeMap<Name, Name>,
}

impl<'a> Moved<'a> {
    /// The tree as it is.
    pub(crate) fn planned(topology: &'a Topology) -> Self {
        static NONE: BTreeMap<Name, Name> = BTreeMap::new();
        Self { topology, moves: &NONE }
    }

    /// The nodes whose uplinks lead from that one to `top`.
    pub(crate) fn links(self, name: &'a Name, top: &'a str) -> impl Iterator<Item = &'a Node> {
        let below = self.upward(name).take_while(move |name| &***name != top && &***name != CLOUD);
        below.filter_map(move |name| self.topology.node(name))
    }

    /// The lowest node at or above all of those.
    pub(crate) fn lowest_above(
        self,
        names: impl IntoIterator<Item = &'a Name>,
    ) -> Option<&'a Name> {
        let mut names = names.into_iter();
        let mut top = names.next()?;
        for name in names {
            if &**top == CLOUD {
                break;
            }
            top = self.upward(top).find(|&above| self.upward(name).any(|own| own == above))?;
        }
        Some(top)
    }

    pub(crate) fn upward(self, name: &'a Name) -> impl Iterator<Item = &'a Name> {
        let parent = move |name: &&'a Name| {
            let node = self.topology.node(name).filter(|node| &*node.name != CLOUD)?;
            Some(self.moves.get(*name).unwrap_or(&node.parent))
        };
        std::iter::successors(Some(name), parent)
    }
}
