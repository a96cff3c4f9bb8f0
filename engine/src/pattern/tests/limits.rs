//! A rule that explodes is stopped alone.

use super::*;

/// Why the rule stops, on 150 As and then a B and a C. Another with the same buffers goes on.
fn cause(rule: &str, options: Options) -> Vec<String> {
    let program = program(&format!(
        "RULE r PATTERN {rule} WITHIN 1 HOUR RETURN 1 AS one;
         RULE s PATTERN SEQ(A a+, B b, C c) WITHIN 1 HOUR RETURN count(a) AS n;"
    ));
    let stream = |number: usize| ["A", "B", "C"][number.saturating_sub(149)];
    let run = Run::over(
        &program,
        options,
        &batches(&program, &events(152, |n| (stream(n), 0, n as i64)), 10),
    );
    assert_eq!(run.column("s"), [150.into()]);
    run.overloads()
}

fn small(mechanism: Mechanism) -> Options {
    Options { rule_memory_bytes: 1 << 20, ..options(mechanism) }
}

#[test]
fn too_many_candidates_overload_their_rule() {
    for mechanism in MECHANISMS {
        assert_eq!(
            cause("SEQ(A a+ COMBINATIONS, B b) KEEP ALL", small(mechanism)),
            ["r: its candidates for one event outgrew the memory limit of 1 MiB"]
        );
    }
}

#[test]
fn a_million_results_for_one_event_overload_their_rule() {
    assert_eq!(
        cause("SEQ(A a, A c, A d, A e, B b)", options(Mechanism::Join)),
        ["r: more than one million results for one event"]
    );
}

#[test]
fn a_search_without_end_overloads_its_rule() {
    assert_eq!(
        cause("SEQ(A a+ COMBINATIONS, B b) WHERE b.v < -sum(a.v)", small(Mechanism::Auto)),
        ["r: more than 2 million steps of search for one event"]
    );
}

#[test]
fn partial_matches_overload_only_the_mechanisms_that_store_them() {
    let rule = "SEQ(A a, A c, A d, B b) WHERE b.v < 0";
    for mechanism in [Mechanism::Nfa, Mechanism::Tree] {
        let options = Options { order: vec!["a".into()], ..small(mechanism) };
        let causes = cause(rule, options);
        assert!(
            matches!(&causes[..], [own] if own.starts_with("r: ") && own.ends_with("limit of 1 MiB")),
            "{causes:?}"
        );
    }
    assert_eq!(cause(rule, small(Mechanism::Auto)), [""; 0]);
}

#[test]
fn a_pattern_with_too_many_readings_is_stopped_at_once() {
    let rule = "SEQ(A a, SEQ(B b?, C c?){2000})";
    assert_eq!(
        cause(rule, options(Mechanism::Auto)),
        ["r: the pattern can be read in too many ways"]
    );
}

#[test]
fn idle_keys_are_forgotten() {
    let program = program(
        "RULE r PATTERN SEQ(A a, A b, B c) PARTITION BY k WITHIN 50ms AFTER MATCH SKIP PAST LAST RETURN a.v AS v;
         RULE s PATTERN SEQ(A a, NEXT B b, NOT C x) WHERE b.k = a.k WITHIN 50ms AFTER MATCH SKIP TO NEXT RETURN a.v AS v;",
    );
    let batches =
        batches(&program, &events(9000, |n| (["A", "A", "B"][n % 3], n as i64 / 3, 0)), 100);
    for mechanism in [Mechanism::Nfa, Mechanism::Tree, Mechanism::Join] {
        let mut run = Run::new(&program, in_order(mechanism, "abc"));
        run.feed(&batches[..15]);
        let early_bytes = run.memory_bytes();
        run.feed(&batches[15..90]);
        assert!(run.memory_bytes() < 2 * early_bytes, "{mechanism}");
        assert_eq!(run.column("r").len(), 3000);
    }
}
