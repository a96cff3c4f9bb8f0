//! Plans follow the input, and rules share them.

use super::*;

#[test]
fn auto_does_less_work_than_any_fixed_order_when_the_rare_stream_changes() {
    let program = program(
        "RULE r PATTERN SEQ(A a, B b, C c) WHERE a.v + 90 < b.v AND c.v + 90 < b.v WITHIN 300ms RETURN a.v AS v;",
    );
    let mut random = fastrand::Rng::with_seed(1);
    let event = |number| {
        let streams = if number < 2000 { ["C", "A", "B"] } else { ["A", "B", "C"] };
        (streams[if random.u8(..100) == 0 { 0 } else { random.usize(1..3) }], 0, random.i64(0..100))
    };
    let batches = batches(&program, &events(4000, event), 50);
    let auto = Run::over(&program, options(Mechanism::Auto), &batches);
    assert!(!auto.column("r").is_empty());
    for order in ["abc", "acb", "bac", "bca", "cab", "cba"] {
        let fixed = Run::over(&program, in_order(Mechanism::Nfa, order), &batches);
        assert_eq!(auto.results, fixed.results);
        assert!(
            auto.work() < fixed.work(),
            "auto took {} steps, and {order} {}",
            auto.work(),
            fixed.work()
        );
    }
}

#[test]
fn a_tree_stores_the_selective_pairs_of_a_bushy_shape() {
    let program = program(
        "RULE r PATTERN SEQ(A a, A b, B c, B d, C e) WHERE a.v = b.v + 1 AND c.v > d.v + 85 WITHIN 60ms RETURN a.v AS v;",
    );
    let mut random = fastrand::Rng::with_seed(2);
    let batches =
        batches(&program, &events(3000, |n| (["A", "B", "C"][n % 3], 0, random.i64(0..100))), 50);
    let [planned, left_deep] = [options(Mechanism::Tree), in_order(Mechanism::Tree, "cbade")]
        .map(|own| Run::over(&program, own, &batches));
    assert_eq!(planned.results, left_deep.results);
    assert!(planned.engine.patterns().joins.held() > 0);
    assert!(planned.work() < left_deep.work(), "{} against {}", planned.work(), left_deep.work());
}

fn with_common_prefix(count: usize) -> Program {
    let rule = |n| {
        format!(
            "RULE r{n} PATTERN SEQ(A a{n}, B b, C c) WHERE a{n}.v > b.v + 90 AND c.k = {n} WITHIN 200ms RETURN b.v AS v;"
        )
    };
    program(&(0..count).map(rule).collect::<String>())
}

fn uniform(count: usize) -> Vec<Event> {
    let mut random = fastrand::Rng::with_seed(3);
    events(count, |n| (["A", "B", "C"][n % 3], random.i64(0..20), random.i64(0..100)))
}

#[test]
fn rules_share_the_buffers_and_the_join_of_a_common_prefix() {
    let (one, twenty) = (with_common_prefix(1), with_common_prefix(20));
    let batches = batches(&one, &uniform(3000), 50);
    let alone = Run::over(&one, in_order(Mechanism::Tree, "z"), &batches);
    for options in [in_order(Mechanism::Tree, "z"), options(Mechanism::Auto)] {
        let together = Run::over(&twenty, options, &batches);
        let patterns = together.engine.patterns();
        assert_eq!((patterns.store.buffers.len(), patterns.joins.held()), (22, 1));
        assert_eq!(together.column("r0"), alone.column("r0"));
        assert!(together.work() < 5 * alone.work(), "{} against {}", together.work(), alone.work());
    }
}

#[test]
fn a_new_rule_sees_nothing_of_the_past_in_a_buffer_that_it_shares() {
    let (old, new) = (with_common_prefix(1), with_common_prefix(2));
    let batches = batches(&old, &uniform(1200), 50);
    let (before, after) = batches.split_at(12);
    for mechanism in MECHANISMS {
        let mut run = Run::new(&old, options(mechanism));
        run.feed(before);
        run.engine = Engine::restore(&new, options(mechanism), &run.engine.checkpoint()).unwrap();
        run.feed(after);
        let [throughout, since] =
            [&batches, after].map(|own| Run::over(&new, options(mechanism), own).results);
        assert!(run.results["r0"] == throughout["r0"] && run.results["r1"] == since["r1"]);
        assert!(since["r1"].len() < throughout["r1"].len());
    }
}
