//! The flags that a node and the coordinator share.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::Uri;
use bytesize::ByteSize;
use fogcep_connectors::net::{Address, bare};
use fogcep_model::Name;
use fogcep_node_core::{Bandwidth, Settings};
use fogcep_plan::CLOUD;

use super::inputs::Inputs;
use super::logs::Logs;
use super::security::Security;
use super::sinks::Sinks;

/// Less memory or disk than this could not hold a few of the largest messages.
const LEAST_SIZE: ByteSize = ByteSize::mib(8);
/// The least that the journal keeps in memory. Less would make so many segments that listing them
/// took more memory than it saved.
const LEAST_TAIL_BYTES: usize = 512 << 10;

// Not a doc comment, which clap would take for the program's description.
#[allow(missing_docs)]
#[derive(clap::Args)]
pub struct Options {
    /// The folder for the journal; created if need be
    #[arg(long, env = "FOGCEP_DATA", value_name = "DIR")]
    pub(super) data: PathBuf,
    /// Serve children and HTTP here; a port alone is on every interface, or with --insecure on loopback
    #[arg(long, env = "FOGCEP_LISTEN", value_name = "HOST:PORT", value_parser = host_and_port)]
    listen: Option<String>,
    /// Where other nodes can dial this one [default: the --listen address, if it names a host]
    #[arg(long, env = "FOGCEP_ADVERTISE", value_name = "URL", value_parser = http_url)]
    advertise: Option<String>,
    #[command(flatten)]
    pub(super) inputs: Inputs,
    /// For $node.K and AT EACH K; repeat for more
    #[arg(long, env = "FOGCEP_LABEL", value_name = "K=V", value_delimiter = ',')]
    #[arg(value_parser = label)]
    pub(super) label: Vec<(String, String)>,
    /// The memory for rules and waiting events
    #[arg(long, env = "FOGCEP_MEMORY", value_name = "SIZE", default_value = "1GiB")]
    #[arg(value_parser = size)]
    memory: u64,
    /// How fast its uplink is; the planner spares slow links first
    #[arg(long, env = "FOGCEP_BANDWIDTH", value_name = "RATE", default_value = "100Mbit")]
    bandwidth: Bandwidth,
    /// The most that the journal keeps
    #[arg(long, env = "FOGCEP_DISK", value_name = "SIZE", default_value = "1GiB")]
    #[arg(value_parser = size)]
    disk: u64,
    /// How long the journal keeps events and results: 12h, 30d, forever [default: 7d, and forever on the coordinator]
    #[arg(long, env = "FOGCEP_RETENTION", value_name = "DURATION", value_parser = retention)]
    retention: Option<Retention>,
    /// What tells this node that time has passed
    #[arg(long, env = "FOGCEP_CLOCK", default_value = "wall")]
    clock: ClockKind,
    /// Have each message on a link acknowledged this soon, and give the link up after three times as long
    #[arg(long, env = "FOGCEP_KEEPALIVE", value_name = "SECONDS", default_value = "2")]
    #[arg(value_parser = seconds)]
    pub(super) keepalive: Duration,
    /// Ping the parent after at most this much silence, which bounds how long the loss of an idle node goes unnoticed
    #[arg(long, env = "FOGCEP_PING_INTERVAL", value_name = "SECONDS", default_value = "200")]
    #[arg(value_parser = seconds)]
    ping_interval: Duration,
    #[command(flatten)]
    pub(super) logs: Logs,
    /// A TOML file of settings
    #[arg(long, env = "FOGCEP_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    pub(super) security: Security,
    /// Stop when standard input closes, so as never to outlive the process that holds it
    #[arg(long, hide = true)]
    pub(super) exit_with_stdin: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ClockKind {
    /// The time of day
    Wall,
    /// The greatest event time taken in, for playing recordings
    Events,
}

/// How long the journal keeps data. `None` means for ever.
#[derive(Clone, Copy)]
struct Retention(Option<fogcep_model::Duration>);

impl Options {
    /// The data folder.
    pub fn data(&self) -> &Path {
        &self.data
    }

    /// The hosts that `--advertise` and `--listen` name.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        let places = self.advertise.iter().chain(&self.listen);
        let hosts =
            places.filter_map(|place| Some(bare(place.parse::<Uri>().ok()?.host()?).into()));
        let is_everywhere = |host: &str| host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        hosts.filter(move |host: &String| !is_everywhere(host))
    }

    pub(super) fn check(&self, uplinks: &[Name]) -> Result<(), String> {
        self.security.check(uplinks.iter().map(|url| &**url).chain(self.advertise.as_deref()))?;
        Ok(self.inputs.check()?)
    }

    pub(super) fn sinks(&self, node: &str) -> Result<Sinks, String> {
        Sinks::load(self.config.as_deref(), node, &self.inputs.mqtt, &self.data)
    }

    pub(super) fn listen_address(&self, default_port: Option<u16>) -> Option<String> {
        let place = self.listen.clone().or(default_port.map(|port| format!(":{port}")))?;
        let host = if self.security.insecure { "127.0.0.1" } else { "0.0.0.0" };
        Some(if place.starts_with(':') { format!("{host}{place}") } else { place })
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.memory.try_into().unwrap_or(usize::MAX)
    }

    pub(super) fn settings(&self, name: &str, bound: Option<SocketAddr>) -> Settings {
        let dialable = bound.filter(|bound| !bound.ip().is_unspecified());
        let own = dialable.map(|bound| format!("{}://{bound}", self.security.scheme()));
        let address = self.advertise.clone().or(own);
        let mut settings = Settings {
            labels: self.label.iter().cloned().collect(),
            address: address.map(Name::from),
            inlet: self.inputs.inlet(self.clock == ClockKind::Events),
            memory_bytes: self.memory_bytes(),
            bits_per_second: self.bandwidth.0,
            ping_interval: fogcep_model::Duration::from_micros(
                self.ping_interval.max(self.keepalive).as_micros() as i64,
            ),
            ..Settings::new(name)
        };
        settings.journal.size_bytes = self.disk;
        // The coordinator's journal holds the results, so by default only lack of room trims it.
        let unasked = settings.journal.age.filter(|_| name != CLOUD);
        settings.journal.age = self.retention.map_or(unasked, |Retention(age)| age);
        settings.journal.tail_bytes =
            (settings.memory_bytes / 64).clamp(LEAST_TAIL_BYTES, settings.journal.tail_bytes);
        settings
    }
}

/// Parses `HOST:PORT`, in which the host may be left out.
fn host_and_port(text: &str) -> Result<String, &'static str> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let port: u16 = port.parse().map_err(|_| "write HOST:PORT, such as 0.0.0.0:7400")?;
    Ok(format!("{host}:{port}"))
}

/// Parses a node's address into its one spelling: `https://HOST[:PORT]`, or the same with `http`.
pub fn http_url(text: &str) -> Result<String, &'static str> {
    let (scheme, address) = text.split_once("://").unwrap_or(("https", text));
    match (scheme.to_ascii_lowercase(), address.trim_end_matches('/').parse::<Address>()) {
        (scheme, Ok(address)) if ["http", "https"].contains(&&*scheme) => {
            Ok(format!("{scheme}://{address}"))
        }
        _ => Err("write https://HOST:PORT"),
    }
}

/// Parses `K=V`.
pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty() && !text.contains(','));
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write K=V, with no comma in either")
}

fn size(text: &str) -> Result<u64, String> {
    let size: ByteSize = text.parse().map_err(|_| "write a size such as 64MiB or 2GB")?;
    if size < LEAST_SIZE { Err(format!("the least is {LEAST_SIZE}")) } else { Ok(size.as_u64()) }
}

/// Parses a length of time with its unit, and rounds it up to whole seconds.
pub fn duration(text: &str) -> Result<fogcep_model::Duration, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let given = number.trim().parse::<f64>().ok().zip(fogcep_model::Duration::unit(unit));
    let seconds = given.map(|(number, unit)| number * unit.seconds());
    let seconds = seconds.filter(|seconds| (0.0..u32::MAX.into()).contains(seconds));
    let rounded = |seconds: f64| fogcep_model::Duration::from_seconds(seconds.ceil() as i64);
    seconds.map(rounded).ok_or("write a duration such as 90s, 2h or 3d")
}

fn retention(text: &str) -> Result<Retention, &'static str> {
    match duration(text) {
        _ if text == "forever" => Ok(Retention(None)),
        Ok(age) if age.micros() > 0 => Ok(Retention(Some(age))),
        _ => Err("write `forever`, or a duration above zero such as 12h or 30d"),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim_end_matches('s').parse().ok();
    let seconds = seconds.filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number from 0.1 to 3600")
}

#[test]
fn addresses_have_one_spelling_or_are_refused() {
    assert_eq!(host_and_port("7400").unwrap(), ":7400");
    assert_eq!(host_and_port("[::]:7400").unwrap(), "[::]:7400");
    assert!(host_and_port("localhost").is_err());
    assert_eq!(http_url("http://[::1]:7400/").unwrap(), "http://[::1]:7400");
    assert_eq!(http_url("cloud.example").unwrap(), "https://cloud.example");
    for bad in ["", "https://a;b", "mqtt://a:1", "http://a:1/v1", "http://a:99999", "http://u@a:1"]
    {
        assert!(http_url(bad).is_err(), "{bad}");
    }
}
