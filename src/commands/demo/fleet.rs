//! Starts, kills and measures the demo's fleet of processes.

use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fogcep_coordinator::shell::api::{Apply, Changed, RuleFile};

use super::broker;
use super::city::{QUARTERS, RULES};
use super::process::Process;

/// Each relay is the parent of half of the gateways, and the backup of the others.
pub(super) const RELAYS: [&str; 2] = ["north", "south"];
const TIMEOUT: Duration = Duration::from_secs(15);

/// A broker for each quarter.
pub(super) fn start_brokers() -> anyhow::Result<Vec<String>> {
    let start = |_| {
        let free = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        Ok(broker::start(free)?)
    };
    QUARTERS.iter().map(start).collect()
}

/// Children are dropped, and so killed, before their parents.
pub(super) struct Fleet {
    gateways: Vec<Process>,
    relays: Vec<Process>,
    pub(super) cloud: Process,
}

impl Fleet {
    /// The fleet that is shown.
    pub(super) fn planned(folder: &Path, brokers: &[String]) -> anyhow::Result<Self> {
        let cloud = Process::start(folder, "cloud", &["coordinator"])?;
        let relay =
            |name| Process::start(folder, name, &["node", "--name", name, "--parent", &cloud.url]);
        let relays = RELAYS.into_iter().map(relay).collect::<anyhow::Result<Vec<_>>>()?;
        let mut gateways = Vec::new();
        for (number, (name, broker)) in QUARTERS.iter().zip(brokers).enumerate() {
            let own = number * RELAYS.len() / QUARTERS.len();
            let uplinks = ["--parent", &relays[own].url, "--backup", &relays[1 - own].url];
            gateways.push(gateway(folder, name, broker, &uplinks)?);
        }
        Self { gateways, relays, cloud }.with_rules()
    }

    /// A fleet to compare with. Its gateways hear the same messages, and ship every event.
    pub(super) fn central(folder: &Path, brokers: &[String]) -> anyhow::Result<Self> {
        let cloud = Process::start(folder, "twin", &["coordinator", "--strategy", "central"])?;
        let twin = |(name, broker): (_, &String)| {
            gateway(folder, &format!("{name}-twin"), broker, &["--parent", &cloud.url])
        };
        let gateways = QUARTERS.iter().zip(brokers).map(twin).collect::<anyhow::Result<_>>()?;
        Self { gateways, relays: Vec::new(), cloud }.with_rules()
    }

    fn with_rules(self) -> anyhow::Result<Self> {
        let count = self.gateways.len() + self.relays.len();
        wait("the nodes to join", || Ok(self.cloud.metrics(["nodes_below"])? == [count as u64]))?;
        self.apply(RULES)?;
        Ok(self)
    }

    pub(super) fn apply(&self, rules: &str) -> anyhow::Result<()> {
        let files =
            vec![RuleFile { name: "city.cep".into(), text: rules.into(), tables: [].into() }];
        let changed: Changed =
            self.cloud.client().post("/v1/apply", &Apply { files, ..Apply::default() })?;
        ensure!(changed.rollout.behind.is_empty(), "some nodes did not take the rules");
        Ok(())
    }

    /// Kills or revives a gateway or a relay.
    pub(super) fn set_running(&mut self, name: &str, should_run: bool) -> anyhow::Result<()> {
        let node = self.gateways.iter_mut().chain(&mut self.relays).find(|node| node.name == name);
        let node =
            node.with_context(|| format!("`{name}` is no gateway or relay of the demo's"))?;
        if should_run {
            return node.revive();
        }
        node.kill();
        Ok(())
    }

    /// Kills the first relay. Gives the time until the rule had all its gateways back.
    pub(super) fn kill_relay(&mut self) -> anyhow::Result<Duration> {
        let began = Instant::now();
        self.relays[0].kill();
        let whole = [(self.gateways.len() + self.relays.len() - 1) as u64, 0];
        wait("the gateways to find their backup", || {
            Ok(self.cloud.metrics(["nodes_below", "rule_absent_nodes"])? == whole)
        })?;
        Ok(began.elapsed())
    }

    /// The events that the gateways have taken in, and the bytes that they have sent up.
    pub(super) fn totals(&self) -> anyhow::Result<[u64; 2]> {
        self.gateways.iter().try_fold([0, 0], |[events, bytes], gateway| {
            let own = gateway.metrics(["events_accepted_total", "sent_bytes_total"])?;
            Ok([events + own[0], bytes + own[1]])
        })
    }
}

fn gateway(folder: &Path, name: &str, broker: &str, uplinks: &[&str]) -> anyhow::Result<Process> {
    let own = ["node", "--name", name, "--mqtt", broker, "--clock", "events"];
    Process::start(folder, name, &[&own, uplinks].concat())
}

pub(super) fn wait(
    what: &str,
    mut holds: impl FnMut() -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
