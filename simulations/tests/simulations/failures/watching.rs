//! A fleet whose status is read again and again, as by a console or by Prometheus.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use fogcep_coordinator::core::NodeStatus;

use super::*;

const LOCAL: &str = "RULE r SELECT max(v) FROM A WINDOW TUMBLING 1 HOUR AT EACH NODE;";

impl History {
    /// Reads the status every two seconds, and does `each` before.
    fn watch(&mut self, seconds: Range<i64>, each: impl Fn(&mut Self)) -> &mut Self {
        for second in seconds.step_by(2) {
            each(self.at(second));
            self.coordinator().unwrap().watch_fleet(false);
        }
        self
    }

    fn shown(&mut self, node: &str) -> NodeStatus {
        self.coordinator().unwrap().nodes().into_iter().find(|it| it.name == node).unwrap()
    }

    fn shown_lag(&mut self) -> f64 {
        self.coordinator().unwrap().rules()[0].lag_seconds.unwrap()
    }

    fn count_messages(&mut self) -> Rc<Cell<u32>> {
        let count = Rc::new(Cell::new(0));
        let seen = count.clone();
        self.intercept(move |_| seen.update(|count| count + 1));
        count
    }
}

fn nothing(_: &mut History) {}

fn reading(fleet: &mut History) {
    fleet.event("one", "A", 1, 1);
}

fn behind_a_relay() -> Vec<NodeSpec> {
    vec![relay("relay", &["cloud"]), gateway("one", &["relay"])]
}

#[test]
fn an_idle_gateway_is_asked_once_an_hour_and_its_rule_shows_no_lag() {
    let mut fleet = History::in_cloud(vec![gateway("one", &["cloud"])], "RULE r SELECT v FROM A;");
    let messages = fleet.watch(10..600, nothing).count_messages();
    assert!(fleet.watch(600..3600, nothing).shown_lag() < 1.0);
    assert_eq!(messages.get(), 0);
    fleet.watch(3600..7200, nothing);
    assert_eq!(messages.get(), 4, "a poll and its report, and a watermark and its request");
    assert_eq!(fleet.node("one").unwrap().links().ping_interval().seconds(), 200.0);
}

#[test]
fn counts_travel_in_place_of_pings_and_stop_when_nobody_looks() {
    let mut fleet = History::of(vec![gateway("one", &["cloud"])], LOCAL);
    let (messages, before) = (fleet.watch(10..1000, reading).count_messages(), fleet.bytes());
    fleet.watch(1000..3000, reading);
    assert_eq!((messages.get(), fleet.bytes().keepalive), (10, before.keepalive));
    let bytes = fleet.bytes().control - before.control;
    assert!(bytes < 10 * 100, "{bytes}");
    assert!((1395..=1495).contains(&fleet.shown("one").accepted));
    assert_eq!(fleet.watch(3000..3200, nothing).shown("one").accepted, 1495);

    fleet.at(4000);
    messages.take();
    (4000..7000).step_by(10).for_each(|second| reading(fleet.at(second)));
    assert_eq!(messages.get(), 0);
}

#[test]
fn trouble_shows_within_seconds_of_the_node_knowing_it() {
    let mut fleet = History::of(behind_a_relay(), LOCAL);
    fleet.watch(10..1000, reading).then("one", Change::SkewClock(Duration::from_seconds(DAY)));
    let problems = fleet.watch(1000..1006, nothing).shown("one").problems;
    assert!(problems.join("").contains("its clock"), "{problems:?}");
    fleet.then("one", Change::SkewClock(Duration::ZERO));
    assert_eq!(fleet.watch(1006..1012, nothing).shown("one").problems, [""; 0]);
}

#[test]
fn trouble_that_comes_and_goes_does_not_flood_the_link() {
    let mut fleet = History::of(vec![gateway("one", &["cloud"])], LOCAL);
    let before = fleet.watch(10..1000, nothing).status("one").unwrap().status_bytes;
    for (turn, second) in (1000..3000).step_by(10).enumerate() {
        let skew = Duration::from_seconds(if turn % 2 == 0 { DAY } else { 0 });
        fleet.then("one", Change::SkewClock(skew)).watch(second..second + 10, nothing);
    }
    let bytes = fleet.status("one").unwrap().status_bytes - before;
    assert!((2_000..12_000).contains(&bytes), "{bytes} bytes for 200 changes");
}

#[test]
fn news_that_is_lost_with_a_link_or_a_process_is_asked_for_again() {
    for (node, loss, mend) in [
        ("relay", Change::Cut, Change::Heal),
        ("relay", Change::Kill, Change::Restart),
        ("cloud", Change::Kill, Change::Restart),
    ] {
        let mut fleet = History::of(behind_a_relay(), LOCAL);
        fleet.watch(10..1000, nothing).then(node, loss).event("one", "A", 1, 1);
        fleet.at(1500).then(node, mend).at(1501);
        assert_eq!(fleet.watch(1502..1520, nothing).shown("one").accepted, 1, "{node}");
    }
}

#[test]
fn a_rule_that_is_held_up_shows_its_lag() {
    let mut fleet = History::in_cloud(two_gateways(), "RULE r SELECT v FROM A PATIENCE 1 DAY;");
    fleet.watch(10..100, reading).then("two", Change::Cut);
    assert!((890.0..910.0).contains(&fleet.watch(100..1000, reading).shown_lag()));
}
