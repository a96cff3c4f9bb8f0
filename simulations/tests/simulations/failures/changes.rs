//! Rules that change while the fleet runs.

use std::collections::BTreeMap;

use fogcep_coordinator::core::{Refused, TableFile};
use fogcep_formats::Status;
use fogcep_model::columns::Cursor;

use super::*;

#[test]
fn a_field_that_a_cut_gateway_did_not_decode_gives_no_result_that_claims_to_be_whole() {
    let streams = |b: &str| format!("STREAM A (k INT) MQTT 'a'; STREAM B ({b}) MQTT 'b';");
    let nodes = ["one", "two"].map(|name| relay(name, &["cloud"]).taking(&["A", "B"]));
    let mut fleet = History::with_streams(nodes.into(), &streams("k INT"));
    let rule = "RULE r PATTERN SEQ(A a, NOT B b) PARTITION BY k WHERE b.ok WITHIN 10 SECONDS RETURN 1 AS one PATIENCE 1 HOUR;";
    fleet.then("two", Change::Cut).at(10).reapply(&(streams("k INT, ok BOOL") + rule));
    for (second, is_cut) in [(20, true), (100, false)] {
        fleet.at(second).publish("one", "a", br#"{"k": 1}"#);
        fleet.at(second + 1).publish("two", "b", br#"{"k": 1, "ok": true}"#);
        assert_eq!(fleet.at(second + 20).lines().is_empty(), is_cut);
        fleet.then("two", Change::Heal);
    }
    fleet.at(200).publish("one", "a", br#"{"k": 1}"#);
    assert_eq!(fleet.at(220).lines(), ["final r 30: 1 1 without two", "final r 210: 1 1"]);
}

#[test]
fn a_crash_in_the_middle_of_apply_leaves_one_version_and_settles_every_provisional_result() {
    let rules = |column: &str| {
        format!("{STREAMS} RULE r SELECT {column} AS x FROM A; RULE s SELECT x + 1 AS x FROM r;")
    };
    let mut versions = Vec::new();
    for writes in 0..8 {
        let mut fleet = History::with_streams(two_gateways(), &rules("v"));
        fleet.then("two", Change::Cut).at(50).event("one", "A", 100, 1).at(60);
        assert_eq!(
            fleet.lines(),
            ["provisional r 50: 1 without two", "provisional s 50: 2 without two"]
        );

        fleet.then("cloud", Change::CrashAfterWrites(writes));
        fleet.coordinator().unwrap().apply(&edit(&rules("k"))).unwrap();
        fleet
            .at(70)
            .then("cloud", Change::Crash)
            .then("cloud", Change::Restart)
            .at(80)
            .then("two", Change::Heal)
            .at(200);

        let version = fleet.coordinator().unwrap().catalog().history().len();
        let finals: Vec<_> =
            fleet.lines().into_iter().filter(|line| line.starts_with("final")).collect();
        let x = if version == 1 { 1 } else { 100 };
        assert_eq!(
            finals,
            [format!("final r 50: {x}"), format!("final s 50: {}", x + 1)],
            "{writes} writes"
        );
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        fleet.results().for_each(|row| by_id.entry(row.id).or_default().push(row.status));
        let is_settled = |all: &Vec<_>| {
            matches!(
                all[..],
                [Status::Final] | [Status::Provisional, Status::Final | Status::Retracted]
            )
        };
        assert!(by_id.values().all(is_settled), "{writes} writes: {by_id:?}");
        versions.push(version);
    }
    assert!(versions.contains(&1) && versions.contains(&2), "{versions:?}");
}

#[test]
fn the_home_of_a_site_dies_is_retired_and_returns() {
    let hub = NodeSpec {
        sinks: vec!["mqtt".into()],
        ..gateway("hub", &["cloud"]).labelled("site", "mill")
    };
    let nodes = vec![hub, gateway("one", &["hub", "cloud"]).labelled("site", "mill")];
    let rule = "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 0 REMIND EVERY 100 SECONDS RETURN v
                AT EACH site SEND TO mqtt;";
    let mut fleet = History::of(nodes, rule);
    fleet
        .at(1)
        .event("one", "A", 7, 1)
        .at(10)
        .then("hub", Change::Crash)
        .at(30)
        .then("hub", Change::Retire);
    fleet.at(40).event("one", "A", 7, 2).at(50).then("hub", Change::Restart).at(51);
    assert_eq!(
        fleet.lines(),
        ["final r 1: 7 raised 1 1 mill", "final r 40: 7 raised 40 2 mill without hub"]
    );

    // The old stage would have reminded at 101, 201 and 301.
    fleet.at(350);
    assert!(fleet.lines().iter().all(|line| !line.contains("reminder 1 ")), "{:?}", fleet.lines());
    assert_eq!(
        fleet.trace().deliveries.iter().filter(|delivery| &*delivery.node == "hub").count(),
        1
    );
}

#[test]
fn an_edit_leaves_other_rules_their_state_and_an_alarm_its_open_keys() {
    let rules = |limit| {
        format!(
            "{STREAMS} RULE pair PATTERN SEQ(B a, B b) WITHIN 1 HOUR RETURN a.v AS v;
             RULE high ALARM ON A PARTITION BY k RAISE WHEN v > {limit} RETURN v;"
        )
    };
    let mut fleet = History::with_streams(two_gateways(), &rules(5));
    fleet.at(1).event("one", "A", 7, 9).event("one", "B", 0, 1).at(5).then("two", Change::Kill);
    let applied = fleet.at(10).coordinator().unwrap().apply(&edit(&rules(6))).unwrap();
    assert_eq!((applied.version, applied.difference.changed), (2, vec!["rule high".to_string()]));
    fleet
        .at(15)
        .event("two", "A", 7, 6)
        .at(16)
        .event("two", "B", 0, 2)
        .then("two", Change::Restart)
        .at(30);
    assert_eq!(
        fleet.sorted_lines(),
        ["final high 15: 7 cleared 1 6", "final high 1: 7 raised 1 9", "final pair 16: 1"]
    );
}

#[test]
fn a_new_rule_sees_what_was_written_to_its_table_and_with_since_earlier_events() {
    let writer = "TABLE limits (k INT KEY, v INT); RULE set SELECT k, v FROM B UPSERT INTO limits;";
    let mut fleet = History::of(two_gateways(), writer);
    fleet.at(1).event("one", "B", 7, 5).at(100).event("two", "A", 7, 6).at(200);
    let reader = |name: &str| edit(&format!("RULE {name} SELECT v FROM A WHERE v > limits[k].v;"));
    fleet.coordinator().unwrap().apply(&reader("now")).unwrap();
    fleet
        .coordinator()
        .unwrap()
        .apply(&Edit { since: Some(Duration::from_seconds(150)), ..reader("earlier") })
        .unwrap();
    fleet.at(300).event("two", "A", 7, 4).at(301).event("two", "A", 7, 8).at(302);
    assert_eq!(
        fleet.sorted_lines()[..3],
        ["final earlier 100: 6", "final earlier 301: 8", "final now 301: 8"]
    );
}

#[test]
fn a_table_keeps_its_own_file_whatever_its_comments_mention() {
    let tables = "TABLE old (k INT KEY) FROM 'old.csv';
                  TABLE new (k INT KEY) -- was 'old.csv'
                  FROM 'new.csv';";
    let file = |path: &str, rows: &str| TableFile {
        source: "rules.cep".into(),
        path: path.into(),
        bytes: rows.into(),
    };
    let files = vec![file("old.csv", "k\n1"), file("new.csv", "k\n2")];
    let mut fleet = History::of(two_gateways(), "");
    let cloud = fleet.coordinator().unwrap();
    cloud.apply(&Edit { tables: files, ..edit(tables) }).unwrap();
    cloud.apply(&edit("RULE r SELECT v FROM A;")).unwrap();
    assert_eq!(cloud.catalog().program().table("new").unwrap().rows, [[Value::from(2)]]);
}

#[test]
fn a_paused_rule_catches_up_and_a_rollback_is_a_new_version() {
    let mut fleet = History::of(two_gateways(), "RULE r SELECT v FROM A;");
    fleet.coordinator().unwrap().pause("r").unwrap();
    fleet.at(1).event("one", "A", 100, 1).at(100).assert_state("r", RuleState::Paused, "paused");
    assert!(fleet.lines().is_empty());
    fleet.coordinator().unwrap().resume("r").unwrap();
    fleet.at(110).coordinator().unwrap().apply(&edit("RULE r SELECT k FROM A;")).unwrap();
    fleet.at(120).event("one", "A", 200, 2).at(130).coordinator().unwrap().rollback(None).unwrap();
    fleet.at(140).event("one", "A", 300, 3).at(141);
    assert_eq!(fleet.lines(), ["final r 1: 1", "final r 120: 200", "final r 140: 3"]);
    let causes: Vec<_> = fleet
        .coordinator()
        .unwrap()
        .catalog()
        .history()
        .iter()
        .map(|version| version.cause.clone())
        .collect();
    assert_eq!(causes, ["apply", "apply", "rollback to 1"]);
}

#[test]
fn a_refused_change_and_a_dry_run_change_nothing() {
    let mut fleet = History::of(two_gateways(), "RULE r SELECT v FROM A; RULE s SELECT v FROM r;");
    let cloud = fleet.coordinator().unwrap();
    let before = cloud.catalog().text();
    assert!(
        matches!(cloud.apply(&edit("STREAM A (k INT);")), Err(Refused::Rules(_))),
        "`r` needs `v`"
    );
    assert!(cloud.remove(&["r".into()]).unwrap_err().to_string().starts_with("`s` reads `r`"));
    assert!(
        cloud
            .apply(&edit("RULE t SELECT v FROM A SEND TO mqtt;"))
            .unwrap_err()
            .to_string()
            .contains("--mqtt")
    );
    assert_eq!(cloud.rollback(Some(9)).unwrap_err().to_string(), "the fleet has no version `9`");
    let pruned = cloud.apply(&Edit { prune: true, dry_run: true, ..edit(STREAMS) }).unwrap();
    assert_eq!(pruned.difference.removed, ["rule r", "rule s"]);
    assert!(
        cloud.apply(&edit("rule r  select v from A; -- reworded")).unwrap().difference.is_empty()
    );
    assert_eq!((cloud.catalog().history().len(), cloud.catalog().program().rules.len()), (1, 2));
    assert_eq!(cloud.catalog().text().lines().count(), before.lines().count());
}

#[test]
fn one_rules_results_are_found_by_cursor_also_after_the_index_is_lost() {
    let mut fleet = History::of(two_gateways(), "RULE a SELECT v FROM A; RULE ab SELECT v FROM B;");
    fleet
        .at(1)
        .event("one", "B", 0, 0)
        .at(2)
        .burst("one", "A", time(2), noise(5000, 1))
        .at(3)
        .event("one", "B", 0, 0);
    for _ in 0..2 {
        let cloud = fleet.at(4).coordinator().unwrap();
        let mut cursors = |after| {
            Vec::from_iter(
                cloud
                    .results(Cursor(after), Some("ab"), 10)
                    .unwrap()
                    .iter()
                    .map(|found| found.cursor.0),
            )
        };
        assert_eq!([cursors(0), cursors(1), cursors(5002)], [vec![1, 5002], vec![5002], vec![]]);
        fleet.then("cloud", Change::Crash).then("cloud", Change::Restart).at(10);
    }
}

#[test]
fn a_table_that_an_edit_brings_in_survives_a_crash() {
    let rules = |limit: &str| {
        format!(
            "{STREAMS} TABLE limits (k INT KEY, v INT); RULE set SELECT k, v FROM B UPSERT INTO limits;
             RULE r SELECT v FROM A WHERE v > {limit};"
        )
    };
    let mut fleet = History::with_streams(two_gateways(), &rules("100"));
    fleet
        .at(1)
        .event("one", "B", 7, 5)
        .at(2)
        .event("one", "A", 7, 200)
        .at(10)
        .reapply(&rules("limits[k].v"));
    fleet
        .at(20)
        .event("one", "A", 7, 6)
        .at(30)
        .then("cloud", Change::Crash)
        .then("cloud", Change::Restart);
    fleet.at(60).event("one", "A", 7, 7).at(61);
    assert_eq!(fleet.lines()[2..], ["final r 20: 6", "final r 60: 7"]);
}

#[test]
fn a_new_rule_sees_what_gateways_wrote_to_its_table() {
    let writer = "TABLE limits (k INT KEY, v INT); RULE set SELECT k, v FROM B UPSERT INTO limits AT EACH NODE;";
    let mut fleet = History::of(two_gateways(), writer);
    fleet.at(1).event("one", "B", 7, 5).at(100);
    fleet
        .coordinator()
        .unwrap()
        .apply(&edit("RULE r SELECT v FROM A WHERE v > limits[k].v;"))
        .unwrap();
    assert_eq!(fleet.at(200).event("two", "A", 7, 6).at(201).lines()[1..], ["final r 200: 6"]);
}

#[test]
fn a_rule_that_leaves_its_gateways_counts_nothing_twice_and_says_what_it_lost() {
    let rule = |at: &str| format!("{STREAMS} RULE r SELECT v FROM A PATIENCE 1 HOUR {at};");
    let mut fleet = History::with_streams(two_gateways(), &rule("AT EACH NODE"));
    fleet.then("one", Change::Cut).at(10).event("one", "A", 0, 1).at(20).reapply(&rule(""));
    fleet.at(30).event("one", "A", 0, 2).at(40).then("one", Change::Heal).at(70);
    assert_eq!(fleet.sorted_lines(), ["final r 10: 1 one", "final r 30: 2"]);
    fleet.assert_state("r", RuleState::Exact, "it is missing");
}

#[test]
fn a_column_that_a_cut_gateway_did_not_compute_is_a_gap() {
    let rules = |columns: &str, filter: &str| {
        format!(
            "{STREAMS} RULE u SELECT {columns} FROM A AT EACH NODE;
             RULE d SELECT count(*) AS n FROM u WHERE {filter} WINDOW TUMBLING 1 MINUTE PATIENCE 1 HOUR;"
        )
    };
    let mut fleet = History::with_streams(two_gateways(), &rules("k", "k > 0"));
    fleet.then("one", Change::Cut).at(10).reapply(&rules("k, v", "v > 0"));
    fleet
        .at(20)
        .event("one", "A", 1, 1)
        .event("two", "A", 1, 1)
        .at(70)
        .then("one", Change::Heal)
        .at(100);
    assert_eq!(fleet.sorted_lines()[0], "final d 60: 1 without one");
}
