//! The prefilter passes on exactly what takes part in a match.

use std::collections::BTreeSet;

use fogcep_model::rules::Body;

use super::*;
use crate::Prefilter;

fn prefilter(program: &Program, options: Options) -> Prefilter {
    let Body::Pattern(pattern) = &program.rules[0].body else { unreachable!() };
    Prefilter::new(&program.streams, pattern, options)
}

fn times(batch: &Batch) -> Vec<Value> {
    assert!(batch.streams.iter().all(|events| events.times.is_sorted()));
    let mut times: Vec<_> = batch.streams.iter().flat_map(|events| events.times.clone()).collect();
    times.sort();
    times.into_iter().map(Value::from).collect()
}

fn random_batches(program: &Program) -> Vec<Batch> {
    let mut random = fastrand::Rng::with_seed(4);
    let event = |_| (["A", "B", "C"][random.usize(..3)], random.i64(0..4), random.i64(0..10));
    batches(program, &events(600, event), 5)
}

#[test]
fn each_batch_gives_the_events_that_its_matches_add() {
    for shape in ["SEQ(A a, B b, A c)", "AND(A a, SEQ(B b, C c))", "SEQ(AND(A a, A b), C c)"] {
        let program = program(&format!(
            "RULE r PATTERN {shape} PARTITION BY k WHERE a.v > 5 AND b.v < a.v - 3 WITHIN 30ms
             RETURN a.ts AS a, b.ts AS b, c.ts AS c;"
        ));
        for mechanism in MECHANISMS {
            let (mut prefilter, mut given) =
                (prefilter(&program, options(mechanism)), BTreeSet::new());
            let mut run = Run::new(&program, options(Mechanism::Join));
            for batch in random_batches(&program) {
                run.feed(std::slice::from_ref(&batch));
                let taking_part = run
                    .results
                    .drain()
                    .flat_map(|(_, rows)| rows)
                    .flat_map(|(_, row)| row.into_iter().skip(1));
                let new: BTreeSet<_> =
                    taking_part.filter(|time| given.insert(time.clone())).collect();
                let passed = prefilter.feed(&batch);
                assert_eq!(
                    (times(&passed), passed.until),
                    (Vec::from_iter(new), batch.until),
                    "{shape}"
                );
            }
            assert!((20..400).contains(&given.len()), "{shape}: {}", given.len());
        }
    }
}

#[test]
fn a_rule_gives_the_same_results_behind_prefilters_even_overloaded_ones() {
    let rule = |shape| program(&format!("RULE r PATTERN {shape} PARTITION BY k WITHIN 40ms;"));
    let inner = rule("SEQ(A a, B b) WHERE a.v > b.v + 3");
    let outer = rule("SEQ(A a, B b, C c) WHERE a.v > b.v + 3 AND c.v > 6");
    let whole = rule("SEQ(A a, B b, C c) WHERE a.v > b.v + 3 AND c.v > 6 AFTER MATCH SKIP TO NEXT");
    let batches = random_batches(&whole);
    let expected = Run::over(&whole, options(Mechanism::Join), &batches).results;
    assert!(expected["r"].len() > 10);
    for (mechanism, rule_memory_bytes) in
        MECHANISMS.into_iter().flat_map(|own| [(own, 1 << 20), (own, 5000)])
    {
        let options = Options { rule_memory_bytes, ..options(mechanism) };
        let (mut below, mut above) =
            (prefilter(&inner, options.clone()), prefilter(&outer, options));
        let prefiltered = batches.iter().map(|batch| {
            let mut merged = below.feed(batch);
            batch
                .streams
                .iter()
                .filter(|events| *events.stream == *"C")
                .for_each(|events| merged.add(events.clone()));
            above.feed(&merged)
        });
        let prefiltered: Vec<_> = prefiltered.collect();
        let from_the_start =
            Options { start: Some(Time::default()), mechanism, ..Options::default() };
        assert!(Run::over(&whole, from_the_start, &prefiltered).results == expected, "{mechanism}");
        let is_overloaded = rule_memory_bytes == 5000;
        assert_eq!(
            (below.overloaded().is_some(), below.memory_bytes() == 0),
            (is_overloaded, is_overloaded)
        );
    }
}

#[test]
fn events_keep_their_columns() {
    let program = program("RULE r PATTERN SEQ(A a, B b) WITHIN 1 SECOND RETURN 1 AS one;");
    let mut batch = batches(&program, &events(2, |n| (["A", "B"][n], 7, 8)), 2).remove(0);
    batch.streams[0].project(|field| field == 1);
    assert_eq!(prefilter(&program, Options::default()).feed(&batch), batch);
}
