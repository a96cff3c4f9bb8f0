//! How the rules are doing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fogcep_model::rules::Rule;
use fogcep_model::{Name, Time};
use fogcep_plan::CLOUD;
use fogcep_planner::Placed;
use fogcep_proto::RuleReport;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Reports, lag_seconds};
use crate::core::Coordinator;

/// How far a rule's results can be trusted to be complete and prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleState {
    /// It hears all its inputs.
    Exact,
    /// It gives nothing until some node is back, or its patience runs out.
    Waiting,
    /// It goes on without some node, and will confirm or retract what it says meanwhile.
    Provisional,
    /// No input is reachable.
    Blind,
    /// It outgrew a limit, and was stopped.
    Overloaded,
    /// It was told to stop.
    Paused,
}

impl fmt::Display for RuleState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One rule, over all its copies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuleStatus {
    /// Its name.
    pub name: String,
    /// The worst state of any copy.
    pub state: RuleState,
    /// How many stages run it.
    pub copies: usize,
    /// The time before which its results are final.
    pub position: Option<String>,
    /// How far that trails its inputs' clock, their `LATE` included.
    pub lag_seconds: Option<f64>,
    /// The events that reached it.
    pub events: u64,
    /// Its final results.
    pub results: u64,
    /// Its provisional results that are not yet settled.
    pub unsettled: u64,
    /// How often an expression gave null for a division by zero or an overflow.
    pub faults: u64,
    /// About how much memory its state takes.
    pub memory_bytes: u64,
    /// The nodes that hold it up.
    pub waiting_for: Vec<String>,
    /// What is wrong, in words.
    pub problems: Vec<String>,
}

impl Coordinator {
    /// Every rule, each after those that it reads.
    pub fn rules(&self) -> Vec<RuleStatus> {
        let reports = &self.all_reports();
        let mut copies = BTreeMap::<&Name, Vec<Copy>>::new();
        for placed in &self.routing.plan.stages {
            let (home, scope) =
                (&*placed.stage.home, placed.stage.scope.as_deref().unwrap_or_default());
            for rule in &placed.stage.program.rules {
                let mut reported = reports.get(home).into_iter().flat_map(|report| &report.rules);
                let report = reported.find(|own| *own.rule == *rule.name && own.scope == scope);
                copies.entry(&rule.name).or_default().push(Copy { placed, report });
            }
        }
        let mut all: Vec<RuleStatus> = Vec::new();
        for rule in &self.rulebook.program.rules {
            let copies = &copies.remove(&rule.name).unwrap_or_default();
            let origins = copies.iter().flat_map(|copy| copy.placed.origins.iter());
            let origins = origins.map(|name| &**name).collect();
            let reads = &self.rulebook.program.dependencies(rule);
            let upstream = all.iter().filter(|other| contains(reads, &other.name)).collect();
            let findings =
                Findings { cloud: self, reports, rule, reads, copies, origins, upstream };
            all.push(findings.status());
        }
        all
    }
}

/// One stage's copy of a rule, and what its home last said about it.
struct Copy<'a> {
    placed: &'a Placed,
    report: Option<&'a RuleReport>,
}

/// All that is known of one rule.
struct Findings<'a> {
    cloud: &'a Coordinator,
    reports: &'a Reports<'a>,
    rule: &'a Rule,
    /// The streams and rules that it depends on, and how those rules are doing.
    reads: &'a [Name],
    upstream: Vec<&'a RuleStatus>,
    copies: &'a [Copy<'a>],
    origins: BTreeSet<&'a str>,
}

impl Findings<'_> {
    fn status(&self) -> RuleStatus {
        let waiting_for = self.waiting_for();
        let (state, why) = self.state(&waiting_for).unzip();
        let position = self.reported().map(|report| report.position).min();
        let time = position.map(Time::from_micros).filter(|time| time.is_finite());
        let total = |count: fn(&RuleReport) -> u64| self.reported().map(count).sum();
        RuleStatus {
            name: self.rule.name.to_string(),
            state: state.unwrap_or(RuleState::Exact),
            copies: self.copies.len(),
            position: time.map(|time| time.to_string()),
            lag_seconds: lag_seconds(position, self.clock()),
            events: total(|report| report.events),
            results: total(|report| report.results),
            unsettled: total(|report| report.unsettled),
            faults: total(|report| report.faults),
            memory_bytes: total(|report| report.memory_bytes),
            waiting_for: waiting_for.into_iter().map(String::from).collect(),
            problems: why.into_iter().chain(self.losses()).collect(),
        }
    }

    /// Its state and the reason, unless it is exact.
    fn state(&self, waiting_for: &BTreeSet<&str>) -> Option<(RuleState, String)> {
        use RuleState::{Blind, Overloaded, Paused, Provisional, Waiting};
        let Self { cloud, rule, origins, .. } = self;
        let whom = listed(waiting_for);
        let is_lost_home = |node: &&str| {
            !self.is_up(node) && self.copies.iter().any(|copy| *copy.placed.stage.home == **node)
        };
        let needs_events = self.copies.iter().all(|copy| !copy.placed.roots.is_empty());
        let is_provisional = self.live().any(|report| report.provisional || report.unsettled > 0);
        Some(if cloud.rulebook.paused.contains(&rule.name) {
            (Paused, "it is paused, and will catch up when it is resumed".into())
        } else if cloud.restoration.held_until.is_some() && rule.at.is_none() {
            (Waiting, "after a restore, it waits for the nodes to return".into())
        } else if let Some(cause) = self.reported().find_map(|report| report.overloaded.as_ref()) {
            (Overloaded, format!("it was stopped: {cause}; change the rule to start it again"))
        } else if needs_events && origins.is_empty() {
            (Blind, "no node takes in its streams".into())
        } else if needs_events && !origins.iter().any(|node| self.is_up(node)) {
            (Blind, format!("none of its inputs can be reached: {}", listed(origins)))
        } else if is_provisional && whom.is_empty() {
            (Provisional, "its results are provisional until it has caught up".into())
        } else if is_provisional {
            (Provisional, format!("its results are provisional without {whom}"))
        } else if !whom.is_empty() && waiting_for.iter().all(is_lost_home) {
            (Waiting, format!("it is out of reach on {whom}; its results from there come later"))
        } else if !whom.is_empty() {
            (Waiting, format!("it waits for {whom}"))
        } else {
            let other = self.upstream.iter().find(|it| matches!(it.state, Paused | Overloaded))?;
            (Waiting, format!("it waits for the {} rule `{}`", other.state, other.name))
        })
    }

    fn waiting_for(&self) -> BTreeSet<&str> {
        let stands_still = |node: &&str| {
            self.is_up(node) && self.reports.get(node).is_some_and(|report| report.stands_still)
        };
        let absent = self.live().flat_map(|report| &report.absent);
        let absent = absent.chain(self.upstream.iter().flat_map(|other| &other.waiting_for));
        let homes = self.copies.iter().map(|copy| &*copy.placed.stage.home);
        let unreachable = homes.filter(|home| !self.is_up(home));
        // The cloud is always there, and holds a rule up only as an origin that stands still.
        let away = absent.map(String::as_str).chain(unreachable).filter(|node| *node != CLOUD);
        away.chain(self.origins.iter().copied().filter(stands_still)).collect()
    }

    /// Its gaps, and whatever costs its streams events, in words.
    fn losses(&self) -> Vec<String> {
        let gaps = BTreeSet::from_iter(self.reported().flat_map(|report| &report.gaps));
        let mut losses = Vec::from_iter(gaps.into_iter().map(|gap| format!("it is missing {gap}")));
        for node in self.origins.iter().filter(|node| self.is_up(node)) {
            let streams = self.reports.get(node).into_iter().flat_map(|report| &report.streams);
            let read = streams.filter(|own| contains(self.reads, &own.stream));
            let problems = read.flat_map(|stream| &stream.problems);
            losses.extend(problems.map(|problem| format!("at {node}, {problem}")));
        }
        losses
    }

    /// That of its foremost origin.
    fn clock(&self) -> Option<i64> {
        let clock = |node: &&str| match self.cloud.roster.nodes.get(*node) {
            Some(entry) if entry.events_clock => {
                self.reports.get(node)?.streams.iter().map(|stream| stream.progress).max()
            }
            _ => Some(self.cloud.time().micros()),
        };
        self.origins.iter().filter_map(clock).max()
    }

    fn reported(&self) -> impl Iterator<Item = &RuleReport> {
        self.copies.iter().filter_map(|copy| copy.report)
    }

    /// The reports of the homes that can be reached.
    fn live(&self) -> impl Iterator<Item = &RuleReport> {
        let live = self.copies.iter().filter(|copy| self.is_up(&copy.placed.stage.home));
        live.filter_map(|copy| copy.report)
    }

    fn is_up(&self, node: &str) -> bool {
        self.cloud.node.member(node).is_some()
    }
}

fn contains(names: &[Name], name: &str) -> bool {
    names.iter().any(|own| &**own == name)
}

fn listed(nodes: &BTreeSet<&str>) -> String {
    Vec::from_iter(nodes.iter().copied()).join(", ")
}
