//! Events that come after their time.

use super::*;

/// Holds back each A and B until just before a C could need it, and sends some twice.
fn delay(batches: &[Batch], random: &mut fastrand::Rng) -> Vec<Batch> {
    let (mut delayed, mut waiting) = (Vec::new(), Batch::empty(Time::MIN));
    for batch in batches {
        let mut own = Batch::empty(batch.until);
        for events in &batch.streams {
            if *events.stream == *"C" { &mut own } else { &mut waiting }.add(events.clone());
        }
        let is_needed = !own.is_empty();
        for events in &mut waiting.streams {
            let (sent, kept): (Vec<_>, Vec<_>) =
                (0..events.len()).partition(|_| is_needed || random.bool());
            own.add(events.select(sent.iter().copied()));
            let again = sent.into_iter().filter(|_| random.u8(..5) == 0);
            *events = events.select(Vec::from_iter(again.chain(kept)).into_iter());
        }
        own.sort();
        delayed.push(own);
    }
    delayed
}

#[test]
fn backfill_gives_the_results_of_events_that_came_in_time() {
    for (seed, rule) in (0..).zip([
        "SEQ(A a, B b, C c) PARTITION BY k WHERE a.v < b.v",
        "SEQ(A a, NOT B x, A d, C c) WHERE x.v = a.v AND d.k = a.k",
        "SEQ(AND(A a, B b), C c) PARTITION BY k AFTER MATCH SKIP PAST LAST",
        "SEQ(A a, NEXT B b, C c) WHERE b.v > a.v",
        "SEQ(A a+, B b, C c) PARTITION BY k WHERE a.v > prev(a).v",
    ]) {
        let program = program(&format!("RULE r PATTERN {rule} WITHIN 25ms RETURN c.v AS v;"));
        let mut random = fastrand::Rng::with_seed(seed);
        let event = |_| {
            (
                ["A", "B", "A", "B", "A", "B", "C"][random.usize(..7)],
                random.i64(0..2),
                random.i64(0..5),
            )
        };
        let batches = batches(&program, &events(400, event), 3);
        let expected = Run::over(&program, options(Mechanism::Join), &batches).results;
        assert!(expected["r"].len() > 20, "{rule}");
        for mechanism in MECHANISMS {
            let options = Options { start: Some(Time::default()), ..options(mechanism) };
            let mut run = Run::new(&program, options.clone());
            for batches in delay(&batches, &mut random).chunks(40) {
                run.feed(batches);
                run.engine =
                    Engine::restore(&program, options.clone(), &run.engine.checkpoint()).unwrap();
            }
            assert!(run.results == expected, "{rule} under {mechanism}");
        }
    }
}

#[test]
fn a_backfilled_event_starts_an_absence_or_vetoes_one() {
    let program =
        program("RULE r PATTERN SEQ(A a, NOT B x) PARTITION BY k WITHIN 10ms RETURN a.v AS v;");
    let all = events(4, |number| [("A", 1, 10), ("A", 2, 20), ("A", 3, 30), ("B", 2, 0)][number]);
    let only = |numbers: [usize; 2]| {
        let own = batches(&program, &numbers.map(|number| all[number].clone()), 2).remove(0);
        Batch { until: Time::from_micros(5_000), ..own }
    };
    for mechanism in MECHANISMS {
        let options = Options { start: Some(Time::default()), ..options(mechanism) };
        let run =
            Run::over(&program, options, &[only([1, 2]), only([0, 3]), Batch::empty(Time::MAX)]);
        assert_eq!(run.column("r"), [10.into(), 30.into()]);
    }
}
