//! Computes the results of one machine that has all the events. It uses no flow, plan or journal.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::ops::RangeInclusive;

use fogcep_engine::{Engine, Input, Mechanism, Options, Stride};
use fogcep_model::columns::{Batch, Events, Origin, Results};
use fogcep_model::rules::{At, Program, Rule};
use fogcep_model::{Name, Time};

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
        for part in self.parts() {
            let inputs = events.iter().chain(all.iter().map(|results| &results.events));
            let inputs = inputs.filter(|events| part.stream(&events.stream).is_some());
            let mut fresh = match &part.rules[0].at {
                Some(at) => self.evaluate_copies(&part, at, inputs),
                None => self.evaluate(&part, inputs.cloned()),
            };
            all.append(&mut fresh);
        }
        all
    }

    /// Rules that can run together, each after all that it depends on: those of a cycle, and those
    /// that read the same declared streams and nothing else.
    fn parts(&self) -> Vec<Program> {
        let mut alike = BTreeMap::<_, Vec<Name>>::new();
        for rule in &self.program.rules {
            let mut closure = upstream(rule, self.program);
            if rule.at.is_some() || closure.iter().any(|name| self.program.rule(name).is_some()) {
                closure.insert(rule.name.clone());
            }
            alike.entry((closure.len(), closure)).or_default().push(rule.name.clone());
        }
        alike.values().map(|rules| self.program.part(rules)).collect()
    }

    /// A scope has a copy if it takes in a stream behind the rule, or if only schedules are.
    fn evaluate_copies<'a>(
        &self,
        part: &Program,
        at: &At,
        inputs: impl Iterator<Item = &'a Events> + Clone,
    ) -> Vec<Results> {
        let mut roots = upstream(&part.rules[0], self.program);
        roots.retain(|name| self.program.stream(name).is_some_and(|s| s.intake().is_some()));
        let mut all = Vec::new();
        for (scope, members) in scopes(at, self.nodes) {
            let nodes = self.nodes.iter().filter(|node| members.contains(&Origin::new(&node.name)));
            let mut taken = nodes.flat_map(|node| &node.streams);
            if !taken.any(|stream| roots.is_empty() || roots.contains(stream)) {
                continue;
            }
            let own = Origin::new(&scope);
            let inputs = inputs.clone().map(|events| {
                let is_peer =
                    self.program.rule(&events.stream).is_some_and(|r| r.at.as_ref() == Some(at));
                let counts =
                    |origin| if is_peer { origin == own } else { members.contains(&origin) };
                events.select((0..events.len()).filter(|&row| counts(events.origins[row])))
            });
            for mut results in self.evaluate(&part.in_scope(&scope), inputs) {
                results.events.origins.fill(own);
                all.push(results);
            }
        }
        all
    }

    fn evaluate(&self, program: &Program, inputs: impl Iterator<Item = Events>) -> Vec<Results> {
        let mut input = Batch::empty(Time::MAX);
        inputs.for_each(|events| input.add(events));
        input.sort();
        let options = Options {
            mechanism: self.mechanism,
            rule_memory_bytes: usize::MAX,
            start: Some(*self.recording.start()),
            ..Options::default()
        };
        let mut engine = Engine::new(program, options);
        engine.end_recording_at(*self.recording.end());

        let (input, mut results) = (Input::Batch(Cow::Owned(input)), Vec::new());
        let Ok(()) = engine.drive(&input, Stride { events: BATCH_ROWS, timers: None }, |engine| {
            results.extend(engine.drain_batches());
            Ok::<_, Infallible>(())
        });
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
