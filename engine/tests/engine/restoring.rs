//! Checkpoints that meet changed rules, and damaged ones.

use fogcep_engine::{Engine, Mechanism, Options, RestoreError, compile};

use crate::{Bench, NOTHING, second};

const STREAM: &str = "STREAM a (k INT, v INT);";

fn program(rules: &str) -> fogcep_model::rules::Program {
    compile(&format!("{STREAM} {rules}")).unwrap()
}

#[test]
fn only_new_and_changed_rules_start_empty() {
    let kept = "RULE kept SELECT sum(v) AS x FROM a;";
    let mut bench = Bench::new(&format!("{STREAM} {kept} RULE changed SELECT sum(v) AS x FROM a;"));
    bench.feed(&[("a", 1, &[1, 10])], 2);
    let mut bench = bench.restored(program(&format!(
        "{kept} RULE changed SELECT sum(v + 0) AS x FROM a; RULE added SELECT sum(v) AS x FROM a;"
    )));
    assert_eq!(bench.feed(&[("a", 3, &[1, 5])], 4), ["added 3 5", "changed 3 5", "kept 3 15"]);
    let counts = bench.engine.status().into_iter().map(|status| (status.events, status.results));
    assert_eq!(Vec::from_iter(counts), [(1, 1), (1, 1), (2, 2)]);
}

#[test]
fn a_changed_alarm_keeps_what_it_has_raised() {
    let alarm = |rest: &str| program(&format!("RULE r ALARM ON a {rest};"));
    let mut bench =
        Bench::with(alarm("PARTITION BY k RAISE WHEN v > 5 FOR 2 SECONDS"), Options::default());
    assert_eq!(bench.feed(&[("a", 1, &[1, 9]), ("a", 9, &[2, 9])], 10), ["r 3 1 raised 1 9"]);

    let mut edited =
        bench.restored(alarm("PARTITION BY k RAISE WHEN v > 7 REMIND EVERY 5 SECONDS"));
    assert_eq!(
        edited.feed(&[("a", 16, &[1, 6])], 30),
        ["r 15 1 reminder 1 9", "r 16 1 cleared 1 6"]
    );

    let mut silenced =
        bench.restored(alarm("PARTITION BY k RAISE WHEN v > 7 CLEAR WHEN SILENT FOR 4 SECONDS"));
    assert_eq!(silenced.feed(&[], 30), ["r 14 1 cleared 1 9"]);

    let mut unkeyed = bench.restored(alarm("RAISE WHEN v > 7"));
    assert_eq!(unkeyed.feed(&[("a", 16, &[1, 6])], 30), NOTHING);
}

#[test]
fn what_is_no_checkpoint_is_refused() {
    let mut bench = Bench::new(&format!("{STREAM} RULE r SELECT list(v) AS x FROM a;"));
    bench.feed(&[("a", 1, &[1, 10])], 2);
    let whole = bench.engine.checkpoint();
    let refusal = |bytes: &[u8]| Engine::restore(&bench.program, Options::default(), bytes).err();
    for at in 1..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 4;
        assert_eq!(refusal(&flipped), Some(RestoreError::Damaged));
        assert_eq!(refusal(&whole[..at]), Some(RestoreError::Damaged));
    }
    assert_eq!(refusal(&[&[200], &whole[1..]].concat()), Some(RestoreError::Format(200)));
    let reference = Options { mechanism: Mechanism::Reference, ..Options::default() };
    assert_eq!(
        Engine::restore(&bench.program, reference, &whole).err(),
        Some(RestoreError::Reference)
    );
}

/// Stored checkpoints must go on opening, so a change of these bytes needs a new format.
#[test]
fn a_checkpoint_has_its_pinned_bytes() {
    let mut bench = Bench::new(&format!(
        "{STREAM} TABLE t (k INT KEY, v INT);
         RULE alarm ALARM ON a PARTITION BY k RAISE WHEN v > t[k].v REMIND EVERY 9 SECONDS;
         RULE hopping SELECT avg(v * 0.1) AS x, median(v) AS y FROM a WINDOW HOPPING 9s EVERY 3s GROUP BY k;
         RULE join SELECT b.v AS x FROM a JOIN a b WITHIN 2s ON a.k = b.k PARTITION BY a.k;
         RULE pattern PATTERN SEQ(a x, a y) PARTITION BY k WITHIN 9s AFTER MATCH SKIP PAST LAST;
         RULE sliding SELECT max(v) AS x, prev(v) AS y FROM a WINDOW SLIDING 9s GROUP BY k SUPPRESS 9s;
         RULE write SELECT k, v FROM a UPSERT INTO t;"
    ));
    bench.feed(&[("a", 1, &[1, 10]), ("a", 2, &[2, 20]), ("a", 4, &[1, 30])], 5);
    let pinned = include_bytes!("checkpoint.bin");

    assert_eq!(bench.engine.checkpoint(), pinned);

    let later = [("a", 6, &[1, 5][..]), ("a", 7, &[2, 25])];
    let expected = bench.feed(&later, 30);
    bench.engine = Engine::restore(&bench.program, Options::default(), pinned).unwrap();
    assert_eq!(bench.feed(&later, 30), expected);
}

#[test]
fn a_cycle_that_was_saved_before_its_first_batch_goes_on() {
    let rules = "TABLE t (k INT KEY, v INT);
                 RULE r SELECT k, coalesce(t[k].v, 0) + v AS v FROM a UPSERT INTO t;";
    let bench =
        Bench::with(program(rules), Options { start: Some(second(0)), ..Options::default() });
    let mut bench = bench.restored(program(rules));
    assert_eq!(bench.feed(&[("a", 1, &[1, 2]), ("a", 2, &[1, 3])], 3), ["r 1 1 2", "r 2 1 5"]);
}

#[test]
fn a_new_reader_that_lags_does_not_write_its_table_twice() {
    // `lags` waits for FILL LINEAR with the writer's results, which the table has already taken.
    let rules = "TABLE t (k INT KEY, v INT);
        RULE filled SELECT avg(v) AS m FROM a WHERE k = 0 WINDOW TUMBLING 10s FILL LINEAR FOR 1h;
        RULE writer SELECT k, v FROM a WHERE k = 1 UPSERT INTO t;
        RULE reader PATTERN a x WHERE t[1].v > 100 WITHIN 1h RETURN x.v;
        RULE lags SELECT k FROM filled UNION writer WHERE k > 1;";
    let mut bench = Bench::with(program(rules), Options::default());
    bench.feed(&[("a", 1, &[0, 1]), ("a", 60, &[1, 5]), ("a", 90, &[1, 6])], 100);
    let added = "RULE added PATTERN filled x WITHIN 1h RETURN t[1].v AS v;";
    let edited = || program(&format!("{rules} {added}"));
    let mut bench = bench.restored(edited());
    bench.feed(&[("a", 105, &[0, 3])], 115);
    let results = bench.restored(edited()).feed(&[("a", 116, &[0, 3])], 125);
    assert!(results.contains(&"added 120 6".into()), "{results:?}");
}
