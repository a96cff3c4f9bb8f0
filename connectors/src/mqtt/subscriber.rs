//! Listens to topics in a clean session, which leaves nothing behind at the broker.

use std::io;

use super::Broker;
use super::connection::Connection;
use super::packets::{Reply, Request};
use crate::Message;

/// A subscription that ends with its connection.
pub struct Subscriber {
    connection: Connection,
    /// The filters, until the broker has confirmed them.
    unconfirmed: Option<Vec<String>>,
}

impl Subscriber {
    /// Connects as that client, and asks for the topics that these filters match.
    pub async fn open(broker: &Broker, client: &str, filters: &[String]) -> io::Result<Self> {
        let mut connection = Connection::open(broker, client, false).await?;
        let packet = connection.next_packet();
        connection.send(Request::Subscribe { packet, filters })?;
        Ok(Self { connection, unconfirmed: Some(filters.into()) })
    }

    /// Waits for the broker's confirmation, and drops any message that comes before it.
    pub(super) async fn confirmed(mut self) -> io::Result<Self> {
        while self.unconfirmed.is_some() {
            self.step().await?;
        }
        Ok(self)
    }

    /// The next message, retained ones first. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<Message> {
        loop {
            if let Some(message) = self.step().await? {
                return Ok(message);
            }
        }
    }

    async fn step(&mut self) -> io::Result<Option<Message>> {
        match self.connection.exchange(true).await? {
            Reply::Message(message) => {
                if message.packet != 0 {
                    self.connection.send(Request::Acknowledge(message.packet))?;
                }
                return Ok(Some(message));
            }
            Reply::Subscribed { grants, .. } => {
                check_grants(&self.unconfirmed.take().unwrap_or_default(), grants)?;
            }
            _ => {}
        }
        Ok(None)
    }
}

pub(super) fn check_grants(filters: &[String], grants: Vec<Result<u8, String>>) -> io::Result<()> {
    for (filter, grant) in filters.iter().zip(grants) {
        let refused = |reason| io::Error::other(format!("it refused `{filter}`: {reason}"));
        if grant.map_err(refused)? == 0 {
            tracing::warn!(filter, "the broker grants only QoS 0, so it may drop messages");
        }
    }
    Ok(())
}
