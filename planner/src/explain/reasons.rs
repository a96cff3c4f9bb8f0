//! Why a stage's work could not move lower.

use std::collections::BTreeSet;

use fogcep_language::Name;
use fogcep_language::rules::{Body, Pattern, Rule};
use fogcep_plan::CLOUD;

use super::{listed, matched};
use crate::demand::{has_keyed_ticks, is_strict, looks_back};
use crate::partial::obstacle;
use crate::{Placed, Plan, Strategy};

pub(super) fn of(placed: &Placed, plan: &Plan) -> Vec<String> {
    if !placed.has_input() {
        return vec![format!("No node takes in {}.", listed(&placed.roots))];
    }
    if placed.stage.input.sources().iter().all(|source| source.node == placed.stage.home) {
        return Vec::new();
    }
    let mut reasons = match (&placed.stage.program.rules[..], plan.strategy) {
        (_, Strategy::Central) => vec!["The strategy `central` ships every event.".into()],
        (_, Strategy::Filter) => vec!["The strategy `filter` only filters and projects.".into()],
        ([rule], _) => of_rule(rule, placed, plan),
        _ => vec!["Its rules feed each other through a table, so they run together.".into()],
    };
    reasons.extend(suggestion(placed, plan));
    reasons
}

fn of_rule(rule: &Rule, placed: &Placed, plan: &Plan) -> Vec<String> {
    let reason = match &rule.body {
        _ if !rule.estimates.is_empty() => {
            "ESTIMATE needs every sensor's last reading, so no event is dropped below."
        }
        _ if has_keyed_ticks(rule, &placed.stage.program) => {
            "A tick reaches every key that has had an event, so none is dropped below."
        }
        Body::Pattern(pattern) if is_strict(pattern) => {
            "STRICT and CONSECUTIVE depend on every event, so none is dropped below."
        }
        Body::Pattern(pattern) => return of_pattern(pattern, placed, plan),
        _ if looks_back(rule) => {
            "`prev` and `last` see events before WHERE does, so none is dropped below."
        }
        Body::Query(_) => "A query is evaluated in its stage; only its WHERE moves down.",
        Body::Alarm(_) => "An alarm depends on all its history, so it lives in its stage.",
    };
    vec![reason.into()]
}

fn of_pattern(pattern: &Pattern, placed: &Placed, plan: &Plan) -> Vec<String> {
    let (matched, sources) = (matched(&placed.stage.input), placed.stage.input.sources());
    let streams: BTreeSet<&Name> =
        pattern.variables.iter().map(|variable| &variable.stream).collect();
    let reason = |stream: &Name| {
        let origins: Vec<_> =
            sources.iter().filter(|source| source.stream == *stream).map(|s| &s.node).collect();
        let lowest = plan.topology.lowest_above(origins.iter().copied());
        let why = match obstacle(pattern, stream) {
            _ if origins.is_empty() || !placed.roots.contains(stream) => return None,
            Some(obstacle) => {
                format!("{obstacle}, so its events count although they are in no match")
            }
            None if lowest == placed.stage.home => {
                format!("it comes from {}, and no lower node sees them all", listed(origins))
            }
            None => format!("{lowest} sees all of it, but no other step to match it with"),
        };
        Some(format!("`{stream}` is not matched below {}: {why}.", placed.stage.home))
    };
    streams.into_iter().filter(|stream| !matched.contains(*stream)).filter_map(reason).collect()
}

/// `AT` would serve if a rule has a single origin, or is partitioned by a label or by the node.
fn suggestion(placed: &Placed, plan: &Plan) -> Option<String> {
    let rule = placed.stage.program.rules.first().filter(|rule| rule.at.is_none())?;
    let keys = || rule.fields[..rule.key_count()].iter().map(|key| &*key.name);
    let origins = || placed.origins.iter().filter_map(|name| plan.topology.node(name));
    let label = keys().find(|key| origins().all(|node| node.labels.contains_key(*key)));
    let is_per_node = keys().any(|key| key == "node")
        || placed.origins.len() == 1 && !placed.origins.contains(CLOUD);
    let at = label.or(is_per_node.then_some("NODE"))?;
    Some(format!(
        "With `AT EACH {at}` it would run near its events, send only results, and work without the cloud."
    ))
}
