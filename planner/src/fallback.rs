//! Plans for the likely changes of the tree, made before they happen.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fogcep_model::{Duration, Name};
use fogcep_plan::{CLOUD, Flow};

use crate::choose::{self, Choice, Search};
use crate::cost::{CostModel, Estimate};

use crate::topology::Moved;
use crate::ways::Way;
use crate::{Node, Plan, Strategy};

/// How the cloud's stages go on once some nodes have moved to their backups.
///
/// Every flow is correct on any tree, so a fallback holds only the ways that should change.
#[derive(Clone, Debug)]
pub struct Fallback {
    /// The relay whose loss makes the nodes move, if that is the cause.
    pub lost: Option<Name>,
    /// The new parent of each node that moves.
    pub moves: BTreeMap<Name, Name>,
    /// The stages that change their way, by their position in the group.
    pub(crate) changes: Vec<(usize, Way, Estimate)>,
    periods: BTreeMap<Name, Duration>,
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
    /// Plans a fallback for the loss of each relay, and for each node's move to each of its backups.
    pub fn fallbacks(&self) -> Vec<Fallback> {
        let nodes = || self.topology.nodes().filter(|node| &*node.name != CLOUD);
        let losses = nodes().map(|relay| (Some(relay.name.clone()), self.scatter(relay)));
        let single_moves = nodes().flat_map(|node| {
            let backups =
                self.backups(node).filter(|backup| !self.topology.is_within(backup, &node.name));
            backups.map(|backup| (None, BTreeMap::from([(node.name.clone(), backup.clone())])))
        });
        let changes = losses.chain(single_moves).filter(|(_, moves)| !moves.is_empty());
        let narrow = self.narrow_streams();
        changes.map(|(lost, moves)| self.fallback(lost, moves, &narrow)).collect()
    }

    fn backups<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Name> {
        let exists = |backup: &&Name| self.topology.node(backup).is_some();
        node.backups.iter().filter(|&backup| *backup != node.parent).filter(exists)
    }

    /// Where a lost relay's children go: each to its first backup that still reaches the cloud.
    fn scatter(&self, relay: &Node) -> BTreeMap<Name, Name> {
        let mut moves = BTreeMap::new();
        // One child's backup may be another child, which has a way up only after its own move.
        loop {
            let tree = Moved { topology: &self.topology, moves: &moves };
            let way_up = |child| {
                self.backups(child)
                    .find(|backup| !tree.upward(backup).any(|above| *above == relay.name))
            };
            let children = self.topology.children(&relay.name);
            let stranded = children.filter(|child| !moves.contains_key(&child.name));
            let found: Vec<_> = stranded
                .filter_map(|child| Some((child.name.clone(), way_up(child)?.clone())))
                .collect();
            if found.is_empty() {
                return moves;
            }
            moves.extend(found);
        }
    }

    /// For each node, the *narrow* streams at or below it: those that one change could bring under one
    /// relay, or out from under it. Only their work can move to a relay or away from one.
    fn narrow_streams(&self) -> BTreeMap<&Name, BTreeSet<&Name>> {
        let (mut narrow, tree) =
            (BTreeMap::<_, BTreeSet<_>>::new(), Moved::planned(&self.topology));
        let is_free = self.strategy == Strategy::Auto;
        let group = self.global_group().filter(|_| is_free).map(|number| &self.groups[number]);
        for (stream, suppliers) in group.into_iter().flat_map(|group| &group.suppliers) {
            let top = |node| tree.links(node, CLOUD).last().map(|top| &top.name);
            if BTreeSet::from_iter(suppliers.iter().map(|own| top(&own.node))).len() <= 2 {
                let nodes = suppliers.iter().flat_map(|own| tree.links(&own.node, CLOUD));
                nodes.for_each(|node| _ = narrow.entry(&node.name).or_default().insert(stream));
            }
        }
        narrow
    }

    /// Plans again the stages that read a narrow stream which moves. The others keep their ways.
    fn fallback(
        &self,
        lost: Option<Name>,
        moves: BTreeMap<Name, Name>,
        narrow: &BTreeMap<&Name, BTreeSet<&Name>>,
    ) -> Fallback {
        let moving = moves.keys().filter_map(|node| narrow.get(node));
        let moving: BTreeSet<&Name> = moving.flatten().copied().collect();
        let mut fallback = Fallback { lost, moves, changes: Vec::new(), periods: BTreeMap::new() };
        let Some(number) = self.global_group().filter(|_| !moving.is_empty()) else {
            return fallback;
        };
        let (group, usual) = (&self.groups[number], &self.choices[number]);
        let streams_of = |member: usize| self.member(group, member).input.streams();
        let readers = |streams: &BTreeSet<&Name>| {
            let reads =
                |&member: &usize| streams_of(member).iter().any(|own| streams.contains(own));
            Vec::from_iter((0..group.stages.len()).filter(reads))
        };
        let free = readers(&moving);
        let members = readers(&free.iter().flat_map(|&member| streams_of(member)).collect());

        let model =
            CostModel::new(group, Moved { topology: &self.topology, moves: &fallback.moves });
        let options = |&member: &usize| match free.contains(&member) {
            true => {
                let is_alone = readers(&streams_of(member).iter().collect()).len() == 1;
                let program = &self.member(group, member).program;
                choose::options(&model, program, is_alone, Some(&usual.ways[member]))
            }
            // The search cannot change this stage, so it needs only the estimate.
            false => vec![(Way::new(), usual.estimates[member].clone())],
        };
        let search = Search::new(&model, members.iter().map(options).collect());
        let best = search.choice(&search.cheapest());
        for ((member, way), estimate) in members.into_iter().zip(best.ways).zip(best.estimates) {
            if free.contains(&member) && way != usual.ways[member] {
                fallback.changes.push((member, way, estimate));
            }
        }
        fallback.periods = best.periods;
        fallback
    }

    /// The number of the group of the rules without `AT`, and its choice under that fallback.
    pub(crate) fn choice_under(&self, fallback: &Fallback) -> Option<(usize, Choice)> {
        let number = self.global_group()?;
        let mut choice = self.choices[number].clone();
        for (member, way, estimate) in fallback.changes.iter().cloned() {
            (choice.ways[member], choice.estimates[member]) = (way, estimate);
        }
        for (stream, period) in &fallback.periods {
            choice.periods.entry(stream.clone()).or_insert(*period);
        }
        Some((number, choice))
    }

    /// The new input of each stage whose input changes under that fallback, by the stage's name.
    pub fn inputs_after(&self, fallback: &Fallback) -> BTreeMap<Name, Flow> {
        let changed = (!fallback.changes.is_empty()).then(|| self.choice_under(fallback)).flatten();
        let Some((number, choice)) = changed else { return BTreeMap::new() };
        let stages = self.groups[number].stages.iter().map(|&own| &self.stages[own].stage);
        let inputs = stages.zip(self.inputs_under(number, &choice));
        let others = inputs.filter(|(stage, input)| stage.input != *input);
        others.map(|(stage, input)| (stage.name.clone(), input)).collect()
    }

    pub(crate) fn tree_under<'a>(&'a self, fallback: Option<&'a Fallback>) -> Moved<'a> {
        let planned = Moved::planned(&self.topology);
        fallback.map_or(planned, |fallback| Moved { moves: &fallback.moves, ..planned })
    }

    /// For each node but the cloud, the cloud's child above it, as planned or under that fallback.
    pub fn routes(&self, fallback: Option<&Fallback>) -> BTreeMap<Name, Name> {
        let tree = self.tree_under(fallback);
        let route = |node: &Node| {
            Some((node.name.clone(), tree.links(&node.name, CLOUD).last()?.name.clone()))
        };
        self.topology.nodes().filter_map(route).collect()
    }
}
