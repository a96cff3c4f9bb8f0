//! Nodes that run out of memory.

use super::*;

#[test]
fn a_gateway_whose_waiting_events_fill_its_memory_goes_on() {
    let small = NodeSpec { memory_bytes: 100_000, ..relay("one", &["cloud"]).taking(&["A"]) };
    let rules = "STREAM A (k INT, v INT) LATE 10 MINUTES;
                 RULE r SELECT count(*) AS n FROM A WINDOW TUMBLING 1 HOUR;";
    let mut fleet = History::with_streams(vec![small], rules);
    (1..=20).for_each(|second| _ = fleet.at(second).burst("one", "A", time(second), noise(200, 1)));
    assert!(fleet.at(100).problems("one").contains("fill its memory"));
    assert_eq!(fleet.at(4300).lines(), ["final r 3600: 4000"]);
}

#[test]
fn an_overloaded_rule_is_not_silence_to_its_readers() {
    let small = NodeSpec { memory_bytes: 400_000, ..gateway("one", &["cloud"]) };
    let rules = "RULE up SELECT count(*) AS n FROM A GROUP BY v HAVING v = 0 AT EACH NODE;
                 RULE quiet ALARM ON up PARTITION BY node RAISE WHEN SILENT FOR 1 MINUTE RETURN n;";
    let mut fleet = History::of(vec![small], rules);
    for second in (0..300).step_by(10) {
        fleet.at(second).event("one", "A", 0, 0).burst(
            "one",
            "A",
            time(second),
            noise(1000, second as u64),
        );
    }
    fleet.assert_state("up", RuleState::Overloaded, "memory limit");
    fleet.assert_state("quiet", RuleState::Waiting, "it waits for");
    assert!(fleet.lines().iter().all(|line| line.starts_with("final up")), "{:?}", fleet.lines());
}
