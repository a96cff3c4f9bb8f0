//! What must be remembered about each stage between plans: its incarnation, start and home.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::rules::At;
use fogcep_model::{Name, Time};
use fogcep_node_core::{Elsewhere, StageId};
use fogcep_plan::{Assignment, CLOUD, DiskId, Flow, Gap};
use fogcep_planner::{Homes, Placed, Plan, Topology};
use fogcep_store::{Error, Journal};
use serde::{Deserialize, Serialize};

use super::roster::{Departure, Roster};

const NOTE: &str = "catalog/stages";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Register {
    stages: BTreeMap<Name, Record>,
    /// For a label's value: its home, and the nodes that carried it when last planned.
    homes: BTreeMap<(Name, Name), (Home, BTreeSet<Name>)>,
    /// Stages of rules whose `AT` clause changed, with the start of those that took over.
    superseded: BTreeMap<Name, (Name, Time)>,
    pub(super) last_incarnation: u64,
}

type Home = (Name, DiskId);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    /// Its first rule, and where that runs.
    rule: (Name, Option<At>),
    incarnation: u64,
    start: Time,
    home: Home,
    /// Until a stage has an input, nobody knows by which clock it should begin.
    has_had_input: bool,
    /// The home whose state it could not take over.
    predecessor: Option<Name>,
}

fn home_of(node: &Name, topology: &Topology) -> Option<Home> {
    Some((node.clone(), topology.node(node)?.disk))
}

fn carriers<'a>(
    (label, value): &'a (Name, Name),
    topology: &'a Topology,
) -> impl Iterator<Item = &'a Name> {
    let carries = |labels: &BTreeMap<String, String>| {
        labels.get(&**label).is_some_and(|own| **own == **value)
    };
    topology.nodes().filter(move |node| carries(&node.labels)).map(|node| &node.name)
}

impl Register {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        Ok(journal.note(NOTE)?.pop().unwrap_or_default())
    }

    pub(super) fn save(&self, journal: &mut Journal) {
        journal.set_note(NOTE, self);
    }

    /// The homes that still serve: not one that is gone, or that a newcomer does not lie below.
    pub(super) fn homes(&self, topology: &Topology) -> Homes {
        let serves = |(key, (home, known)): &(&(Name, Name), &(Home, BTreeSet<Name>))| {
            let mut newcomers = carriers(key, topology).filter(|node| !known.contains(*node));
            home_of(&home.0, topology).as_ref() == Some(home)
                && newcomers.all(|node| topology.is_within(node, &home.0))
        };
        self.homes
            .iter()
            .filter(serves)
            .map(|(key, ((node, _), _))| (key.clone(), node.clone()))
            .collect()
    }

    /// Enters the plan's new stages, each beginning where `start` says, and forgets those it lacks.
    pub(super) fn enter(
        &mut self,
        plan: &Plan,
        start: impl Fn(&Placed) -> Time,
        journal: &mut Journal,
    ) {
        let before = self.clone();
        let home =
            |node| home_of(node, &plan.topology).expect("homes are nodes of the plan's tree");
        let with_carriers = |key: &(Name, Name), node| {
            (home(node), carriers(key, &plan.topology).cloned().collect())
        };
        self.homes =
            plan.homes.iter().map(|(key, node)| (key.clone(), with_carriers(key, node))).collect();
        self.stages.clear();
        for placed in &plan.stages {
            let (home, has_had_input) = (home(&placed.stage.home), placed.has_input());
            let rule = (placed.stage.program.rules[0].name.clone(), placed.at().cloned());
            let record = match before.stages.get(&placed.stage.name) {
                Some(old)
                    if old.home == home
                        && old.rule.1 == rule.1
                        && (old.has_had_input || !has_had_input) =>
                {
                    old.clone()
                }
                old => {
                    self.last_incarnation += 1;
                    let start = if has_had_input { start(placed) } else { Time::MIN };
                    let elsewhere = before
                        .stages
                        .iter()
                        .filter(|(_, old)| old.rule.0 == rule.0 && old.rule.1 != rule.1);
                    let elsewhere: Vec<_> = elsewhere.collect();
                    self.superseded.extend(
                        elsewhere.iter().map(|&(name, _)| (name.clone(), (rule.0.clone(), start))),
                    );
                    let had_begun = old.or(elsewhere.first().map(|&(_, old)| old)).filter(|old| {
                        old.has_had_input && (old.start < start || old.predecessor.is_some())
                    });
                    let predecessor = had_begun.map(|old| old.home.0.clone());
                    Record {
                        rule,
                        incarnation: self.last_incarnation,
                        start,
                        home,
                        has_had_input,
                        predecessor,
                    }
                }
            };
            self.stages.insert(placed.stage.name.clone(), record);
        }
        let rules: BTreeSet<_> = self.stages.values().map(|record| &record.rule.0).collect();
        self.superseded
            .retain(|name, (rule, _)| rules.contains(rule) && !self.stages.contains_key(name));
        if *self != before {
            self.save(journal);
        }
    }

    /// Whether that incarnation of a stage is in the current plan.
    pub(super) fn is_current(&self, (name, incarnation): &StageId) -> bool {
        self.stages.get(name).is_some_and(|record| record.incarnation == *incarnation)
    }

    /// Where a stage of the current plan began.
    pub(super) fn start(&self, stage: &str) -> Time {
        self.stages[stage].start
    }

    /// The stage as its home is told to run it, reading `input`.
    pub(super) fn assignment(
        &self,
        placed: &Placed,
        input: &Flow,
        paused: &BTreeSet<Name>,
        roster: &Roster,
    ) -> Assignment {
        let (mut stage, record) = (placed.stage.clone(), &self.stages[&placed.stage.name]);
        stage.input = input.clone();
        let gap = |node: &Name, stream: &Name, until| Gap {
            node: node.clone(),
            stream: stream.clone(),
            from: Time::MIN,
            until,
            lacks: None,
        };
        let mut departed = Vec::new();
        for departure in
            roster.departures.iter().filter(|departure| concerns(departure, placed, record))
        {
            let streams = departure.streams.intersection(&placed.roots);
            departed.extend(streams.map(|stream| gap(&departure.node, stream, departure.time)));
        }
        // A stage that starts empty lacks its predecessor's state, and its readers the last results.
        let copies = stage.cover.streams().filter(|(_, all)| all[0].scope.is_some());
        let upstream =
            copies.flat_map(|(stream, all)| all.iter().map(|own| own.stored_name(stream)));
        for name in upstream.chain([stage.name.clone()]) {
            if let Some(Record { predecessor: Some(node), start, .. }) = self.stages.get(&name) {
                departed.push(gap(node, &name, start.next()));
            }
        }
        let paused = stage.program.rules.iter().any(|rule| paused.contains(&rule.name));
        Assignment { stage, incarnation: record.incarnation, start: record.start, paused, departed }
    }

    pub(super) fn elsewhere(&self, roster: &Roster, plan: &Plan) -> Elsewhere {
        let mut tasks = BTreeMap::<_, BTreeSet<_>>::new();
        for Placed { stage, .. } in plan.stages.iter().filter(|it| &*it.stage.home != CLOUD) {
            let own =
                stage.program.rules.iter().map(|rule| (stage.name.clone(), rule.name.clone()));
            tasks.entry(stage.home.clone()).or_default().extend(own);
        }
        let homes =
            roster.nodes.iter().filter(|(name, entry)| entry.has_ledger && &***name != CLOUD);
        let stages = self
            .stages
            .iter()
            .filter(|(_, record)| &*record.home.0 != CLOUD || record.predecessor.is_some());
        let running =
            stages.clone().map(|(name, record)| (name.clone(), (record.incarnation, record.start)));
        let ended = self.superseded.iter().map(|(name, &(_, end))| (name.clone(), (0, end)));
        Elsewhere {
            homes: homes.map(|(name, entry)| (name.clone(), entry.disk)).collect(),
            stages: running.chain(ended).collect(),
            home_of: stages.map(|(name, record)| (name.clone(), record.home.0.clone())).collect(),
            tasks,
        }
    }
}

fn concerns(departure: &Departure, placed: &Placed, record: &Record) -> bool {
    let scope = placed.stage.scope.as_deref();
    let was_in_scope = match placed.at() {
        None => !departure.labels_only,
        Some(At::EachNode) => !departure.labels_only && scope == Some(&departure.node),
        Some(At::EachLabel(label)) => departure.labels.get(&**label).map(String::as_str) == scope,
    };
    was_in_scope && departure.last_incarnation.is_none_or(|last| record.incarnation <= last)
}
