//! How long a gap marks the results of an alarm.

use super::*;

/// Whether each result of key 1 says `missing`, if it reads these values after a gap.
fn marks(clauses: &str, values: &[i64]) -> Vec<bool> {
    let rule = format!("RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 8 {clauses};");
    let mut fleet = History::in_cloud(two_gateways(), &rule);
    fleet.at(10).then("two", Change::Wipe).then("two", Change::Restart);
    for (step, &v) in (1..).zip(values) {
        fleet.at(step * 60).event("one", "A", 1, v).at(step * 60 + 20);
        fleet.then("cloud", Change::Kill).then("cloud", Change::Restart);
    }
    fleet.run_for(Duration::from_seconds(60)).unwrap();
    fleet.results().map(|row| !row.missing.is_empty()).collect()
}

#[test]
fn a_key_is_exact_again_after_an_event_that_would_have_cleared_it_in_any_case() {
    assert_eq!(marks("", &[9, 0, 9, 0]), [true, true, false, false]);
    assert_eq!(marks("FOR 5 SECONDS CLEAR WHEN v < 3", &[0, 9, 0]), [false, false]);
}

#[test]
fn a_key_stays_marked_while_a_lost_event_can_still_matter() {
    assert_eq!(marks("CLEAR WHEN v < 3", &[5, 9]), [true]);
    assert_eq!(marks("CLEAR WHEN v < 3 FOR 1 HOUR", &[0, 9]), [true]);
    assert_eq!(marks("AND prev(v) < 9", &[0, 9]), [true]);
}

#[test]
fn a_later_gap_marks_a_healed_key_again() {
    let mut fleet = History::of(two_gateways(), "RULE r ALARM ON A RAISE WHEN v > 8;");
    for (second, v) in [(100, 0), (200, 9)] {
        fleet.at(second - 50).then("two", Change::Wipe).then("two", Change::Restart);
        fleet.at(second).event("one", "A", 1, v);
    }
    assert_eq!(fleet.at(210).lines(), ["final r 200: raised 200 1 9 without two"]);
}
