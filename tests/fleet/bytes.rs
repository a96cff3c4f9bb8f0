//! The bytes that the kernel counts on a link, against those that the simulator counts.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use fogcep_model::{Duration, Time};
use fogcep_simulations::{self as simulations, NodeSpec, Options};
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
