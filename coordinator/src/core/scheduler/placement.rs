//! Where a rule runs, and what would follow from a node's loss.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use fogcep_model::rules::At;
use fogcep_planner::{Node, Placed};
use serde::Serialize;
use utoipa::ToSchema;

use super::routing::Routing;
use crate::core::membership::Membership;

/// A rule under the plan in force.
#[derive(Serialize, ToSchema)]
pub struct Placement {
    /// Each node that has a part in the rule, by name.
    pub shares: Vec<Share>,
    /// Why the rule is placed so, in words.
    pub reasons: Vec<String>,
}

/// What one node does for a rule, in words.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Share {
    /// The node's name.
    pub node: String,
    /// What the node runs.
    pub parts: Vec<String>,
    /// What the node's uplink carries.
    pub carries: Vec<String>,
}

/// What would follow from a node's loss.
#[derive(Serialize, ToSchema)]
pub(crate) struct Loss {
    /// The backup parent of each child that has one.
    #[schema(value_type = BTreeMap<String, String>)]
    moves: BTreeMap<Name, Name>,
    /// Whether the plan for those moves is already on the nodes.
    staged: bool,
    /// The nodes below the lost one that would be cut off.
    stranded: Vec<String>,
    /// The rules that would wait for the lost node or the stranded ones.
    #[schema(value_type = Vec<String>)]
    rules: BTreeSet<Name>,
}

impl Placement {
    pub(super) fn new(rule: &str, routing: &Routing) -> Option<Self> {
        let outline = routing.plan().outline(rule, routing.fallback())?;
        let shares = outline.nodes.into_iter().map(|(node, duty)| Share {
            node: node.to_string(),
            parts: duty.parts,
            carries: duty.sends,
        });
        Some(Self { shares: shares.collect(), reasons: outline.reasons })
    }
}

impl Loss {
    /// The fallbacks count as staged only if the plan `is_renewed` for the tree as it is.
    pub(super) fn new(
        lost: &str,
        membership: &Membership,
        routing: &Routing,
        is_renewed: bool,
    ) -> Option<Self> {
        membership.nodes().get(lost)?;
        let tree = membership.topology();
        let way_round = |child: &Node| {
            let is_elsewhere =
                |name: &&Name| tree.node(name).is_some() && !tree.is_within(name, lost);
            let backup = membership.nodes()[&child.name].uplinks.iter().find(is_elsewhere)?;
            Some((child.name.clone(), backup.clone()))
        };
        let staged = routing.fallbacks().iter().find(|own| own.lost.as_deref() == Some(lost));
        let staged = staged.filter(|_| is_renewed);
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
        let stages = routing.plan().stages.iter().filter(suffers);
        let rules = stages.flat_map(|placed| &placed.stage.program.rules);
        let others = tree.nodes().map(|node| node.name.to_string()).filter(|name| name != lost);
        Some(Self {
            staged: staged.is_some(),
            stranded: others.filter(|name| is_cut_off(name)).collect(),
            rules: rules.map(|rule| rule.name.clone()).collect(),
            moves,
        })
    }
}
