//! Streams that go by arrival, on gateways that do not listen for a while.

use super::*;

const SILENT: &str = "RULE r ALARM ON beat PARTITION BY k RAISE WHEN SILENT FOR 10 SECONDS;";

fn fleet(rules: &str) -> History {
    let real =
        |name| NodeSpec { records_outages: true, ..relay(name, &["cloud"]).taking(&["beat"]) };
    let rules = format!("STREAM beat (k INT) MQTT 'beat'; {rules}");
    History::with_streams(vec![real("one"), real("two")], &rules)
}

/// Each key reports at its node in each of those seconds.
fn beat(fleet: &mut History, seconds: std::ops::Range<i64>, keys: &[(&str, i64)]) {
    for second in seconds {
        fleet.at(second);
        for (node, k) in keys {
            fleet.message(node, "beat", &format!(r#"{{"k": {k}}}"#));
        }
    }
}

fn of_r(fleet: &History) -> Vec<String> {
    // A rule that runs at each node adds the node's name.
    let plain = |line: String| match line.contains("without") {
        true => line,
        false => line.replace(" one", "").replace(" two", ""),
    };
    fleet.lines().into_iter().filter(|line| line.contains(" r ")).map(plain).collect()
}

/// Key 1 lives throughout. Keys 2 and 3 die just before `one` stops listening for 15 s.
fn outage(
    rules: &str,
    (stop, start): (Change, Change),
    meanwhile: impl Fn(&mut History),
) -> History {
    let mut fleet = fleet(rules);
    beat(&mut fleet, 0..5, &[("one", 1), ("one", 2), ("two", 3)]);
    fleet.at(5).then("one", stop);
    beat(&mut fleet, 5..20, &[("one", 1)]);
    fleet.at(20).then("one", start);
    beat(&mut fleet, 20..26, &[("one", 1)]);
    meanwhile(&mut fleet);
    beat(&mut fleet, 26..60, &[("one", 1)]);
    fleet.at(80);
    fleet
}

const ALARMS: [&str; 3] =
    ["final r 14: 3 raised 4", "final r 30: 2 raised 4", "final r 69: 1 raised 59"];

#[test]
fn a_restart_or_an_absent_broker_is_not_silence_and_delays_no_other_gateways_keys() {
    let faults = [
        (Change::Kill, Change::Restart),
        (Change::Stall, Change::Resume),
        (Change::HoldBroker, Change::ReleaseBroker),
    ];
    for fault in faults {
        let mut fleet = outage(SILENT, fault, |_| {});
        assert_eq!(of_r(&fleet), ALARMS);
        fleet.assert_state("r", RuleState::Exact, "");
    }
}

#[test]
fn that_holds_for_other_silences_and_through_other_rules() {
    for rules in [
        "RULE r ALARM ON beat PARTITION BY k RAISE WHEN SILENT FOR 10 SECONDS CLEAR WHEN k > 0;",
        "RULE r AT EACH NODE ALARM ON beat PARTITION BY k RAISE WHEN SILENT FOR 10 SECONDS;",
        "RULE copied AT EACH NODE SELECT k FROM beat;
         RULE r ALARM ON copied PARTITION BY k RAISE WHEN SILENT FOR 10 SECONDS;",
    ] {
        assert_eq!(
            of_r(&outage(rules, (Change::Kill, Change::Restart), |_| {})),
            ALARMS,
            "{rules}"
        );
    }
}

#[test]
fn a_stage_that_crashes_remembers_the_outage() {
    let crash =
        |fleet: &mut History| _ = fleet.then("cloud", Change::Kill).then("cloud", Change::Restart);
    assert_eq!(of_r(&outage(SILENT, (Change::Kill, Change::Restart), crash)), ALARMS);
}

#[test]
fn a_replay_waits_the_outage_out_as_the_stage_did() {
    let mut fleet = outage(SILENT, (Change::Kill, Change::Restart), |_| {});
    // A feed keeps its time on any stream, so these come late.
    let mut late = Events::new("beat".into(), fleet.program().fields("beat").unwrap().clone());
    for k in [1, 2] {
        late.push(EventId { time: time(2), origin: Origin::default(), ordinal: 0 }, &[k.into()]);
    }
    fleet.emit_events("one", late);
    fleet.at(90);
    assert_eq!(fleet.status("one").unwrap().streams[0].accepted_late, 2);
    assert_eq!(of_r(&fleet), ALARMS);
}

#[test]
fn a_provisional_copy_waits_the_outage_out() {
    let mut fleet = fleet(SILENT);
    fleet
        .reapply("STREAM beat (k INT) MQTT 'beat' ROAMING;")
        .run_for(Duration::from_millis(100))
        .unwrap();
    fleet.then("two", Change::Cut);
    beat(&mut fleet, 0..60, &[("one", 1), ("one", 2)]);
    fleet.at(60).then("one", Change::Kill);
    beat(&mut fleet, 60..75, &[("one", 1)]);
    fleet.at(75).then("one", Change::Restart);
    beat(&mut fleet, 75..100, &[("one", 1)]);
    assert_eq!(of_r(&fleet), ["provisional r 85: 2 raised 59 without two"]);
}

#[test]
fn only_the_windows_that_an_outage_touches_say_missing() {
    let rules = "RULE r SELECT count(*) AS n FROM beat WHERE k = 1 WINDOW TUMBLING 12 SECONDS;
        RULE every SELECT k FROM beat;";
    let fleet = outage(rules, (Change::Kill, Change::Restart), |_| {});
    let marked = fleet.results().filter(|row| !row.missing.is_empty());
    let marked = Vec::from_iter(marked.map(|row| line(&row)));
    assert_eq!(marked, ["final r 12: 5 without one", "final r 24: 19 without one"]);
}
