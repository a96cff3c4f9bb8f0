//! What small random rules cannot show: cost, limits, plans, sharing, backfill and the prefilter.
//! The mechanisms are held against `reference` in the crate's property tests.

mod agreement;
mod backfill;
mod growth;
mod limits;
mod plans;
mod prefilter;

use std::collections::HashMap;

use fogcep_language::compile;
use fogcep_model::columns::{Batch, EventId, Events, Origin, ResultId};
use fogcep_model::rules::Program;
use fogcep_model::{Name, Time, Value};
use fogcep_testkit::Event;

use super::repetition::ALWAYS_BOUND;
use crate::{Engine, Mechanism, Options};

const MECHANISMS: [Mechanism; 4] =
    [Mechanism::Auto, Mechanism::Nfa, Mechanism::Tree, Mechanism::Join];

/// Rules over the streams A, B and C, which have the fields `k` and `v`.
fn program(rules: &str) -> Program {
    let streams = ["A", "B", "C"].map(|name| format!("STREAM {name} (k INT, v INT);")).concat();
    compile(&(streams + rules)).unwrap()
}

/// Events of those streams, one a millisecond, each as its stream, `k` and `v`.
fn events(count: usize, mut event: impl FnMut(usize) -> (&'static str, i64, i64)) -> Vec<Event> {
    let numbered =
        (0..count).map(|number| (Time::from_micros(number as i64 * 1000), event(number)));
    numbered
        .map(|(time, (stream, k, v))| Event {
            stream,
            origin: 0,
            time,
            values: vec![k.into(), v.into()],
        })
        .collect()
}

/// The events, numbered, in batches of about that many. The last one ends all time.
fn batches(program: &Program, events: &[Event], size: usize) -> Vec<Batch> {
    let origins = ["x", "y", "z"].map(Origin::new);
    let (mut batches, mut rest) = (Vec::new(), events);
    while let Some(last) = rest.get(size - 1).or(rest.last()) {
        let own = rest.split_off(..rest.partition_point(|event| event.time <= last.time)).unwrap();
        let mut batch = Batch::empty(last.time.next());
        for stream in &program.streams {
            let mut all = Events::new(stream.name.clone(), stream.fields.clone());
            for event in own.iter().filter(|event| *event.stream == *stream.name) {
                all.push(
                    EventId { time: event.time, origin: origins[event.origin], ordinal: 0 },
                    &event.values,
                );
            }
            all.sort();
            all.number();
            batch.add(all);
        }
        batches.push(batch);
    }
    batches.push(Batch::empty(Time::MAX));
    batches
}

fn options(mechanism: Mechanism) -> Options {
    Options { mechanism, ..Options::default() }
}

fn in_order(mechanism: Mechanism, variables: &str) -> Options {
    Options {
        order: variables.chars().map(|name| name.to_string().into()).collect(),
        ..options(mechanism)
    }
}

/// An engine, and each rule's results so far.
struct Run {
    engine: Engine,
    results: HashMap<Name, Vec<(ResultId, Vec<Value>)>>,
}

impl Run {
    fn new(program: &Program, options: Options) -> Self {
        Self { engine: Engine::new(program, options), results: HashMap::new() }
    }

    /// Ticks stop with the last event.
    fn over(program: &Program, options: Options, batches: &[Batch]) -> Self {
        let mut run = Self::new(program, options);
        run.engine.end_recording_at(
            batches.iter().filter_map(Batch::last_time).max().unwrap_or_default(),
        );
        run.feed(batches);
        run
    }

    fn feed(&mut self, batches: &[Batch]) {
        for batch in batches {
            self.engine.feed(batch);
            for results in self.engine.drain_batches() {
                let rows = results
                    .ids
                    .iter()
                    .enumerate()
                    .map(|(row, &id)| (id, results.events.values(row)));
                self.results.entry(results.events.stream.clone()).or_default().extend(rows);
            }
        }
    }

    /// The last column of each of the rule's results.
    fn column(&self, rule: &str) -> Vec<Value> {
        self.results
            .get(rule)
            .into_iter()
            .flatten()
            .map(|(_, row)| row[row.len() - 1].clone())
            .collect()
    }

    /// The steps of search that all rules have taken.
    fn work(&self) -> u64 {
        self.engine.patterns().work
    }

    fn memory_bytes(&self) -> usize {
        self.engine.status().iter().map(|rule| rule.memory_bytes).sum()
    }

    /// Each stopped rule with its cause.
    fn overloads(&self) -> Vec<String> {
        let all = self.engine.status().into_iter();
        all.filter_map(|status| Some(format!("{}: {}", status.rule, status.overloaded?.cause)))
            .collect()
    }
}
