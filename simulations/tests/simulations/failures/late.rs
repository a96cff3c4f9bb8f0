//! Events that come behind their stream's watermark.

use super::*;

const TOTAL: &str =
    "RULE r SELECT k, sum(v) AS total FROM A WINDOW TUMBLING 10 SECONDS GROUP BY k;";
const WARM: &str = "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 8 FOR 10 SECONDS;";

impl History {
    /// An event that says it happened at that second.
    pub(super) fn late(
        &mut self,
        node: &str,
        stream: &str,
        second: i64,
        k: i64,
        v: i64,
    ) -> &mut Self {
        // A simulated node moves its watermarks only when some event or reader waits for that.
        self.event(node, "C", 0, 0).run_for(Duration::from_millis(10)).unwrap();
        self.burst(node, stream, time(second), [(k, v)])
    }

    fn ids(&self) -> Vec<String> {
        self.results().map(|row| row.id.to_string()).collect()
    }
}

#[test]
fn a_window_is_corrected_under_its_id_and_no_other_key_is_touched() {
    let mut fleet = History::of(two_gateways(), TOTAL);
    fleet.at(1).event("one", "A", 1, 1).event("two", "A", 2, 2).at(25).event("one", "A", 1, 4);
    fleet.at(40).late("two", "A", 5, 1, 10).at(50).late("one", "A", 6, 1, 100).at(60);
    let lines = [
        "final r 10: 1 1",
        "final r 10: 2 2",
        "final r 30: 1 4",
        "final #1 r 10: 1 11",
        "final #2 r 10: 1 111",
    ];
    assert_eq!(fleet.lines(), lines);
    let ids = fleet.ids();
    assert!(ids[0] == ids[3] && ids[0] == ids[4]);
}

#[test]
fn a_late_event_completes_a_match_with_one_that_is_still_to_come() {
    let nodes = vec![relay("relay", &["cloud"]), gateway("one", &["relay"])];
    let rule = "RULE r PATTERN SEQ(A a, B b) PARTITION BY k WITHIN 1 MINUTE RETURN a.ts AS a;";
    let mut fleet = History::in_cloud(nodes, rule);
    assert!(fleet.explanation().contains("match SEQ(a, b)"));
    fleet.at(20).late("one", "A", 10, 1, 0).at(30).event("one", "B", 1, 0).at(31);
    assert_eq!(fleet.lines(), ["final r 30: 1 10"], "the prefilter alone would have dropped the B");
}

#[test]
fn a_late_event_vetoes_an_absence_and_frees_what_was_suppressed() {
    let rule = "RULE r PATTERN SEQ(A a, NOT B b) PARTITION BY k WITHIN 10 SECONDS SUPPRESS 1 MINUTE RETURN a.ts AS a;";
    let mut fleet = History::of(two_gateways(), rule);
    fleet.at(1).event("one", "A", 1, 0).at(20).event("one", "A", 1, 0);
    fleet.at(40).late("two", "B", 5, 1, 0).at(45);
    assert_eq!(
        fleet.lines(),
        ["final r 11: 1 1", "retracted #1 r 11: 1 1", "final late r 30: 1 20"]
    );
}

#[test]
fn an_alarm_that_began_earlier_keeps_its_incident() {
    let mut fleet = History::of(two_gateways(), WARM);
    fleet.at(10).event("one", "A", 1, 9).at(30).late("one", "A", 4, 1, 9).at(35);
    fleet.event("one", "A", 1, 0).at(40);
    let lines =
        ["final r 20: 1 raised 10 9", "final #1 r 14: 1 raised 4 9", "final r 35: 1 cleared 4 0"];
    assert_eq!(fleet.lines(), lines);
    assert_eq!(fleet.ids()[0], fleet.ids()[1]);
}

#[test]
fn the_last_word_about_an_alarm_is_its_present_state() {
    let mut fleet = History::of(two_gateways(), WARM);
    fleet.at(100).event("one", "A", 1, 9).at(200);
    fleet.late("one", "A", 10, 1, 9).late("one", "A", 30, 1, 0).at(210);
    let lines = [
        "final r 110: 1 raised 100 9",
        "final late r 20: 1 raised 10 9",
        "final late r 30: 1 cleared 10 0",
        "final #1 r 110: 1 raised 100 9",
    ];
    assert_eq!(fleet.lines(), lines);
}

#[test]
fn a_slow_clock_raises_no_false_silence_and_its_true_one_comes_on_time() {
    let rule = "RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR 10 SECONDS;";
    let mut fleet = History::of(two_gateways(), rule);
    for second in (0..100).step_by(5) {
        fleet.at(second).late("one", "A", second - 3600, 1, 0);
        // An older event does not move the key's clock.
        fleet.late("one", "A", second - 3602, 1, 0);
    }
    assert_eq!(fleet.at(104).status("one").unwrap().rules[0].own_clocks, 1);
    assert_eq!(fleet.lines(), [""; 0]);
    assert_eq!(fleet.at(106).lines(), ["final late r -3495: 1 raised -3505 0"]);

    fleet.at(120).event("one", "A", 1, 0).at(121);
    assert_eq!(fleet.lines()[1..], ["final r 120: 1 cleared -3505 0"], "its clock has been set");
}

#[test]
fn a_slow_device_keeps_its_timers_across_a_crash_and_an_edit() {
    let mut fleet = History::in_cloud(two_gateways(), WARM);
    fleet.at(100).late("one", "A", 0, 1, 9).at(103).then("cloud", Change::Crash);
    fleet.at(104).then("cloud", Change::Restart).at(128);
    assert_eq!(fleet.lines(), ["final late r 10: 1 raised 0 9"]);
    fleet.reapply(&WARM.replace("v > 8", "v > 7")).at(130).late("one", "A", 30, 1, 0).at(135);
    assert_eq!(fleet.lines()[1..], ["final late r 30: 1 cleared 0 0"]);
}

#[test]
fn a_backlog_is_corrected_once() {
    let mut fleet = History::of(two_gateways(), TOTAL);
    fleet.at(1).event("one", "A", 1, 1).at(90).event("one", "A", 1, 1).at(95);
    (2..10).for_each(|second| _ = fleet.late("one", "A", second, 1, 1));
    assert_eq!(fleet.at(99).lines(), ["final r 10: 1 1", "final #1 r 10: 1 9"]);
}

#[test]
fn a_correction_reaches_the_rules_and_the_tables_that_read_it() {
    let rules = "
        TABLE totals (k INT KEY, total INT);
        RULE r SELECT k, sum(v) AS total FROM A WINDOW TUMBLING 10 SECONDS GROUP BY k AT EACH NODE;
        RULE keep SELECT k, total FROM r UPSERT INTO totals;
        RULE look SELECT totals[k].total AS seen FROM B;";
    let mut fleet = History::of(two_gateways(), rules);
    fleet
        .at(1)
        .event("one", "A", 1, 1)
        .at(15)
        .event("two", "B", 1, 0)
        .at(25)
        .event("one", "A", 1, 0);
    fleet.at(40).late("one", "A", 2, 1, 5).at(50);
    let mut seen = fleet.lines();
    seen.retain(|line| line.contains("look"));
    assert_eq!(seen, ["final look 15: 1", "final #1 look 15: 6"]);
}

#[test]
fn an_event_beyond_correct_for_is_refused() {
    let rules = format!("{} {TOTAL}", STREAMS.replace(';', " CORRECT FOR 30 SECONDS;"));
    let mut fleet = History::with_streams(two_gateways(), &rules);
    fleet.at(60).late("one", "A", 29, 1, 1).late("one", "A", 31, 2, 2).at(100);
    assert_eq!(fleet.lines(), ["final late r 40: 2 2"]);
    let stream = &fleet.status("one").unwrap().streams[0];
    assert_eq!((stream.accepted, stream.accepted_late, stream.late), (1, 1, 1));
}

#[test]
fn a_correction_that_lacks_history_says_so_and_takes_nothing_back() {
    let mut fleet = History::of(two_gateways(), TOTAL);
    fleet
        .at(1)
        .event("two", "A", 1, 7)
        .at(25)
        .event("one", "A", 1, 0)
        .at(40)
        .then("two", Change::Leave);
    fleet.at(60).late("one", "A", 2, 1, 1).at(70);
    assert_eq!(
        fleet.lines()[..3],
        ["final r 10: 1 7", "final r 30: 1 0", "final #1 r 10: 1 7 without two"]
    );
}

#[test]
fn a_slow_device_alerts_provisionally_while_another_gateway_is_away() {
    let mut fleet = History::in_cloud(two_gateways(), WARM);
    fleet.event("two", "A", 2, 0).at(1).then("two", Change::Cut);
    fleet.at(100).late("one", "A", 80, 1, 9).at(120);
    assert_eq!(fleet.lines().len(), 1);
    let line = fleet.lines().remove(0);
    assert!(line.starts_with("provisional r") && line.contains("1 raised"), "{line}");
    fleet.then("two", Change::Heal).at(300);
    let standing = fleet.lines().into_iter().filter(|line| line.starts_with("final"));
    assert_eq!(Vec::from_iter(standing), ["final late r 90: 1 raised 80 9"]);
}

#[test]
fn a_replay_starts_from_a_recent_snapshot() {
    let mut fleet = History::of(two_gateways(), WARM);
    for second in (0..2 * DAY).step_by(120) {
        fleet.at(second).event("one", "A", 1, second % 7);
    }
    let sent = |fleet: &mut History, until| {
        let before = fleet.bytes().into_cloud;
        fleet.at(until).bytes().into_cloud - before
    };
    fleet.at(2 * DAY).late("one", "A", 2 * DAY - 1000, 1, 9);
    let replay = sent(&mut fleet, 2 * DAY + 5);
    assert!(replay < 1500, "{replay} bytes");
    assert_eq!(fleet.lines().len(), 2);
}

#[test]
fn a_slow_keys_open_alarm_can_be_corrected_after_an_edit() {
    let mut fleet = History::of(two_gateways(), WARM);
    fleet.at(1000).late("one", "A", 0, 1, 9).at(1020).reapply(&WARM.replace("v > 8", "v > 7"));
    fleet.at(1050).late("one", "A", 50, 1, 9).at(1060).late("one", "A", 40, 1, 0).at(1070);
    let lines = [
        "final late r 10: 1 raised 0 9",
        "final late r 40: 1 cleared 0 0",
        "final late r 60: 1 raised 50 9",
    ];
    assert_eq!(fleet.lines(), lines);
}

#[test]
fn a_slow_device_runs_on_its_own_clock_from_its_first_event() {
    let rule =
        "RULE r PATTERN SEQ(A a, NOT B b) PARTITION BY k WITHIN 10 SECONDS RETURN a.ts AS a;";
    let mut fleet = History::of(two_gateways(), rule);
    fleet.at(10).late("one", "A", -3590, 1, 0).at(15).late("one", "B", -3585, 1, 0);
    fleet.at(20).late("one", "A", -3580, 1, 0).at(29);
    assert_eq!(fleet.lines(), [""; 0]);
    assert_eq!(fleet.at(31).lines(), ["final late r -3570: 1 -3580"]);
}

#[test]
fn history_that_one_key_lacks_marks_no_other() {
    let mut nodes = two_gateways();
    nodes[0].retention = Duration::from_seconds(3600);
    let streams = STREAMS.replace(';', " CORRECT FOR 1 DAY;");
    let mut fleet = History::with_streams(nodes, &format!("{streams} {WARM}"));
    for second in (0..6 * 3600).step_by(60) {
        fleet.at(second).event("one", "A", 1, 0);
    }
    fleet.at(6 * 3600).late("one", "A", 30, 1, 0).at(6 * 3600 + 10);
    fleet.event("one", "A", 1, 9).event("one", "A", 2, 9).at(6 * 3600 + 30);
    let lines = ["final r 21620: 1 raised 21610 9 without one", "final r 21620: 2 raised 21610 9"];
    assert_eq!(fleet.lines(), lines);
}

#[test]
fn a_window_that_a_replay_saw_only_in_part_gives_no_result() {
    let streams = STREAMS.replacen(';', " LATE 5 SECONDS;", 1);
    let rule = TOTAL.replace(';', " HAVING max(v) < 9;");
    let mut fleet = History::with_streams(two_gateways(), &format!("{streams} {rule}"));
    fleet.at(10).event("one", "A", 1, 9).at(15).event("one", "A", 1, 1);
    fleet.at(40).late("one", "A", 22, 1, 2).at(100);
    assert_eq!(fleet.lines(), ["final late r 30: 1 2"]);
}

#[test]
fn a_replay_gets_the_columns_that_slices_do_without() {
    let rule =
        "RULE r SELECT count(*) AS n FROM A WHERE v > 5 WINDOW TUMBLING 1 MINUTE GROUP BY k;";
    let mut fleet = History::in_cloud(two_gateways(), rule);
    // The planner takes to slices only once the uplink is busy.
    for second in 1..600 {
        fleet.at(second).burst("one", "A", time(second), [(1, 9); 100]);
    }
    fleet.at(630);
    assert!(fleet.explanation().contains("slices"), "{}", fleet.explanation());
    fleet.at(640).late("one", "A", 550, 1, 9).at(645);
    assert_eq!(fleet.lines()[9..], ["final r 600: 1 6000", "final #1 r 600: 1 6001"]);
}

#[test]
fn a_late_event_from_before_a_wipe_says_so_and_repeats_no_id() {
    let mut fleet = History::of(two_gateways(), &TOTAL.replace(';', " AT EACH NODE;"));
    fleet.at(1).event("one", "A", 1, 7).at(30).then("one", Change::Wipe);
    fleet.at(31).then("one", Change::Restart).at(60).late("one", "A", 2, 1, 1);
    fleet.at(70).late("one", "A", 3, 1, 2).at(80);
    let lines = [
        "final r 10: 1 7 one",
        "final late r 10: 1 1 one without one",
        "final late #1 r 10: 1 3 one without one",
    ];
    assert_eq!(fleet.lines(), lines);
    let ids = fleet.ids();
    assert!(ids[0] != ids[1] && ids[1] == ids[2]);
}

#[test]
fn a_late_event_from_before_an_edit_marks_its_result_and_the_readers_but_nothing_later() {
    let rules = |limit| {
        format!("{} RULE s SELECT k, alarm FROM r;", WARM.replace("v > 8", &format!("v > {limit}")))
    };
    let mut fleet = History::of(two_gateways(), &rules(8));
    fleet.at(80).event("one", "A", 2, 9).at(85).event("one", "A", 2, 0);
    fleet.at(100).reapply(&rules(7)).at(110).event("one", "A", 1, 9);
    fleet.at(112).late("one", "A", 20, 1, 9).at(130).event("one", "A", 1, 0).at(300);
    let lines = [
        "final late r 30: 1 raised 20 9 without cloud",
        "final late s 30: 1 raised without cloud",
        "final r 130: 1 cleared 20 0",
        "final s 130: 1 cleared",
    ];
    assert_eq!(fleet.sorted_lines(), lines);
    assert!(fleet.rule("r").problems.concat().contains("it is missing `r`"));
}

fn lines_of(fleet: &History, rule: &str) -> Vec<String> {
    fleet.lines().into_iter().filter(|line| line.contains(&format!(" {rule} "))).collect()
}

#[test]
fn a_reader_corrects_its_result_in_place_unless_that_is_about_another_key() {
    let rules = format!("{TOTAL} RULE s SELECT k, total FROM r WHERE total > 5;");
    let mut fleet = History::of(two_gateways(), &rules);
    fleet.at(1).event("one", "A", 1, 6).event("one", "A", 2, 7).event("one", "A", 3, 1).at(40);
    fleet.late("one", "A", 2, 1, -5).burst("one", "A", time(2), [(2, 1), (3, 8)]).at(50);
    let lines = [
        "final s 10: 1 6",
        "final s 10: 2 7",
        "retracted #1 s 10: 1 6",
        "final #1 s 10: 2 8",
        "final late s 10: 3 9",
    ];
    assert_eq!(lines_of(&fleet, "s"), lines);
}

#[test]
fn a_reader_of_an_alarm_does_not_page_again_when_the_incident_moves() {
    let rules = format!("{WARM} RULE s SELECT k, since FROM r WHERE alarm = 'raised';");
    let mut fleet = History::of(two_gateways(), &rules);
    fleet.at(10).event("one", "A", 1, 9).at(30).late("one", "A", 4, 1, 9).at(35);
    assert_eq!(lines_of(&fleet, "s"), ["final s 20: 1 10", "final #1 s 14: 1 4"]);
}

#[test]
fn a_match_that_a_late_event_joins_is_the_same_match() {
    let rule = "RULE r PATTERN SEQ(A a+, B b) PARTITION BY k WITHIN 1 MINUTE
                AFTER MATCH SKIP PAST LAST RETURN count(a) AS n;";
    let mut fleet = History::of(two_gateways(), rule);
    fleet.at(1).event("one", "A", 1, 0).at(10).event("one", "B", 1, 0);
    fleet.at(20).late("two", "A", 5, 1, 0).at(25).late("two", "A", 6, 1, 0).at(30);
    assert_eq!(fleet.lines(), ["final r 10: 1 1", "final #1 r 10: 1 2", "final #2 r 10: 1 3"]);
}

#[test]
fn a_reader_of_an_alarm_pages_for_another_incident_that_replaces_a_false_one() {
    let rules = format!("{WARM} RULE s SELECT k FROM r WHERE alarm = 'raised';");
    let mut fleet = History::of(two_gateways(), &rules);
    fleet.at(10).event("one", "A", 1, 9).at(30).event("one", "A", 1, 0);
    fleet.at(90).event("one", "A", 1, 0).at(100);
    fleet.late("one", "A", 15, 1, 0).burst("one", "A", time(50), [(1, 9)]).at(110);
    let lines = ["final s 20: 1", "retracted #1 s 20: 1", "final late s 60: 1"];
    assert_eq!(lines_of(&fleet, "s"), lines);
}
