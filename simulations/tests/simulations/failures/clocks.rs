//! Clocks that are wrong, or that follow a recording.

use super::*;

const EVERY: &str = "RULE r SELECT v FROM A;";
const TEN_YEARS: i64 = 3653 * DAY;

fn skew(seconds: i64) -> Change {
    Change::SkewClock(Duration::from_seconds(seconds))
}

#[test]
fn a_clock_that_steps_ten_years_ahead_poisons_nothing() {
    let mut fleet = History::of(two_gateways(), EVERY);
    fleet
        .then("one", Change::Cut)
        .at(10)
        .then("one", skew(TEN_YEARS))
        .event("one", "A", 0, 1)
        .at(15);
    assert!(fleet.problems("one").contains("which it doubts"), "{}", fleet.problems("one"));
    fleet.then("one", Change::Heal).at(28).event("one", "A", 0, 2).at(29);
    assert!(fleet.problems("one").contains("it goes by its parent's"), "{}", fleet.problems("one"));
    fleet.then("one", skew(0)).at(40).event("one", "A", 0, 3).at(41);
    assert_eq!(fleet.lines(), ["final r 10: 1", "final r 28: 2", "final r 40: 3"]);
    assert_eq!(fleet.problems("one"), "");
}

#[test]
fn a_node_that_boots_in_1970_or_ten_years_on_asks_its_parent() {
    for seconds in [-ZERO, TEN_YEARS] {
        let mut fleet = History::of(two_gateways(), EVERY);
        fleet.then("one", Change::Kill).then("one", Change::Cut).then("one", skew(seconds));
        fleet.at(5).event("one", "A", 0, 1).then("one", Change::Restart).at(10);
        assert!(fleet.problems("one").contains("which it doubts"));
        fleet.then("one", Change::Heal).at(25).event("one", "A", 0, 2).at(26);
        assert_eq!(fleet.lines(), ["final r 5: 1", "final r 25: 2"]);
        assert!(fleet.problems("one").contains("it goes by its parent's"));
    }
}

#[test]
fn a_recording_of_2014_plays_into_a_fleet_whose_cloud_and_relays_take_in_nothing() {
    let playing = |name| NodeSpec { events_clock: true, ..gateway(name, &["relay"]) };
    let nodes = vec![relay("relay", &["cloud"]), playing("one"), playing("two")];
    let mut fleet = History::of(
        nodes,
        "RULE r PATTERN SEQ(A a, NOT B b) PARTITION BY k WITHIN 1 HOUR RETURN a.v AS v;",
    );
    let august = |hour: i64| Time::from_seconds(1_406_851_200 + 3600 * hour);
    fleet
        .burst("one", "A", august(0), [(1, 0), (2, 0)])
        .burst("one", "C", august(5), [(0, 0)])
        .at(1);
    fleet.burst("two", "B", august(1), [(1, 0)]).burst("two", "C", august(5), [(0, 0)]).at(2);
    let results: Vec<_> = fleet
        .results()
        .map(|row| (row.events.times[row.row], row.events.value(row.row, 0)))
        .collect();
    assert_eq!(results, [(august(1), Value::Int(2))]);
}
