//! Keys that stay at one gateway, and keys that leave it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use fogcep_plan::Orders;
use fogcep_proto::{Down, Wire, down};
use fogcep_simulations::{Rules, Transit};

use super::*;

const WARM: &str = "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 8 RETURN v;";
const TOTAL: &str = "RULE r SELECT sum(v) AS total FROM A WINDOW TUMBLING 1 MINUTE GROUP BY k;";
const SILENT: &str = "RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR 1 MINUTE RETURN v;";

fn three_gateways() -> Vec<NodeSpec> {
    ["one", "two", "three"].map(|name| gateway(name, &["cloud"])).into()
}

/// Each key reports its value at its node every ten seconds.
fn beat(fleet: &mut History, seconds: Range<i64>, keys: &[(&str, i64, i64)]) {
    for second in seconds.step_by(10) {
        keys.iter().for_each(|&(node, k, v)| _ = fleet.at(second).event(node, "A", k, v));
    }
}

#[test]
fn a_settled_key_waits_for_no_other_site() {
    let mut fleet = History::of(two_gateways(), WARM);
    beat(&mut fleet, 0..40, &[("one", 1, 0), ("two", 2, 0)]);
    fleet.then("two", Change::Cut).at(41).event("one", "A", 1, 9).event("two", "A", 2, 9).at(47);
    assert_eq!(fleet.lines(), ["final r 41: 1 raised 41 9"]);
    fleet.at(600).then("two", Change::Heal).at(900);
    assert_eq!(fleet.lines()[1..], ["final r 41: 2 raised 41 9"]);
    assert!(
        fleet.explanation().contains("decided there, and only its results travel: one and two")
    );
}

#[test]
fn a_new_key_waits_for_a_site_that_may_have_had_it_first() {
    let rule = "RULE r PATTERN SEQ(A a, NOT B b) PARTITION BY k WITHIN 5 SECONDS RETURN a.v;";
    let mut fleet = History::of(two_gateways(), rule);
    fleet.then("two", Change::Cut).at(1).event("one", "A", 1, 7).event("one", "A", 2, 8);
    assert_eq!(fleet.at(2).event("two", "B", 1, 0).at(20).lines(), [""; 0]);
    fleet.then("cloud", Change::Kill).then("cloud", Change::Restart).then("two", Change::Heal);
    assert_eq!(fleet.at(60).lines(), ["final r 6: 2 8"]);
}

#[test]
fn a_new_key_waits_no_longer_than_patience() {
    let mut fleet = History::of(two_gateways(), WARM);
    fleet.then("two", Change::Kill).at(1).event("one", "A", 1, 9);
    assert_eq!(fleet.at(29).lines(), [""; 0]);
    assert_eq!(fleet.at(31).lines(), ["final r 1: 1 raised 1 9"]);
}

#[test]
fn a_key_takes_its_state_along_and_waits_only_for_its_own_sites() {
    let mut fleet = History::of(three_gateways(), TOTAL);
    fleet.then("three", Change::Kill);
    beat(&mut fleet, 1..91, &[("one", 1, 1)]);
    beat(&mut fleet, 91..181, &[("two", 1, 1)]);
    assert_eq!(fleet.at(190).lines(), ["final r 60: 1 6", "final r 120: 1 6", "final r 180: 1 6"]);
    assert!(fleet.explanation().contains("waits only for one and two"));
}

#[test]
fn a_key_that_moved_onto_a_site_that_was_cut_off_is_corrected() {
    let mut fleet = History::of(two_gateways(), SILENT);
    beat(&mut fleet, 0..100, &[("one", 1, 0)]);
    fleet.then("two", Change::Cut);
    beat(&mut fleet, 100..300, &[("two", 1, 0)]);
    assert_eq!(fleet.lines(), ["final r 150: 1 raised 90 0"]);
    fleet.then("two", Change::Heal);
    beat(&mut fleet, 300..600, &[("two", 1, 0)]);
    assert_eq!(fleet.lines()[1..], ["retracted #1 r 150: 1 raised 90 0"]);
}

#[test]
fn the_open_alarm_of_a_dead_gateway_clears_at_its_replacement() {
    let mut fleet = History::of(two_gateways(), WARM);
    beat(&mut fleet, 0..100, &[("one", 1, 9)]);
    fleet.then("one", Change::Kill);
    beat(&mut fleet, 200..300, &[("two", 1, 9)]);
    beat(&mut fleet, 300..320, &[("two", 1, 0)]);
    assert_eq!(
        fleet.lines(),
        ["final r 0: 1 raised 0 9", "provisional r 300: 1 cleared 0 0 without one"]
    );
    fleet.then("one", Change::Restart).at(400);
    assert_eq!(fleet.lines()[2..], ["final r 300: 1 cleared 0 0"]);
}

#[test]
fn a_wiped_home_leaves_its_alarms_open_and_its_keys_watched() {
    let mut fleet =
        History::of(two_gateways(), &format!("{WARM} {}", SILENT.replace("RULE r", "RULE s")));
    beat(&mut fleet, 0..100, &[("one", 1, 9), ("one", 2, 0), ("two", 3, 0)]);
    fleet.at(100).then("one", Change::Wipe).then("one", Change::Restart);
    beat(&mut fleet, 110..200, &[("one", 1, 9), ("two", 3, 0)]);
    beat(&mut fleet, 200..230, &[("one", 1, 0), ("two", 3, 9)]);
    let lines = fleet.sorted_lines();
    let [first, cleared, elsewhere, silent] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!([first, elsewhere], ["final r 0: 1 raised 0 9", "final r 200: 3 raised 200 9"]);
    assert_eq!(cleared, "final r 200: 1 cleared 0 0 without one");
    assert!(silent.contains(": 2 raised") && silent.ends_with("without one"), "{silent}");
}

#[test]
fn an_expected_key_that_nobody_has_heard_is_watched_in_the_cloud() {
    let rule =
        "RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR 1 MINUTE EXPECT units RETURN v;";
    let text = format!("{STREAMS} TABLE units (k INT KEY) FROM 'units.csv'; {rule}");
    let mut fleet = History::of(two_gateways(), "");
    fleet.then("cloud", Change::Apply(Rules::from(&*text).with_table("units.csv", b"k\n1\n2\n")));
    beat(&mut fleet, 0..200, &[("one", 1, 0)]);
    beat(&mut fleet, 200..230, &[("one", 1, 0), ("two", 2, 0)]);
    assert_eq!(fleet.lines(), ["final r 60: 2 raised 0 null", "final r 200: 2 cleared 0 0"]);
}

#[test]
fn an_alarm_stays_open_through_an_edit_that_takes_its_rule_to_the_cloud() {
    let mut fleet = History::of(two_gateways(), WARM);
    beat(&mut fleet, 0..100, &[("one", 1, 0)]);
    beat(&mut fleet, 100..120, &[("one", 1, 9)]);
    fleet.at(118).reapply(&format!("STREAM A (k INT, v INT) ROAMING; {}", WARM.replace('8', "7")));
    beat(&mut fleet, 120..200, &[("one", 1, 9)]);
    fleet.at(200).event("one", "A", 1, 0).at(210);
    assert_eq!(fleet.lines(), ["final r 100: 1 raised 100 9", "final r 200: 1 cleared 100 0"]);
    assert!(fleet.explanation().contains("because `A` is ROAMING"));
}

#[test]
fn a_rule_that_gains_a_reader_goes_to_the_cloud_with_its_state() {
    let mut fleet = History::of(two_gateways(), TOTAL);
    beat(&mut fleet, 1..71, &[("one", 1, 1), ("two", 2, 2)]);
    fleet.then("two", Change::Cut);
    beat(&mut fleet, 71..151, &[("one", 1, 1), ("two", 2, 2)]);
    fleet.reapply("RULE all SELECT sum(total) AS n FROM r WINDOW TUMBLING 1 HOUR;");
    fleet.at(150).then("two", Change::Heal);
    beat(&mut fleet, 151..241, &[("one", 1, 1), ("two", 2, 2)]);
    let expected = ["120", "180", "240", "60"]
        .map(|end| [format!("final r {end}: 1 6"), format!("final r {end}: 2 12")]);
    assert_eq!(fleet.at(300).sorted_lines(), expected.concat());
    assert_eq!(fleet.node("one").unwrap().stages().positions().count(), 0);
}

#[test]
fn a_home_that_lacks_the_memory_hands_its_keys_to_the_cloud() {
    let small = NodeSpec { memory_bytes: 64 << 10, ..gateway("one", &["cloud"]) };
    let mut fleet = History::of(vec![small], TOTAL);
    fleet.at(1).burst("one", "A", time(1), (0..3000).map(|k| (k, 1))).at(120);
    assert_eq!(fleet.results().filter(|row| row.missing.is_empty()).count(), 3000);
    assert!(fleet.explanation().contains("because one lacks the memory"));
}

#[test]
fn keys_that_all_span_gateways_end_the_homes() {
    let mut fleet = History::of(two_gateways(), TOTAL);
    for node in ["one", "two"] {
        fleet.at(1).burst(node, "A", time(1), (0..100).map(|k| (k, 1)));
    }
    let lines = fleet.at(70).lines();
    assert!(
        lines.len() == 100
            && lines.iter().all(|line| line.starts_with("final r 60") && line.ends_with(" 2"))
    );
    assert_eq!(fleet.node("one").unwrap().stages().positions().count(), 0);
}

#[test]
fn a_home_that_stays_away_raises_one_alarm_and_its_keys_none() {
    let mut fleet = History::of(two_gateways(), SILENT);
    beat(&mut fleet, 0..100, &[("one", 1, 0), ("two", 2, 0)]);
    fleet.at(100).then("two", Change::Kill);
    beat(&mut fleet, 100..1100, &[("one", 1, 0)]);
    assert_eq!(fleet.lines(), ["final r 1000: null raised 100 null without two"]);
}

#[test]
fn a_home_corrects_its_own_keys_while_another_site_is_away() {
    let mut fleet = History::of(two_gateways(), TOTAL);
    beat(&mut fleet, 1..61, &[("one", 1, 1)]);
    fleet.then("two", Change::Kill).at(100).burst("one", "A", time(30), [(1, 10)]).at(110);
    assert_eq!(fleet.lines(), ["final r 60: 1 6", "final #1 r 60: 1 16"]);
}

fn with_limits(rule: &str, rows: &str) -> Change {
    let text = format!("TABLE limits (k INT KEY, v INT) FROM 'limits.csv'; {rule}");
    Change::Apply(Rules::from(&*text).with_table("limits.csv", format!("k,v\n{rows}").as_bytes()))
}

/// The rows that have been sent down to each node in its orders.
fn sent_rows(fleet: &mut History) -> Rc<RefCell<BTreeSet<String>>> {
    let all = Rc::new(RefCell::new(BTreeSet::new()));
    let seen = all.clone();
    fleet.intercept(move |message| {
        let Transit::Down(Down { body: Some(down::Body::Orders(sent)) }) = message else { return };
        for assignment in Orders::from_wire(sent.orders.clone()).unwrap().stages {
            let rows = assignment.stage.program.tables.iter().flat_map(|table| &table.rows);
            seen.borrow_mut()
                .extend(rows.map(|row| format!("{} {} {}", sent.node, row[0], row[1])));
        }
    });
    all
}

#[test]
fn a_home_is_sent_only_the_rows_of_its_own_keys() {
    let rule = "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > limits[k].v RETURN v;";
    let mut fleet = History::of(two_gateways(), "");
    let rows = sent_rows(&mut fleet);
    fleet.then("cloud", with_limits(rule, "1,5\n2,7\n3,9\n")).at(1).event("one", "A", 1, 6);
    beat(&mut fleet, 10..60, &[("one", 1, 6), ("two", 2, 6)]);
    fleet.then("two", Change::Kill).at(60).then("cloud", with_limits(rule, "1,8\n2,7\n3,9\n"));
    beat(&mut fleet, 70..90, &[("one", 1, 6)]);
    assert_eq!(fleet.lines(), ["final r 1: 1 raised 1 6", "final r 70: 1 cleared 1 6"]);

    fleet.then("two", Change::Restart).at(100).event("two", "A", 1, 0).at(200);
    assert_eq!(Vec::from_iter(rows.take()), ["one 1 5", "one 1 8", "two 2 7"]);
}

#[test]
fn a_key_that_is_new_at_a_site_which_is_cut_off_waits_for_its_rows() {
    let rule =
        "RULE r SELECT count(*) AS n FROM A JOIN limits ON A.k = limits.k WHERE A.v > limits.v
                WINDOW TUMBLING 1 MINUTE GROUP BY A.k;";
    let mut fleet = History::of(two_gateways(), "");
    fleet.then("cloud", with_limits(rule, "1,5\n")).at(1).then("one", Change::Cut);
    beat(&mut fleet, 1..121, &[("one", 1, 6), ("one", 1, 5)]);
    fleet.then("one", Change::Kill).then("one", Change::Restart).at(200).then("one", Change::Heal);
    assert_eq!(fleet.at(300).lines(), ["final r 60: 1 6", "final r 120: 1 6"]);
    assert!(fleet.explanation().contains("is decided there"));
}

#[test]
fn a_filter_is_final_where_its_event_arrives_until_a_reader_takes_it_to_the_cloud() {
    let mut fleet = History::of(two_gateways(), "RULE r SELECT v FROM A WHERE v > 0;");
    fleet.then("two", Change::Cut).at(1).event("one", "A", 1, 1).event("two", "A", 1, 2);
    fleet.at(5).burst("one", "A", time(0), [(1, 3)]).at(6);
    assert_eq!(fleet.lines(), ["final r 1: 1", "final late r 0: 3"]);
    fleet.reapply("RULE all SELECT count(*) FROM r WINDOW TUMBLING 1 DAY;");
    fleet.at(10).event("two", "A", 1, 4).then("two", Change::Heal).at(100);
    assert_eq!(
        fleet.sorted_lines(),
        ["final late r 0: 3", "final r 10: 4", "final r 1: 1", "final r 1: 2"]
    );
    assert_eq!(fleet.node("two").unwrap().stages().positions().count(), 0);
}

#[test]
fn a_rule_that_is_applied_again_since_earlier_repeats_nothing() {
    let mut fleet = History::of(two_gateways(), TOTAL);
    beat(&mut fleet, 1..131, &[("one", 1, 1)]);
    fleet.coordinator().unwrap().remove(&["r".into()]).unwrap();
    beat(&mut fleet, 131..201, &[("one", 1, 1)]);
    let again = Edit { since: Some(Duration::from_seconds(3600)), ..edit(TOTAL) };
    fleet.coordinator().unwrap().apply(&again).unwrap();
    beat(&mut fleet, 201..241, &[("one", 1, 1)]);
    assert_eq!(fleet.at(250).lines(), [60, 120, 180, 240].map(|end| format!("final r {end}: 1 6")));
}

#[test]
fn a_link_that_flaps_without_progress_counts_as_away() {
    let mut fleet = History::in_cloud(two_gateways(), "RULE r SELECT v FROM A;");
    fleet.then("two", Change::HoldBroker);
    fleet.then("two", Change::Kill).at(1).event("one", "A", 1, 7);
    for second in (10..60).step_by(10) {
        fleet.at(second).then("two", Change::Restart).at(second + 3).then("two", Change::Kill);
    }
    assert_eq!(fleet.lines(), ["provisional r 1: 7 without two"]);
}

#[test]
fn keys_that_swap_sites_while_the_coordinator_is_down_raise_no_false_silence() {
    let slow = NodeSpec { latency: Duration::from_millis(300), ..gateway("two", &["cloud"]) };
    let mut fleet = History::of(vec![gateway("one", &["cloud"]), slow], SILENT);
    beat(&mut fleet, 0..100, &[("one", 1, 0), ("two", 2, 0)]);
    fleet.then("cloud", Change::Kill);
    beat(&mut fleet, 100..200, &[("one", 2, 0), ("two", 1, 0)]);
    fleet.then("cloud", Change::Restart);
    beat(&mut fleet, 200..300, &[("one", 2, 0), ("two", 1, 0)]);
    assert_eq!(fleet.lines(), [""; 0]);
}

#[test]
fn the_status_counts_each_event_and_each_result_once() {
    let mut fleet = History::of(three_gateways(), TOTAL);
    beat(&mut fleet, 1..91, &[("one", 1, 1), ("one", 2, 1)]);
    beat(&mut fleet, 91..181, &[("two", 1, 1), ("one", 2, 1)]);
    fleet
        .at(190)
        .then("cloud", Change::Kill)
        .then("cloud", Change::Restart)
        .then("three", Change::Kill);
    let status = fleet.at(220).rule("r");
    assert_eq!((status.events, status.results, status.moved_keys), (36, 6, 1));
    fleet.assert_state("r", RuleState::Waiting, "only the results of three wait");
}

#[test]
fn a_wipe_leaves_the_closed_windows_alone() {
    let mut fleet = History::of(two_gateways(), TOTAL);
    beat(&mut fleet, 1..71, &[("one", 1, 1)]);
    fleet.then("one", Change::Wipe).then("one", Change::Restart);
    beat(&mut fleet, 81..181, &[("one", 1, 1)]);
    assert_eq!(
        fleet.at(190).lines(),
        ["final r 60: 1 6", "final r 120: 1 5 without one", "final r 180: 1 6"]
    );
}
