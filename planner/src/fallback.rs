//! Plans for the likely changes of the tree, made before they happen.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fogcep_model::{Duration, Name};
use fogcep_plan::{CLOUD, Flow};

use crate::choose::{self, Search};
use crate::cost::{Load, Model};
use crate::group::Choice;
use crate::topology::Moved;
use crate::ways::Way;
use crate::{Node, Plan, Strategy};

/// How the cloud's stages go on once some nodes have moved to their backups.
///
/// Every flow is sound on any tree, so a fallback holds only what is better done otherwise there.
#[derive(Clone, Debug)]
pub struct Fallback {
    /// The relay whose loss moves them, if that is the cause.
    pub lost: Option<Name>,
    /// Each one's new parent.
    pub moves: BTreeMap<Name, Name>,
    /// The stages that change their way, by their place in the group.
    pub(crate) changes: Vec<(usize, Way, Load)>,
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
        let narrow = self.narrow_streams();
        changes.map(|(lost, moves)| self.fallback(lost, moves, &narrow)).collect()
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

    /// For each node, the streams at or below it that one change could bring under one relay, or
    /// out from under it. No other stream has a site below the cloud to gain or lose.
    fn narrow_streams(&self) -> BTreeMap<&Name, BTreeSet<&Name>> {
        let (mut narrow, tree) =
            (BTreeMap::<_, BTreeSet<_>>::new(), Moved::planned(&self.topology));
        let is_free = !matches!(self.strategy, Strategy::Central | Strategy::Filter);
        let group = self.global_group().filter(|_| is_free).map(|number| &self.groups[number]);
        for (stream, suppliers) in group.into_iter().flat_map(|group| &group.suppliers) {
            let tops = suppliers
                .iter()
                .map(|own| tree.links(&own.node, CLOUD).last().map(|top| &top.name));
            if tops.collect::<BTreeSet<_>>().len() <= 2 {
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
        let streams: BTreeSet<_> =
            moves.keys().filter_map(|node| narrow.get(node)).flatten().collect();
        let mut fallback = Fallback { lost, moves, changes: Vec::new(), periods: BTreeMap::new() };
        let Some(number) = self.global_group().filter(|_| !streams.is_empty()) else {
            return fallback;
        };
        let (group, usual) = (&self.groups[number], &self.choices[number]);
        let reads = |seat: usize, streams: &BTreeSet<&Name>| {
            self.stages[group.stages[seat]]
                .stage
                .input
                .streams()
                .iter()
                .any(|own| streams.contains(own))
        };
        let moving: BTreeSet<&Name> = streams.into_iter().copied().collect();
        let free = Vec::from_iter((0..group.stages.len()).filter(|&seat| reads(seat, &moving)));
        let touched = free
            .iter()
            .flat_map(|&seat| self.stages[group.stages[seat]].stage.input.streams())
            .collect();
        let seats = Vec::from_iter((0..group.stages.len()).filter(|&seat| reads(seat, &touched)));

        let model = Model::new(group, Moved { topology: &self.topology, moves: &fallback.moves });
        let options = |&seat: &usize| match free.contains(&seat) {
            true => {
                let stage = &self.stages[group.stages[seat]].stage;
                let own = stage.input.streams().iter().collect();
                let is_alone = seats.iter().filter(|&&other| reads(other, &own)).count() == 1;
                choose::options(&model, &stage.program, is_alone, Some(&usual.ways[seat]))
            }
            // The search has no use for a way that it cannot change.
            false => vec![(Way::new(), usual.loads[seat].clone())],
        };
        let best = Search::new(&model, seats.iter().map(options).collect()).best();
        let chosen = seats
            .iter()
            .zip(best.ways)
            .zip(best.loads)
            .map(|((&seat, way), load)| (seat, way, load));
        let changes = chosen
            .filter(|(seat, way, _)| free.contains(seat) && *way != usual.ways[*seat])
            .collect();
        (fallback.changes, fallback.periods) = (changes, best.periods);
        fallback
    }

    /// What the group of the rules without `AT` does under that fallback.
    pub(crate) fn choice_under(&self, fallback: &Fallback) -> Option<(usize, Choice)> {
        let number = self.global_group()?;
        let mut choice = self.choices[number].clone();
        for (seat, way, load) in fallback.changes.iter().cloned() {
            (choice.ways[seat], choice.loads[seat]) = (way, load);
        }
        for (stream, period) in &fallback.periods {
            choice.periods.entry(stream.clone()).or_insert(*period);
        }
        Some((number, choice))
    }

    /// The stages whose input is another under that fallback, by name, each with that input.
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
