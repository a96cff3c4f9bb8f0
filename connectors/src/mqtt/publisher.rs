//! Publishes MQTT messages at QoS 1, and tells which of them the broker took.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use fogcep_formats::Header;

use super::Broker;
use super::connection::Connection;
use super::packets::{Reply, Request, Version};
use crate::backoff::Backoff;
use crate::{Outcome, SinkError};

/// An attempt needs its own limit, since a broker may answer pings and yet acknowledge nothing.
const ATTEMPT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

/// How many messages may await their acknowledgement if the broker names no limit.
const DEFAULT_IN_FLIGHT: u16 = 100;
/// No packet is longer than its topic, payload and headers by more than this.
const FRAMING_BYTES: usize = 16;
/// Nor is a header longer than its name and value by more than this.
const HEADER_FRAMING_BYTES: usize = 5;

/// A message for a broker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Publication {
    /// The topic. It must hold no wildcard, or the broker hangs up.
    pub topic: String,
    /// The message's body.
    pub payload: Bytes,
    /// The user properties, which only MQTT 5 can carry.
    pub headers: Vec<Header>,
    /// Whether the broker keeps the message for later subscribers.
    pub retain: bool,
}

/// A publisher has a connection of its own, so an inlet under back pressure never holds it up.
pub struct Publisher {
    pub(super) broker: Broker,
    client: String,
    connection: Option<Connection>,
    /// This many further messages are sent one by one, to find the one on which the broker hung up.
    suspects: usize,
}

impl Publisher {
    /// The publisher connects when it first has something to publish.
    pub fn new(broker: Broker, client: &str) -> Self {
        Self { broker, client: client.into(), connection: None, suspects: 0 }
    }

    /// Connects now, for a caller that wants to hear of a wrong address or password.
    pub async fn connect(&mut self) -> io::Result<()> {
        self.connection = Some(Connection::open(&self.broker, &self.client, false).await?);
        Ok(())
    }

    /// Tries until the broker has taken or refused each message.
    pub async fn publish_all(&mut self, publications: &[Publication]) -> Vec<Outcome> {
        let (mut outcomes, mut backoff) = (Vec::new(), Backoff::default());
        while outcomes.len() < publications.len() {
            match self.publish(&publications[outcomes.len()..]).await {
                Ok(more) => {
                    outcomes.extend(more);
                    backoff.succeeded();
                }
                Err(error) => backoff.after(error).await,
            }
        }
        outcomes
    }

    /// The version that the next attempt speaks. Connects if need be.
    pub(super) async fn version(&mut self) -> Result<Version, SinkError> {
        let connection = self.take_connection().await?;
        Ok(self.connection.insert(connection).version)
    }

    async fn take_connection(&mut self) -> Result<Connection, SinkError> {
        match self.connection.take() {
            Some(connection) => Ok(connection),
            None => Connection::open(&self.broker, &self.client, false)
                .await
                .map_err(|error| SinkError::new(error).at(&self.broker)),
        }
    }

    /// Makes one attempt, and gives the outcomes of at least the first message.
    pub(super) async fn publish(&mut self, all: &[Publication]) -> Result<Vec<Outcome>, SinkError> {
        let mut connection = self.take_connection().await?;
        let mut outcomes = Vec::new();
        let attempt = tokio::time::timeout(
            ATTEMPT_TIMEOUT,
            self.exchange(&mut connection, all, &mut outcomes),
        );
        match attempt.await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
            Ok(()) => self.connection = Some(connection),
            Err(_) if !outcomes.is_empty() => {}
            Err(error) => {
                // Hanging up is the only way in which MQTT 3.1.1 can refuse a message.
                let is_passing =
                    matches!(error.kind(), io::ErrorKind::QuotaExceeded | io::ErrorKind::TimedOut);
                let was_alone = self.suspects > 0 && !is_passing;
                self.suspects = self.suspects.max(all.len().min(DEFAULT_IN_FLIGHT.into()));
                let error = if was_alone {
                    SinkError::suspecting_parcel(error)
                } else {
                    SinkError::new(error)
                };
                return Err(error.at(&self.broker));
            }
        }
        Ok(outcomes)
    }

    async fn exchange(
        &mut self,
        connection: &mut Connection,
        all: &[Publication],
        outcomes: &mut Vec<Outcome>,
    ) -> io::Result<()> {
        let allowed = connection.terms.receive_maximum.unwrap_or(DEFAULT_IN_FLIGHT).max(1);
        // The packet id of each unsettled message, and its outcome once that is known.
        let mut in_flight: VecDeque<(u16, Option<Outcome>)> = VecDeque::new();
        while outcomes.len() < all.len() {
            let window = if self.suspects > 0 { 1 } else { allowed.into() };
            for next in all[outcomes.len()..].iter().take(window).skip(in_flight.len()) {
                let (packet, Publication { topic, payload, headers, retain }) =
                    (connection.next_packet(), next);
                let refusal = foreseen_refusal(next, connection);
                if refusal.is_none() {
                    self.broker.marks.remember(next, connection.version);
                    let retain = *retain;
                    connection.send(Request::Publish {
                        packet,
                        topic,
                        payload,
                        headers,
                        retain,
                    })?;
                }
                in_flight.push_back((packet, refusal.map(Err)));
            }
            if in_flight[0].1.is_none()
                && let Reply::Published { packet, refusal } = connection.exchange(true).await?
                && let Some(sent) = in_flight.iter_mut().find(|sent| sent.0 == packet)
            {
                let refused = |why| format!("the broker refused it: {why}");
                sent.1 = Some(refusal.map(refused).map_or(Ok(()), Err));
            }
            while let Some(outcome) = in_flight.front_mut().and_then(|first| first.1.take()) {
                in_flight.pop_front();
                outcomes.push(outcome);
                self.suspects = self.suspects.saturating_sub(1);
            }
        }
        Ok(())
    }

    /// Keeps the connection alive. Safe to cancel.
    pub(super) async fn idle(&mut self) {
        while let Some(connection) = &mut self.connection {
            if connection.exchange(true).await.is_err() {
                self.connection = None;
            }
        }
    }
}

/// Refuses a message that is over the broker's stated limit, on which the broker would hang up.
fn foreseen_refusal(publication: &Publication, connection: &Connection) -> Option<String> {
    let Publication { topic, payload, headers, .. } = publication;
    let headers =
        headers.iter().map(|(name, value)| name.len() + value.len() + HEADER_FRAMING_BYTES);
    let bytes = topic.len() + payload.len() + headers.sum::<usize>() + FRAMING_BYTES;
    let most = connection.terms.max_packet_bytes.filter(|&most| bytes > most as usize)?;
    Some(format!("it takes {bytes} bytes, and the broker allows {most}"))
}
