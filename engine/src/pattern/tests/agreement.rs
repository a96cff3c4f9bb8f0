//! No plan changes a result.

use fogcep_model::Duration;
use fogcep_testkit::{Kind, STREAMS, Sample, seeds};

use super::*;

#[test]
fn every_order_gives_the_results_of_reference() {
    ALWAYS_BOUND.set(true);
    let (seeds, mut checked) = (seeds(100), 0);
    for seed in seeds.clone() {
        let sample = Sample::new(if seed % 4 == 0 { Kind::Patterns } else { Kind::Pattern }, seed);
        let (program, mut random) = (sample.program(), fastrand::Rng::with_seed(seed));
        let batches = batches(&program, &sample.events, random.usize(1..20));
        let expected = Run::over(&program, options(Mechanism::Reference), &batches);
        if !expected.overloads().is_empty() {
            continue;
        }
        checked += 1;
        for mechanism in [Mechanism::Nfa, Mechanism::Tree, Mechanism::Join].repeat(2) {
            let mut order: Vec<char> = ('a'..='j').collect();
            random.shuffle(&mut order);
            let order = String::from_iter(order);
            let run = Run::over(&program, in_order(mechanism, &order), &batches);
            assert_eq!(run.results, expected.results, "{mechanism} in order {order}\n{sample}");
        }
    }
    assert!(2 * checked >= seeds.count(), "the reference gave up on all but {checked} samples");
}

/// A sample's events over and over, with another stream made rare from time to time.
fn long_recording(sample: &Sample, random: &mut fastrand::Rng) -> Vec<Event> {
    let span = sample.events[sample.events.len() - 1].time - sample.events[0].time;
    let (mut all, mut shift) = (Vec::new(), Duration::ZERO);
    for _ in 0..4 {
        let rare = STREAMS[random.usize(..3)];
        for _ in 0..12 {
            let kept = sample
                .events
                .iter()
                .filter(|event| random.u8(..20) < if event.stream == rare { 1 } else { 18 });
            all.extend(kept.map(|event| Event { time: event.time + shift, ..event.clone() }));
            shift = shift + span + Duration::from_seconds(1);
        }
    }
    all
}

#[test]
fn plans_that_change_on_the_way_give_the_results_of_a_fixed_one() {
    for seed in seeds(16) {
        let sample = Sample::new(if seed % 2 == 0 { Kind::Patterns } else { Kind::Pattern }, seed);
        let (program, mut random) = (sample.program(), fastrand::Rng::with_seed(seed));
        let batches = batches(&program, &long_recording(&sample, &mut random), random.usize(1..60));
        let expected = Run::over(&program, in_order(Mechanism::Join, "a"), &batches);
        for mechanism in MECHANISMS.into_iter().filter(|_| expected.overloads().is_empty()) {
            let run = Run::over(&program, options(mechanism), &batches);
            assert!(run.results == expected.results, "{mechanism}\n{sample}");
        }
    }
}

#[test]
fn bounded_walks_give_the_results_of_reference() {
    ALWAYS_BOUND.set(true);
    const RULES: [&str; 12] = [
        "SEQ(A a+, B b) WHERE a.v > prev(a).v",
        "SEQ(A a{2,4}, NEXT B b) WHERE a.v <= prev(a).v AND b.v > last(a).v",
        "SEQ(A a+ COMBINATIONS, B b) WHERE a.v > prev(a).v",
        "SEQ(A a+, A c+, B b) WHERE a.v != prev(a).v AND c.v < first(a).v",
        "SEQ(A a+, A c*, B b) WHERE a.v < last(c).v",
        "SEQ(A a+ CONSECUTIVE, NOT B x) WHERE a.v >= prev(a).v",
        "SEQ(SEQ(A a, A c)+, B b) WHERE a.v > 2 AND c.v >= prev(c).v",
        "SEQ(SEQ(A a{1,2}, NOT B x, A c){1,3}, B b)",
        "SEQ(SEQ(OR(A a, B c))+, NOT C x) WHERE a.v > prev(a).v",
        "SEQ(A a+, B b) WHERE a.k = prev(a).k AND b.k = last(a).k",
        "SEQ(B s, A a+ CONSECUTIVE, B b) MATCH STRICT",
        "SEQ(A s, A a*, B b) WHERE b.v > s.v AFTER MATCH SKIP PAST LAST HAVING count(a) < 5",
    ];
    for seed in seeds(RULES.len() as u64) {
        let rule = RULES[seed as usize % RULES.len()];
        let program = program(&format!("RULE r PATTERN {rule} WITHIN 8ms RETURN list(a.v) AS vs;"));
        let mut random = fastrand::Rng::with_seed(seed);
        let stream = |random: &mut fastrand::Rng| if random.u8(..5) == 0 { "B" } else { "A" };
        let batches = batches(
            &program,
            &events(30, |_| (stream(&mut random), random.i64(0..2), random.i64(0..6))),
            7,
        );
        let expected = Run::over(&program, options(Mechanism::Reference), &batches);
        assert_eq!(expected.overloads(), [""; 0]);
        for mechanism in MECHANISMS {
            let run = Run::over(&program, options(mechanism), &batches);
            assert_eq!(run.results, expected.results, "{rule} under {mechanism}, seed {seed}");
        }
    }
}
