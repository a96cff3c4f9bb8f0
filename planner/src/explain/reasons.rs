//! Why a stage's work could not move lower, or did not.

use fogcep_model::Name;
use fogcep_model::rules::{Body, Pattern, Rule, Slicing};
use fogcep_plan::CLOUD;

use super::listed;
use crate::cost::CostModel;
use crate::relax::obstacle;
use crate::topology::Moved;
use crate::ways::{self, Part, Take};
use crate::{Placed, Plan, Strategy};

pub(super) fn of(placed: &Placed, plan: &Plan) -> Vec<String> {
    let stage = &placed.stage;
    if !placed.has_input() {
        return vec![format!("No node takes in {}.", listed(&placed.roots))];
    }
    if stage.cover.suppliers().all(|(_, supplier)| supplier.node == stage.home) {
        return Vec::new();
    }
    let mut reasons = match (ways::divisible(&stage.program), plan.strategy) {
        (_, Strategy::Central) => vec!["The strategy `central` ships every event.".into()],
        (_, Strategy::Filter) => vec!["The strategy `filter` only filters and projects.".into()],
        (Ok(rule), _) => of_rule(rule, placed, plan),
        (Err(reason), _) => vec![reason.into()],
    };
    reasons.extend(of_hosts(placed, plan));
    reasons.extend(suggestion(placed, plan));
    reasons
}

fn of_rule(rule: &Rule, placed: &Placed, plan: &Plan) -> Vec<String> {
    let (program, way) = (&placed.stage.program, &plan.choices[placed.group].ways[placed.member]);
    let model = CostModel::new(&plan.groups[placed.group], Moved::planned(&plan.topology));
    let is_filtered = *way == ways::filtered(program);
    let mut reasons = match &rule.body {
        Body::Pattern(pattern) => of_pattern(pattern, placed, way, &model),
        _ if !is_filtered => Vec::new(),
        _ if rule.remembers_values() => {
            vec!["`prev` and `last` see events before WHERE does, so none is dropped below.".into()]
        }
        Body::Query(_) => {
            let why = Slicing::of(rule, program).err();
            why.map(|why| format!("It is not aggregated below: {why}.")).into_iter().collect()
        }
        Body::Alarm(alarm) => {
            let why = ways::no_change(rule, alarm)
                .err()
                .filter(|_| rule.plain_silence(program).is_none());
            Vec::from_iter(
                why.map(|why| format!("Its origins cannot tell which events matter: {why}.")),
            )
        }
    };
    let mut estimator = model.estimator(program);
    let others = ways::others(program, &estimator);
    let estimates = Vec::from_iter(others.iter().map(|way| estimator.estimate(way, None)));
    if estimates.iter().any(|estimate| !estimate.is_known) {
        reasons.push(
            "Its other ways wait for statistics, which origins send once their uplinks are busy."
                .into(),
        );
    } else if is_filtered && !estimates.is_empty() {
        reasons.push(match estimates.iter().all(|estimate| estimate.own.is_infinite()) {
            true => "A pull would take longer than its DELAY allows.".into(),
            false => "By the statistics, and with what other rules need anyway, no other way clearly sends less.".into(),
        });
    }
    reasons
}

/// Says why, for each stream that reaches the stage merely filtered.
fn of_pattern(pattern: &Pattern, placed: &Placed, way: &[Part], model: &CostModel) -> Vec<String> {
    let (home, program) = (&placed.stage.home, &placed.stage.program);
    let could_match_below = || {
        let ways = ways::others(program, &model.estimator(program));
        ways.iter().flatten().any(|part| matches!(part, Part::At(..)))
    };
    let reason = |part: &Part| {
        let Part::Take(Take { stream, reduction: None, .. }) = part else { return None };
        let (stream, variables) = (&stream.name, &pattern.variables);
        let origins = placed.stage.cover.of(stream).filter(|_| placed.roots.contains(stream))?;
        let steps =
            Vec::from_iter((0..variables.len()).filter(|&step| variables[step].stream == *stream));
        let held_up =
            steps.iter().find_map(|&step| Some((&variables[step].name, obstacle(pattern, step)?)));
        let others = variables.iter().enumerate();
        let others = others
            .filter(|(step, own)| own.stream != *stream && obstacle(pattern, *step).is_none());
        let others: Vec<Vec<Name>> = others.map(|(_, own)| model.above(&own.stream)).collect();
        let sites = model.above(stream);
        let has_partner =
            |site: &&Name| steps.len() > 1 || others.iter().any(|own| own.contains(site));
        let site = sites.iter().find(has_partner);
        let why = match (held_up, sites.first(), site) {
            (Some((step, obstacle)), ..) => {
                format!("`{step}` {obstacle}, so its events count although they are in no match")
            }
            (None, None, _) => {
                let origins = listed(origins.iter().map(|own| &own.node));
                format!("it comes from {origins}, and no lower node sees them all")
            }
            (None, Some(lowest), None) => {
                format!("{lowest} sees all of it, but no other step to match it with")
            }
            (None, _, Some(site)) if could_match_below() => {
                format!("{site} could, but that would not clearly send less")
            }
            (None, _, Some(site)) => format!("the match does not fit the memory of {site}"),
        };
        Some(format!("`{stream}` is not matched below {home}: {why}."))
    };
    let mut reasons: Vec<_> = way.iter().filter_map(reason).collect();
    for (part, _) in ways::walk(way) {
        let Part::At(node, _) = part else { continue };
        let paths = Vec::from_iter(ways::streams(part).iter().map(|stream| model.above(stream)));
        let lowest = paths[0].iter().find(|site| paths.iter().all(|path| path.contains(site)));
        reasons.extend(lowest.filter(|lowest| *lowest != node).map(|lowest| {
            format!("Its part on {node} does not fit the memory of {lowest}, and so has moved up.")
        }));
    }
    reasons
}

fn of_hosts(placed: &Placed, plan: &Plan) -> Vec<String> {
    let mut reasons = Vec::new();
    for gather in placed.stage.input.gathers().filter(|gather| gather.supply.is_some()) {
        let stream = &gather.source.stream;
        let suppliers = placed.stage.cover.of(stream).into_iter().flat_map(|all| all.iter());
        let hosted = suppliers.filter_map(|own| {
            Some((&own.node, plan.hosts.get(&(stream.clone(), own.node.clone()))?))
        });
        let (small, shared): (Vec<_>, Vec<_>) =
            hosted.partition(|(_, host)| host.needs_bytes.is_some());
        if let Some(most) = small.iter().filter_map(|(_, host)| host.needs_bytes).reduce(f64::max) {
            reasons.push(format!(
                "The work on `{stream}` needs up to {:.0} KiB, which does not fit the memory of {}, and so has moved up.",
                most / 1024.0,
                listed(small.iter().map(|(origin, _)| *origin)),
            ));
        }
        if !shared.is_empty() {
            let origins = listed(shared.iter().map(|(origin, _)| *origin));
            reasons.push(format!("Stages on several nodes read `{stream}` of {origins}, so the lowest takes it once for all."));
        }
    }
    reasons
}

/// Suggests `AT` if a rule has a single origin, or is partitioned by a label or by the node.
fn suggestion(placed: &Placed, plan: &Plan) -> Option<String> {
    let rule = placed
        .stage
        .program
        .rules
        .first()
        .filter(|rule| rule.at.is_none() && !plan.groups[placed.group].is_partial)?;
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
