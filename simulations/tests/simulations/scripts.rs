//! Fleets that are driven step by step.

use fogcep_formats::Status;
use fogcep_model::{Duration, Time};
use fogcep_simulations::{Change, Fleet, NodeSpec, Options};

const START: Time = Time::from_seconds(1_700_000_000);

fn wait(fleet: &mut Fleet, seconds: i64) {
    fleet.run_for(Duration::from_seconds(seconds)).unwrap();
}

fn statuses(fleet: &Fleet) -> Vec<Status> {
    fleet.results().map(|row| row.status).collect()
}

#[test]
fn an_absence_is_retracted_when_the_cut_gateway_returns() {
    let gateway = |name| NodeSpec::new(name, &["cloud"]).taking(&["order", "answer"]);
    let cloud = NodeSpec { sinks: vec!["mqtt".into()], ..NodeSpec::new("cloud", &[]) };
    let mut fleet = Fleet::new(vec![cloud, gateway("a"), gateway("b")], Options::default(), START);
    let rules = "STREAM order (id INT) ROAMING; STREAM answer (id INT);
                 RULE unanswered PATTERN SEQ(order o, NOT answer a) PARTITION BY id WITHIN 10s
                 SEND ALL TO mqtt BODY '{{status}}';";
    fleet.apply(rules).unwrap();

    fleet.change("b", Change::Cut);
    fleet.emit("a", "order", &[7.into()]);
    wait(&mut fleet, 5);
    fleet.emit("b", "answer", &[7.into()]);
    wait(&mut fleet, 60);
    assert_eq!(statuses(&fleet), [Status::Provisional]);
    assert_eq!(fleet.status("cloud").unwrap().rules[0].absent, ["b"]);

    fleet.change("b", Change::Heal);
    wait(&mut fleet, 20);
    assert_eq!(statuses(&fleet), [Status::Provisional, Status::Retracted]);
    let bodies: Vec<_> = fleet.trace().deliveries.iter().map(|sent| sent.body().unwrap()).collect();
    assert_eq!(bodies, ["provisional", "retracted"]);
}

#[test]
fn a_message_counts_once_wherever_a_crash_interrupts_its_writing() {
    for writes in 0..8 {
        let gateway = NodeSpec::new("gateway", &["cloud"]).taking(&["a"]);
        let options = Options { seed: writes, ..Options::default() };
        let mut fleet = Fleet::new(vec![gateway], options, START);
        fleet.apply("STREAM a (v INT) MQTT 'a' EACH all; RULE r SELECT v FROM a;").unwrap();

        fleet.change("gateway", Change::CrashAfterWrites(writes));
        fleet.publish("gateway", "a", br#"{"all": [{"v": 1}, {"v": 2}]}"#);
        wait(&mut fleet, 1);
        fleet.change("gateway", Change::Restart);
        wait(&mut fleet, 30);
        assert_eq!(statuses(&fleet), [Status::Final; 2], "after {writes} writes");
    }
}

/// The time from an event at a gateway to its result in the cloud.
fn delay(uplink: NodeSpec, text_bytes: usize, cut_seconds: i64) -> (Duration, Fleet) {
    let mut fleet = Fleet::new(vec![uplink.taking(&["a"])], Options::default(), START);
    fleet.apply("STREAM a (s TEXT); RULE r SELECT s FROM a;").unwrap();
    wait(&mut fleet, 10);
    let (mut rng, sent) = (fastrand::Rng::with_seed(0), fleet.now());
    let text: String = (0..text_bytes).map(|_| rng.alphanumeric()).collect();
    fleet.emit("gateway", "a", &[text.as_str().into()]);
    fleet.change("gateway", Change::Cut);
    wait(&mut fleet, cut_seconds);
    fleet.change("gateway", Change::Heal);
    wait(&mut fleet, 60);
    (fleet.trace().batches[0].0 - sent, fleet)
}

#[test]
fn a_link_delays_by_its_latency_and_its_bandwidth_and_survives_a_short_cut() {
    let link = |bits_per_second| NodeSpec {
        latency: Duration::from_millis(200),
        bits_per_second,
        ..NodeSpec::new("gateway", &["cloud"])
    };
    let (quick, _) = delay(link(100_000_000), 10, 0);
    assert!((0.2..0.22).contains(&quick.seconds()), "{quick}");

    let (slow, fleet) = delay(link(80_000), 100_000, 0);
    let on_the_wire = fleet.bytes().data as f64 / 10_000.0;
    assert!(on_the_wire > 7.0 && (slow.seconds() - on_the_wire - 0.2).abs() < 0.1, "{slow}");

    let (_, short) = delay(link(100_000_000), 10, 3);
    let (_, long) = delay(link(100_000_000), 10, 7);
    assert!(short.trace().changes[1].recovered_ms == 0 && long.trace().changes[1].recovered_ms > 0);
}
