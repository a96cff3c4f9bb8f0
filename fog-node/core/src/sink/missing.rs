//! Tells an operator about the sinks that rules send to and the node's settings lack.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use fogcep_model::rules::Program;
use fogcep_proto::SinkReport;

/// A report for each sink that the programs name and that is not among `sinks`.
pub(super) fn reports<'a>(
    sinks: &[Name],
    programs: impl Iterator<Item = &'a Program>,
) -> Vec<SinkReport> {
    let mut lacking = BTreeMap::<_, BTreeSet<_>>::new();
    for rule in programs.flat_map(|program| &program.rules) {
        for send in rule.sends.iter().filter(|send| !sinks.contains(&send.sink)) {
            lacking.entry(&*send.sink).or_default().insert(&rule.name);
        }
    }
    let reports = lacking.into_iter().map(|(sink, rules)| {
        let remedy = how_to_add_sink(sink, sinks);
        let problem =
            |rule| format!("`{rule}` sends to `{sink}`, and it has no such sink: {remedy}");
        let problems = rules.into_iter().map(problem).collect();
        SinkReport { name: sink.into(), missing: true, problems, ..SinkReport::default() }
    });
    reports.collect()
}

/// The sink that publishes on a node's own broker.
pub const OWN_BROKER: &str = "mqtt";

/// What to tell the operator of a node that lacks a sink, and has those `others`.
pub fn how_to_add_sink(sink: &str, others: &[Name]) -> String {
    let remedy = match sink {
        OWN_BROKER => format!(
            "add [sinks.{sink}] with `type = \"mqtt\"` and a `url` to its settings file (--mqtt \
             would also take in the broker's events)"
        ),
        _ => format!("add [sinks.{sink}] to its settings file and restart it"),
    };
    let edits = |other: &&Name| strsim::osa_distance(&sink.to_lowercase(), &other.to_lowercase());
    match others.iter().min_by_key(edits).filter(|best| edits(best) <= (sink.len() + 1) / 3) {
        Some(meant) => format!("did you mean `{meant}`? If not, {remedy}"),
        None => remedy,
    }
}
