//! Histories that tempt a fleet which sends little to send too little.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fogcep_proto::{CREDIT_BYTES, Down, down};
use fogcep_simulations::Transit;

use super::*;
use crate::random_plans::random_plans;
use crate::search::techniques::{defined, features};

/// Plays a history under one random plan after another, until one has used all those techniques.
/// `tamper` may change each message.
#[track_caller]
fn play_until(
    techniques: &[&str],
    (nodes, rules): (Vec<NodeSpec>, &str),
    tamper: fn(&mut Transit),
    history: impl Fn(&mut History),
) {
    let uses_them = |seed| {
        let options = Options { seed, chooser: random_plans, ..Options::default() };
        let mut fleet = History(Fleet::new(nodes.clone(), options, time(-30)));
        let flows = Rc::new(RefCell::new(Vec::new()));
        let seen = flows.clone();
        fleet.intercept(move |message| {
            seen.borrow_mut().extend(defined(message));
            tamper(message);
        });
        fleet.apply(&format!("{} {rules}", roaming(STREAMS))).unwrap();
        history(fleet.at(0));
        let used = features(&flows.take());
        techniques.iter().all(|technique| used.contains(&(technique, true)))
    };
    assert!((0..60).any(uses_them), "no plan used {techniques:?}");
}

#[test]
fn a_device_that_moves_to_another_gateway_and_back_keeps_its_results() {
    let pulled = "plan: ownership conflict pulled";
    let cases: [(&str, &[&str], &[&str]); 4] = [
        (
            "PATTERN SEQ(A a, A b) WHERE b.v > a.v + 5 WITHIN 10s RETURN a.v, b.v",
            &["plan: local keys of a pattern", pulled],
            &["final r 12: 1 1 7"],
        ),
        (
            "SELECT sum(v) FROM A WINDOW TUMBLING 20s HAVING sum(v) > 50",
            &["plan: local keys of a window", pulled],
            &["final r 20: 1 53"],
        ),
        (
            "ALARM ON A RAISE WHEN v > 6 CLEAR WHEN v < 2",
            &["plan: local keys of an alarm", pulled],
            &["final r 12: 1 raised 12 7", "final r 21: 1 cleared 12 1"],
        ),
        (
            "ALARM ON A RAISE WHEN SILENT FOR 10s",
            &["plan: heartbeats for a silence"],
            &["final r 31: 1 raised 21 1"],
        ),
    ];
    for (body, techniques, expected) in cases {
        let rule = format!("RULE r {body} PARTITION BY k;");
        let history = |fleet: &mut History| {
            (1..=9).for_each(|second| _ = fleet.at(second).event("one", "A", 1, 5));
            fleet.at(10).event("one", "A", 1, 1).at(12).event("two", "A", 1, 7);
            assert_eq!(fleet.at(21).event("one", "A", 1, 1).at(60).lines(), expected, "{rule}");
        };
        play_until(techniques, (two_gateways(), &rule), |_| {}, history);
    }
}

#[test]
fn a_silence_ends_with_the_first_event_although_a_later_rule_shares_its_heartbeats() {
    let silence = |name: &str, length: &str| {
        format!(
            "RULE {name} ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR {length} PATIENCE 1 DAY;"
        )
    };
    let history = |fleet: &mut History| {
        fleet.at(1).event("one", "A", 1, 1).at(40).then("one", Change::Cut);
        // All in one period of the heartbeat, and before the second rule begins.
        (51..=53).for_each(|second| _ = fleet.at(second).event("one", "A", 1, second));
        fleet.at(55).reapply(&silence("later", "30s")).at(65).then("one", Change::Heal);
        let lines = fleet.at(70).lines();
        assert_eq!(lines, ["final r 21: 1 raised 1 1", "final r 51: 1 cleared 1 51"]);
    };
    let techniques = ["plan: several heartbeats on one flow"];
    play_until(&techniques, (two_gateways(), &silence("r", "20s")), |_| {}, history);
}

#[test]
fn a_pull_passes_a_stalled_backlog_on_a_link_with_the_least_credit() {
    let one = NodeSpec { bits_per_second: 256_000, ..relay("one", &["relay"]).taking(&["A", "B"]) };
    let (two, three) = (relay("two", &["relay"]), relay("three", &["cloud"]));
    let nodes = vec![relay("relay", &["cloud"]), one, two.taking(&["A"]), three.taking(&["C"])];
    let rules = "RULE bulk SELECT count(v) FROM A WINDOW BATCH 40000 PATIENCE 1 DAY;
                 RULE alert PATTERN SEQ(B b, C c) PARTITION BY k WITHIN 1 MINUTE RETURN b.v;";
    // A parent hands credit back in halves, so no less would do.
    let least_credit = |message: &mut Transit| {
        if let Transit::Down(Down { body: Some(down::Body::Subscribe(subscribe)) }) = message {
            subscribe.credit_bytes = Some(CREDIT_BYTES / 2);
        }
    };
    play_until(&["plan: pull for a rare step"], (nodes, rules), least_credit, |fleet| {
        fleet.then("two", Change::Cut);
        for second in 1..=40 {
            fleet.at(second).burst("one", "A", time(second), noise(1000, second as u64));
        }
        fleet.at(50).event("one", "B", 1, 7).event("one", "B", 2, 8);
        fleet.at(60).event("three", "C", 1, 0).at(61);
        assert!(fleet.bytes().data < CREDIT_BYTES, "the backlog is stalled at its origin");
        assert_eq!(fleet.lines(), ["final alert 60: 1 7"]);
        assert_eq!(fleet.then("two", Change::Heal).at(200).lines()[1..], ["final bulk 40: 40000"]);
    });
}

/// Those rules after a minute in which one gateway had so many events a second.
fn after_a_minute(rules: &str, events_a_second: usize) -> History {
    let mut fleet = History::in_cloud(vec![gateway("one", &["cloud"])], rules);
    for second in 1..=60 {
        fleet.at(second).burst("one", "A", time(second), noise(events_a_second, second as u64));
    }
    fleet.at(90);
    fleet
}

#[test]
fn an_event_that_two_rules_need_crosses_a_link_once() {
    let one = after_a_minute("RULE p SELECT v FROM A;", 20);
    let two = after_a_minute("RULE p SELECT v FROM A; RULE q SELECT -v AS w FROM A;", 20);
    assert_eq!((one.lines().len(), two.lines().len()), (1200, 2400));
    assert!(two.bytes().data * 10 < one.bytes().data * 11, "{:?}, {:?}", one.bytes(), two.bytes());
}

#[test]
fn a_rule_with_a_delay_gets_its_results_within_it_for_fewer_bytes() {
    let [prompt, delayed] = ["", "DELAY 10s"]
        .map(|clause| after_a_minute(&format!("RULE r SELECT k FROM A {clause};"), 1));
    let longest_delay = |fleet: &History| {
        let batches = fleet.trace().batches.iter();
        batches.map(|(at, batch)| (*at - batch.events.times[0]).seconds()).fold(0.0, f64::max)
    };
    assert_eq!(prompt.lines(), delayed.lines());
    assert!(longest_delay(&prompt) < 1.0 && (5.0..=10.0).contains(&longest_delay(&delayed)));
    let bytes = [prompt, delayed].map(|fleet| fleet.bytes());
    assert!(bytes[1].data * 2 < bytes[0].data, "{bytes:?}");
}

#[test]
fn a_step_that_becomes_rare_changes_the_plan_once() {
    let [one, two] = ["one", "two"].map(|name| relay(name, &["cloud"]));
    let rule = "RULE r PATTERN SEQ(A a, B b) WHERE a.v = b.v WITHIN 5s;";
    let mut fleet = History::of(vec![one.taking(&["A"]), two.taking(&["B"])], rule);
    // Pulls end by themselves, so only a change of plan ends a subscription.
    let has_changed = Rc::new(Cell::new(false));
    let seen = has_changed.clone();
    fleet.intercept(move |message| {
        if let Transit::Down(Down { body: Some(down::Body::Unsubscribe(_)) }) = message {
            seen.set(true);
        }
    });
    // Gives how often the plan changed in those seconds, and the bytes of data in them.
    let mut run = |seconds: std::ops::Range<i64>, b_every: i64| {
        let (mut changes, before) = (0, fleet.bytes().data);
        for second in seconds.step_by(5) {
            fleet.at(second).burst("one", "A", time(second), noise(20, second as u64));
            changes += u32::from(has_changed.take());
            if second % b_every == 0 {
                let count = if b_every == 5 { 20 } else { 1 };
                fleet.burst("two", "B", time(second), noise(count, !second as u64));
            }
        }
        (changes, fleet.bytes().data - before)
    };
    let (_, while_frequent) = run(0..600, 5);
    let (changes, _) = run(600..6000, 300);
    let (later_changes, while_rare) = run(6000..6600, 300);
    assert_eq!((changes, later_changes), (1, 0));
    assert!(while_rare * 20 < while_frequent, "{while_rare} bytes, after {while_frequent}");
}

/// Counts from now on the messages of that kind that parents send.
fn counting(fleet: &mut History, is_it: fn(&down::Body) -> bool) -> Rc<Cell<u32>> {
    let count = Rc::new(Cell::new(0));
    let seen = count.clone();
    fleet.intercept(move |message| {
        let counts = matches!(message, Transit::Down(Down { body: Some(body) }) if is_it(body));
        seen.update(|count| count + u32::from(counts));
    });
    count
}

/// Ten minutes of a pattern whose first step is frequent, and whose second has a quiet gateway.
fn with_a_quiet_step() -> History {
    let [one, two] = ["one", "two"].map(|name| relay(name, &["cloud"]));
    let rule = "RULE r PATTERN SEQ(A a, B b) WHERE b.v > 0 AND a.v = b.v WITHIN 5s;";
    let mut fleet = History::of(vec![one.taking(&["A"]), two.taking(&["B"])], rule);
    for second in (10..600).step_by(10) {
        fleet.at(second).burst("one", "A", time(second), noise(400, second as u64));
        fleet.burst("two", "B", time(second), [(1, 0); 10]);
    }
    fleet
}

#[test]
fn a_plan_does_not_wait_for_a_quiet_origin_to_speak_up() {
    let mut fleet = with_a_quiet_step();
    assert!(fleet.status("two").unwrap().sent_bytes < 2 << 10, "it would have spoken up");
    let explanation = fleet.explanation();
    assert!(explanation.contains("pull A"), "{explanation}");
}

#[test]
fn one_busy_origin_does_not_pay_for_asking_a_whole_fleet() {
    let gateways = (0..30).map(|number| gateway(&format!("g{number}"), &["cloud"]));
    let rule = "RULE r ALARM ON A PARTITION BY k RAISE WHEN v > 0 CLEAR WHEN v < -9;";
    let mut fleet = History::of(gateways.collect(), rule);
    let surveys = counting(&mut fleet, |body| matches!(body, down::Body::Surveys(_)));
    fleet.at(10).burst("g0", "A", time(10), noise(400, 0)).at(30).event("g0", "A", 1, 1).at(60);
    assert_eq!(surveys.get(), 1);
}

#[test]
fn a_pull_for_the_past_needs_no_round() {
    let mut fleet = with_a_quiet_step();
    fleet.at(700).event("one", "A", 1, 7).at(701);
    let wants = counting(&mut fleet, |body| matches!(body, down::Body::Want(_)));
    assert_eq!(fleet.at(702).event("two", "B", 1, 7).at(710).lines().len(), 1);
    assert_eq!(wants.get(), 0);
}
