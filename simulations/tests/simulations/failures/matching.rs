//! Patterns that are matched in part below the stage.

use super::*;

#[test]
fn an_event_that_is_in_no_match_below_still_vetoes_above() {
    let nodes = vec![
        relay("relay", &["cloud"]),
        relay("a", &["relay"]).taking(&["A"]),
        relay("b", &["relay"]).taking(&["B"]),
        relay("c", &["relay"]).taking(&["C"]),
    ];
    let rule =
        "RULE r PATTERN SEQ(A a, NOT C x, B b) WHERE x.v = a.v WITHIN 10 SECONDS RETURN a.ts AS a;";
    let mut fleet = History::of(nodes, rule);
    assert!(fleet.explanation().contains("match SEQ(a, b)"));
    fleet.at(1).event("a", "A", 0, 1).at(2).event("a", "A", 0, 2).at(3).event("b", "B", 0, 0);
    fleet.at(4).event("c", "C", 0, 1).at(5).event("b", "B", 0, 0).at(60);
    assert_eq!(fleet.lines(), ["final r 3: 1", "final r 3: 2", "final r 5: 2"]);
}

#[test]
fn skipping_in_the_stage_sees_the_candidates_that_longest_would_hide_below() {
    let nodes = || vec![relay("relay", &["cloud"]), gateway("one", &["relay"])];
    let tail =
        "WITHIN 10 SECONDS AFTER MATCH SKIP PAST LAST RETURN first(a).ts AS began, count(a) AS n;";
    let mut fleet = History::of(nodes(), &format!("RULE r PATTERN SEQ(B a+) {tail}"));
    fleet.at(1).event("one", "B", 0, 0).at(2).event("one", "B", 0, 0).at(60);
    assert_eq!(fleet.lines(), ["final r 1: 1 1", "final r 2: 2 1"]);

    let mut fleet = History::of(nodes(), &format!("RULE r PATTERN SEQ(B a+, C c) {tail}"));
    assert!(fleet.explanation().contains("match SEQ(a, c)"));
    fleet.at(1).event("one", "B", 0, 0).at(2).event("one", "C", 0, 0);
    fleet.at(3).event("one", "B", 0, 0).at(4).event("one", "C", 0, 0).at(60);
    assert_eq!(fleet.lines(), ["final r 2: 1 1", "final r 4: 3 1"]);
}

#[test]
fn a_restarted_relay_does_not_forget_an_event_two_windows_back() {
    let nodes = vec![relay("relay", &["cloud"]), gateway("one", &["relay"])];
    let rule = "RULE r PATTERN SEQ(NOT C x, A a, NOT B y) WITHIN 10 SECONDS RETURN a.ts AS a;";
    let mut fleet = History::of(nodes, rule);
    fleet.at(1).event("one", "C", 0, 0).at(10).event("one", "A", 0, 0);
    fleet.at(15).then("relay", Change::Kill).then("relay", Change::Restart);
    fleet.at(30).event("one", "A", 0, 0).at(60);
    assert_eq!(fleet.lines(), ["final r 40: 30"], "nothing at 20");
}

#[test]
fn events_that_a_partial_match_held_back_survive_a_plan_without_it() {
    let nodes = vec![
        relay("relay", &["cloud"]),
        relay("a", &["relay", "cloud"]).taking(&["A"]),
        relay("b", &["relay", "cloud"]).taking(&["B"]),
    ];
    let mut fleet =
        History::of(nodes, "RULE r PATTERN SEQ(A a, B b) WITHIN 1 MINUTE RETURN a.ts AS a;");
    // A watermark comes unasked at midnight.
    let data_bytes = fleet.at(1).bytes().into_cloud;
    fleet.at(1).burst("a", "A", time(1), [(0, 0)]).at(3);
    assert_eq!(fleet.bytes().into_cloud, data_bytes, "the relay holds the event");
    assert!(fleet.at(5).rule("r").lag_seconds.unwrap() < 1.0, "and the stage has passed it");
    fleet.at(10).then("relay", Change::Crash).at(40).event("b", "B", 0, 0).at(50);
    assert_eq!(fleet.lines(), ["final r 40: 1"]);
}

#[test]
fn an_alarm_follows_its_key_from_gateway_to_gateway() {
    let rule = "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 0 FOR 10 SECONDS RETURN v;";
    let mut fleet = History::of(two_gateways(), rule);
    fleet
        .event("one", "A", 7, 1)
        .at(5)
        .event("two", "A", 7, 0)
        .at(6)
        .event("one", "A", 7, 1)
        .at(60);
    assert_eq!(fleet.lines(), ["final r 16: 7 raised 6 1"]);
}
