//! Reckons what a carrier would bill for one connection.

use fogcep_model::{Duration, Time};
use fogcep_proto::billing::{self, HEADER_BYTES};

use super::liveness::KEEPALIVE;

/// Opening and closing a link: TCP, mutual TLS, HTTP/2, the two calls and the child's proof.
pub(super) const HANDSHAKE_BYTES: u64 = 5_800;
/// An encoded ping or acknowledgement.
const SIGNAL_BYTES: u64 = 2;
/// TCP holds its acknowledgement back for this long, so that an answer can carry it.
const DELAYED_ACK: Duration = Duration::from_millis(40);

/// What a ping and its answer cost.
pub(super) fn ping_bytes() -> u64 {
    2 * billing::of_messages(1, SIGNAL_BYTES) - HEADER_BYTES
}

/// The acknowledgements that one end owes. Each is billed as a packet of its own when its message
/// arrives, and taken off again if it can go with the end's next messages.
#[derive(Default)]
pub(super) struct Acknowledgements {
    /// The arrival of the first message that the end has not acknowledged.
    owed_since: Option<Time>,
    /// The arrival of the last message, unless the end has sent something since.
    heard: Option<Time>,
}

impl Acknowledgements {
    /// A message has arrived. Returns what that adds to the bill.
    pub(super) fn hear(&mut self, now: Time) -> u64 {
        self.heard = Some(now);
        if self.owed_since.is_some_and(|since| now < since + KEEPALIVE) {
            return 0;
        }
        self.owed_since = Some(now);
        billing::of_messages(1, SIGNAL_BYTES)
    }

    /// So many messages leave at once. Returns what that adds to the bill, and what it takes off.
    pub(super) fn send(&mut self, count: u64, bytes: u64, now: Time) -> (u64, u64) {
        let rides = u64::from(self.owed_since.take().is_some_and(|since| now < since + KEEPALIVE));
        let answers = u64::from(self.heard.take().is_some_and(|heard| now < heard + DELAYED_ACK));
        let saved = rides * billing::of_messages(1, SIGNAL_BYTES) + answers * HEADER_BYTES;
        (billing::of_messages(count + rides, bytes + rides * SIGNAL_BYTES), saved)
    }
}
