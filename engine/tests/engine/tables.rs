//! A row written at t is seen by events later than t, however the batches are cut.

use fogcep_engine::{Mechanism, Options, compile};

use crate::{Bench, Event, second};

/// The results, sorted, which must be the same for one batch and for one an instant.
fn run(rules: &str, events: &[Event<'_>], until: i64) -> Vec<String> {
    let mut at_once = Bench::new(rules).feed(events, until);
    let (mut bench, mut stepwise) = (Bench::new(rules), Vec::new());
    for instant in events.chunk_by(|a, b| a.1 == b.1) {
        stepwise.extend(bench.feed(instant, instant[0].1 + 1));
        bench = bench.restored(bench.program.clone());
    }
    stepwise.extend(bench.feed(&[], until));
    at_once.sort();
    stepwise.sort();
    assert_eq!(at_once, stepwise);
    at_once
}

#[test]
fn a_rule_reads_what_it_wrote_before_but_not_in_the_same_instant() {
    let rules = "
        STREAM a (k INT);
        TABLE seen (k INT KEY, n INT);
        RULE count SELECT k, coalesce(seen[k].n, 0) + 1 AS n FROM a UPSERT INTO seen;
        RULE later SELECT sum(n) AS total FROM count WINDOW TUMBLING 5 SECONDS;";
    let events = [("a", 1, &[7][..]), ("a", 2, &[7]), ("a", 2, &[7]), ("a", 3, &[7])];
    assert_eq!(
        run(rules, &events, 9),
        ["count 1 7 1", "count 2 7 2", "count 2 7 2", "count 3 7 3", "later 5 8"]
    );
}

#[test]
fn writes_of_one_instant_apply_by_name_and_keep_other_columns() {
    let rules = "
        STREAM a (k INT, v INT);  STREAM q (k INT);
        TABLE t (k INT KEY, v INT, w INT);
        RULE ask SELECT t[k].v AS v, t[k].w AS w FROM q;
        RULE x SELECT k, v, v AS w FROM a UPSERT INTO t;
        RULE y SELECT k, -v AS v FROM a WHERE v > 1 UPSERT INTO t;
        RULE z SELECT k FROM a WHERE v > 2 DELETE FROM t;";
    let ask = |at| ("q", at, &[1][..]);
    let write = |at, values| ("a", at, values);
    let events = [
        write(1, &[1, 1][..]),
        ask(1),
        write(2, &[1, 2]),
        ask(2),
        write(3, &[1, 3]),
        ask(3),
        ask(4),
    ];
    assert_eq!(
        run(rules, &events, 9)[..4],
        ["ask 1 null null", "ask 2 1 1", "ask 3 -2 2", "ask 4 null null"]
    );
}

#[test]
fn an_alarm_in_a_cycle_expects_the_rows_that_its_results_lead_to() {
    let rules = "
        STREAM beat (k INT);
        TABLE due (k INT KEY);
        RULE gone ALARM ON beat PARTITION BY k RAISE WHEN SILENT FOR 10 SECONDS EXPECT due;
        RULE next SELECT k + 1 AS k FROM gone UPSERT INTO due;";
    assert_eq!(
        run(rules, &[("beat", 0, &[1])], 31)[..3],
        ["gone 10 1 raised 0", "gone 20 2 raised 10", "gone 30 3 raised 20"]
    );
}

#[test]
fn an_added_row_restarts_a_watch_whose_length_it_or_the_latest_event_gives() {
    let rules = "
        STREAM beat (k INT, every INT);  STREAM added (k INT, patience INT);
        TABLE due (k INT KEY, patience INT);
        RULE add SELECT k, patience FROM added UPSERT INTO due;
        RULE gone ALARM ON beat PARTITION BY k EXPECT due RETURN 0 AS zero
          RAISE WHEN SILENT FOR coalesce(every, due[k].patience);";
    let events = [("beat", 0, &[1, 10][..]), ("added", 5, &[1, 99]), ("added", 5, &[2, 20])];
    for mechanism in [Mechanism::Auto, Mechanism::Reference] {
        let options = Options { mechanism, ..Options::default() };
        let results = Bench::with(compile(rules).unwrap(), options).feed(&events, 50);
        assert_eq!(results[2..], ["gone 15 1 raised 5 0", "gone 25 2 raised 5 0"], "{mechanism}");
    }
}

#[test]
fn a_key_that_spoke_before_its_row_gave_it_a_wait_keeps_its_latest_event() {
    let rules = "
        STREAM beat (k INT, level INT);  STREAM added (k INT, wait INT);
        TABLE due (k INT KEY, wait INT);
        RULE add SELECT k, wait FROM added UPSERT INTO due;
        RULE gone ALARM ON beat PARTITION BY k EXPECT due RAISE WHEN SILENT FOR due[k].wait;";
    let events = [("beat", 0, &[1, 7][..]), ("added", 5, &[1, 10])];
    let results = Bench::with(compile(rules).unwrap(), Options::default()).feed(&events, 50);
    assert_eq!(results[1..], ["gone 15 1 raised 5 7"]);
}

const SPLIT: &str = "
    STREAM a (k INT, v INT);  STREAM q (k INT);
    TABLE t (k INT KEY, v INT);
    RULE write SELECT k, v FROM a UPSERT INTO t;
    RULE read SELECT t[k].v AS v FROM q;
    RULE other SELECT k FROM q WHERE k < 0;";

#[test]
fn a_rule_that_begins_later_sees_the_earlier_writes_and_no_earlier_event() {
    let program = compile(SPLIT).unwrap().part(&["read".into()]);
    let mut bench = Bench::with(program, Options { start: Some(second(10)), ..Options::default() });
    bench.feed(&[("write", 1, &[1, 5]), ("q", 2, &[1])], 3);
    let events = [("q", 9, &[1][..]), ("write", 10, &[1, 6]), ("q", 10, &[1]), ("q", 11, &[1])];
    assert_eq!(bench.feed(&events, 12), ["read 10 5", "read 11 6"]);
}

#[test]
fn a_table_that_is_new_to_a_restored_engine_catches_up_once() {
    let whole = compile(SPLIT).unwrap();
    let mut bench = Bench::with(whole.part(&["other".into()]), Options::default());
    bench.feed(&[("q", 5, &[1])], 10);
    let mut bench = bench.restored(whole.part(&["other".into(), "read".into()]));
    assert_eq!(bench.feed(&[("write", 1, &[1, 5]), ("q", 10, &[1])], 11), ["read 10 5"]);
    assert_eq!(bench.feed(&[("write", 2, &[1, 6]), ("q", 11, &[1])], 12), ["read 11 5"]);
}
