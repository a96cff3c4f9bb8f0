//! Where the answer is small, work and memory grow in step with the input.

use super::*;

/// Runs a rule over so many As and then a B, all in one window, and checks that four times as many
/// cost little more than four times as much. Returns the results' counts of `a`, for 1,200 As.
fn linear(rule: &str, mechanisms: &[Mechanism], value: impl Fn(i64, i64) -> i64) -> Vec<Value> {
    let program = program(&format!("RULE r PATTERN {rule} WITHIN 1 HOUR RETURN count(a) AS n;"));
    let [few, many] = [300, 1200].map(|count| {
        let event =
            |n| if n < count { ("A", 0, value(n as i64, count as i64)) } else { ("B", 0, 50) };
        batches(&program, &events(count + 1, event), 100)
    });
    let mut counts = Vec::new();
    for &mechanism in mechanisms {
        let [few, many] = [&few, &many].map(|batches| {
            let mut run = Run::over(&program, options(mechanism), &batches[..batches.len() - 1]);
            let memory_bytes = run.memory_bytes();
            run.feed(&batches[batches.len() - 1..]);
            assert_eq!(run.overloads(), [""; 0], "{rule}");
            counts = run.column("r");
            (run.work(), memory_bytes)
        });
        assert!(
            many.0 <= 5 * few.0 && many.1 <= 5 * few.1,
            "{rule} under {mechanism}: {few:?}, {many:?}"
        );
    }
    counts
}

fn scattered(number: i64, _: i64) -> i64 {
    number * 7919 % 101
}

fn falling_then_rising(number: i64, count: i64) -> i64 {
    (number - count / 2).abs()
}

#[test]
fn a_repetition_before_a_step() {
    for (rule, count) in [
        ("SEQ(A a+, B b)", 1200),
        ("SEQ(A a{3,}, B b) MATCH STRICT", 1200),
        ("SEQ(A a{2,5}, B b)", 5),
        ("SEQ(A a+ CONSECUTIVE, B b) AFTER MATCH SKIP TO NEXT", 1200),
        ("SEQ(A a+ COMBINATIONS, B b) AFTER MATCH SKIP TO LAST a", 1200),
        ("SEQ(A a+, NOT C x, B b) WHERE a.k = b.k", 1200),
        ("SEQ(A a+, A c+, B b)", 1199),
        ("SEQ(SEQ(A a, A c)+, A d?, B b)", 600),
        ("AND(A a+, B b)", 1200),
    ] {
        assert_eq!(linear(rule, &MECHANISMS, scattered), [count.into()], "{rule}");
    }
}

#[test]
fn conditions_on_the_elements() {
    for (rule, count) in [
        ("SEQ(A a+, B b) WHERE a.v > prev(a).v", 600),
        ("SEQ(A a{3,}, B b) WHERE a.v < prev(a).v", 601),
        ("SEQ(A a+ CONSECUTIVE, B b) WHERE a.v >= prev(a).v", 600),
        ("SEQ(A a+, B b) WHERE a.v < b.v", 99),
        ("SEQ(A a+, B b) WHERE b.v > last(a).v", 650),
        ("SEQ(A a+, B b) WHERE b.v > first(a).v", 649),
        ("SEQ(A a+ UNTIL (a.v = 0), B b)", 600),
    ] {
        assert_eq!(linear(rule, &MECHANISMS, falling_then_rising), [count.into()], "{rule}");
    }
    assert!(linear("SEQ(A a{3,}, B b) WHERE a.v > prev(a).v", &MECHANISMS, |n, _| -n).is_empty());
}

#[test]
fn a_trailing_absence() {
    for rule in ["SEQ(A a+, NOT B x)", "SEQ(A a+ CONSECUTIVE, NOT B x) WHERE a.v > prev(a).v"] {
        assert!(linear(rule, &MECHANISMS, scattered).is_empty(), "{rule}");
    }
    for rule in ["SEQ(A a+, NOT C x)", "SEQ(A a+, B b, NOT C x)"] {
        let rule = format!("{rule} AFTER MATCH SKIP PAST LAST");
        assert_eq!(linear(&rule, &MECHANISMS, scattered), [1200.into()], "{rule}");
    }
}

#[test]
fn many_small_results() {
    assert_eq!(linear("A a{3}", &MECHANISMS, scattered).len(), 1198);
    assert_eq!(linear("SEQ(A a{3}, NOT C x)", &MECHANISMS, scattered).len(), 1198);
    assert_eq!(linear("SEQ(A a, NEXT A c)", &MECHANISMS, scattered).len(), 1199);
    let lots = "SEQ(A s, A a+ CONSECUTIVE, A e) MATCH STRICT WHERE s.v = 0 AND a.v BETWEEN 1 AND 8 AND e.v = 9";
    assert_eq!(linear(lots, &MECHANISMS, |n, _| n % 10), vec![8.into(); 120]);
}

#[test]
fn candidates_that_the_first_one_skips() {
    let skip = "AFTER MATCH SKIP PAST LAST";
    assert_eq!(
        linear(&format!("SEQ(A s, A a*, B b) {skip}"), &MECHANISMS, scattered),
        [1199.into()]
    );
    let joining = [Mechanism::Auto, Mechanism::Join];
    assert_eq!(linear(&format!("SEQ(A a, A c, B b) {skip}"), &joining, scattered), [1.into()]);
}

#[test]
fn an_equality_costs_what_a_partition_key_does() {
    let rule = |clause| {
        program(&format!(
            "RULE r PATTERN SEQ(A a, B b, C c) {clause} WITHIN 1 HOUR RETURN a.v AS v;"
        ))
    };
    let (keyed, equated) = (rule("PARTITION BY k"), rule("WHERE a.k = b.k AND c.k = b.k"));
    let batches = batches(
        &keyed,
        &events(1500, |n| (["A", "B", "C"][n / 500], n as i64 % 500, n as i64)),
        100,
    );
    for mechanism in MECHANISMS {
        let [keyed, equated] =
            [&keyed, &equated].map(|rule| Run::over(rule, in_order(mechanism, "cab"), &batches));
        assert_eq!((equated.column("r").len(), equated.work()), (500, keyed.work()));
    }
}
