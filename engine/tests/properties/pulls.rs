//! A pattern gives the same results if only the events of one step come in time, and each of those
//! pulls the other events of its partition that lie within a window of it.

use fogcep_engine::{Filter, Mechanism, Options};
use fogcep_model::columns::{Batch, Events};
use fogcep_model::rules::{Body, Pattern, Shape, Variable};
use fogcep_model::{Duration, Time, Value};
use fogcep_testkit::{Kind, Sample, seeds};

use crate::compare::difference;
use crate::run::{Ending, Feeding, batch, cut, cuts, deliver, feed, run};

/// The variables that every candidate binds.
fn required<'a>(shape: &Shape, pattern: &'a Pattern) -> Vec<&'a Variable> {
    match shape {
        Shape::Step(_, times) | Shape::Seq(_, times) if times.min == 0 => Vec::new(),
        Shape::Step(step, _) => Vec::from_iter(pattern.variables.get(*step).filter(|v| !v.negated)),
        Shape::Seq(parts, _) | Shape::And(parts) => {
            parts.iter().flat_map(|part| required(part, pattern)).collect()
        }
        Shape::Or(_) => Vec::new(),
    }
}

fn key(pattern: &Pattern, events: &Events, row: usize) -> Option<Vec<Value>> {
    let variable = pattern.variables.iter().find(|variable| variable.stream == events.stream)?;
    Some(variable.keys.iter().map(|&field| events.value(row, field)).collect())
}

/// The rows that meet the variable's conditions on its own event.
fn qualifying(pattern: &Pattern, variable: &Variable, events: &Events) -> Vec<usize> {
    let mut rows = Vec::from_iter((0..events.len()).filter(|_| events.stream == variable.stream));
    let is_own = |source: usize| pattern.variables[source].name == variable.name;
    for condition in variable.conditions.iter().filter(|own| own.reads_only(is_own)) {
        let mut filter = Filter::new(condition, &events.fields);
        let passing = filter.rows(events);
        rows.retain(|&row| passing.contains(&(row as u32)));
    }
    rows
}

fn pulled(
    (pattern, rare): (&Pattern, &Variable),
    all: &Batch,
    mut batches: Vec<Batch>,
    rng: &mut fastrand::Rng,
) -> Vec<Batch> {
    let mut pulls = Vec::<(Time, _)>::new();
    for events in &all.streams {
        let rows = qualifying(pattern, rare, events).into_iter();
        pulls.extend(rows.map(|row| (events.times[row], key(pattern, events, row))));
    }
    let extras_in_four = rng.u8(..3);
    for events in &all.streams {
        for (row, &time) in events.times.iter().enumerate() {
            let (own, window) = (key(pattern, events, row), pattern.within);
            let near = pulls
                .iter()
                .filter(|(at, key)| *key == own && (time - window..=time + window).contains(at));
            let extra = time + Duration::from_micros(rng.i64(-1..3) * window.micros() / 2);
            let extra = (rng.u8(..4) < extras_in_four).then_some(extra);
            let holder = |at: Time| batches.iter().position(|batch| at.max(time) < batch.until);
            let mut holders: Vec<_> =
                near.map(|pull| pull.0).chain(extra).flat_map(holder).collect();
            holders.sort_unstable();
            holders.dedup();
            for holder in holders {
                deliver(&mut batches[holder..], time, events, row);
            }
        }
    }
    batches
}

#[test]
fn pulled_events_give_the_results_of_all_events() {
    let (seeds, mut fruitful) = (seeds(300), 0);
    for seed in seeds.clone() {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let sample = Sample::new(Kind::Pattern, seed);
        let program = sample.program();
        let Body::Pattern(pattern) = &program.rules[0].body else { unreachable!() };
        // Which partitions a tick reaches depends on events that no pull asks for.
        let has_ticks = pattern.variables.iter().any(|own| program.is_schedule(&own.stream));
        let rare = rng.choice(required(&pattern.shape, pattern)).filter(|_| !has_ticks);
        let Some(rare) = rare else { continue };
        let after = pattern.within + pattern.within;
        let central = Feeding::at_once(Mechanism::Join);
        let Ok(expected) = run(&program, &sample.events, Ending::After(after), central) else {
            continue;
        };
        fruitful += usize::from(!expected.is_empty());
        let end = (sample.events[sample.events.len() - 1].time + after).next();
        let all = batch(&program, &sample.events, end);
        for mechanism in Mechanism::ALL.into_iter().filter(|own| *own != Mechanism::Reference) {
            let batches = cut(Batch::empty(end), cuts(&sample.events, rng));
            let batches = pulled((pattern, rare), &all, batches, rng);
            let start = Some(sample.events[0].time);
            let got =
                feed(&program, &Options { mechanism, start, ..Options::default() }, &batches, rng);
            let found = difference(&program, &expected, &got);
            assert!(found.is_none(), "{sample}{mechanism}, by {}: {}", rare.name, found.unwrap());
        }
    }
    let tried = seeds.count();
    assert!(tried < 100 || fruitful * 5 > tried, "only {fruitful} of {tried} samples give results");
}
