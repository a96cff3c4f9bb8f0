//! What random rules seldom reach: limits, memory, checkpoints of changed rules, the frame's own
//! handling of tables and clocks, and the library's API.

mod chunks;
mod clocks;
mod driving;
mod filters;
mod library;
mod limits;
mod memory;
mod restoring;
mod tables;

use fogcep_engine::{Engine, Options, Time, Value, compile};
use fogcep_model::columns::{Batch, EventId, Events, Origin};
use fogcep_model::rules::Program;

/// An event: its stream, its second, and its fields, which are INTs.
type Event<'a> = (&'a str, i64, &'a [i64]);

fn second(seconds: i64) -> Time {
    Time::from_seconds(seconds)
}

fn batch(program: &Program, events: &[Event<'_>], until: Time) -> Batch {
    let mut batch = Batch::empty(until);
    for &(stream, seconds, fields) in events {
        let mut one = Events::new(stream.into(), program.fields(stream).unwrap().clone());
        let id = EventId { time: second(seconds), origin: Origin::default(), ordinal: 0 };
        one.push(id, &Vec::from_iter(fields.iter().map(|&int| Value::Int(int))));
        batch.add(one);
    }
    batch.streams.iter_mut().for_each(Events::number);
    batch
}

/// An engine with its program.
struct Bench {
    program: Program,
    engine: Engine,
}

impl Bench {
    fn new(rules: &str) -> Self {
        Self::with(compile(rules).unwrap(), Options::default())
    }

    fn with(program: Program, options: Options) -> Self {
        Self { engine: Engine::new(&program, options), program }
    }

    fn restored(&self, program: Program) -> Self {
        let engine = Engine::restore(&program, Options::default(), &self.engine.checkpoint());
        Self { engine: engine.unwrap(), program }
    }

    /// Feeds the events and a watermark at that second, and drains the results.
    fn feed(&mut self, events: &[Event<'_>], until: i64) -> Vec<String> {
        self.engine.feed(&batch(&self.program, events, second(until)));
        self.drain()
    }

    /// Each result as its rule, its second and its values, with times as seconds.
    fn drain(&mut self) -> Vec<String> {
        let show = |value: Value| match value {
            Value::Time(time) => (time.micros() / 1_000_000).to_string(),
            other => other.to_string(),
        };
        let mut lines = Vec::new();
        for events in self.engine.drain_batches().map(|results| results.events) {
            for row in 0..events.len() {
                let values = [events.times[row].into()].into_iter().chain(events.values(row));
                lines.push(format!(
                    "{} {}",
                    events.stream,
                    Vec::from_iter(values.map(show)).join(" ")
                ));
            }
        }
        lines
    }

    /// Each stopped rule with its cause.
    fn overloads(&self) -> Vec<String> {
        let all = self.engine.status().into_iter();
        let all = all.inspect(|own| {
            assert_eq!(self.engine.is_overloaded(&own.rule), own.overloaded.is_some());
        });
        all.filter_map(|status| Some(format!("{}: {}", status.rule, status.overloaded?.cause)))
            .collect()
    }
}

const NOTHING: [&str; 0] = [];
