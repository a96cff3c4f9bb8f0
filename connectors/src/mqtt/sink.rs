//! Publishes results at QoS 1.

use std::collections::VecDeque;
use std::io;

use super::Broker;
use super::connection::Connection;
use super::packets::{Reply, Request};
use crate::retry::Retry;
use crate::{Parcel, Sink};

/// How many messages may await their acknowledgement if the broker names no limit.
const DEFAULT_IN_FLIGHT: u16 = 100;

/// Publishes as the client `fogcep.out.NODE`. It has a connection of its own, so that an inlet that
/// pushes back never holds up results.
pub struct MqttSink {
    broker: Broker,
    client: String,
    connection: Option<Connection>,
    retry: Retry,
}

impl MqttSink {
    /// It connects when it first has something to deliver.
    pub fn new(broker: Broker, node: &str) -> Self {
        let client = format!("fogcep.out.{node}");
        Self { broker, client, connection: None, retry: Retry::default() }
    }

    /// Takes parcels off the front of `waiting` as the broker acknowledges them.
    async fn publish(&mut self, waiting: &mut VecDeque<&Parcel>) -> io::Result<()> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(&self.broker, &self.client, false).await?,
        };
        let window = connection.terms.receive_maximum.unwrap_or(DEFAULT_IN_FLIGHT).max(1);
        // The packets of the first parcels, or `None` once acknowledged.
        let mut in_flight: VecDeque<Option<u16>> = VecDeque::new();
        while !waiting.is_empty() {
            for parcel in waiting.iter().take(window.into()).skip(in_flight.len()) {
                let (packet, Parcel { id, topic, body }) = (connection.next_packet(), parcel);
                connection.send(Request::Publish { packet, topic, payload: body, id: Some(id) })?;
                in_flight.push_back(Some(packet));
            }
            if let Reply::Published { packet } = connection.exchange(true).await? {
                in_flight.iter_mut().for_each(|sent| *sent = sent.filter(|&sent| sent != packet));
                self.retry.succeeded();
            }
            while in_flight.front() == Some(&None) {
                in_flight.pop_front();
                waiting.pop_front();
            }
        }
        self.connection = Some(connection);
        Ok(())
    }
}

impl Sink for MqttSink {
    async fn deliver(&mut self, parcels: &[Parcel]) {
        let mut waiting = parcels.iter().filter(|parcel| can_be_published(parcel)).collect();
        while let Err(error) = self.publish(&mut waiting).await {
            self.retry.after(format!("cannot publish to {}: {error}", self.broker)).await;
        }
    }

    async fn idle(&mut self) {
        while let Some(connection) = &mut self.connection {
            if connection.exchange(true).await.is_err() {
                self.connection = None;
            }
        }
    }
}

/// A broker hangs up on any other topic, so one such result would block all that follow it.
fn can_be_published(Parcel { id, topic, .. }: &Parcel) -> bool {
    let is_noncharacter = |c| matches!(c, '\u{fdd0}'..='\u{fdef}') || c as u32 & 0xfffe == 0xfffe;
    let is_forbidden = |c: char| matches!(c, '+' | '#') || c.is_control() || is_noncharacter(c);
    let is_valid = (1..=u16::MAX.into()).contains(&topic.len()) && !topic.contains(is_forbidden);
    if !is_valid {
        let topic = &topic[..topic.floor_char_boundary(200)];
        tracing::error!(id, topic, "this result is not sent, because MQTT allows no such topic");
    }
    is_valid
}
