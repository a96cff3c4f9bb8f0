//! Nothing loops or grows without bound, and a rule that would is stopped alone.

use fogcep_engine::{Options, Time, compile};
use fogcep_model::columns::Batch;

use crate::{Bench, Event, second};

const YEAR: i64 = 365 * 86_400;

/// With a rule `calm` beside the others, and 1 MiB for each.
fn bench(rules: &str) -> Bench {
    let text = format!("STREAM a (k INT); RULE calm SELECT k FROM a WHERE k < 0; {rules}");
    Bench::with(
        compile(&text).unwrap(),
        Options { rule_memory_bytes: 1 << 20, ..Options::default() },
    )
}

fn assert_stopped(mut bench: Bench, overload: &str) {
    assert_eq!(bench.overloads(), [overload]);
    let mut restored = bench.restored(bench.program.clone());
    assert_eq!(restored.overloads(), [overload]);
    for bench in [&mut bench, &mut restored] {
        assert_eq!(bench.feed(&[("a", 20 * YEAR, &[-1])], 20 * YEAR + 1), ["calm 630720000 -1"]);
        assert!(bench.engine.status().iter().all(|status| status.memory_bytes < 1_000));
    }
}

#[test]
fn keys_that_a_rule_must_keep_count_against_its_memory() {
    let keys: Vec<[i64; 1]> = (0..50_000).map(|key| [key]).collect();
    let events: Vec<Event<'_>> = keys.iter().map(|key| ("a", 1, &key[..])).collect();
    let mut bench =
        bench("RULE r SELECT prev(k) AS before FROM a PARTITION BY k HAVING before < 0;");
    bench.feed(&events, 2);
    assert_stopped(bench, "r: its state outgrew the memory limit of 1 MiB");
}

#[test]
fn reminders_across_a_jump_in_time_stop_after_those_that_fit() {
    let mut bench = bench("RULE r ALARM ON a RAISE WHEN k > 0 REMIND EVERY 1 SECOND;");
    let results = bench.feed(&[("a", 0, &[1])], 10 * YEAR);
    let at = bench.engine.status()[1].overloaded.clone().unwrap().at;
    assert_eq!(second(results.len() as i64), at, "one result for each second before");
    assert_stopped(bench, "r: its output outgrew the memory limit of 1 MiB");
}

#[test]
fn a_cycle_is_limited_for_the_batch_and_not_for_each_instant() {
    let mut bench = bench(
        "TABLE t (k INT KEY);
         RULE r ALARM ON a RAISE WHEN t[k].k IS NULL REMIND EVERY 1 SECOND UPSERT INTO t;",
    );
    bench.feed(&[("a", 0, &[1])], 10 * YEAR);
    assert_stopped(bench, "r: its output outgrew the memory limit of 1 MiB");
}

#[test]
fn a_huge_fill_stops_even_if_it_gives_nothing() {
    let mut bench = bench(
        "RULE r SELECT count(*) AS n FROM a WINDOW TUMBLING 1ms FILL NULL FOR 300 DAYS HAVING n > 1;",
    );
    bench.feed(&[("a", 0, &[1])], YEAR);
    assert_stopped(bench, "r: more than one million results for one event");
}

#[test]
fn a_join_stops_at_a_million_rows_for_one_event() {
    let mut bench = bench(
        "STREAM b (k INT);
         RULE r SELECT a.k AS k FROM a JOIN b WITHIN 1 HOUR ON true JOIN b c WITHIN 1 HOUR ON true
         WHERE a.k = b.k;",
    );
    let mut events: Vec<Event<'_>> = vec![("b", 1, &[0]); 1_100];
    events.push(("a", 2, &[1]));
    bench.feed(&events, 3);
    assert_stopped(bench, "r: more than one million results for one event");
}

#[test]
fn a_table_that_outgrows_the_limit_stops_its_readers() {
    let keys: Vec<[i64; 1]> = (0..15_000).map(|key| [key]).collect();
    let events: Vec<Event<'_>> = keys.iter().map(|key| ("a", 1, &key[..])).collect();
    let mut bench = bench(
        "TABLE t (k INT KEY);
         RULE w SELECT k FROM a WHERE k >= 0 UPSERT INTO t;
         RULE r SELECT k FROM a WHERE t[k].k IS NOT NULL;",
    );
    bench.feed(&events, 2);
    assert_stopped(bench, "r: its table `t` outgrew the memory limit of 1 MiB");
}

#[test]
fn a_schedule_does_not_tick_to_the_end_of_time() {
    let mut bench =
        bench("STREAM t SCHEDULE '* * * * *'; RULE r SELECT 1 AS x FROM t WHERE year(ts) < 0;");
    bench.feed(&[("a", 0, &[1])], 1);
    bench.engine.feed(&Batch::empty(Time::MAX));
    assert_eq!(bench.overloads(), ["r: time jumped over more than one million ticks of `t`"]);
}

#[test]
fn empty_windows_across_a_jump_in_time_cost_nothing() {
    let mut bench = bench(
        "RULE h SELECT count(*) AS n FROM a WINDOW HOPPING 2ms EVERY 1ms;
         RULE t SELECT count(*) AS n FROM a WINDOW TUMBLING 1ms;",
    );
    assert_eq!(bench.feed(&[("a", 0, &[1]), ("a", YEAR, &[1])], 10 * YEAR).len(), 6);
    assert_eq!(bench.engine.next_deadline(), None);
}
