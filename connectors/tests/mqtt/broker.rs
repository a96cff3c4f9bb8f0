//! A mosquitto of the test's own, and an inlet on it.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fogcep_connectors::mqtt::{Broker, MqttInlet, Publication, Publisher};
use fogcep_connectors::{Arrival, Controls, Inlet, Message, inlet_channel};
use fogcep_model::Time;
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

pub(crate) struct Mosquitto {
    folder: TempDir,
    port: u16,
    process: Option<Child>,
}

impl Mosquitto {
    pub(crate) fn new() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let folder = TempDir::new().unwrap();
        let settings = format!(
            "listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 100000\n"
        );
        std::fs::write(folder.path().join("conf"), settings).unwrap();
        let mut broker = Self { folder, port, process: None };
        broker.start();
        broker
    }

    /// It keeps nothing across a stop.
    pub(crate) fn start(&mut self) {
        let mut command = Command::new("mosquitto");
        command.arg("-c").arg(self.folder.path().join("conf")).stderr(Stdio::null());
        self.process = Some(command.spawn().expect("mosquitto is on the PATH"));
        let answers = |_| {
            std::thread::sleep(Duration::from_millis(20));
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        };
        assert!((0..500).any(answers), "mosquitto does not listen");
    }

    pub(crate) fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub(crate) fn address(&self) -> Broker {
        format!("mqtt://127.0.0.1:{}", self.port).parse().unwrap()
    }

    pub(crate) async fn publish(&self, topic: &str, bodies: impl IntoIterator<Item = String>) {
        let all: Vec<_> = bodies.into_iter().map(|body| publication(topic, body)).collect();
        let outcomes = Publisher::new(self.address(), "device").publish_all(&all).await;
        assert!(outcomes.iter().all(Result::is_ok));
    }

    pub(crate) fn inlet(&self, node: &str, topics: &[&str]) -> Reader {
        let inlet = MqttInlet::new(self.address(), node, self.folder.path().join(node)).unwrap();
        let (sender, arrivals) = mpsc::unbounded_channel();
        let (controls, context) = inlet_channel(move |arrival| drop(sender.send(arrival)), drop);
        controls.subscribe(topics.iter().map(|&topic| topic.into()).collect());
        Reader { controls, arrivals, task: tokio::spawn(inlet.run(context)) }
    }
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        self.stop();
    }
}

pub(crate) fn publication(topic: &str, body: String) -> Publication {
    Publication { topic: topic.into(), payload: body.into(), ..Publication::default() }
}

/// Plays the node. Dropping it is a crash.
pub(crate) struct Reader {
    pub(crate) controls: Controls,
    pub(crate) arrivals: mpsc::UnboundedReceiver<Arrival>,
    task: JoinHandle<()>,
}

impl Reader {
    pub(crate) async fn next(&mut self) -> Arrival {
        let arrival = tokio::time::timeout(Duration::from_secs(20), self.arrivals.recv()).await;
        arrival.expect("something arrives").unwrap()
    }

    /// Waits for the confirmation, and says whether the session survived.
    pub(crate) async fn subscribed(&mut self) -> bool {
        let Arrival::Subscribed { session_survived, .. } = self.next().await else {
            panic!("something came before the confirmation");
        };
        self.controls.settle(1);
        session_survived
    }

    /// Settles and returns all that the broker holds, which is what comes before a marker.
    pub(crate) async fn drain(&mut self, marker: i64) -> Vec<Message> {
        let (marker, mut messages) = (Time::from_micros(marker), Vec::new());
        self.controls.publish_marker(marker);
        loop {
            let arrival = self.next().await;
            self.controls.settle(1);
            match arrival {
                Arrival::Message(message) => messages.push(message),
                Arrival::Marker(time) if time == marker => return messages,
                _ => {}
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.task.abort();
    }
}
