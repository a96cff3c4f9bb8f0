//! The tree of nodes.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_language::Name;
use fogcep_plan::{CLOUD, DiskId, Takes};
use petgraph::stable_graph::{NodeIndex, StableDiGraph};
use petgraph::visit::{Dfs, Walker};

/// What the planner knows of a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Unique in the fleet.
    pub name: Name,
    /// Whom it dials. The cloud's is ignored.
    pub parent: Name,
    /// Its journal.
    pub disk: DiskId,
    /// The streams of which it is an origin.
    pub takes: Takes,
    /// For `AT EACH label`.
    pub labels: BTreeMap<String, String>,
    /// Whom else it would dial, in that order.
    pub backups: Vec<Name>,
}

impl Node {
    /// A relay of that name under that parent, with no labels or backups.
    pub fn new(name: &str, parent: &str) -> Self {
        let (labels, backups) = (BTreeMap::new(), Vec::new());
        Self {
            name: name.into(),
            parent: parent.into(),
            disk: DiskId(0),
            takes: Takes::NOTHING,
            labels,
            backups,
        }
    }
}

/// Why some nodes make no tree.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TopologyError {
    /// None is the cloud.
    #[error("no node is called `{CLOUD}`")]
    NoRoot,
    /// Two share a name.
    #[error("two nodes are called `{0}`")]
    Duplicate(Name),
    /// The node and its parent.
    #[error("the parent of `{0}` is `{1}`, and no node is called that")]
    UnknownParent(Name, Name),
    /// The names around it, the first one twice.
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
            Some((stray, _)) => Err(TopologyError::Cycle(topology.cycle_above(stray))),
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

    /// The lowest node at or above all of those.
    pub fn lowest_above<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> Name {
        let join = |top: Name, name: Name| {
            let common = self.upward(&top).find(|above| self.is_within(&name, &above.name));
            common.map_or(CLOUD.into(), |node| node.name.clone())
        };
        names.into_iter().cloned().reduce(join).unwrap_or(CLOUD.into())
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
    pub(crate) fn children(self, name: &str) -> Vec<&'a Name> {
        let stayed = self.topology.children(name).map(|child| &child.name);
        let came =
            self.moves.iter().filter(|(_, parent)| &***parent == name).map(|(child, _)| child);
        let mut children: Vec<_> =
            stayed.filter(|child| !self.moves.contains_key(*child)).chain(came).collect();
        children.sort();
        children
    }

    pub(crate) fn upward(self, name: &'a Name) -> impl Iterator<Item = &'a Name> {
        let parent = move |name: &&'a Name| {
            let node = self.topology.node(name).filter(|node| &*node.name != CLOUD)?;
            Some(self.moves.get(*name).unwrap_or(&node.parent))
        };
        std::iter::successors(Some(name), parent)
    }
}
