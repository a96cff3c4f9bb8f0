//! Patterns: at each event and each deadline, try every binding, and choose among the candidates.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use fogcep_model::rules::{Body, Keep, Pattern, Shape, Skip, Times};
use fogcep_model::{Time, Type, Value};

use super::binding::{Binder, Binding, TooMany};
use super::candidate::{Bound, Matcher};
use super::saved::{Schema, save_events, save_key};
use super::{Environment, Event, Key, Machine};
use crate::Overload;
use crate::output::{Identity, Output};
use crate::snapshot::{Kind, Loader, Malformed, Restored, Saver, put_values};

#[derive(Default)]
pub(super) struct Partitions {
    partitions: BTreeMap<Key, Partition>,
    next_deadline: Option<Time>,
}

#[derive(Default)]
struct Partition {
    /// The events of the last two windows, in list order. An absence can reach that far back.
    events: Vec<Arc<Event>>,
    /// For each recent result, the events of each variable.
    results: Vec<Vec<Vec<Arc<Event>>>>,
}

/// When candidates complete. At one time, events come before the deadline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Completion {
    AtEvent(usize),
    AtDeadline,
}

struct Candidate {
    bound: Bound,
    alternative: Vec<usize>,
}

impl Machine for Partitions {
    fn feed(
        &mut self,
        events: &[Arc<Event>],
        env: Environment<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let Body::Pattern(pattern) = &env.rule.body else { unreachable!("built for a pattern") };
        for instant in events.chunk_by(|a, b| a.time() == b.time()) {
            let (ticks, others): (Vec<_>, Vec<_>) = instant.iter().partition(|e| e.is_tick);
            others.into_iter().chain(ticks).for_each(|event| self.add(event, pattern, env));
        }
        let (from, until) = (env.step.from, env.step.until);
        let waits = pattern.variables.iter().any(|variable| variable.negated);
        let deadline = |event: &Arc<Event>| waits.then(|| event.time() + pattern.within);
        for (key, Partition { events, results }) in &mut self.partitions {
            let at_events =
                events.iter().enumerate().map(|(n, e)| (e.time(), Completion::AtEvent(n)));
            let at_deadlines =
                events.iter().filter_map(deadline).map(|t| (t, Completion::AtDeadline));
            let due =
                at_events.chain(at_deadlines).filter(|(time, _)| (from..until).contains(time));
            let matcher = Matcher { env, pattern, key, events };
            for (time, completion) in BTreeSet::from_iter(due) {
                let candidates = candidates(&matcher, time, completion).map_err(|TooMany| {
                    Overload::new(time, "one window holds too many bindings for `reference`")
                })?;
                select(&matcher, candidates, results, time, output)?;
            }
            let is_recent =
                |event: &Arc<Event>| event.time() >= until - pattern.within - pattern.within;
            events.retain(is_recent);
            results.retain(|result| result.iter().flatten().any(is_recent));
        }
        self.partitions.retain(|_, partition| !partition.events.is_empty());
        let deadlines = self.partitions.values().flat_map(|p| &p.events).filter_map(deadline);
        self.next_deadline = deadlines.filter(|deadline| *deadline >= until).min();
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        self.next_deadline
    }

    fn events_held(&self) -> usize {
        self.partitions.values().map(|partition| partition.events.len()).sum()
    }

    fn save(&self, schema: &Schema<'_>, saver: &mut Saver<'_>) {
        for (key, Partition { events, results }) in &self.partitions {
            for (index, stream) in schema.rule.streams().iter().enumerate() {
                let own = events.iter().filter(|event| event.stream == *stream);
                save_key(saver, Kind::Events, index, key, |entry| save_events(own, entry));
            }
            for result in results {
                save_key(saver, Kind::ReferenceMatch, 0, key, |entry| {
                    entry.set_ids(result.iter().flatten().map(|event| event.id));
                    for (variable, events) in (0..).zip(result) {
                        put_values(&vec![Value::Int(variable); events.len()], &mut entry.cells);
                    }
                });
            }
        }
    }

    fn restore(&mut self, schema: &Schema<'_>, loader: &mut Loader<'_>) -> Restored {
        let Body::Pattern(pattern) = &schema.rule.body else { unreachable!("built for a pattern") };
        for (index, stream) in schema.rule.streams().iter().enumerate() {
            schema.each(loader, Kind::Events, index, |key, stored| {
                let partition = self.partitions.entry(key).or_default();
                schema
                    .events(stream, stored)
                    .map(|events| events.iter().for_each(|e| partition.insert(e)))
            })?;
        }
        schema.each(loader, Kind::ReferenceMatch, 0, |key, stored| {
            let mut result = vec![Vec::new(); pattern.variables.len()];
            for id in stored.ids()? {
                let variable = stored.cells.cell(&Type::Int)?.int().ok_or(Malformed)? as usize;
                let stream = pattern.variables.get(variable).ok_or(Malformed)?.stream.clone();
                // A skip looks only at the order of a result's events.
                result[variable].push(Arc::new(Event {
                    stream,
                    id,
                    values: Vec::new(),
                    is_tick: false,
                }));
            }
            self.partitions.entry(key).or_default().results.push(result);
            Ok(())
        })
    }
}

impl Partitions {
    fn add(&mut self, event: &Arc<Event>, pattern: &Pattern, env: Environment<'_>) {
        if event.is_tick && env.rule.key_count() > 0 {
            let since = event.time() - pattern.within;
            let is_state = |own: &Arc<Event>| !own.is_tick && own.time() >= since;
            let reached = self.partitions.values_mut().filter(|p| p.events.iter().any(is_state));
            return reached.for_each(|partition| partition.insert(event));
        }
        let variable = pattern.variables.iter().find(|variable| variable.stream == event.stream);
        let fields = variable.iter().flat_map(|variable| &variable.keys);
        let key: Key = fields.map(|field| event.values[*field].clone()).collect();
        if !key.contains(&Value::Null) {
            self.partitions.entry(key).or_default().insert(event);
        }
    }
}

impl Partition {
    /// Backfill may be older than what is here, or repeat it.
    fn insert(&mut self, event: &Arc<Event>) {
        if let Err(place) = self.events.binary_search_by(|own| own.list_order(event)) {
            self.events.insert(place, event.clone());
        }
    }
}

/// The candidates that complete just then.
fn candidates(
    matcher: &Matcher,
    time: Time,
    completion: Completion,
) -> Result<Vec<Candidate>, TooMany> {
    let Matcher { pattern, events, .. } = *matcher;
    let start = events.partition_point(|event| event.time() < time - pattern.within);
    let window: Range<usize> = match completion {
        Completion::AtEvent(last) => {
            if !(0..pattern.variables.len()).any(|variable| matcher.might_bind(variable, last)) {
                return Ok(Vec::new());
            }
            start..last + 1
        }
        Completion::AtDeadline => start..events.partition_point(|event| event.time() <= time),
    };
    let completes_now = |binding: &Binding| {
        let mut negated = binding.steps.iter().filter(|s| pattern.variables[s.variable].negated);
        let waits = negated.any(|step| step.after.is_empty());
        let first_time = binding.events().min().map(|first| events[first].time());
        match completion {
            Completion::AtEvent(last) => !waits && binding.events().max() == Some(last),
            Completion::AtDeadline => waits && first_time == Some(time - pattern.within),
        }
    };
    let bindings = Binder { matcher, window }.bind(&pattern.shape, true)?;
    let found = bindings.into_iter().filter(completes_now).filter_map(|binding| {
        Some(Candidate { bound: matcher.candidate(&binding)?, alternative: binding.alternative })
    });
    // An alternative's bindings that give every variable the same events are one candidate.
    let mut seen = BTreeSet::new();
    Ok(found
        .filter(|candidate| seen.insert((candidate.alternative.clone(), candidate.bound.clone())))
        .collect())
}

/// Steps 6 to 8: which of the candidates that complete together become results.
fn select(
    matcher: &Matcher,
    mut candidates: Vec<Candidate>,
    results: &mut Vec<Vec<Vec<Arc<Event>>>>,
    time: Time,
    output: &mut Output,
) -> Result<(), Overload> {
    let Matcher { pattern, events, env, .. } = *matcher;
    let is_skipped = |candidate: &Candidate, results: &[Vec<Vec<Arc<Event>>>]| {
        let own: Vec<&Event> = candidate.bound.iter().flatten().map(|n| &*events[*n]).collect();
        pattern.skip.is_some_and(|skip| results.iter().any(|result| skips(skip, result, &own)))
    };
    candidates.retain(|candidate| !is_skipped(candidate, results));

    candidates.sort_by_cached_key(|Candidate { bound, .. }| {
        let by_variable: Vec<_> =
            bound.iter().map(|own| (Reverse(own.len()), own.clone())).collect();
        (Reverse(bound.iter().flatten().count()), by_variable)
    });
    if pattern.keep == Keep::Longest {
        let (fixed, mut seen) = (unquantified(&pattern.shape, pattern), BTreeSet::new());
        candidates.retain(|Candidate { bound, alternative }| {
            let shared: Bound = fixed.iter().map(|variable| bound[*variable].clone()).collect();
            seen.insert((alternative.clone(), shared))
        });
    }

    candidates.sort_by_key(|c| (c.bound.iter().flatten().min().copied(), c.alternative.clone()));
    // Two alternatives that leave out all in which they differ give one result.
    let mut seen = BTreeSet::new();
    candidates.retain(|candidate| seen.insert(candidate.bound.clone()));
    for candidate in candidates {
        let value = |expr| matcher.value(expr, &candidate.bound, time);
        let refused = pattern.having.iter().any(|having| value(having) != Value::Bool(true));
        if refused || is_skipped(&candidate, results) {
            continue;
        }
        let own = |numbers: &Vec<usize>| numbers.iter().map(|n| events[*n].clone()).collect();
        let result: Vec<Vec<Arc<Event>>> = candidate.bound.iter().map(own).collect();
        let mut identity = Identity::default();
        for (variable, events) in result.iter().enumerate() {
            identity = events.iter().fold(identity, |all, event| all.event(variable, event.id));
        }
        output.push_values(time, identity, &Vec::from_iter(env.rule.values.iter().map(value)))?;
        results.extend(pattern.skip.map(|_| result));
    }
    Ok(())
}

/// Whether an earlier result removes a candidate.
fn skips(skip: Skip, result: &[Vec<Arc<Event>>], candidate: &[&Event]) -> bool {
    let earlier = || result.iter().flatten().map(|event| &**event);
    let reaches_before = |mark: Option<&Arc<Event>>| {
        mark.is_some_and(|mark| candidate.iter().any(|event| event.precedes(mark)))
    };
    match skip {
        Skip::PastLast => !earlier().all(|m| candidate.iter().all(|n| m.precedes(n))),
        Skip::ToNext => {
            let own_first = candidate.iter().min_by(|a, b| a.list_order(b));
            let firsts = earlier().min_by(|a, b| a.list_order(b)).zip(own_first);
            firsts.is_some_and(|(m, n)| m.list_order(n).is_eq())
        }
        Skip::ToFirst(variable) => reaches_before(result[variable].first()),
        Skip::ToLast(variable) => reaches_before(result[variable].last()),
    }
}

/// The variables that no quantifier covers.
fn unquantified(shape: &Shape, pattern: &Pattern) -> Vec<usize> {
    match shape {
        Shape::Step(variable, Times::ONCE) if !pattern.variables[*variable].repeated => {
            vec![*variable]
        }
        Shape::Seq(parts, Times::ONCE) | Shape::And(parts) | Shape::Or(parts) => {
            parts.iter().flat_map(|part| unquantified(part, pattern)).collect()
        }
        Shape::Step(..) | Shape::Seq(..) => Vec::new(),
    }
}
