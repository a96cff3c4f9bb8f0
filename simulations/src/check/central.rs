//! What one machine with all the events would give. It uses no flow, plan or journal.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use fogcep_engine::columns::{Batch, Events, Origin, Results};
use fogcep_engine::{Engine, Mechanism, Options};
use fogcep_language::rules::{At, Program, Rule};
use fogcep_language::{Name, Time};

use crate::NodeSpec;

/// About how many events of a stream the engine is fed at a time.
const BATCH_ROWS: usize = 8_192;

/// Runs each rule over all events, and each copy of an `AT` rule over those of its scope.
pub(super) struct Central<'a> {
    pub(super) program: &'a Program,
    pub(super) nodes: &'a [&'a NodeSpec],
    pub(super) recording: RangeInclusive<Time>,
    pub(super) mechanism: Mechanism,
}

impl Central<'_> {
    /// The results of a copy have its scope as their origin.
    pub(super) fn run(&self, events: &[Events]) -> Vec<Results> {
        let mut all: Vec<Results> = Vec::new();
        // A rule reads only rules of its own `AT` and of those before it in this order.
        let places: BTreeSet<&At> = self.program.rules.iter().flat_map(|rule| &rule.at).collect();
        for at in places {
            let part = self.part(Some(at));
            let of_nodes = |results: &&Results| {
                self.program
                    .rule(&results.events.stream)
                    .is_some_and(|r| r.at == Some(At::EachNode))
            };
            let mut fresh = Vec::new();
            for (scope, members) in scopes(at, self.nodes) {
                let inputs = events.iter().chain(all.iter().filter(of_nodes).map(|r| &r.events));
                let inputs = inputs.map(|events| {
                    let is_member = |&row: &usize| members.contains(&events.origins[row]);
                    events.select((0..events.len()).filter(is_member))
                });
                let rules = self.placed(&part, &members);
                for mut results in self.evaluate(&part.part(&rules).in_scope(&scope), inputs) {
                    results.events.origins.fill(Origin::new(&scope));
                    fresh.push(results);
                }
            }
            all.append(&mut fresh);
        }
        let inputs = events.iter().chain(all.iter().map(|results| &results.events)).cloned();
        let mut last = self.evaluate(&self.part(None), inputs);
        all.append(&mut last);
        all
    }

    fn part(&self, at: Option<&At>) -> Program {
        let rules = self.program.rules.iter().filter(|rule| rule.at.as_ref() == at);
        self.program.part(&Vec::from_iter(rules.map(|rule| rule.name.clone())))
    }

    /// The rules that have a copy in a scope of those nodes: those on which its events bear, and
    /// those on schedules alone.
    fn placed(&self, part: &Program, members: &BTreeSet<Origin>) -> Vec<Name> {
        let nodes = self.nodes.iter().filter(|node| members.contains(&Origin::new(&node.name)));
        let taken: BTreeSet<&Name> = nodes.flat_map(|node| &node.streams).collect();
        let is_placed = |rule: &&Arc<Rule>| {
            let mut roots = upstream(rule, self.program);
            roots.retain(|name| self.program.stream(name).is_some_and(|s| s.intake().is_some()));
            !taken.is_empty() && (roots.is_empty() || roots.iter().any(|root| taken.contains(root)))
        };
        part.rules.iter().filter(is_placed).map(|rule| rule.name.clone()).collect()
    }

    fn evaluate(&self, program: &Program, inputs: impl Iterator<Item = Events>) -> Vec<Results> {
        let mut input = Batch::empty(Time::MAX);
        inputs.filter(|events| program.stream(&events.stream).is_some()).for_each(|e| input.add(e));
        input.sort();
        let options = Options {
            mechanism: self.mechanism,
            rule_memory_bytes: usize::MAX,
            start: Some(*self.recording.start()),
            ..Options::default()
        };
        let mut engine = Engine::new(program, options);
        engine.end_recording_at(*self.recording.end());

        let cuts = input.streams.iter().flat_map(|events| events.times.iter().step_by(BATCH_ROWS));
        let cuts: BTreeSet<Time> = cuts.map(|time| time.next()).chain([Time::MAX]).collect();
        let (mut results, mut from) = (Vec::new(), Time::MIN);
        for until in cuts {
            let mut batch = Batch::empty(until);
            for events in &input.streams {
                batch.add(events.select(events.count_before(from)..events.count_before(until)));
            }
            engine.feed(&batch);
            results.extend(engine.drain_batches());
            from = until;
        }
        results
    }
}

/// Each scope of an `AT`, with its nodes.
pub(super) fn scopes(at: &At, nodes: &[&NodeSpec]) -> BTreeMap<Name, BTreeSet<Origin>> {
    let mut scopes = BTreeMap::<_, BTreeSet<_>>::new();
    for node in nodes {
        let scope = match at {
            At::EachNode => (!node.streams.is_empty()).then(|| node.name.clone()),
            At::EachLabel(label) => node.labels.get(&**label).map(|value| value.as_str().into()),
        };
        if let Some(scope) = scope {
            scopes.entry(scope).or_default().insert(Origin::new(&node.name));
        }
    }
    scopes
}

/// Every stream and rule that a rule depends on, however indirectly.
pub(super) fn upstream(rule: &Rule, program: &Program) -> BTreeSet<Name> {
    let (mut found, mut next) = (BTreeSet::new(), program.dependencies(rule));
    while let Some(name) = next.pop() {
        if found.insert(name.clone()) {
            next.extend(
                program.rule(&name).into_iter().flat_map(|rule| program.dependencies(rule)),
            );
        }
    }
    found
}
