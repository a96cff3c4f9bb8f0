//! Plays the city into the fleet, prints the matches, and checks them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use fogcep_connectors::mqtt::{Publication, Publisher};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;
use tokio::time::MissedTickBehavior;

use super::city::{City, RULES, Readings, TRAFFIC};
use super::fleet::{self, Fleet};
use super::front::NodeCommand;

pub(super) struct Show {
    pub(super) fleet: Fleet,
    twin: Option<Fleet>,
    city: City,
    /// One publisher for each quarter.
    sensors: Vec<Publisher>,
    folder: PathBuf,
    /// A copy of every message, which is the input of the central run.
    recording: BufWriter<File>,
    events: u64,
    matches: Vec<Match>,
    cursor: u64,
}

pub(super) struct Tally {
    pub(super) events: u64,
    /// The matches of the central run.
    pub(super) expected: usize,
    pub(super) missing: usize,
    pub(super) extra: usize,
    pub(super) sent_bytes: u64,
    pub(super) central_bytes: u64,
}

#[derive(Deserialize)]
struct Match {
    ts: String,
    status: String,
    data: Jam,
    #[serde(default)]
    cursor: u64,
}

#[derive(Deserialize)]
struct Jam {
    street: String,
    vehicles: u32,
    speed: f64,
    no2: f64,
}

impl Match {
    fn line(&self) -> String {
        let Jam { street, vehicles, speed, no2 } = &self.data;
        let time = self.ts.get(11..16).unwrap_or(&self.ts);
        format!(
            "{time}  {street:<14} {vehicles:>3} vehicles, then {speed:>4.1} km/h, then NO2 at {no2:.1}"
        )
    }
}

impl Show {
    pub(super) fn start(folder: &Path) -> anyhow::Result<Self> {
        let brokers = fleet::start_brokers()?;
        let sensor = |broker: &String| Ok(Publisher::new(broker.parse()?, "sensors"));
        fs::write(folder.join("city.cep"), RULES)?;
        Ok(Self {
            fleet: Fleet::planned(folder, &brokers)?,
            twin: Some(Fleet::central(folder, &brokers)?),
            city: City::new(),
            sensors: brokers.iter().map(sensor).collect::<anyhow::Result<_>>()?,
            folder: folder.into(),
            recording: BufWriter::new(File::create(folder.join("city.jsonl"))?),
            events: 0,
            matches: Vec::new(),
            cursor: 0,
        })
    }

    /// Plays that many of the city's minutes, each in `pace`.
    pub(super) async fn play(&mut self, minutes: u32, pace: Duration) -> anyhow::Result<()> {
        let mut beat = tokio::time::interval(pace);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for _ in 0..minutes {
            beat.tick().await;
            for message in self.city.next_minute() {
                let Readings { topic, readings, .. } = &message;
                writeln!(self.recording, "{}", json!({"topic": topic, "payload": readings}))?;
                self.publish(message).await;
            }
            self.print_new_matches()?;
        }
        Ok(())
    }

    async fn publish(&mut self, Readings { quarter, topic, readings }: Readings) {
        self.events += readings.len() as u64;
        let payload = Value::Array(readings).to_string().into();
        let message = Publication { topic: topic.into(), payload, ..Publication::default() };
        self.sensors[quarter].publish_all(&[message]).await;
    }

    fn print_new_matches(&mut self) -> anyhow::Result<()> {
        let path = format!("/v1/results?after={}", self.cursor);
        for found in parse(&self.fleet.cloud.client().get_bytes(&path)?)? {
            self.cursor = found.cursor;
            if found.status == "final" {
                writeln!(io::stdout(), "    {}", found.line())?;
                self.matches.push(found);
            }
        }
        Ok(())
    }

    /// Waits for the last matches, and compares all of them with those of `fogcep run`.
    pub(super) async fn settle(&mut self) -> anyhow::Result<Tally> {
        self.recording.flush()?;
        // A gateway's clock moves only with events, so the next minute's traffic ends this one.
        for message in self.city.next_minute().into_iter().filter(|it| it.topic == TRAFFIC) {
            self.publish(message).await;
        }
        let central = self.run_centrally()?;
        let (twin, events) = (self.twin.take().expect("a show is settled once"), self.events);
        fleet::wait("the gateways to take in every event", || {
            Ok(self.fleet.totals()?[0] >= events && twin.totals()?[0] >= events)
        })?;
        // If some never come, the tally says so.
        _ = fleet::wait("the last matches", || {
            self.print_new_matches()?;
            Ok(self.matches.len() >= central.len())
        });
        let ([events, sent_bytes], [_, central_bytes]) = (self.fleet.totals()?, twin.totals()?);

        let mut surplus = BTreeMap::<_, isize>::new();
        let both = self.matches.iter().map(|it| (it, 1)).chain(central.iter().map(|it| (it, -1)));
        both.for_each(|(it, sign)| *surplus.entry((&it.ts, it.line())).or_default() += sign);
        let count = |sign: isize| surplus.values().map(|n| (sign * n).max(0).unsigned_abs()).sum();
        let (expected, missing, extra) = (central.len(), count(-1), count(1));
        Ok(Tally { events, expected, missing, extra, sent_bytes, central_bytes })
    }

    fn run_centrally(&self) -> anyhow::Result<Vec<Match>> {
        let mut run = Command::new(std::env::current_exe()?);
        let run = run.args(["run", "city.cep", "city.jsonl"]).current_dir(&self.folder).output()?;
        ensure!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
        parse(&run.stdout)
    }

    /// Plays on without end and prints nothing, while it carries out the page's commands.
    pub(super) async fn linger(&mut self, pace: Duration, mut commands: Receiver<NodeCommand>) {
        let mut beat = tokio::time::interval(pace);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = beat.tick() => for message in self.city.next_lively_minute() {
                    self.publish(message).await;
                },
                Some(NodeCommand { node, should_run, answer }) = commands.recv() => {
                    _ = answer.send(self.fleet.set_running(&node, should_run));
                }
            }
        }
    }
}

fn parse(lines: &[u8]) -> anyhow::Result<Vec<Match>> {
    Ok(serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<_, _>>()?)
}
