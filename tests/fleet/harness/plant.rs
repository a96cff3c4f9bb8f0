//! A coordinator, a relay and two gateways under a clock of events, and a recording to play.

use fogcep_model::Time;
use serde_json::{Value, json};

use super::{Broker, BrokerKind, Fleet, Network, essence, json_lines};

pub(crate) const GATEWAYS: [&str; 2] = ["east", "west"];
const RULES: &str = include_str!("plant.cep");
const START_SECONDS: i64 = 1_700_000_000;

/// The fleet, and the brokers of its gateways.
pub(crate) fn tree(
    kind: BrokerKind,
    network: Option<Network>,
    uplinks: &[&str],
) -> (Fleet, [Broker; 2]) {
    let host = network.as_ref().map_or("127.0.0.1".into(), |network| network.address("hub"));
    let brokers = GATEWAYS.map(|_| Broker::start(kind, &host));
    let mut fleet = Fleet::on(network, &[]);
    fleet.add("relay", &["cloud"], &[]);
    for (name, broker) in GATEWAYS.into_iter().zip(&brokers) {
        fleet.add(name, uplinks, &["--clock", "events", "--mqtt", &broker.url]);
    }
    (fleet, brokers)
}

pub(crate) struct Plant {
    pub(crate) fleet: Fleet,
    brokers: [Broker; 2],
    /// One event a second, each with the index of its gateway. Both gateways hear every machine.
    events: Vec<(usize, Value)>,
    played: usize,
}

impl Plant {
    pub(crate) fn new((fleet, brokers): (Fleet, [Broker; 2]), seed: u64, events: usize) -> Self {
        eprintln!("seed {seed}");
        fleet.apply(RULES);
        let mut rng = fastrand::Rng::with_seed(seed);
        let event = |number| {
            let (ts, machine) = (time(number), rng.u8(..6));
            let event = match rng.bool() {
                true => {
                    json!({"kind": "heat", "ts": ts, "machine": machine, "degrees": rng.f64() * 100.0})
                }
                false => {
                    json!({"kind": "shake", "ts": ts, "machine": machine, "level": rng.u8(..10)})
                }
            };
            (rng.usize(..2), event)
        };
        Self { fleet, brokers, events: (0..events).map(event).collect(), played: 0 }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.played == self.events.len()
    }

    /// Publishes the next events.
    pub(crate) fn play(&mut self, count: usize) {
        let end = self.events.len().min(self.played + count);
        let events = &self.events[std::mem::replace(&mut self.played, end)..end];
        for (gateway, broker) in self.brokers.iter_mut().enumerate() {
            let own = events.iter().filter(|(at, _)| *at == gateway);
            broker.publish("plant", own.map(|(_, event)| event));
        }
    }

    /// Plays the rest, and holds the fleet's results against those of `fogcep run`. Gives how many
    /// were provisional.
    #[track_caller]
    pub(crate) fn finish(mut self) -> usize {
        self.play(self.events.len());
        let until = time(self.events.len() + 3600);
        let tick = json!({"kind": "tick", "ts": time(self.events.len() + 7200)});
        self.brokers.iter_mut().for_each(|broker| broker.publish("plant", [&tick]));

        let row =
            |(_, event): &(_, Value)| format!("{}\n", json!({"topic": "plant", "payload": event}));
        self.fleet.write("plant.jsonl", &self.events.iter().map(row).collect::<String>());
        let central =
            self.fleet.run(&["run", "rules.cep", "plant.jsonl", "--strict", "--until", &until]);
        let central = json_lines(&central);
        for rule in self.fleet.list("rules") {
            assert!(central.iter().any(|it| it["rule"] == rule["name"]), "{rule} is not tested");
        }
        self.fleet.assert_exact(&Vec::from_iter(central.iter().map(essence)), &until)
    }
}

fn time(number: usize) -> String {
    Time::from_seconds(START_SECONDS + number as i64).to_string()
}
