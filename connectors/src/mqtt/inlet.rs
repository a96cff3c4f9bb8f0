//! Takes messages from a persistent session, and acknowledges each once it is on the node's disk.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use fogcep_language::{Name, Time};

use super::Broker;
use super::connection::Connection;
use super::filters::{Held, disjoint};
use super::packets::{RECEIVE_MAXIMUM, Reply, Request};
use crate::retry::Retry;
use crate::{Arrival, Dock, Inlet, Message};

/// Followed by the node's name. Nothing below it is ever an event, whatever a stream subscribes to.
const MARKER_TOPICS: &str = "fogcep/markers/";
/// With this much handed over and not settled, the inlet stops reading.
const MAX_UNSETTLED: usize = 2 * RECEIVE_MAXIMUM as usize;
const MAX_UNSETTLED_BYTES: usize = 4 << 20;

/// A node's subscription to its broker, as the client `fogcep.in.NODE`.
pub struct MqttInlet {
    broker: Broker,
    client: String,
    marker_topic: String,
    held: Held,
    unsettled: Unsettled,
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
}

impl MqttInlet {
    /// `file` is where it remembers its subscriptions. Fails if that cannot be read.
    pub fn new(broker: Broker, node: &str, file: PathBuf) -> io::Result<Self> {
        Ok(Self {
            broker,
            client: format!("fogcep.in.{node}"),
            marker_topic: format!("{MARKER_TOPICS}{node}"),
            held: Held::load(file)?,
            unsettled: Unsettled::default(),
            session_lost: false,
            retry: Retry::default(),
        })
    }

    /// Runs one connection. Returns `Ok` when the node is gone.
    async fn serve(&mut self, dock: &mut Dock) -> io::Result<()> {
        let mut connection = Connection::open(&self.broker, &self.client, true).await?;
        self.session_lost |= !connection.terms.session_present;
        self.unsettled.forget_packets();
        let mut requested = self.subscribe(&mut connection, dock)?;
        // A marker would vouch for topics that the broker may yet refuse.
        let mut is_subscribed = false;
        dock.marker.mark_changed();
        loop {
            tokio::select! {
                biased;
                changed = dock.settled.changed() => {
                    let Ok(()) = changed else { return Ok(()) };
                    let settled = *dock.settled.borrow_and_update();
                    self.unsettled.acknowledge(settled, &mut connection)?;
                }
                Ok(()) = dock.topics.changed() => {
                    (requested, is_subscribed) = (self.subscribe(&mut connection, dock)?, false);
                }
                Ok(()) = dock.marker.changed(), if is_subscribed => {
                    self.publish_marker(&mut connection, dock)?;
                }
                reply = connection.exchange(self.unsettled.has_room()) => match reply? {
                    Reply::Message(message) => self.take(message, dock),
                    Reply::Subscribed { packet, grants } if packet == requested.subscribe_packet => {
                        check(&requested.filters, grants)?;
                        tracing::info!(protocol = ?connection.version, filters = ?requested.filters, "subscribed");
                        self.confirm(requested.topics.clone(), dock);
                        is_subscribed = true;
                    }
                    Reply::Unsubscribed { packet } if packet == requested.unsubscribe_packet => {
                        self.held.keep_only(&requested.filters)?;
                    }
                    _ => {}
                },
            }
        }
    }

    fn subscribe(&mut self, connection: &mut Connection, dock: &mut Dock) -> io::Result<Requested> {
        let topics = dock.topics.borrow_and_update().clone().unwrap_or_default();
        let mut filters = disjoint(topics.iter().map(|topic| &**topic));
        // This one may overlap another: a second copy of a marker does no harm.
        filters.push(self.marker_topic.clone());
        let unwanted = self.held.add(&filters)?;
        let [subscribe_packet, unsubscribe_packet] = [(); 2].map(|()| connection.next_packet());
        connection.send(Request::Subscribe { packet: subscribe_packet, filters: &filters })?;
        if !unwanted.is_empty() {
            connection
                .send(Request::Unsubscribe { packet: unsubscribe_packet, filters: &unwanted })?;
        }
        Ok(Requested { topics, filters, subscribe_packet, unsubscribe_packet })
    }

    fn confirm(&mut self, topics: Vec<Name>, dock: &mut Dock) {
        let session_survived = !std::mem::take(&mut self.session_lost);
        self.retry.succeeded();
        self.unsettled.push(0, 0);
        (dock.hand_over)(Arrival::Subscribed { topics, session_survived });
    }

    fn publish_marker(&self, connection: &mut Connection, dock: &mut Dock) -> io::Result<()> {
        let Some(marker) = *dock.marker.borrow_and_update() else { return Ok(()) };
        let (packet, payload) =
            (connection.next_packet(), Bytes::from(marker.micros().to_string()));
        let topic = &self.marker_topic;
        connection.send(Request::Publish { packet, topic, payload: &payload, id: None })
    }

    fn take(&mut self, message: Message, dock: &mut Dock) {
        self.unsettled.push(message.packet, message.topic.len() + message.payload.len());
        let arrival = if message.topic.starts_with(MARKER_TOPICS) {
            // Another node's marker promises nothing here, but it too is acknowledged in its turn.
            let text = str::from_utf8(&message.payload).ok();
            let own = text.filter(|_| message.topic == self.marker_topic && !message.retained);
            let micros = own.and_then(|text| text.parse().ok());
            Arrival::Marker(micros.map_or(Time::MIN, Time::from_micros))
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
            self.retry.after(format!("cannot read from {}: {error}", self.broker)).await;
        }
    }
}

fn check(filters: &[String], grants: Vec<Result<u8, String>>) -> io::Result<()> {
    for (filter, grant) in filters.iter().zip(grants) {
        let refused = |reason| io::Error::other(format!("it refused `{filter}`: {reason}"));
        if grant.map_err(refused)? == 0 {
            tracing::warn!(filter, "the broker grants only QoS 0, so it may drop messages");
        }
    }
    Ok(())
}

/// The arrivals that the node has not yet settled, oldest first.
#[derive(Default)]
struct Unsettled {
    /// The packet to acknowledge, or 0, and the size.
    arrivals: VecDeque<(u16, usize)>,
    bytes: usize,
    settled: u64,
}

impl Unsettled {
    fn has_room(&self) -> bool {
        self.arrivals.len() < MAX_UNSETTLED && self.bytes < MAX_UNSETTLED_BYTES
    }

    fn push(&mut self, packet: u16, bytes: usize) {
        self.arrivals.push_back((packet, bytes));
        self.bytes += bytes;
    }

    /// On a new connection the broker sends them again, and expects to hear only of those copies.
    fn forget_packets(&mut self) {
        self.arrivals.iter_mut().for_each(|(packet, _)| *packet = 0);
    }

    fn acknowledge(&mut self, settled: u64, connection: &mut Connection) -> io::Result<()> {
        while self.settled < settled
            && let Some((packet, bytes)) = self.arrivals.pop_front()
        {
            self.settled += 1;
            self.bytes -= bytes;
            if packet != 0 {
                connection.send(Request::Acknowledge(packet))?;
            }
        }
        Ok(())
    }
}
