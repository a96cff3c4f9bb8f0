//! Where a rule runs, and what would follow from a node's loss.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use fogcep_model::rules::At;
use fogcep_planner::{Node, Placed};
use serde::Serialize;
use utoipa::ToSchema;

use super::Coordinator;

/// A rule under the plan in force.
#[derive(Serialize, ToSchema)]
pub struct Placement {
    /// Each node that has a part in it, by name.
    pub shares: Vec<Share>,
    /// Why it is placed so, in words.
    pub reasons: Vec<String>,
}

/// What one node does for a rule, in words.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Share {
    /// Which node.
    pub node: String,
    /// What it runs.
    pub parts: Vec<String>,
    /// What its uplink carries.
    pub carries: Vec<String>,
}

/// What would follow from a node's loss.
#[derive(Serialize, ToSchema)]
pub(crate) struct Loss {
    /// For each of its children that has a way round it, the backup.
    #[schema(value_type = BTreeMap<String, String>)]
    moves: BTreeMap<Name, Name>,
    /// Whether the plan for those moves is already on the nodes.
    staged: bool,
    /// The nodes below it that would be cut off.
    stranded: Vec<String>,
    /// The rules that would wait for it, or for those.
    #[schema(value_type = Vec<String>)]
    rules: BTreeSet<Name>,
}

impl Coordinator {
    /// None if there is no such rule.
    pub fn placement(&self, rule: &str) -> Option<Placement> {
        let outline = self.routing.plan.outline(rule, self.routing.fallback())?;
        let shares = outline.nodes.into_iter().map(|(node, duty)| Share {
            node: node.to_string(),
            parts: duty.parts,
            carries: duty.sends,
        });
        Some(Placement { shares: shares.collect(), reasons: outline.reasons })
    }

    /// None if there is no such node.
    pub(crate) fn loss(&self, lost: &str) -> Option<Loss> {
        self.roster.nodes.get(lost)?;
        let tree = self.roster.topology();
        let way_round = |child: &Node| {
            let is_elsewhere =
                |name: &&Name| tree.node(name).is_some() && !tree.is_within(name, lost);
            let backup = self.roster.nodes[&child.name].uplinks.iter().find(is_elsewhere)?;
            Some((child.name.clone(), backup.clone()))
        };
        let staged = self.routing.fallbacks.iter().find(|own| own.lost.as_deref() == Some(lost));
        let staged = staged.filter(|_| !self.agenda.awaits_renewal());
        let moves = match staged {
            Some(fallback) => fallback.moves.clone(),
            None => tree.children(lost).filter_map(way_round).collect(),
        };
        let is_cut_off = |name: &str| {
            let mut way = tree.upward(name).take_while(|node| !moves.contains_key(&node.name));
            way.any(|node| *node.name == *lost)
        };
        let suffers = |placed: &&Placed| {
            let mut needed = placed.origins.iter().chain([&placed.stage.home]);
            placed.at() != Some(&At::EachNode) && needed.any(|node| is_cut_off(node))
        };
        let stages = self.routing.plan.stages.iter().filter(suffers);
        let rules = stages.flat_map(|placed| &placed.stage.program.rules);
        let others = tree.nodes().map(|node| node.name.to_string()).filter(|name| name != lost);
        Some(Loss {
            staged: staged.is_some(),
            stranded: others.filter(|name| is_cut_off(name)).collect(),
            rules: rules.map(|rule| rule.name.clone()).collect(),
            moves,
        })
    }
}
