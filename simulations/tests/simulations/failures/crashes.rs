//! Nodes that die, and disks that fail.

use fogcep_store::Disk;

use super::*;

const PAIRS: &str =
    "RULE r PATTERN SEQ(A a, B b) PARTITION BY k WITHIN 1 MINUTE RETURN a.v AS a, b.v AS b;";

#[test]
fn a_relay_dies_for_good_and_final_results_go_on() {
    let mut nodes = vec![relay("north", &["cloud"]), relay("south", &["cloud"])];
    nodes.extend(["one", "two"].map(|name| gateway(name, &["north", "south"])));
    let mut fleet = History::in_cloud(nodes, PAIRS);
    fleet.at(1).event("one", "A", 1, 10).at(2).then("north", Change::Crash);
    fleet.at(3).event("two", "B", 1, 20).at(20).event("one", "B", 1, 30).at(21);
    assert_eq!(fleet.lines(), ["final r 3: 1 10 20", "final r 20: 1 10 30"]);
    let switch = fleet.coordinator().unwrap().scheduler().switches().next().unwrap().clone();
    assert_eq!(switch.fallback.unwrap(), "north lost (one on south, two on south)");

    fleet
        .at(10 * DAY)
        .event("two", "A", 2, 1)
        .at(10 * DAY + 1)
        .event("one", "B", 2, 2)
        .at(10 * DAY + 2);
    assert_eq!(fleet.lines()[2..], [format!("final r {}: 2 1 2", 10 * DAY + 1)]);
    fleet.assert_state("r", RuleState::Exact, "");
}

#[test]
fn a_crash_at_any_write_among_events_of_equal_time_gives_each_result_once_with_its_id() {
    let rule = "RULE r PATTERN SEQ(A a, A b) WITHIN 1 SECOND AFTER MATCH SKIP TO NEXT RETURN a.v AS a, b.v AS b;";
    let play = |fault: Option<(&str, u64)>| {
        let mut fleet = History::of(two_gateways(), rule);
        fault
            .into_iter()
            .for_each(|(node, writes)| fleet.change(node, Change::CrashAfterWrites(writes)));
        for second in 1..4 {
            // Equal events too, which only their order of arrival tells apart.
            fleet
                .at(second)
                .event("two", "A", 0, 1)
                .event("one", "A", 0, 1)
                .event("one", "A", 0, 1);
        }
        let has_crashed = fault.is_some_and(|(node, _)| fleet.at(5).node(node).is_none());
        fault.into_iter().for_each(|(node, _)| fleet.change(node, Change::Restart));
        fleet.at(29);
        (has_crashed, Vec::from_iter(fleet.results().map(|row| (line(&row), row.id))))
    };
    let (_, expected) = play(None);
    assert_eq!(expected.len(), 8);
    for node in ["one", "cloud"] {
        let runs = (0..).map(|writes| (writes, play(Some((node, writes)))));
        let crashes = runs.take_while(|(_, (has_crashed, _))| *has_crashed);
        let count = crashes
            .inspect(|(writes, (_, results))| {
                assert_eq!(*results, expected, "{node}, {writes} writes")
            })
            .count();
        assert!(
            count >= 6,
            "{node} writes and syncs in each of the three seconds, not {count} times in all"
        );
    }
}

#[test]
fn an_alarm_outlives_its_gateway_and_a_crash_of_its_stage() {
    let mut fleet =
        History::of(two_gateways(), "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 0 RETURN v;");
    fleet.at(1).event("one", "A", 7, 1).at(2).then("one", Change::Leave);
    fleet.at(10).then("cloud", Change::Crash).at(20).then("cloud", Change::Restart);
    fleet.at(60).event("two", "A", 7, 2).at(61).event("two", "A", 7, 0).at(70);
    assert_eq!(fleet.lines(), ["final r 1: 7 raised 1 1", "final r 61: 7 cleared 1 0 without one"]);
}

#[test]
fn a_message_of_several_events_that_was_synced_and_not_acknowledged_counts_once() {
    let rules = "STREAM A (v INT) EACH items MQTT 'a';
                 RULE r SELECT count(*) AS n, sum(v) AS total FROM A WINDOW TUMBLING 1 MINUTE;";
    let mut fleet = History::with_streams(vec![relay("one", &["cloud"]).taking(&["A"])], rules);
    fleet.at(1).publish("one", "a", br#"{"items": [{"v": 1}, {"v": 1}, {"v": 5}]}"#);
    fleet.run_for(Duration::from_micros(1)).unwrap();
    assert_eq!(fleet.status("one").unwrap().streams[0].accepted, 3);

    // The simulated broker never hears the last acknowledgements before a crash.
    fleet.then("one", Change::Crash).at(5).then("one", Change::Restart).at(70);
    assert_eq!(fleet.lines(), ["final r 60: 3 7"]);
}

const COUNT: &str = "RULE r SELECT count(v) AS n FROM A WINDOW TUMBLING 1 MINUTE;";

#[test]
fn a_full_disk_and_a_torn_tail_lose_no_acknowledged_event() {
    for writes in 0..8 {
        let mut fleet = History::of(vec![gateway("one", &["cloud"])], COUNT);
        fleet.then("one", Change::CrashAfterWrites(writes));
        (1..10).for_each(|second| _ = fleet.at(second).event("one", "A", 0, 0));
        assert!(fleet.at(20).node("one").is_none());
        fleet.then("one", Change::Restart).at(70);
        assert_eq!(fleet.lines(), ["final r 60: 9"], "{writes} writes");
    }
}

/// A gateway that journals enough for a segment in minute 0, and one event in minute 2, while cut.
fn with_a_backlog(disk_bytes: u64) -> History {
    let mut fleet = History::of(vec![NodeSpec { disk_bytes, ..gateway("one", &["cloud"]) }], COUNT);
    fleet.then("one", Change::Cut).at(10).burst("one", "A", time(10), noise(60_000, 1));
    fleet.at(20).event("one", "A", 0, 0).at(130).event("one", "A", 0, 0).at(140);
    fleet
}

#[test]
fn a_flipped_byte_in_a_segment_is_a_reported_gap() {
    let mut fleet = with_a_backlog(1 << 30);
    let mut disk = fleet.then("one", Change::Kill).disk("one").clone();
    let (file, length) =
        disk.list().unwrap().into_iter().find(|(file, _)| file.ends_with(".segment")).unwrap();
    let mut bytes = vec![0; length as usize];
    disk.read(&file, 0, &mut bytes).unwrap();
    bytes[length as usize / 2] ^= 1;
    disk.truncate(&file, 0).and_then(|()| disk.append(&file, &bytes)).unwrap();

    fleet.then("one", Change::Restart).then("one", Change::Heal).at(200);
    assert_eq!(fleet.lines(), ["final r 60: 1 without one", "final r 180: 1"]);
    fleet.assert_state("r", RuleState::Exact, "it is missing `A` of one from");
}

#[test]
fn a_ring_that_overflowed_is_a_reported_gap() {
    let mut whole = with_a_backlog(1 << 30);
    assert_eq!(
        whole.then("one", Change::Heal).at(200).lines(),
        ["final r 60: 60001", "final r 180: 1"]
    );
    let mut small = with_a_backlog(100_000);
    assert_eq!(
        small.then("one", Change::Heal).at(200).lines(),
        ["final r 60: 1 without one", "final r 180: 1"]
    );
}

#[test]
fn a_session_that_the_broker_lost_is_a_reported_gap() {
    let mut fleet = History::of(vec![gateway("one", &["cloud"])], COUNT);
    fleet
        .at(1)
        .event("one", "A", 0, 0)
        .at(10)
        .then("one", Change::Kill)
        .at(20)
        .event("one", "A", 0, 0);
    fleet.then("one", Change::LoseSession).at(30).then("one", Change::Restart).at(70);
    assert_eq!(fleet.lines(), ["final r 60: 1 without one"]);
}

#[test]
fn a_wiped_node_and_a_retired_node_return_as_new_origins() {
    let mut fleet = History::in_cloud(two_gateways(), "RULE r SELECT v FROM A PATIENCE 1 HOUR;");
    fleet.at(1).event("one", "A", 0, 1).at(2).event("two", "A", 0, 2).at(10);
    fleet.then("one", Change::Wipe).then("two", Change::Cut).at(11).event("two", "A", 0, 3);
    fleet
        .at(20)
        .then("two", Change::Retire)
        .then("one", Change::Restart)
        .at(40)
        .event("one", "A", 0, 4);
    fleet.at(50).then("two", Change::Heal).at(70);
    let two = fleet.coordinator().unwrap().nodes().pop().unwrap();
    assert!(two.problems[0].contains("restart it"), "{two:?}");

    fleet
        .then("two", Change::Kill)
        .then("two", Change::Restart)
        .at(90)
        .event("two", "A", 0, 5)
        .at(95);
    assert_eq!(fleet.lines(), ["final r 1: 1", "final r 2: 2", "final r 40: 4", "final r 90: 5"]);
    let problems = fleet.rule("r").problems.join("; ");
    assert!(
        problems.contains("`A` of one from") && problems.contains("`A` of two from"),
        "{problems}"
    );
}
