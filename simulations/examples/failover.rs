//! How soon results flow again after a relay is lost: with the staged fallback, and without.
//!
//! `cargo run --release -p fogcep-simulations --example failover [RELAYS GATEWAYS_EACH RULES]`

use std::error::Error;

use fogcep_language::compile;
use fogcep_model::{Duration, Time};
use fogcep_simulations::{Change, Failure, Fleet, NodeSpec, Options};

/// One way, on every link.
const LATENCY: Duration = Duration::from_millis(25);
const BITS_PER_SECOND: u64 = 1_000_000;
/// The virtual clock is read this often.
const TICK: Duration = Duration::from_micros(500);

/// Each site has two streams of its own, and a pattern that its relay can match. The other rules
/// read a stream that every gateway takes in.
fn fleet_and_rules(relays: usize, gateways_each: usize, rules: usize) -> (Vec<NodeSpec>, String) {
    let mut nodes = NodeSpec::tree(&[relays, gateways_each], 1);
    for node in &mut nodes {
        (node.latency, node.bits_per_second) = (LATENCY, BITS_PER_SECOND);
    }
    for (number, gateway) in nodes[relays..].iter_mut().enumerate() {
        let own = format!("{}{}", ["a", "b"][number % 2], number / gateways_each);
        gateway.streams = vec![own.into(), "all".into()];
    }
    let site = |site| {
        format!(
            "STREAM a{site} (v INT); STREAM b{site} (v INT);
             RULE site{site} PATTERN SEQ(a{site} x, b{site} y) WHERE x.v = y.v WITHIN 1 MINUTE;"
        )
    };
    let wide = |rule| format!("RULE wide{rule} SELECT v FROM all WHERE v = {rule};");
    let text = ["STREAM all (v INT);".into()].into_iter();
    (nodes, text.chain((0..relays).map(site)).chain((0..rules).map(wide)).collect())
}

struct Recovery {
    /// From the first gateway's noticing to the last result that the loss held up.
    time: Duration,
    control_bytes: u64,
    used_fallback: bool,
}

fn lose_a_relay(nodes: &[NodeSpec], rules: &str, fallbacks: bool) -> Result<Recovery, Failure> {
    let options = Options { fallbacks, ..Options::default() };
    let mut fleet = Fleet::new(nodes.into(), options, Time::from_seconds(1_735_689_600));
    fleet.apply(rules)?;
    fleet.run_for(Duration::from_seconds(120))?;

    // A kill resets the relay's links, so that all its gateways notice at one known moment.
    fleet.change("relay-1", Change::Kill);
    let (noticed, before) = (fleet.now() + LATENCY, fleet.bytes());
    fleet.emit("gateway-1", "a0", &[1.into()]);
    fleet.emit("gateway-1", "all", &[0.into()]);
    fleet.run_for(TICK)?;
    fleet.emit("gateway-2", "b0", &[1.into()]);
    while fleet.results().count() < 2 {
        fleet.run_for(TICK)?;
        assert!(fleet.now() < noticed + Duration::from_seconds(60), "no recovery in a minute");
    }
    Ok(Recovery {
        time: fleet.now() - noticed,
        control_bytes: fleet.bytes().control - before.control,
        used_fallback: fleet.trace().changes[0].fallback,
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let sizes: Vec<usize> =
        std::env::args().skip(1).map(|n| n.parse()).collect::<Result<_, _>>()?;
    let (relays, gateways_each, rules) = match sizes[..] {
        [] => (40, 25, 10),
        [relays @ (2..), gateways_each @ (2..), rules @ (1..)] => (relays, gateways_each, rules),
        _ => return Err("give RELAYS (2 or more), GATEWAYS_EACH (2 or more) and RULES".into()),
    };
    let (nodes, text) = fleet_and_rules(relays, gateways_each, rules);
    let program = compile(&text)?;
    // From a gateway to the cloud and back, over two links.
    let round_trip = 4.0 * LATENCY.seconds();
    println!(
        "{} nodes, {} rules; a round trip from a gateway to the cloud takes {:.0} ms\n",
        nodes.len() + 1,
        program.rules.len(),
        round_trip * 1e3
    );

    println!("{:<16}{:>10}{:>14}{:>16}", "", "ms", "round trips", "control bytes");
    for (name, fallbacks) in [("staged fallback", true), ("no fallback", false)] {
        let Recovery { time, control_bytes, used_fallback } =
            lose_a_relay(&nodes, &text, fallbacks)?;
        assert_eq!(used_fallback, fallbacks);
        let (millis, trips) = (time.seconds() * 1e3, time.seconds() / round_trip);
        println!("{name:<16}{millis:>10.1}{trips:>14.2}{control_bytes:>16}");
    }
    Ok(())
}
