//! A gateway's broker, and the devices that publish to it.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use fogcep_connectors::mqtt::{Publication, Publisher};
use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Runtime};

use super::{embedded, eventually, free_port};

#[derive(Clone, Copy)]
pub(crate) enum BrokerKind {
    /// rumqttd speaks 3.1.1, and does not mark what it sends again, so its gateway must not crash.
    Embedded,
    Mosquitto,
}

pub(crate) struct Broker {
    pub(crate) url: String,
    pub(crate) port: u16,
    devices: Publisher,
    runtime: Runtime,
    mosquitto: Option<Child>,
}

impl Broker {
    pub(crate) fn start(kind: BrokerKind, host: &str) -> Self {
        let port = free_port();
        let mosquitto = match kind {
            BrokerKind::Embedded => {
                embedded::start((host.parse::<std::net::IpAddr>().unwrap(), port).into()).unwrap();
                None
            }
            BrokerKind::Mosquitto => Some(mosquitto(host, port)),
        };
        let url = format!("mqtt://{host}:{port}");
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self {
            devices: Publisher::new(url.parse().unwrap(), "devices"),
            url,
            port,
            runtime,
            mosquitto,
        }
    }

    /// Returns once the broker has acknowledged them all.
    pub(crate) fn publish(
        &mut self,
        topic: &str,
        payloads: impl IntoIterator<Item = impl ToString>,
    ) {
        let publication = |body: String| Publication {
            topic: topic.into(),
            payload: body.into(),
            ..Publication::default()
        };
        let all = Vec::from_iter(payloads.into_iter().map(|it| publication(it.to_string())));
        let outcomes = self.runtime.block_on(self.devices.publish_all(&all));
        assert!(outcomes.iter().all(Result::is_ok));
    }
}

fn mosquitto(host: &str, port: u16) -> Child {
    let settings = NamedTempFile::new().unwrap();
    let text = format!(
        "listener {port} {host}\nallow_anonymous true\nmax_queued_messages 1000000\n\
         max_inflight_messages 1000\n"
    );
    std::fs::write(&settings, text).unwrap();
    let mut command = Command::new("mosquitto");
    let process = command.arg("-c").arg(settings.path()).stderr(Stdio::null()).spawn();
    let process = process.expect("mosquitto is on the PATH");
    eventually("mosquitto to listen", || TcpStream::connect((host, port)).ok());
    process
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some(process) = &mut self.mosquitto {
            _ = process.kill();
            _ = process.wait();
        }
    }
}
