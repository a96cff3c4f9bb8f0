//! What one site that is away does to the alerts of the others, and to its own.

use super::*;

const SILENT: &str = "RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR 1 MINUTE RETURN v;";

fn three_gateways() -> Vec<NodeSpec> {
    ["one", "two", "three"].map(|name| gateway(name, &["cloud"])).into()
}

/// Each key reports at its node every ten seconds.
fn beat(fleet: &mut History, seconds: std::ops::Range<i64>, keys: &[(&str, i64)]) {
    for second in seconds.step_by(10) {
        keys.iter().for_each(|&(node, k)| _ = fleet.at(second).event(node, "A", k, 0));
    }
}

#[test]
fn a_dead_broker_holds_up_other_sites_no_longer_than_a_dead_gateway() {
    let mut fleet = History::in_cloud(two_gateways(), "RULE r SELECT v FROM A;");
    fleet.at(1).then("two", Change::HoldBroker).at(10).event("one", "A", 1, 7).at(50);
    assert_eq!(fleet.lines(), ["provisional r 10: 7 without two"]);
    fleet.then("two", Change::ReleaseBroker).at(60);
    assert_eq!(fleet.lines()[1..], ["final r 10: 7"]);
}

#[test]
fn only_the_keys_of_reachable_sites_fall_silent() {
    let mut fleet = History::in_cloud(two_gateways(), SILENT);
    beat(&mut fleet, 0..100, &[("one", 1), ("one", 2), ("two", 3)]);
    fleet.at(100).then("two", Change::Cut);
    beat(&mut fleet, 100..600, &[("one", 1), ("two", 3)]);
    assert_eq!(fleet.lines(), ["provisional r 150: 2 raised 90 0 without two"]);
}

#[test]
fn a_key_that_died_while_its_site_was_away_alarms_although_another_site_still_is() {
    let mut fleet = History::in_cloud(three_gateways(), SILENT);
    beat(&mut fleet, 0..100, &[("one", 1), ("two", 2)]);
    fleet.at(100).then("two", Change::Cut).then("three", Change::Cut);
    beat(&mut fleet, 100..400, &[("one", 1)]);
    assert_eq!(fleet.lines(), [""; 0]);
    fleet.then("two", Change::Heal);
    beat(&mut fleet, 400..800, &[("one", 1)]);
    let [line] = &fleet.lines()[..] else { panic!("{:?}", fleet.lines()) };
    assert!(line.starts_with("provisional r") && line.contains(": 2 raised 90"), "{line}");
}

#[test]
fn each_site_that_stays_away_raises_one_alarm_which_outlasts_a_crash() {
    let cloud = NodeSpec { sinks: vec!["pager".into()], ..relay("cloud", &[]) };
    let rule = SILENT.replace(';', " SEND FINAL TO pager BODY '{{alarm}} {{missing}}';");
    let mut fleet = History::of([vec![cloud], three_gateways()].concat(), &rule);
    let heard = |fleet: &History| {
        Vec::from_iter(fleet.trace().deliveries.iter().map(|sent| sent.body().unwrap()))
    };
    fleet.then("two", Change::Kill).at(100).then("three", Change::Kill);
    assert_eq!(heard(fleet.at(890)), [""; 0]);
    assert_eq!(fleet.at(910).lines(), ["final r 900: null raised 0 null without two"]);
    fleet.at(1100).then("cloud", Change::Kill).then("cloud", Change::Restart).at(3000);
    assert_eq!(heard(&fleet), ["raised two", "raised three"]);
    fleet.then("three", Change::Restart);
    assert_eq!(heard(fleet.at(3100))[2..], ["cleared three"]);
}

#[test]
fn a_chatty_rule_does_not_hold_back_the_provisional_results_of_another() {
    let rules = "RULE chatty SELECT v FROM A; RULE rare SELECT v FROM B;";
    let mut fleet = History::in_cloud(two_gateways(), rules);
    fleet.then("two", Change::Kill).at(40).burst("one", "A", time(40), vec![(1, 0); 100_000]);
    fleet.at(50).event("one", "A", 1, 1).event("one", "B", 1, 2).at(60);
    let last = fleet.results().skip(100_000).map(|row| line(&row));
    assert_eq!(Vec::from_iter(last), ["provisional rare 50: 2 without two"]);
}

#[test]
fn a_site_that_came_back_while_the_coordinator_was_down_raises_nothing() {
    let mut fleet = History::of(two_gateways(), SILENT);
    fleet.then("two", Change::Cut).at(120).then("cloud", Change::Kill).then("two", Change::Heal);
    fleet.at(2000).then("cloud", Change::Restart);
    assert_eq!(fleet.at(4000).lines(), [""; 0]);
}

#[test]
fn the_results_of_an_absent_sites_own_rule_do_not_fall_silent() {
    let mut nodes = two_gateways();
    for (node, site) in nodes.iter_mut().zip(["north", "south"]) {
        node.labels.insert("site".into(), site.into());
    }
    let reader = SILENT.replace("ON A", "ON copy");
    let mut fleet =
        History::of(nodes, &format!("RULE copy SELECT k, v FROM A AT EACH site; {reader}"));
    beat(&mut fleet, 0..100, &[("one", 1), ("two", 2)]);
    fleet.at(100).then("two", Change::Cut);
    beat(&mut fleet, 100..600, &[("one", 1), ("two", 2)]);
    assert!(fleet.results().all(|row| &*row.events.stream == "copy"));
}
