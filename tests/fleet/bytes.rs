//! The bytes that the kernel counts on a link, against those that the simulator counts.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use fogcep_model::{Duration, Time};
use fogcep_simulations::{self as simulations, Change, NodeSpec, Options};
use serde_json::{Value, json};

use crate::harness::{Counted, Fleet, Network, eventually};

const RULES: &str = "
    STREAM heat (machine INT, level INT) TIME FROM ts LATE 0s;
    STREAM shake (machine INT, level INT) TIME FROM ts LATE 0s;
    RULE hot SELECT machine, level FROM heat;
    RULE shaky SELECT machine, level FROM shake;";
const STREAMS: [&str; 2] = ["heat", "shake"];

/// gRPC's prefix.
const MESSAGE_FRAMING: u64 = 5;
/// IPv4, TCP with timestamps, a TLS 1.3 record and an HTTP/2 frame.
const PACKET_FRAMING: u64 = 20 + 32 + 22 + 9;

/// Rounds of so many events a stream. The first only gets the flows going.
const PHASES: [(Range<i64>, i64); 3] = [(0..5, 1), (5..45, 1), (45..55, 200)];

fn time(round: i64) -> Time {
    Time::from_seconds(1_735_689_600 + round)
}

fn readings(round: i64, count: i64) -> impl Iterator<Item = [i64; 2]> {
    let mut rng = fastrand::Rng::with_seed(round as u64);
    (0..count).map(move |_| [rng.i64(0..500), rng.i64(0..1000)])
}

/// For each phase, its messages and their bytes.
fn simulated() -> Vec<(u64, u64)> {
    let east =
        NodeSpec { events_clock: true, ..NodeSpec::new("east", &["cloud"]).taking(&STREAMS) };
    let mut fleet = simulations::Fleet::new(vec![east], Options::default(), time(-30));
    fleet.apply(RULES).unwrap();
    let messages = Rc::new(Cell::new(0));
    let seen = messages.clone();
    fleet.intercept(move |_| seen.set(seen.get() + 1));
    let play = |(rounds, count)| {
        let before = fleet.bytes().into_cloud;
        for round in rounds {
            fleet.run_until(time(round)).unwrap();
            for stream in STREAMS {
                readings(round, count)
                    .for_each(|it| fleet.emit("east", stream, &it.map(Into::into)));
            }
            fleet.run_for(Duration::from_millis(500)).unwrap();
        }
        (messages.take(), fleet.bytes().into_cloud - before)
    };
    PHASES.map(play).into()
}

/// A round's first event moves the clock, which sends all of the round before.
fn live(network: Network) -> Vec<Counted> {
    network.count("east", "cloud");
    let quiet = ["--keepalive", "600"];
    let mut fleet = Fleet::on(Some(network), &quiet);
    fleet.add("east", &["cloud"], &[&quiet[..], &["--ingest", "--clock", "events"]].concat());
    fleet.apply(RULES);
    let mut results = 0;
    let play = |(rounds, count): (Range<i64>, i64)| {
        for round in rounds {
            let ts = time(round).to_string();
            let event =
                |[machine, level]: [i64; 2]| json!({"ts": ts, "machine": machine, "level": level});
            let body = Value::from_iter(readings(round, count).map(event)).to_string();
            STREAMS.iter().for_each(|stream| fleet.post("east", stream, &body));
            if results > 0 {
                let last = format!("/v1/results?after={}&wait=10", results - 1);
                let has_come = || !fleet.request("cloud", &last, &[], None).1.is_empty();
                eventually("the results of the round before", || has_come().then_some(()));
            }
            results += 2 * count;
        }
        fleet.network.as_ref().unwrap().take_count("east")
    };
    PHASES.map(play).into()
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_kernel_counts_the_simulators_bytes_and_their_framing() {
    let Some(network) = Network::enter() else { return };
    let phases = PHASES.into_iter().zip(simulated()).zip(live(network)).skip(1);
    for (((rounds, count), (messages, bytes)), Counted { all, with_data }) in phases {
        let framing = with_data.packets * PACKET_FRAMING + messages * MESSAGE_FRAMING;
        let unframed = with_data.bytes.saturating_sub(framing);
        eprintln!(
            "{count} events a message: the simulator counts {messages} messages of {bytes} bytes; \
             the kernel {all:?}, of which {with_data:?} carry data, or {unframed} bytes unframed"
        );
        assert!(unframed.abs_diff(bytes) <= bytes / 10);
        // The two streams' messages leave in one turn. Statistics may take a few more packets.
        assert!(with_data.packets <= rounds.count() as u64 * 3 / 2 + 2 && messages > 0);
    }
}

/// For each phase, so many events and the milliseconds after each. No event means only a pause.
const PACES: [(&str, u32, u64); 4] = [
    ("a handshake", 0, 6_000),
    ("lone events", 8, 3_000),
    ("a steady stream", 60, 200),
    ("pings", 0, 50_000),
];
const FILTER: &str = "STREAM heat (level INT); RULE hot SELECT level FROM heat;";
/// Each phase ends with this, so that its last acknowledgement falls within it.
const REST_MILLIS: u64 = 3_000;

fn simulated_bills() -> [u64; 4] {
    let east = NodeSpec::new("east", &["cloud"]).taking(&["heat"]);
    let mut fleet = simulations::Fleet::new(vec![east], Options::default(), time(0));
    fleet.apply(FILTER).unwrap();
    fleet.change("east", Change::Kill);
    fleet.change("east", Change::Restart);
    PACES.map(|(_, events, millis)| {
        let before = fleet.bytes().billed;
        for level in 0..events.max(1) {
            if events > 0 {
                fleet.emit("east", "heat", &[i64::from(level).into()]);
            }
            fleet.run_for(Duration::from_millis(millis as i64)).unwrap();
        }
        fleet.run_for(Duration::from_millis(REST_MILLIS as i64)).unwrap();
        fleet.bytes().billed - before
    })
}

/// For each phase, what the kernel counts and what the gateway says.
fn live_bills(network: Network) -> [(u64, u64); 4] {
    network.count("east", "cloud");
    let mut fleet = Fleet::on(Some(network), &[]);
    fleet.add("east", &["cloud"], &["--ingest"]);
    fleet.apply(FILTER);
    fleet.network.as_ref().unwrap().take_count("east");
    fleet.kill("east");
    fleet.start("east");
    let (mut before, sleep) =
        (0, |millis| std::thread::sleep(std::time::Duration::from_millis(millis)));
    PACES.map(|(_, events, millis)| {
        for level in 0..events.max(1) {
            if events > 0 {
                fleet.post("east", "heat", &json!({"level": level}).to_string());
            }
            sleep(millis);
        }
        sleep(REST_MILLIS);
        let metrics = fleet.request("east", "/metrics", &[], None).1;
        let line = metrics.lines().find(|line| line.starts_with("fogcep_billed_bytes_total"));
        let total: u64 = line.unwrap().rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64;
        let counted = fleet.network.as_ref().unwrap().take_count("east").all.bytes;
        (counted, total - std::mem::replace(&mut before, total))
    })
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_kernel_counts_about_what_the_simulator_and_a_node_say_is_billed() {
    let Some(network) = Network::enter() else { return };
    let bills = Vec::from_iter(simulated_bills().into_iter().zip(live_bills(network)));
    for ((phase, ..), (simulated, (counted, said))) in PACES.iter().zip(&bills) {
        eprintln!("{phase}: the kernel {counted}, the simulator {simulated}, the node {said}");
    }
    for (simulated, (counted, said)) in bills {
        assert!(simulated.abs_diff(counted).max(said.abs_diff(counted)) <= counted / 4);
    }
}
