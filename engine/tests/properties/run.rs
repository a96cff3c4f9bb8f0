//! Runs a sample through an engine, cut into batches and restarted as a seed decides.

use std::collections::BTreeMap;

use fogcep_engine::{Engine, Mechanism, Options};
use fogcep_model::columns::{Batch, EventId, Events, Origin, ResultId};
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time, Value};
use fogcep_testkit::Event;

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub(crate) id: ResultId,
    pub(crate) time: Time,
    pub(crate) values: Vec<Value>,
}

/// Each rule's results, in order.
pub(crate) type Outcome = BTreeMap<Name, Vec<Row>>;

/// How the input ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    /// As a file does.
    Recording,
    /// With all clocks run on for so long after the last event.
    After(Duration),
}

/// How an engine is fed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feeding {
    pub(crate) mechanism: Mechanism,
    /// Decides the cuts and the restarts. With none, all events come in one batch.
    pub(crate) seed: Option<u64>,
    /// Whether the engine is now and then replaced by one restored from its checkpoint.
    pub(crate) restarts: bool,
}

impl Feeding {
    pub(crate) fn at_once(mechanism: Mechanism) -> Self {
        Self { mechanism, seed: None, restarts: false }
    }
}

/// The results; or why a rule was overloaded.
pub(crate) fn run(
    program: &Program,
    events: &[Event],
    ending: Ending,
    feeding: Feeding,
) -> Result<Outcome, String> {
    let mut rng = fastrand::Rng::with_seed(feeding.seed.unwrap_or(0));
    let last = events.last().map_or(Time::default(), |event| event.time);
    let end = match ending {
        Ending::Recording => Time::MAX,
        Ending::After(duration) => (last + duration).next(),
    };
    let mut cuts = if feeding.seed.is_some() { cuts(events, &mut rng) } else { Vec::new() };
    cuts.retain(|cut| *cut < end);
    cuts.push(end);

    let mut options = Options { mechanism: feeding.mechanism, ..Options::default() };
    let mut engine = Engine::new(program, options.clone());
    if let Ending::Recording = ending {
        engine.end_recording_at(last);
    }
    let (mut outcome, mut rest) = (Outcome::new(), events);
    for until in cuts {
        let due =
            rest.split_off(..rest.partition_point(|event| event.time < until)).unwrap_or_default();
        let is_quiet = due.is_empty() && engine.next_deadline().is_none_or(|due| due >= until);
        engine.feed(&batch(program, due, until));
        let given = drain(&mut engine, &mut outcome);
        assert!(given == 0 || !is_quiet, "results came before the next deadline");
        if feeding.restarts && rng.u8(..3) == 0 {
            if options.mechanism != Mechanism::Reference {
                options.mechanism = Mechanism::ALL[rng.usize(..Mechanism::ALL.len() - 1)];
            }
            engine = Engine::restore(program, options.clone(), &engine.checkpoint()).unwrap();
        }
    }
    engine.stop();
    drain(&mut engine, &mut outcome);
    match engine.status().into_iter().find_map(|status| status.overloaded) {
        Some(overload) => Err(overload.to_string()),
        None => Ok(outcome),
    }
}

/// Positions just before and just after instants, and between them.
pub(crate) fn cuts(events: &[Event], rng: &mut fastrand::Rng) -> Vec<Time> {
    let one_in = [1, 3, 10][rng.usize(..3)];
    let near =
        |event: &Event| [event.time, event.time.next(), event.time + Duration::from_seconds(10)];
    let mut cuts: Vec<_> = events.iter().flat_map(near).filter(|_| rng.u8(..one_in) == 0).collect();
    cuts.sort();
    cuts.dedup();
    cuts
}

pub(crate) fn batch(program: &Program, events: &[Event], until: Time) -> Batch {
    let mut batch = Batch::empty(until);
    for stream in &program.streams {
        let mut own = Events::new(stream.name.clone(), stream.fields.clone());
        let mut arrived = BTreeMap::new();
        for event in events.iter().filter(|event| *event.stream == *stream.name) {
            let origin = Origin::new(&format!("node-{}", event.origin));
            let ordinal = *arrived.entry((event.time, origin)).and_modify(|n| *n += 1).or_insert(0);
            own.push(EventId { time: event.time, origin, ordinal }, &event.values);
        }
        own.sort();
        batch.add(own);
    }
    batch
}

/// The results of those batches. After some of them the engine is restored from its checkpoint.
pub(crate) fn feed(
    program: &Program,
    options: &Options,
    batches: &[Batch],
    rng: &mut fastrand::Rng,
) -> Outcome {
    let (mut engine, mut outcome) = (Engine::new(program, options.clone()), Outcome::new());
    for batch in batches {
        let is_quiet = engine.next_deadline().is_none_or(|due| due >= batch.until);
        engine.feed(batch);
        let given = drain(&mut engine, &mut outcome);
        assert!(given == 0 || !is_quiet || !batch.is_empty(), "results came before the deadline");
        if rng.u8(..4) == 0 {
            engine = Engine::restore(program, options.clone(), &engine.checkpoint()).unwrap();
        }
    }
    engine.stop();
    drain(&mut engine, &mut outcome);
    outcome
}

/// The events in batches that end at those cuts, which are put in order.
pub(crate) fn cut(mut all: Batch, mut cuts: Vec<Time>) -> Vec<Batch> {
    cuts.push(all.until);
    cuts.retain(|cut| *cut <= all.until);
    cuts.sort();
    cuts.dedup();
    cuts.into_iter().map(|until| all.take_before(until)).collect()
}

/// Adds one event to the batch that holds that time, if there is one.
pub(crate) fn deliver(batches: &mut [Batch], time: Time, events: &Events, row: usize) {
    if let Some(batch) = batches.iter_mut().find(|batch| time < batch.until) {
        batch.add(events.select(row..row + 1));
        batch.sort();
    }
}

pub(crate) fn drain(engine: &mut Engine, outcome: &mut Outcome) -> usize {
    let mut count = 0;
    for results in engine.drain_batches() {
        let events = &results.events;
        let row = |(row, id): (usize, &ResultId)| Row {
            id: *id,
            time: events.times[row],
            values: events.values(row),
        };
        outcome
            .entry(events.stream.clone())
            .or_default()
            .extend(results.ids.iter().enumerate().map(row));
        count += events.len();
    }
    count
}
