//! Takes messages from a persistent session, and acknowledges each once it is on the node's disk.

use std::io;
use std::path::PathBuf;
use std::str::FromStr;

use bytes::Bytes;
use fogcep_model::{Name, Time};

use super::Broker;
use super::connection::Connection;
use super::filters::{Held, disjoint};
use super::packets::{Reply, Request, Version};
use super::retained::Repeats;
use super::subscriber::{Subscriber, check_grants};
use super::window::Window;
use crate::retry::Retry;
use crate::{Arrival, Dock, Inlet, Message};

/// Followed by the node's name. Nothing below it is ever an event, whatever a stream subscribes to.
const MARKER_TOPICS: &str = "fogcep/markers/";

/// A node's subscription to its broker, as the clients `fogcep.in.NODE` and `fogcep.echo.NODE`.
pub struct MqttInlet {
    broker: Broker,
    node: String,
    marker_topic: String,
    echo_topic: String,
    held: Held,
    window: Window,
    repeats: Repeats,
    /// Stays set until the node has been told, however many connections that takes.
    session_lost: bool,
    retry: Retry,
}

/// A subscription that has been sent.
struct Requested {
    topics: Vec<Name>,
    filters: Vec<String>,
    subscribe_packet: u16,
    unsubscribe_packet: u16,
    /// Until then a marker would vouch for topics that the broker may yet refuse.
    is_confirmed: bool,
}

impl MqttInlet {
    /// `file` is where it remembers its subscriptions. Fails if that cannot be read.
    pub fn new(broker: Broker, node: &str, file: PathBuf) -> io::Result<Self> {
        Ok(Self {
            broker,
            node: node.into(),
            marker_topic: format!("{MARKER_TOPICS}{node}"),
            echo_topic: format!("{MARKER_TOPICS}{node}/echo"),
            held: Held::load(file)?,
            window: Window::default(),
            repeats: Repeats::default(),
            session_lost: false,
            retry: Retry::default(),
        })
    }

    /// Runs one connection. Returns `Ok` when the node is gone.
    async fn serve(&mut self, dock: &mut Dock) -> io::Result<()> {
        let mut echoes = self.listen_for_echoes().await?;
        let client = format!("fogcep.in.{}", self.node);
        let mut connection = Connection::open(&self.broker, &client, true).await?;
        self.session_lost |= !connection.terms.session_present;
        self.window.reconnect();
        self.repeats = Repeats::default();
        let is_resumed = connection.terms.session_present;
        let mut requested = self.subscribe(&mut connection, is_resumed, dock)?;
        dock.marker.mark_changed();
        loop {
            tokio::select! {
                biased;
                changed = dock.settled.changed() => {
                    let Ok(()) = changed else { return Ok(()) };
                    let settled = *dock.settled.borrow_and_update();
                    self.acknowledge(settled, &mut connection)?;
                }
                Ok(()) = dock.topics.changed() => {
                    requested = self.subscribe(&mut connection, true, dock)?;
                }
                Ok(()) = dock.marker.changed(), if requested.is_confirmed => {
                    if let Some(marker) = *dock.marker.borrow_and_update() {
                        publish(&mut connection, &self.marker_topic, marker.micros())?;
                    }
                }
                echo = echoes.next() => self.window.handle_echo(number(&echo?).unwrap_or(0)),
                reply = connection.exchange(self.window.has_room()) => {
                    self.handle(reply?, &mut requested, dock)?;
                    // One read brings hundreds of messages, and a turn of this loop costs more
                    // than one of them.
                    while self.window.has_room() && let Some(reply) = connection.received()? {
                        self.handle(reply, &mut requested, dock)?;
                    }
                }
            }
        }
    }

    fn handle(
        &mut self,
        reply: Reply,
        requested: &mut Requested,
        dock: &mut Dock,
    ) -> io::Result<()> {
        match reply {
            Reply::Message(message) => self.take(message, dock),
            Reply::Published { refusal: Some(reason), .. } => {
                return Err(io::Error::other(format!("it refused a marker: {reason}")));
            }
            Reply::Subscribed { packet, grants } if packet == requested.subscribe_packet => {
                check_grants(&requested.filters, grants)?;
                tracing::info!(broker = %self.broker, filters = ?requested.filters, "subscribed");
                self.confirm(requested.topics.clone(), dock);
                requested.is_confirmed = true;
            }
            Reply::Unsubscribed { packet } if packet == requested.unsubscribe_packet => {
                self.held.keep_only(&requested.filters)?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn listen_for_echoes(&self) -> io::Result<Subscriber> {
        let client = format!("fogcep.echo.{}", self.node);
        let filters = std::slice::from_ref(&self.echo_topic);
        Subscriber::open(&self.broker, &client, filters).await?.confirmed().await
    }

    /// `is_resumed` says that the session holds the filters of the last call.
    fn subscribe(
        &mut self,
        connection: &mut Connection,
        is_resumed: bool,
        dock: &mut Dock,
    ) -> io::Result<Requested> {
        let topics = dock.topics.borrow_and_update().clone().unwrap_or_default();
        let mut filters = disjoint(topics.iter().map(|topic| &**topic));
        if is_resumed
            && connection.version == Version::V311
            && let Some(fence) = self.repeats.expect(self.held.among(&filters))
        {
            publish(connection, &self.marker_topic, fence)?;
        }
        // This one may overlap another: a second copy of a marker does no harm.
        filters.push(self.marker_topic.clone());
        let unwanted = self.held.add(&filters)?;
        let [subscribe_packet, unsubscribe_packet] = [(); 2].map(|()| connection.next_packet());
        connection.send(Request::Subscribe { packet: subscribe_packet, filters: &filters })?;
        if !unwanted.is_empty() {
            connection
                .send(Request::Unsubscribe { packet: unsubscribe_packet, filters: &unwanted })?;
        }
        Ok(Requested { topics, filters, subscribe_packet, unsubscribe_packet, is_confirmed: false })
    }

    fn confirm(&mut self, topics: Vec<Name>, dock: &mut Dock) {
        let session_survived = !std::mem::take(&mut self.session_lost);
        self.retry.succeeded();
        self.window.push(0, 0);
        (dock.hand_over)(Arrival::Subscribed { topics, session_survived });
    }

    fn acknowledge(&mut self, settled: u64, connection: &mut Connection) -> io::Result<()> {
        while let Some(packet) = self.window.next_acknowledgement(settled) {
            connection.send(Request::Acknowledge(packet))?;
        }
        self.window.next_echo().map_or(Ok(()), |echo| publish(connection, &self.echo_topic, echo))
    }

    fn take(&mut self, message: Message, dock: &mut Dock) {
        self.window.push(message.packet, message.topic.len() + message.payload.len());
        let arrival = if message.topic.starts_with(MARKER_TOPICS) {
            self.repeats.handle_marker(&message.payload);
            // Another node's marker promises nothing here, but it too is acknowledged in its turn.
            let micros = number(&message).filter(|_| message.topic == self.marker_topic);
            Arrival::Marker(micros.map_or(Time::MIN, Time::from_micros))
        } else if self.repeats.includes(&message) {
            Arrival::Marker(Time::MIN)
        } else {
            Arrival::Message(message)
        };
        (dock.hand_over)(arrival);
    }
}

impl Inlet for MqttInlet {
    async fn run(mut self, mut dock: Dock) {
        if dock.topics.wait_for(Option::is_some).await.is_err() {
            return;
        }
        while let Err(error) = self.serve(&mut dock).await
            && dock.settled.has_changed().is_ok()
        {
            (dock.complain)(error.to_string());
            self.retry.after(format!("cannot read from {}: {error}", self.broker)).await;
        }
    }
}

fn publish(connection: &mut Connection, topic: &str, number: impl ToString) -> io::Result<()> {
    let (packet, payload) = (connection.next_packet(), Bytes::from(number.to_string()));
    connection.send(Request::Publish { packet, topic, payload: &payload, id: None, retain: false })
}

/// What [`publish`] sent.
fn number<N: FromStr>(message: &Message) -> Option<N> {
    str::from_utf8(&message.payload).ok().filter(|_| !message.retained)?.parse().ok()
}
