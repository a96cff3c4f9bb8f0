//! What must be remembered about each stage from one plan to the next: its incarnation, its start
//! and its home.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::rules::{At, Program};
use fogcep_model::{Duration, Name, Time};
use fogcep_node_core::{Elsewhere, Node, StageId};
use fogcep_plan::{CLOUD, DiskId};
use fogcep_planner::{Placed, Plan, Topology};
use fogcep_proto::{catalog, message};
use fogcep_store::{Error, Journal};

use crate::core::membership::Membership;

const NOTE: &str = "catalog/stages";

#[derive(Clone, Default, PartialEq)]
pub(in crate::core) struct StageTable {
    stages: BTreeMap<Name, StageRecord>,
    homes: Vec<LabelHome>,
    /// The former stages of rules whose `AT` clause has changed.
    superseded: BTreeMap<Name, Superseded>,
    last_incarnation: u64,
}

#[derive(Clone, PartialEq)]
pub(super) struct StageRecord {
    /// The stage's first rule, and that rule's `AT` clause.
    rule: Name,
    at: Option<At>,
    /// A stage gets a new incarnation whenever it must start without state.
    pub(super) incarnation: u64,
    pub(super) start: Time,
    home: Home,
    /// Until a stage has an input, it is not known by which clock it should start.
    has_had_input: bool,
    /// The former home, whose state the stage could not take over.
    predecessor: Option<Name>,
}

/// A node and its disk. A node that comes back with another disk has lost its stages.
#[derive(Clone, PartialEq)]
struct Home {
    node: Name,
    disk: DiskId,
}

/// Where the `AT EACH label` stages of one label value run.
#[derive(Clone, PartialEq)]
struct LabelHome {
    label: Name,
    value: Name,
    home: Home,
    /// The nodes that carried the value when the stages were last planned.
    carriers: BTreeSet<Name>,
}

#[derive(Clone, PartialEq)]
struct Superseded {
    rule: Name,
    /// The start of the stages that took over.
    end: Time,
}

message! {
    StageTable as catalog::StageTable { stages, homes, superseded, last_incarnation }
    StageRecord as catalog::StageRecord {
        rule, at, incarnation, start, home, has_had_input, predecessor
    }
    Home as catalog::Home { node, disk }
    LabelHome as catalog::LabelHome { label, value, home, carriers }
    Superseded as catalog::Superseded { rule, end }
}

/// The stages of the last plan, by their rule and its `AT` clause.
type FormerStages<'a> =
    BTreeMap<&'a Name, BTreeMap<&'a Option<At>, Vec<(&'a Name, &'a StageRecord)>>>;

fn home_of(node: &Name, topology: &Topology) -> Option<Home> {
    Some(Home { node: node.clone(), disk: topology.node(node)?.disk })
}

/// The nodes whose `label` has this `value`.
fn carriers_of(label: &str, value: &str, tree: &Topology) -> BTreeSet<Name> {
    let nodes = tree.nodes().filter(|it| it.labels.get(label).is_some_and(|own| own == value));
    nodes.map(|node| node.name.clone()).collect()
}

impl StageTable {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        Ok(journal.read_note(NOTE)?.pop().unwrap_or_default())
    }

    pub(super) fn save(&self, journal: &mut Journal) {
        journal.put_note(NOTE, self);
    }

    pub(super) fn last_incarnation(&self) -> u64 {
        self.last_incarnation
    }

    /// Gives new stages incarnations above `floor`, so that none repeats one from after a backup.
    pub(super) fn skip_incarnations(&mut self, floor: u64) {
        self.last_incarnation = self.last_incarnation.max(floor);
    }

    /// The record of a stage of the current plan.
    pub(super) fn record(&self, stage: &str) -> &StageRecord {
        &self.stages[stage]
    }

    /// The first rule of each stage of the current plan.
    pub(super) fn rules(&self) -> BTreeSet<&Name> {
        self.stages.values().map(|record| &record.rule).collect()
    }

    /// A gateway that a backup does not know has had events already, and its keys need them.
    pub(super) fn start_homes_with_their_rules(&self, plan: &Plan, starts: &mut [Time]) {
        for (Placed { stage, .. }, start) in plan.stages.iter().zip(starts) {
            let in_cloud =
                self.stages.get(&stage.program.rules[0].name).filter(|_| stage.is_at_home());
            *start = in_cloud.map_or(*start, |record| record.start);
        }
    }

    /// The former home of a stage that had to start afresh, and the time of that start.
    pub(super) fn predecessor(&self, stage: &str) -> Option<(&Name, Time)> {
        let record = self.stages.get(stage)?;
        Some((record.predecessor.as_ref()?, record.start))
    }

    /// Whether this incarnation of a stage is in the current plan.
    pub(in crate::core) fn is_current(&self, (name, incarnation): &StageId) -> bool {
        self.stages.get(name).is_some_and(|record| record.incarnation == *incarnation)
    }

    /// The homes of label values that can stay: the node still has its disk, and every new carrier
    /// of the value lies below it.
    pub(super) fn label_homes(&self, topology: &Topology) -> BTreeMap<(Name, Name), Name> {
        let staying = self.homes.iter().filter(|LabelHome { label, value, home, carriers }| {
            let current = carriers_of(label, value, topology);
            home_of(&home.node, topology).as_ref() == Some(home)
                && current.difference(carriers).all(|node| topology.is_within(node, &home.node))
        });
        staying.map(|it| ((it.label.clone(), it.value.clone()), it.home.node.clone())).collect()
    }

    /// Records the plan's new stages, and forgets those that the plan lacks. `starts` has an entry
    /// for each stage of the plan.
    pub(super) fn update(&mut self, plan: &Plan, starts: &[Time], journal: &mut Journal) {
        let (before, tree) = (self.clone(), &plan.topology);
        let home = |node| home_of(node, tree).expect("homes are nodes of the plan's tree");
        let homes = plan.homes.labels.iter().map(|((label, value), node)| {
            let carriers = carriers_of(label, value, tree);
            LabelHome { label: label.clone(), value: value.clone(), home: home(node), carriers }
        });
        self.homes = homes.collect();
        self.stages.clear();
        let mut by_clause = FormerStages::new();
        for (name, old) in &before.stages {
            by_clause.entry(&old.rule).or_default().entry(&old.at).or_default().push((name, old));
        }
        for (placed @ Placed { stage, .. }, &start) in plan.stages.iter().zip(starts) {
            let home = home(&stage.home);
            let kept = before.stages.get(&stage.name).filter(|old| {
                let lacks_start = !old.has_had_input && placed.has_input();
                old.home == home && old.at.as_ref() == placed.at() && !lacks_start
            });
            let record = kept
                .cloned()
                .unwrap_or_else(|| self.incarnate(placed, home, start, (&before, &by_clause)));
            self.stages.insert(stage.name.clone(), record);
        }
        let rules: BTreeSet<_> = self.stages.values().map(|record| &record.rule).collect();
        self.superseded
            .retain(|name, it| rules.contains(&it.rule) && !self.stages.contains_key(name));
        if *self != before {
            self.save(journal);
        }
    }

    /// The record of a stage that starts without state.
    fn incarnate(
        &mut self,
        placed: &Placed,
        home: Home,
        start: Time,
        (before, by_clause): (&Self, &FormerStages),
    ) -> StageRecord {
        let (rule, at) = (placed.stage.program.rules[0].name.clone(), placed.at().cloned());
        let has_had_input = placed.has_input();
        let start = if has_had_input { start } else { Time::MIN };
        let mut former = before.stages.get(&placed.stage.name);
        let others =
            by_clause.get(&rule).into_iter().flatten().filter(|(clause, _)| ***clause != at);
        for &(name, old) in others.flat_map(|(_, stages)| stages) {
            self.superseded.insert(name.clone(), Superseded { rule: rule.clone(), end: start });
            former.get_or_insert(old);
        }
        let had_state = former
            .filter(|old| old.has_had_input && (old.start < start || old.predecessor.is_some()));
        let predecessor = had_state.map(|old| old.home.node.clone());
        self.last_incarnation += 1;
        let incarnation = self.last_incarnation;
        StageRecord { rule, at, incarnation, start, home, has_had_input, predecessor }
    }

    /// What the root must know to copy the results of the stages that other nodes run.
    pub(super) fn elsewhere(&self, membership: &Membership, plan: &Plan) -> Elsewhere {
        let mut tasks = BTreeMap::<_, BTreeSet<_>>::new();
        for Placed { stage, .. } in plan.stages.iter().filter(|it| &*it.stage.home != CLOUD) {
            let own = stage.program.rules.iter().map(|it| (stage.name.clone(), it.name.clone()));
            tasks.entry(stage.home.clone()).or_default().extend(own);
        }
        let nodes = membership.nodes().iter();
        let homes = nodes.filter(|(name, record)| record.has_result_log && &***name != CLOUD);
        let stages = self.stages.iter();
        let stages = stages.filter(|(_, it)| &*it.home.node != CLOUD || it.predecessor.is_some());
        let running = stages.clone().map(|(name, it)| (name.clone(), (it.incarnation, it.start)));
        let ended = self.superseded.iter().map(|(name, it)| (name.clone(), (0, it.end)));
        Elsewhere {
            homes: homes.map(|(name, record)| (name.clone(), record.disk)).collect(),
            stages: running.chain(ended).collect(),
            home_of: stages
                .map(|(name, record)| (name.clone(), record.home.node.clone()))
                .collect(),
            tasks,
        }
    }
}

/// Where each stage of the plan would start if it were new: `since` before the watermark of its
/// inputs, as far as the coordinator knows that watermark.
pub(super) fn starts(
    plan: &Plan,
    since: Duration,
    program: &Program,
    membership: &Membership,
    root: &Node,
) -> Vec<Time> {
    let now = root.clock().time_or_steady();
    let first_event = root.clock().bounds().first_event;
    let watermark = |origin: &Name, stream: &Name| {
        let record = membership.nodes().get(origin).filter(|it| it.takes.contains(stream))?;
        if !record.events_clock {
            return Some(now - program.stream(stream)?.intake()?.late);
        }
        let report = membership.reports.of(origin, root)?;
        let reported = report.streams.iter().find(|own| *own.stream == **stream)?;
        Some(Time::from_micros(reported.watermark)).filter(|watermark| watermark.is_finite())
    };
    let start = |Placed { stage, origins, roots, .. }: &Placed| {
        let inputs =
            origins.iter().flat_map(|node| roots.iter().filter_map(|it| watermark(node, it)));
        let start = if origins.is_empty() {
            now - stage.program.longest_late()
        } else {
            inputs.min().unwrap_or(Time::MIN)
        };
        (start - since).max(first_event)
    };
    // Stages with the same inputs start together, so each set of inputs is looked at only once.
    let mut known = BTreeMap::new();
    let starts = plan.stages.iter().map(|placed| {
        let inputs = (&placed.stage.scope, placed.at(), &placed.roots);
        *known.entry(inputs).or_insert_with(|| start(placed))
    });
    starts.collect()
}
