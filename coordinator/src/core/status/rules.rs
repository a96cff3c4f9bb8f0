//! How the rules are doing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fogcep_model::{Name, Time};
use fogcep_node_core::HomeCounts;
use fogcep_plan::CLOUD;
use fogcep_planner::Placed;
use fogcep_proto::{Report, RuleReport};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{lag_seconds, time_text};
use crate::core::catalog::Catalog;
use crate::core::membership::Fleet;
use crate::core::scheduler::Scheduler;

/// How far a rule's results can be trusted to be complete and prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleState {
    /// The rule hears all its inputs.
    Exact,
    /// Late events have come, and some keys' results may be about to change.
    Correcting,
    /// The rule gives nothing until some node is back, or its patience runs out.
    Waiting,
    /// The rule goes on without some node, and will later confirm or retract its results.
    Provisional,
    /// No input is reachable.
    Blind,
    /// The rule outgrew a limit, and was stopped.
    Overloaded,
    /// An operator has paused the rule.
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
    /// The rule's name.
    pub name: String,
    /// The worst state of any copy.
    pub state: RuleState,
    /// How many stages run the rule.
    pub copies: usize,
    /// The time before which its results are final.
    pub position: Option<String>,
    /// How far the position trails the inputs' clock, their `LATE` included. For a rule that waits for
    /// nothing, how far it did when it last moved.
    pub lag_seconds: Option<f64>,
    /// When the newest report on any copy was made.
    #[serde(default)]
    pub reported: Option<String>,
    /// The events that reached the rule.
    pub events: u64,
    /// How many final results the rule gave.
    pub results: u64,
    /// How many of its provisional results are not yet settled.
    pub unsettled: u64,
    /// How many keys wait for their results to be corrected.
    #[serde(default)]
    pub correcting: u64,
    /// How many keys run on their own clocks, because their newest event came late.
    #[serde(default)]
    pub own_clocks: u64,
    /// How many of its keys have left their homes, and are decided in the cloud.
    #[serde(default)]
    pub moved_keys: u64,
    /// How often an expression gave null for a division by zero or an overflow.
    pub faults: u64,
    /// About how much memory its state takes.
    pub memory_bytes: u64,
    /// The nodes that hold the rule up.
    pub waiting_for: Vec<String>,
    /// What is wrong, in words.
    pub problems: Vec<String>,
}

impl RuleStatus {
    pub(in crate::core) fn all(
        catalog: &Catalog,
        fleet: &Fleet,
        scheduler: &Scheduler,
        now: Time,
    ) -> Vec<Self> {
        let mut copies = BTreeMap::<&Name, Vec<RuleCopy>>::new();
        for placed in &scheduler.routing.plan().stages {
            let (home, scope) =
                (&*placed.stage.home, placed.stage.scope.as_deref().unwrap_or_default());
            for rule in &placed.stage.program.rules {
                let mut reported =
                    report_of(home, fleet).into_iter().flat_map(|report| &report.rules);
                let report = reported.find(|own| *own.rule == *rule.name && own.scope == scope);
                copies.entry(&rule.name).or_default().push(RuleCopy { placed, report });
            }
        }
        let mut all = Vec::<Self>::new();
        for rule in &catalog.program().rules {
            let copies = &copies.remove(&rule.name).unwrap_or_default();
            let origins = copies.iter().flat_map(|copy| copy.placed.origins.iter());
            let origins = origins.map(|name| &**name).collect();
            let reads = &catalog.program().dependencies(rule);
            let upstream = all.iter().filter(|other| contains(reads, &other.name)).collect();
            let is_paused = catalog.is_paused(&rule.name);
            let awaits_restore = scheduler.restore.is_waiting() && rule.at.is_none();
            let homes = scheduler.homes.counts(&rule.name);
            let facts = RuleFacts {
                fleet,
                is_paused,
                awaits_restore,
                reads,
                upstream,
                copies,
                origins,
                homes,
            };
            all.push(facts.status(&rule.name, now));
        }
        all
    }
}

/// One stage's copy of a rule, and what its home last said about it.
struct RuleCopy<'a> {
    placed: &'a Placed,
    report: Option<&'a RuleReport>,
}

/// All that is known of one rule.
struct RuleFacts<'a> {
    fleet: &'a Fleet<'a>,
    is_paused: bool,
    awaits_restore: bool,
    /// The streams and rules that the rule depends on, and how those rules are doing.
    reads: &'a [Name],
    upstream: Vec<&'a RuleStatus>,
    copies: &'a [RuleCopy<'a>],
    origins: BTreeSet<&'a str>,
    homes: Option<HomeCounts>,
}

impl RuleFacts<'_> {
    fn status(&self, name: &str, now: Time) -> RuleStatus {
        let waiting_for = self.waiting_for();
        let (state, why) = self.state(&waiting_for).unzip();
        let position = self.reported().map(|report| report.position).min();
        let homes =
            self.copies.iter().filter_map(|it| report_of(&it.placed.stage.home, self.fleet));
        let total = |count: fn(&RuleReport) -> u64| self.reported().map(count).sum();
        RuleStatus {
            name: name.into(),
            state: state.unwrap_or(RuleState::Exact),
            copies: self.copies.len(),
            position: time_text(position),
            lag_seconds: self.lag_seconds(state, now),
            reported: time_text(homes.filter_map(|report| report.clock).max()),
            events: self.events(),
            results: self
                .homes
                .as_ref()
                .map_or_else(|| total(|report| report.results), |own| own.results),
            moved_keys: self.homes.as_ref().map_or(0, |own| own.moved_keys),
            unsettled: total(|report| report.unsettled),
            correcting: total(|report| report.correcting),
            own_clocks: total(|report| report.own_clocks),
            faults: total(|report| report.faults),
            memory_bytes: total(|report| report.memory_bytes),
            waiting_for: waiting_for.into_iter().map(String::from).collect(),
            problems: why.into_iter().chain(self.losses()).collect(),
        }
    }

    /// The cloud may read events that the homes have had too.
    fn events(&self) -> u64 {
        let count = |is_at_home: bool| {
            let copies =
                self.copies.iter().filter(|copy| copy.placed.stage.is_at_home() == is_at_home);
            copies.filter_map(|copy| Some(copy.report?.events)).sum::<u64>()
        };
        let is_read = |copy: &RuleCopy| {
            copy.placed.stage.scope.is_none()
                && copy.placed.origins.iter().any(|node| &**node != CLOUD)
        };
        if self.copies.iter().any(is_read) {
            count(true).max(count(false))
        } else {
            count(true) + count(false)
        }
    }

    /// The rule's state and the reason for it, unless the rule is exact.
    fn state(&self, waiting_for: &BTreeSet<&str>) -> Option<(RuleState, String)> {
        use RuleState::{Blind, Correcting, Overloaded, Paused, Provisional, Waiting};
        let (origins, whom) = (&self.origins, listed(waiting_for));
        let is_lost_home = |node: &&str| {
            !self.is_up(node) && self.copies.iter().any(|copy| *copy.placed.stage.home == **node)
        };
        let needs_events = self.copies.iter().all(|copy| !copy.placed.roots.is_empty());
        let is_provisional = self.live().any(|report| report.provisional || report.unsettled > 0);
        let upstream =
            |states: &[RuleState]| self.upstream.iter().find(|it| states.contains(&it.state));
        Some(if self.is_paused {
            (Paused, "it is paused, and will catch up when it is resumed".into())
        } else if self.awaits_restore {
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
        } else if self.homes.is_some()
            && !whom.is_empty()
            && self.live().all(|report| report.absent.is_empty())
        {
            (Waiting, format!("only the results of {whom} wait; those of other sites go on"))
        } else if !whom.is_empty() && waiting_for.iter().all(is_lost_home) {
            (Waiting, format!("it is out of reach on {whom}; its results from there come later"))
        } else if !whom.is_empty() {
            (Waiting, format!("it waits for {whom}"))
        } else if let Some(other) = upstream(&[Paused, Overloaded]) {
            (Waiting, format!("it waits for the {} rule `{}`", other.state, other.name))
        } else if self.live().any(|report| report.correcting > 0) {
            (Correcting, "late events have come, and their keys wait to be corrected".into())
        } else {
            let other = upstream(&[Correcting])?;
            (Correcting, format!("it reads `{}`, which is being corrected", other.name))
        })
    }

    fn waiting_for(&self) -> BTreeSet<&str> {
        let stands_still = |node: &&str| {
            self.is_up(node)
                && report_of(node, self.fleet).is_some_and(|report| report.stands_still)
        };
        let absent = self.live().flat_map(|report| &report.absent);
        let absent = absent.chain(self.upstream.iter().flat_map(|other| &other.waiting_for));
        let homes = self.copies.iter().map(|copy| &*copy.placed.stage.home);
        let unreachable = homes.filter(|home| !self.is_up(home));
        // The cloud is always there, and holds a rule up only as an origin that stands still.
        let away = absent.map(String::as_str).chain(unreachable).filter(|node| *node != CLOUD);
        away.chain(self.origins.iter().copied().filter(stands_still)).collect()
    }

    /// The rule's gaps, and whatever makes its streams lose events, in words.
    fn losses(&self) -> Vec<String> {
        let gaps = BTreeSet::from_iter(self.reported().flat_map(|report| &report.gaps));
        let mut losses = Vec::from_iter(gaps.into_iter().map(|gap| format!("it is missing {gap}")));
        for node in self.origins.iter().filter(|node| self.is_up(node)) {
            let streams =
                report_of(node, self.fleet).into_iter().flat_map(|report| &report.streams);
            let read = streams.filter(|own| contains(self.reads, &own.stream));
            let problems = read.flat_map(|stream| &stream.problems);
            losses.extend(problems.map(|problem| format!("at {node}, {problem}")));
        }
        losses
    }

    /// The lag of the copy that is furthest behind.
    fn lag_seconds(&self, state: Option<RuleState>, now: Time) -> Option<f64> {
        let is_replay = |node: &&str| self.fleet.get(node).is_some_and(|it| it.record.events_clock);
        let may_rest = state.is_none_or(|state| state == RuleState::Correcting)
            && !self.origins.iter().any(is_replay);
        // A home that is away holds up no other.
        let counts = |copy: &&RuleCopy| {
            !copy.placed.stage.is_at_home() || self.is_up(&copy.placed.stage.home)
        };
        let copies =
            self.copies.iter().filter(counts).filter_map(|copy| copy.report).map(|report| {
                (report.position, report.as_of.filter(|_| may_rest).unwrap_or(now.micros()))
            });
        let (position, as_of) =
            copies.max_by_key(|&(position, as_of)| i128::from(as_of) - i128::from(position))?;
        lag_seconds(Some(position), self.clock(Time::from_micros(as_of)))
    }

    /// The clock of the origin that is furthest ahead.
    fn clock(&self, now: Time) -> Option<i64> {
        let clock = |name: &&str| match self.fleet.get(name) {
            Some(node) if node.record.events_clock => node.watermarks().max(),
            _ => Some(now.micros()),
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
        self.fleet.get(node).is_some_and(|node| node.member.is_some())
    }
}

fn report_of<'a>(node: &str, fleet: &'a Fleet) -> Option<&'a Report> {
    fleet.get(node)?.report.as_deref()
}

fn contains(names: &[Name], name: &str) -> bool {
    names.iter().any(|own| &**own == name)
}

fn listed(nodes: &BTreeSet<&str>) -> String {
    Vec::from_iter(nodes.iter().copied()).join(", ")
}
