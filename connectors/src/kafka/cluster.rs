//! A Kafka cluster's URL, and how to connect and log in.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use rskafka::BackoffConfig;
use rskafka::client::error::Error;
use rskafka::client::{Client, ClientBuilder, Credentials, SaslConfig};
use rustls::ClientConfig;

use crate::Secret;
use crate::broker_url::{BadAddress, BrokerUrl, Login, bad, host_and_port};

const DEFAULT_PORT: u16 = 9092;
/// rskafka would wait for ever on a broker that says nothing.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// rskafka retries for this long before it reports a failure. It must retry to follow a new leader.
const RETRY_TIME: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// A cluster, from `kafka[s]://[USER[:PASSWORD]@]HOST[:PORT][,HOST[:PORT]…][?OPTION=VALUE&…]`. The
/// options are `password_env`, `password_file`, `ca`, `cert`, `key`, `sasl` and `start`. It prints
/// without login and options.
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Cluster {
    bootstrap: Vec<String>,
    login: Option<Login>,
    sasl: fn(Credentials) -> SaslConfig,
    tls: Option<Arc<ClientConfig>>,
    /// Whether a topic that is new to the node is read from its oldest record.
    pub(super) starts_at_earliest: bool,
}

impl FromStr for Cluster {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let url = BrokerUrl::parse(text, &["sasl", "start"])?;
        if !matches!(url.scheme, None | Some("kafka" | "kafkas")) {
            return Err(bad("write kafka://HOST:PORT, or kafkas://HOST:PORT for TLS"));
        }
        let address =
            |place| host_and_port(place, DEFAULT_PORT).map(|(host, port)| format!("{host}:{port}"));
        let bootstrap = url.hosts.split(',').map(address).collect::<Result<_, _>>()?;
        let login = url.login()?;
        let sasl = match url.option("sasl").map(str::to_ascii_lowercase).as_deref() {
            Some(_) if login.is_none() => return Err(bad("`sasl` needs a USER@ before the host")),
            None | Some("plain") => SaslConfig::Plain,
            Some("scram-sha-256") => SaslConfig::ScramSha256,
            Some("scram-sha-512") => SaslConfig::ScramSha512,
            Some(_) => return Err(bad("`sasl` is plain, scram-sha-256 or scram-sha-512")),
        };
        let starts_at_earliest = match url.option("start") {
            None | Some("latest") => false,
            Some("earliest") => true,
            Some(_) => return Err(bad("`start` is latest or earliest")),
        };
        Ok(Self { bootstrap, login, sasl, tls: url.tls("kafkas")?, starts_at_earliest })
    }
}

impl TryFrom<String> for Cluster {
    type Error = BadAddress;

    fn try_from(text: String) -> Result<Self, BadAddress> {
        text.parse()
    }
}

impl Cluster {
    pub(super) async fn connect(&self, client: &str) -> io::Result<Client> {
        let backoff = BackoffConfig { deadline: Some(RETRY_TIME), ..BackoffConfig::default() };
        let mut builder = ClientBuilder::new(self.bootstrap.clone())
            .client_id(client)
            .max_message_size(MAX_ANSWER_BYTES)
            .backoff_config(backoff);
        if let Some(tls) = &self.tls {
            builder = builder.tls_config(tls.clone());
        }
        if let Some(Login { user, password }) = &self.login {
            let password = password.as_ref().map_or("", Secret::expose);
            builder =
                builder.sasl_config((self.sasl)(Credentials::new(user.clone(), password.into())));
        }
        answer(builder.build()).await.map_err(failure)
    }
}

/// The partitions of each topic that the client may see.
pub(super) async fn topics(client: &Client) -> io::Result<BTreeMap<String, BTreeSet<i32>>> {
    let topics = answer(client.list_topics()).await.map_err(failure)?;
    Ok(topics.into_iter().map(|topic| (topic.name, topic.partitions)).collect())
}

/// Waits for a request's answer, for a bounded time.
pub(super) async fn answer<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(REQUEST_TIMEOUT, request).await.unwrap_or(Err(Error::Timeout))
}

/// The cause of a failure, without rskafka's account of its retries.
pub(super) fn failure(error: Error) -> io::Error {
    let text = match error {
        Error::Timeout => "it does not answer".into(),
        Error::ServerError { protocol_error, request, .. } => {
            format!("it answered {protocol_error} for {request:?}")
        }
        error => error.to_string(),
    };
    io::Error::other(text.rsplit("Source: ").next().unwrap_or_default().trim_end_matches(", "))
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "kafkas" } else { "kafka" };
        write!(f, "{scheme}://{}", self.bootstrap.join(","))
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[test]
fn a_cluster_prints_without_its_login() {
    let cluster: Cluster = "kafka://u:hunter2@a,b:9093?sasl=SCRAM-SHA-512".parse().unwrap();
    assert_eq!(format!("{cluster:?}"), "kafka://a:9092,b:9093");
    for bad in ["mqtt://a", "kafka://a,", "kafka://a?sasl=plain", "kafka://a?start=now"] {
        assert!(bad.parse::<Cluster>().is_err(), "{bad}");
    }
}
