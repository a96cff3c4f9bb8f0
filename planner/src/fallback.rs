//! Plans for the likely changes of the tree, made before they happen.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fogcep_language::Name;
use fogcep_plan::{CLOUD, Flow, FlowId, versioned};

use crate::topology::Moved;
use crate::{Node, Placed, Plan};

/// The most that one node is sent of fallback flows. It fetches any other when it is named.
const STAGED_BYTES: usize = 256 << 10;

/// What the cloud's stages read once some nodes have moved to their backups. It is what
/// [`Plan::new`] would give on that tree.
#[derive(Clone, Debug)]
pub struct Fallback {
    /// The relay whose loss moves them, if that is the cause.
    pub lost: Option<Name>,
    /// Each one's new parent.
    pub moves: BTreeMap<Name, Name>,
    /// For each of [`Plan::at_cloud`], its input.
    pub inputs: Vec<Flow>,
    /// The sum of those stages' [costs](crate::Placed::cost).
    pub cost: usize,
    /// The nodes whose flows differ from the plan's.
    changed: BTreeSet<Name>,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moves: Vec<_> =
            self.moves.iter().map(|(node, parent)| format!("{node} on {parent}")).collect();
        match &self.lost {
            Some(relay) => write!(f, "{relay} lost ({})", moves.join(", ")),
            None => f.write_str(&moves.join(", ")),
        }
    }
}

impl Plan {
    /// One for each relay lost, and then one for each node on each of its backups.
    pub fn fallbacks(&self) -> Vec<Fallback> {
        let nodes = || self.topology.nodes().filter(|node| &*node.name != CLOUD);
        let losses = nodes().map(|relay| (Some(relay.name.clone()), self.scatter(relay)));
        let single_moves = nodes().flat_map(|node| {
            let backups =
                self.backups(node).filter(|backup| !self.topology.is_within(backup, &node.name));
            backups.map(|backup| (None, BTreeMap::from([(node.name.clone(), backup.clone())])))
        });
        let changes = losses.chain(single_moves).filter(|(_, moves)| !moves.is_empty());
        changes.map(|(lost, moves)| self.fallback(lost, moves)).collect()
    }

    fn backups<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Name> {
        node.backups
            .iter()
            .filter(|&backup| *backup != node.parent && self.topology.node(backup).is_some())
    }

    /// Where a lost relay's children go: each to its first backup that still reaches the cloud.
    fn scatter(&self, relay: &Node) -> BTreeMap<Name, Name> {
        let mut moves = BTreeMap::new();
        // One child's move can give another, whose backup it is, a way up.
        loop {
            let tree = Moved { topology: &self.topology, moves: &moves };
            let way_up = |child| {
                self.backups(child)
                    .find(|backup| !tree.upward(backup).any(|above| *above == relay.name))
            };
            let stranded = self
                .topology
                .children(&relay.name)
                .filter(|child| !moves.contains_key(&child.name));
            let found: Vec<_> = stranded
                .filter_map(|child| Some((child.name.clone(), way_up(child)?.clone())))
                .collect();
            if found.is_empty() {
                return moves;
            }
            moves.extend(found);
        }
    }

    fn fallback(&self, lost: Option<Name>, moves: BTreeMap<Name, Name>) -> Fallback {
        let tree = Moved { topology: &self.topology, moves: &moves };
        let old_parents = moves.keys().filter_map(|node| Some(&self.topology.node(node)?.parent));
        let changed: BTreeSet<&Name> =
            old_parents.chain(moves.values()).flat_map(|parent| tree.upward(parent)).collect();
        let replan = |placed: &Placed| match placed.stage.input {
            Flow::Clock => (Flow::Clock, 0),
            _ => placed.placer.replan(&placed.stage.home, tree, &changed),
        };
        let (inputs, costs): (Vec<_>, Vec<_>) = self.at_cloud().map(replan).unzip();
        let changed = changed.into_iter().cloned().collect();
        Fallback { lost, inputs, cost: costs.iter().sum(), changed, moves }
    }
}

impl Fallback {
    /// For each node, the flows that it would run under any of these fallbacks and does not run now,
    /// as many as fit its budget.
    pub fn staged(fallbacks: &[Self]) -> BTreeMap<Name, Vec<Flow>> {
        let mut shelves = BTreeMap::<Name, (BTreeMap<FlowId, Flow>, usize)>::new();
        for fallback in fallbacks {
            let mut pending: Vec<&Flow> = fallback.inputs.iter().collect();
            while let Some(flow) = pending.pop() {
                if let Flow::Remote(remote) = flow {
                    if !fallback.changed.contains(&remote.node) {
                        continue;
                    }
                    let (flows, used_bytes) = shelves.entry(remote.node.clone()).or_default();
                    if *used_bytes <= STAGED_BYTES && !flows.contains_key(&remote.id) {
                        *used_bytes += versioned::encode(&remote.flow).len();
                        flows.extend(
                            (*used_bytes <= STAGED_BYTES).then(|| (remote.id, remote.flow.clone())),
                        );
                    }
                }
                pending.extend(flow.inputs());
            }
        }
        shelves
            .into_iter()
            .map(|(node, (flows, _))| (node, flows.into_values().collect()))
            .collect()
    }
}
