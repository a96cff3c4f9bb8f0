//! Links that are quiet, that die unnoticed, and that keep breaking.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fogcep_proto::{Down, Message, Refusal, Up, down, up};
use fogcep_simulations::Transit;

use super::*;

impl History {
    fn ping_seconds(&self, node: &str) -> f64 {
        self.node(node).unwrap().links().ping_interval().seconds()
    }

    fn is_linked(&self, node: &str) -> bool {
        self.node("cloud").unwrap().links().member(node).is_some()
    }
}

#[test]
fn a_gateway_pings_often_only_while_a_rule_elsewhere_uses_it() {
    let mut nodes = two_gateways();
    nodes.push(relay("local", &["cloud"]).taking(&["B"]));
    let mut fleet =
        History::in_cloud(nodes, "RULE r SELECT v FROM A; RULE s SELECT v FROM B AT EACH NODE;");
    let all = |fleet: &History| ["one", "two", "local"].map(|node| fleet.ping_seconds(node));
    fleet.at(100).rule("r");
    assert_eq!(all(fleet.at(200)), [200.0; 3], "a look at the status is no use");
    fleet.event("one", "A", 1, 1).event("local", "B", 1, 1);
    assert_eq!(all(fleet.at(201)), [20.0, 20.0, 200.0], "the rule has asked the second");
    fleet.reapply("RULE hasty SELECT v FROM A PATIENCE 9s;");
    assert_eq!(all(fleet.at(210)), [6.0, 6.0, 200.0]);
    assert_eq!(all(fleet.at(4000)), [200.0; 3]);
}

#[test]
fn a_relay_pings_as_often_as_the_hastiest_rule_below_it_needs() {
    let nodes = vec![relay("relay", &["cloud"]), gateway("one", &["relay"])];
    let mut fleet = History::in_cloud(nodes, "RULE r SELECT v FROM A AT EACH NODE;");
    assert_eq!(fleet.ping_seconds("relay"), 20.0);
    fleet.reapply("RULE hasty SELECT v FROM A PATIENCE 9s;").at(10);
    assert_eq!([fleet.ping_seconds("relay"), fleet.ping_seconds("one")], [6.0, 200.0]);
}

#[test]
fn gateways_in_use_are_back_within_patience_after_their_parent_vanishes_unannounced() {
    for second in 20..=40 {
        let mut fleet = History::of(two_gateways(), "RULE r SELECT v FROM A;");
        fleet.at(10).event("one", "A", 1, 1);
        fleet.at(second).then("cloud", Change::Crash).then("cloud", Change::Restart);
        let lines = fleet.event("one", "A", 1, 2).at(second + 26).lines();
        assert_eq!(lines[1..], [format!("final r {second}: 2")]);
    }
}

#[test]
fn a_result_on_an_idle_link_that_has_died_arrives_within_seconds() {
    let mut fleet = History::of(two_gateways(), "RULE r SELECT v FROM A AT EACH NODE;");
    fleet.at(10).then("cloud", Change::Crash).then("cloud", Change::Restart);
    assert_eq!(fleet.at(50).event("one", "A", 1, 1).at(57).lines(), ["final r 50: 1 one"]);
    assert!(!fleet.is_linked("two") && fleet.at(210).is_linked("two"));
}

#[test]
fn a_parent_notices_a_dead_gateway_within_seconds_of_the_watermark_that_it_waits_for() {
    let streams = "STREAM A (k INT, v INT) TIME FROM ts LATE 40s ROAMING;";
    let rule = "RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR 1 MINUTE PATIENCE 1 DAY;";
    let nodes = ["one", "two"].map(|name| relay(name, &["cloud"]).taking(&["A"]));
    let mut fleet = History::with_streams(nodes.into(), &format!("{streams} {rule}"));
    fleet.at(10).event("one", "A", 1, 1).at(70).then("two", Change::Crash);
    assert!(fleet.at(110).is_linked("two"), "its watermark is due only after LATE");
    assert!(!fleet.at(117).is_linked("two"));
}

#[test]
fn a_replacement_does_not_wait_for_the_quiet_link_of_its_namesake_to_time_out() {
    let relays = ["north", "south"].map(|name| relay(name, &["cloud"]));
    for moved_to in ["north", "south"] {
        let nodes = [&relays[..], &[gateway("one", &["north"])]].concat();
        let mut fleet = History::of(nodes, "RULE r SELECT v FROM A AT EACH NODE;");
        // An empty disk has forgotten the move.
        fleet.then("one", Change::Move(moved_to.into())).at(20);
        fleet.then("one", Change::Wipe).then("one", Change::Restart);
        let lines = fleet.at(40).event("one", "A", 1, 1).at(41).lines();
        assert_eq!(lines.len(), 1, "under {moved_to}");
    }
}

#[test]
fn a_gateway_whose_links_end_in_each_long_silence_pings_sooner_for_a_day() {
    // A kill closes the link as a proxy does, and a crash drops it as a router does.
    for (end, every, seconds) in [(Change::Kill, 60, 40.0..50.0), (Change::Crash, 210, 95.0..105.0)]
    {
        let mut fleet = History::of(two_gateways(), "RULE r SELECT v FROM A AT EACH NODE;");
        let end_at = |fleet: &mut History, second| {
            fleet.at(second).then("cloud", end.clone()).then("cloud", Change::Restart);
        };
        end_at(&mut fleet, 50);
        end_at(&mut fleet, 1000);
        assert_eq!(fleet.at(1300).ping_seconds("one"), 200.0, "the second link outlived a ping");
        (0..3).for_each(|turn| end_at(&mut fleet, 1400 + turn * every));
        let learnt = fleet.at(2200).ping_seconds("one");
        assert!(seconds.contains(&learnt), "{learnt}");
        assert_eq!(
            fleet.at(DAY + 2200).event("one", "A", 1, 1).at(DAY + 2201).ping_seconds("one"),
            200.0
        );
    }
}

/// Makes the parent refuse a link once it has carried `bytes` of data, and counts the links.
fn break_links_after(bytes: usize, fleet: &mut History) -> Rc<Cell<u32>> {
    let links = Rc::new(Cell::new(0));
    let (seen, mut carried) = (links.clone(), 0);
    fleet.intercept(move |message| {
        let Transit::Up(sent) = message else { return };
        if let Some(up::Body::Hello(_)) = sent.body {
            seen.update(|links| links + 1);
            carried = 0;
        }
        carried += sent.encoded_len();
        if carried > bytes {
            *sent = Up { body: Some(up::Body::Data(Vec::new())) };
        }
    });
    links
}

#[test]
fn a_backlog_crosses_a_link_that_breaks_every_few_kilobytes() {
    for (rule, results) in [
        ("SELECT v FROM A", 12_000),
        ("SELECT v FROM A AT EACH NODE", 12_000),
        ("SELECT max(v) FROM A WINDOW TUMBLING 2s GROUP BY k", 6_000),
    ] {
        let play = |breaks_after: usize| {
            let nodes = vec![gateway("one", &["cloud"])];
            let mut fleet = History::of(nodes, &format!("RULE r {rule};"));
            fleet.then("one", Change::Cut);
            for second in 10..130 {
                let rows = noise(100, second as u64).zip(0..).map(|((_, v), k)| (k, v));
                fleet.at(second).burst("one", "A", time(second), rows);
            }
            let links = break_links_after(breaks_after, fleet.at(140));
            (fleet.then("one", Change::Heal).at(3000).sorted_lines(), links.get())
        };
        let ((whole, _), (in_parts, links)) = (play(usize::MAX), play(8_000));
        assert!(links > 4 && whole.len() == results, "{rule}: {links} links, {}", whole.len());
        assert!(in_parts == whole, "{rule}: {} results", in_parts.len());
    }
}

#[test]
fn a_node_that_is_refused_for_hours_dials_ever_less_often_and_out_of_step() {
    let mut fleet = History::of(two_gateways(), "");
    let dials = Rc::new(RefCell::new(Vec::new()));
    let seen = dials.clone();
    fleet.intercept(move |message| match message {
        Transit::Up(Up { body: Some(up::Body::Hello(hello)) }) => {
            seen.borrow_mut().push(hello.name.clone());
        }
        Transit::Down(sent @ Down { body: Some(down::Body::Path(_)) }) => {
            *sent = Refusal { reason: "no".into() }.into();
        }
        _ => {}
    });
    fleet.then("cloud", Change::Kill).then("cloud", Change::Restart).at(60);
    assert!((2 * 10..2 * 20).contains(&dials.take().len()));
    fleet.at(DAY - 3600);
    dials.take();
    fleet.at(DAY);
    let last_hour = dials.take();
    assert!((2 * 18..=2 * 36).contains(&last_hour.len()), "{last_hour:?}");
    assert!(last_hour.windows(2).any(|pair| pair[0] == pair[1]), "{last_hour:?}");
}
