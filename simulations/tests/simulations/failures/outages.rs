//! Links that are cut, for seconds or for days.

use fogcep_formats::Status;

use super::*;

#[test]
fn an_absence_is_provisional_and_then_retracted_when_its_device_had_moved_to_a_cut_gateway() {
    let rule = "RULE r PATTERN SEQ(A a, NOT B b) PARTITION BY k WITHIN 1 MINUTE RETURN a.v AS v;
                RULE s SELECT k FROM r;";
    let mut fleet = History::of(two_gateways(), rule);
    fleet.at(1).event("one", "A", 7, 0).event("one", "A", 8, 0).at(2).then("two", Change::Cut);
    fleet.at(20).event("two", "B", 7, 0).assert_state("r", RuleState::Waiting, "it waits for two");
    fleet.at(100).assert_state("s", RuleState::Provisional, "without two");
    let of = |fleet: &History, rule: &str| {
        Vec::from_iter(fleet.lines().into_iter().filter(|line| line.contains(rule)))
    };
    assert_eq!(
        of(&fleet, " r "),
        ["provisional r 61: 7 0 without two", "provisional r 61: 8 0 without two"]
    );
    assert_eq!(
        of(&fleet, " s "),
        ["provisional s 61: 7 without two", "provisional s 61: 8 without two"]
    );

    fleet.then("two", Change::Heal).at(120);
    assert_eq!(of(&fleet, " r ")[2..], ["final r 61: 8 0", "retracted r 61: 7 0"]);
    let settled = of(&fleet, " s ").split_off(2);
    assert_eq!(settled, ["final s 61: 8", "retracted s 61: 7"]);
    let ids: Vec<_> =
        fleet.results().filter(|row| &*row.events.stream == "r").map(|row| row.id).collect();
    assert_eq!((ids[0], ids[1]), (ids[3], ids[2]));
    let ids: Vec<_> =
        fleet.results().filter(|row| &*row.events.stream == "s").map(|row| row.id).collect();
    assert_eq!((ids[0], ids[1]), (ids[3], ids[2]), "also in the rule that reads it");
    fleet.assert_state("s", RuleState::Exact, "");
}

#[test]
fn each_kind_of_send_delivers_what_it_promises() {
    let mut nodes = two_gateways();
    nodes.push(NodeSpec { sinks: vec!["mqtt".into()], ..relay("cloud", &[]) });
    let rule = "RULE r PATTERN SEQ(A a, NOT B b) PARTITION BY k WITHIN 1 MINUTE
                SEND TO mqtt TOPIC 'first' BODY '{{k}} {{status}}'
                SEND FINAL TO mqtt TOPIC 'final' BODY '{{k}} {{status}}'
                SEND ALL TO mqtt TOPIC 'all' BODY '{{k}} {{status}}';";
    let mut fleet = History::in_cloud(nodes, rule);
    fleet.at(1).event("one", "A", 7, 0).event("one", "A", 8, 0).at(2).then("two", Change::Cut);
    fleet
        .at(20)
        .event("two", "B", 7, 0)
        .event("two", "A", 9, 0)
        .at(100)
        .then("two", Change::Heal)
        .at(120);
    let on = |topic: &str| {
        let sent = fleet.trace().deliveries.iter().filter(|sent| sent.topic().unwrap() == topic);
        let mut bodies = Vec::from_iter(sent.map(|sent| sent.body().unwrap()));
        bodies.sort_by_key(|body| body.chars().next());
        bodies.join(", ")
    };
    assert_eq!(on("first"), "7 provisional, 7 retracted, 8 provisional, 9 final");
    assert_eq!(on("final"), "8 final, 9 final");
    assert_eq!(on("all"), "7 provisional, 7 retracted, 8 provisional, 8 final, 9 final");
}

#[test]
fn neighbours_stand_in_for_a_sensor_that_cannot_be_reached() {
    let rules = "STREAM air (id TEXT, place POINT, no2 FLOAT) SENSOR id AT place;
                 RULE r SELECT id, round(no2) AS no2 FROM air WHERE no2 > 50 PARTITION BY id
                 ESTIMATE air WITHIN 500 METERS PATIENCE 5 SECONDS;";
    let nodes = ["one", "two"].map(|name| relay(name, &["cloud"]).taking(&["air"]));
    let mut fleet = History::with_streams(nodes.into(), rules);
    let read = |fleet: &mut History, node, id: &str, north: f64, no2: f64| {
        let place = fogcep_model::Point { latitude: 56.0 + north, longitude: 10.0 };
        fleet.emit(node, "air", &[id.into(), place.into(), no2.into()]);
    };
    read(fleet.at(1), "two", "lost", 0.0, 10.0);
    fleet.at(2).then("two", Change::Cut).at(30);
    for (id, north, no2) in [("near", 0.001, 100.0), ("further", -0.002, 0.0), ("far", 0.1, 40.0)] {
        read(&mut fleet, "one", id, north, no2);
    }
    // Twice as far weighs a quarter as much.
    assert_eq!(
        fleet.at(31).lines(),
        ["provisional r 30: lost 80 without two", "provisional r 30: near 100 without two"]
    );
    assert_eq!(
        Vec::from_iter(fleet.results().map(|row| row.estimated.join(","))),
        ["further,near", ""]
    );
    fleet.then("two", Change::Heal).at(60);
    assert_eq!(fleet.lines()[2..], ["final r 30: near 100", "retracted r 30: lost 80"]);
}

#[test]
fn one_gateway_of_a_thousand_is_dead_for_a_week() {
    let mut nodes: Vec<_> =
        (0..25).map(|number| relay(&format!("r{number}"), &["cloud"])).collect();
    nodes.extend((0..1000).map(|number| {
        relay(&format!("g{number}"), &[&format!("r{}", number / 40)]).taking(&["A"])
    }));
    let mut fleet = History::in_cloud(nodes, "RULE r SELECT v FROM A;");
    fleet.at(100).then("g0", Change::Crash);
    for day in 1..8 {
        fleet
            .at(day * DAY - 1000)
            .event(&format!("g{}", 100 * day), "A", 0, day)
            .at(day * DAY - 999);
        assert!(
            fleet.lines().last().unwrap().ends_with(&format!(": {day} without g0")),
            "day {day} is on time"
        );
    }
    let statuses = |day| {
        Vec::from_iter(
            fleet
                .results()
                .filter(|row| row.events.value(row.row, 0) == Value::Int(day))
                .map(|row| row.status),
        )
    };
    (1..=3).for_each(|day| assert_eq!(statuses(day), [Status::Provisional, Status::Final]));
    (4..8).for_each(|day| assert_eq!(statuses(day), [Status::Final]));
    let gaps = fleet.node("cloud").unwrap().stages().gaps();
    assert_eq!(Vec::from_iter(gaps.iter().map(|gap| (&*gap.node, gap.until))), [("g0", Time::MAX)]);
}

#[test]
fn a_stage_gives_up_early_rather_than_let_a_healthy_journal_lose_its_events() {
    let nodes = vec![
        NodeSpec { disk_bytes: 6 << 20, ..gateway("busy", &["cloud"]) },
        gateway("dead", &["cloud"]),
    ];
    let mut fleet =
        History::of(nodes, "RULE r SELECT count(v) AS n FROM A WINDOW TUMBLING 1 HOUR;");
    fleet.then("dead", Change::Crash);
    for minute in 1..=14 {
        fleet.at(60 * minute).burst("busy", "A", time(60 * minute), noise(60_000, minute as u64));
    }
    assert_eq!(fleet.at(3610).lines(), ["final r 3600: 840000 without dead"]);
    assert!(fleet.node("cloud").unwrap().stages().gaps().iter().all(|gap| &*gap.node == "dead"));
}

#[test]
fn a_half_open_link_to_the_broker_is_not_silence() {
    let rule = "RULE r ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR 30 SECONDS RETURN v;";
    let mut fleet = History::in_cloud(two_gateways(), rule);
    for second in (0..150).step_by(10) {
        fleet.at(second).event("one", "A", 7, 0);
        match second {
            20 => fleet.change("one", Change::HoldBroker),
            40 => fleet.assert_state("r", RuleState::Waiting, "it waits for one"),
            90 => fleet.assert_state("r", RuleState::Provisional, "without one"),
            110 => fleet.change("one", Change::ReleaseBroker),
            _ => {}
        }
    }
    assert_eq!(fleet.at(200).lines(), ["final r 170: 7 raised 140 0"], "only the real silence");
    let counts = &fleet.status("one").unwrap().streams[0];
    assert_eq!((counts.accepted, counts.late), (15, 0));
}

#[test]
fn two_nodes_that_are_each_others_backup_lose_the_cloud_together_and_rejoin() {
    let nodes = vec![gateway("one", &["cloud", "two"]), gateway("two", &["cloud", "one"])];
    let mut fleet = History::of(nodes, "RULE r SELECT v FROM A;");
    fleet.at(10).then("cloud", Change::Kill).event("one", "A", 0, 1).at(11).event("two", "A", 0, 2);
    for second in 12..300 {
        let paths =
            ["one", "two"].map(|node| fleet.at(second).node(node).unwrap().links().path().to_vec());
        assert!(
            !paths[0].contains(&"one".into()) && !paths[1].contains(&"two".into()),
            "{paths:?}"
        );
    }
    fleet.then("cloud", Change::Restart).at(500);
    assert_eq!(
        ["one", "two"].map(|node| fleet.node(node).unwrap().links().path().join(">")),
        ["cloud", "cloud"]
    );
    assert_eq!(fleet.lines(), ["final r 10: 1", "final r 11: 2"]);
}

#[test]
fn a_backlog_that_has_used_up_its_credit_blocks_no_other_flow_on_a_thin_link() {
    let thin = NodeSpec { bits_per_second: 256_000, ..gateway("one", &["relay"]) };
    let nodes = vec![relay("relay", &["cloud"]), thin, relay("two", &["relay"]).taking(&["A"])];
    let rules = "RULE bulk SELECT count(v) AS n FROM A WINDOW BATCH 100000 PATIENCE 1 DAY;
                 RULE alert SELECT v FROM B;";
    let mut fleet = History::of(nodes, rules);
    fleet.then("two", Change::Cut);
    (1..=100).for_each(|second| {
        _ = fleet.at(second).burst("one", "A", time(second), noise(1000, second as u64))
    });
    let sent_bytes = fleet.at(200).bytes().data;
    assert!(sent_bytes < 400_000, "the backlog is stalled at its origin, after {sent_bytes} bytes");
    assert_eq!(fleet.event("one", "B", 0, 1).at(201).lines(), ["final alert 200: 1"]);

    // The backlog now takes the link for some fifteen seconds, and alerts take turns with it.
    while fleet.then("two", Change::Heal).bytes().data < 2 * sent_bytes + 50_000 {
        assert!(fleet.now() < time(300), "the backlog stays stalled");
        fleet.run_for(Duration::from_millis(100)).unwrap();
    }
    fleet.event("one", "B", 0, 2).run_for(Duration::from_seconds(3)).unwrap();
    assert!(fleet.lines()[1].ends_with(": 2") && fleet.bytes().data < 1_500_000);
    assert_eq!(fleet.at(610).lines()[2..], ["final bulk 100: 100000"]);
}

#[test]
fn a_gateway_that_boots_with_no_uplink_acts_by_its_last_plan_and_later_catches_up() {
    let one = NodeSpec { sinks: vec!["mqtt".into()], ..gateway("one", &["cloud"]) };
    let rules = "RULE hot SELECT v FROM A WHERE v > 5 AT EACH NODE SEND TO mqtt TOPIC 'fan/{{node}}' BODY '{{v}}';
                 RULE total SELECT count(*) AS n FROM hot WINDOW TUMBLING 1 HOUR PATIENCE 1 DAY;";
    let mut fleet = History::of(vec![one, gateway("two", &["cloud"])], rules);
    fleet.then("one", Change::Cut).then("one", Change::Crash).at(100).then("one", Change::Restart);
    fleet.at(110).event("one", "A", 0, 9).event("two", "A", 0, 8).at(111);
    let [delivery] = &fleet.trace().deliveries[..] else {
        panic!("{:?}", fleet.trace().deliveries)
    };
    assert_eq!(
        (&*delivery.node, &*delivery.topic().unwrap(), &*delivery.body().unwrap()),
        ("one", "fan/one", "9")
    );
    assert_eq!(fleet.lines(), ["final hot 110: 8 two"], "one site never waits for another");
    fleet.assert_state("hot", RuleState::Waiting, "it is out of reach on one");

    fleet.at(4000).then("one", Change::Heal).at(4030);
    assert_eq!(fleet.sorted_lines()[1..], ["final hot 110: 9 one", "final total 3600: 2"]);
    assert_eq!(fleet.trace().deliveries.len(), 1);
}

#[test]
fn an_idle_day_costs_a_few_syncs_and_bytes() {
    let nodes = vec![relay("relay", &["cloud"]), gateway("one", &["relay"])];
    let mut fleet = History::of(nodes, "RULE r PATTERN SEQ(A a, NOT B b) WITHIN 1 MINUTE;");
    let cost = |fleet: &History| {
        (["cloud", "relay", "one"].map(|node| fleet.disk(node).syncs()), fleet.bytes().control)
    };
    let (syncs_before, bytes_before) = cost(fleet.at(DAY));
    let (syncs, bytes) = cost(fleet.at(2 * DAY));
    assert_eq!([0, 1, 2].map(|node| syncs[node] - syncs_before[node]), [4, 0, 4]);
    assert!(
        (1..=200).contains(&((bytes - bytes_before) / 2)),
        "{} bytes a link",
        (bytes - bytes_before) / 2
    );
}
