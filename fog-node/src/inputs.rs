//! The flags that say where a node's events come from.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt::Display;
use std::marker::PhantomData;
use std::str::FromStr;

use bytesize::ByteSize;
use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, Command};
use fogcep_connectors::mqtt;
use fogcep_model::Duration;
use fogcep_node_core::{Broker, Carries, Inlet, TopicRoute};

#[cfg(feature = "cloud")]
type Cluster = fogcep_connectors::kafka::Cluster;
/// The gateway build has no Kafka. It parses the flag only to refuse it.
#[cfg(not(feature = "cloud"))]
type Cluster = String;

const MARKER_INTERVAL: Duration = Duration::from_seconds(1);

#[derive(clap::Args)]
pub(super) struct Inputs {
    /// Take in events from this broker: mqtt[s]://USER@HOST:PORT?password_env=VARIABLE&ca=FILE;
    /// repeat for more. The first is also the sink `mqtt`
    #[arg(long, env = "FOGCEP_MQTT", value_name = "URL", hide_env_values = true)]
    #[arg(value_delimiter = ' ', value_parser = unquoted::<mqtt::Broker>())]
    pub(super) mqtt: Vec<mqtt::Broker>,
    /// Take in events from this cluster: kafka[s]://HOST:PORT,HOST:PORT; not in the gateway build
    #[arg(long, env = "FOGCEP_KAFKA", value_name = "URL", hide_env_values = true)]
    #[arg(value_parser = unquoted::<Cluster>())]
    pub(super) kafka: Option<Cluster>,
    /// Feed that topic of --kafka to that stream; repeat for more
    #[arg(long, env = "FOGCEP_KAFKA_TOPIC", value_name = "TOPIC=STREAM")]
    #[arg(value_delimiter = ',', value_parser = route)]
    kafka_topic: Vec<TopicRoute>,
    /// Take in events at POST /v1/streams/NAME
    #[arg(long, env = "FOGCEP_INGEST", value_parser = BoolishValueParser::new())]
    pub(super) ingest: bool,
    /// Refuse requests to --ingest beyond this much a second
    #[arg(long, env = "FOGCEP_INGEST_RATE", value_name = "SIZE", default_value = "64MiB")]
    #[arg(value_parser = rate)]
    pub(super) ingest_rate: ByteSize,
    /// Take in only this stream, which lets patterns match below the cloud; repeat for more
    #[arg(long, env = "FOGCEP_STREAM", value_name = "NAME", value_delimiter = ',')]
    stream: Vec<String>,
}

impl Inputs {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let brokers: BTreeSet<_> = self.mqtt.iter().map(ToString::to_string).collect();
        if brokers.len() < self.mqtt.len() {
            Err("--mqtt names one broker twice")
        } else if self.kafka.is_some() && !cfg!(feature = "cloud") {
            Err("this is the gateway build, which has no Kafka; use `fogcep node`")
        } else if self.kafka.is_some() == self.kafka_topic.is_empty() {
            Err("--kafka URL and --kafka-topic TOPIC=STREAM need each other")
        } else if !self.stream.is_empty() && !self.has_any() {
            Err(
                "--stream chooses among the events of --mqtt, --kafka or --ingest, and none is given",
            )
        } else {
            Ok(())
        }
    }

    fn has_any(&self) -> bool {
        self.ingest || !self.mqtt.is_empty() || self.kafka.is_some()
    }

    pub(super) fn inlet(&self, events_clock: bool) -> Option<Inlet> {
        let mqtt = self.mqtt.iter().map(|broker| (broker.to_string(), Carries::Mqtt));
        let routes = || Carries::Topics(self.kafka_topic.clone());
        let kafka = self.kafka.iter().map(|cluster| (cluster.to_string(), routes()));
        let mut streams: Vec<_> = self.stream.iter().map(|stream| stream.as_str().into()).collect();
        // Only Kafka feeds this node, so rules on other streams need not wait for its watermark.
        if streams.is_empty() && self.mqtt.is_empty() && !self.ingest {
            streams.extend(self.kafka_topic.iter().map(|route| route.stream.clone()));
        }
        self.has_any().then(|| Inlet {
            events_clock,
            streams,
            brokers: mqtt.chain(kafka).map(|(name, carries)| Broker { name, carries }).collect(),
            marker_interval: Some(MARKER_INTERVAL),
        })
    }
}

fn route(text: &str) -> Result<TopicRoute, &'static str> {
    let pair =
        text.split_once('=').filter(|(topic, stream)| !topic.is_empty() && !stream.is_empty());
    let (topic, stream) = pair.ok_or("write TOPIC=STREAM")?;
    Ok(TopicRoute { topic: topic.into(), stream: stream.into() })
}

fn rate(text: &str) -> Result<ByteSize, &'static str> {
    let rate = text.trim_end_matches("/s").parse().ok().filter(|&rate| rate >= ByteSize::kib(1));
    rate.ok_or("write a size of at least 1KiB, such as 10MiB")
}

/// A parser for a value that may hold a password, which clap's own would quote in its error.
pub fn unquoted<T>() -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: Display> + Clone + Send + Sync + 'static,
{
    Unquoted(PhantomData)
}

#[derive(Clone)]
struct Unquoted<T>(PhantomData<T>);

impl<T: FromStr<Err: Display> + Clone + Send + Sync + 'static> TypedValueParser for Unquoted<T> {
    type Value = T;

    fn parse_ref(&self, _: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<T, clap::Error> {
        value.to_string_lossy().parse().map_err(|cause| {
            let flag = flag.map(ToString::to_string).unwrap_or_default();
            let message = format!("invalid value for '{flag}': {cause}\n");
            clap::Error::raw(ErrorKind::ValueValidation, message)
        })
    }
}
