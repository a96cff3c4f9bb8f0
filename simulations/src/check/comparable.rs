//! Decides which results can be compared with a central run.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_formats::ResultRow;
use fogcep_model::columns::Origin;
use fogcep_model::rules::{Body, Program, Rule};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::CLOUD;

use super::central::{scopes, upstream};
use crate::fleet::Fleet;
use crate::spec::NodeSpec;

/// A node's clock may be this far off, so a new rule may begin this much later.
const CLOCK_TOLERANCE: Duration = Duration::from_seconds(60);

/// A central run has one set of rules and nodes from start to end, and a fleet may not.
pub(super) struct Comparable {
    /// For each rule, the time from which its results are compared.
    from: BTreeMap<Name, Time>,
    /// Copies of `AT` rules with a node that is out of reach at the end, by rule and scope.
    stranded: BTreeSet<(Name, Origin)>,
    pub(super) left_out: Vec<String>,
}

impl Comparable {
    pub(super) fn new(fleet: &Fleet, nodes: &[&NodeSpec]) -> Self {
        let (program, cloud) = (fleet.program(), fleet.node(CLOUD));
        let is_lost =
            |node: &&Origin| cloud.is_none_or(|cloud| cloud.links().member(node.name()).is_none());
        let mut this =
            Self { from: BTreeMap::new(), stranded: BTreeSet::new(), left_out: Vec::new() };
        let has_newcomers = fleet.cluster.hosts.iter().any(|host| host.is_newcomer);
        // A cycle through a table has no bounded reach, and its rules change together.
        for rule in &program.rules {
            let (from, why) = match applied(rule, fleet) {
                _ if has_newcomers && hangs_on_start(rule, &program) => {
                    (Time::MAX, "it runs by the clock, and a node joined late")
                }
                Some(at) => {
                    // A home that was cut off begins a new version when it hears of it.
                    let stages = nodes.iter().filter_map(|node| fleet.node(&node.name));
                    let at = stages
                        .filter_map(|node| node.stages().began(&rule.name))
                        .fold(at, Time::max);
                    let reach = full_reach(rule, &program).filter(|_| at < Time::MAX);
                    (
                        reach.map_or(Time::MAX, |reach| at + reach + CLOCK_TOLERANCE),
                        "it was applied",
                    )
                }
                None => (Time::MIN, ""),
            };
            this.from.insert(rule.name.clone(), from);
            match from {
                Time::MIN => {}
                Time::MAX => this.left_out.push(format!("`{}`: {why}", rule.name)),
                _ => this.left_out.push(format!("`{}` before {from}: {why}", rule.name)),
            }
            for (scope, members) in rule.at.iter().flat_map(|at| scopes(at, nodes)) {
                if let Some(lost) = members.iter().find(is_lost) {
                    let (rule, lost) = (&rule.name, lost.name());
                    this.left_out.push(format!("`{rule}` for {scope}: {lost} is gone at the end"));
                    this.stranded.insert((rule.clone(), Origin::new(&scope)));
                }
            }
        }
        // A stage that reaches none of its inputs gives up nothing, and says that it is blind.
        let rules = nodes.iter().filter_map(|node| fleet.status(&node.name)).flat_map(|s| s.rules);
        for copy in rules.filter(|r| r.blind && !r.absent.is_empty() && !r.scope.is_empty()) {
            let (rule, scope) = (&*copy.rule, &copy.scope);
            if this.stranded.insert((rule.into(), Origin::new(scope))) {
                this.left_out.push(format!("`{rule}` for {scope}: it is blind at the end"));
            }
        }
        let earlier = fleet.trace().programs.iter().flat_map(|(_, program)| &program.rules);
        let removed: BTreeSet<_> =
            earlier.filter(|r| program.rule(&r.name).is_none()).map(|r| &r.name).collect();
        this.left_out.extend(removed.iter().map(|rule| format!("`{rule}`: it was removed")));
        this
    }

    pub(super) fn contains(&self, row: &ResultRow) -> bool {
        let from = self.from.get(&row.events.stream);
        from.is_some_and(|&from| from <= row.events.times[row.row]) && !self.is_stranded(row)
    }

    pub(super) fn is_stranded(&self, row: &ResultRow) -> bool {
        self.stranded.contains(&(row.events.stream.clone(), row.events.origins[row.row]))
    }
}

/// When this version of the rule was applied, unless it ran from the first event on. A rule that
/// was applied after the last event has nothing to compare.
fn applied(rule: &Rule, fleet: &Fleet) -> Option<Time> {
    let has_it = |(_, program): &&(Time, std::sync::Arc<Program>)| {
        program.rule(&rule.name).is_some_and(|own| own.version == rule.version)
    };
    let (since, _) = fleet.trace().programs.iter().rev().take_while(has_it).last()?;
    let recording = fleet.cluster.options.recording.as_ref()?;
    match *since {
        since if since < *recording.start() => None,
        since if since < *recording.end() => Some(since),
        _ => Some(Time::MAX),
    }
}

/// The reach of a rule and of those that it reads. The copies of an `AT` rule begin whenever their
/// nodes hear of it.
fn full_reach(rule: &Rule, program: &Program) -> Option<Duration> {
    let own = rule.reach().filter(|_| rule.at.is_none())?;
    let mut upstream = rule.streams().into_iter().filter_map(|name| program.rule(&name));
    let longest = |longest: Duration, rule: &std::sync::Arc<Rule>| {
        Some(longest.max(full_reach(rule, program)?))
    };
    Some(own + upstream.try_fold(Duration::ZERO, longest)?)
}

/// Whether the rule, or one that it depends on, gives results without any event. It, or a copy of
/// it, may begin only when a node joins.
fn hangs_on_start(rule: &Rule, program: &Program) -> bool {
    let runs_by_clock = |rule: &Rule| {
        let expects = matches!(&rule.body, Body::Alarm(alarm) if alarm.expect.is_some());
        expects || rule.streams().iter().any(|name| program.is_schedule(name))
    };
    let names = upstream(rule, program);
    runs_by_clock(rule)
        || names.iter().filter_map(|name| program.rule(name)).any(|r| runs_by_clock(r))
}
