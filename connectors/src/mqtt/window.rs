//! Bounds the messages that are in doubt: handed to the node, and perhaps still held by the broker.
//!
//! After a crash the broker sends those messages again, and the node can recognise only a limited
//! number as repeats. MQTT's own flow control cannot be relied on: mosquitto 2.0.11 sends a whole
//! backlog at once, reads acknowledgements late, and forgets the unread ones when the client dies.
//! So now and then the inlet publishes an *echo* behind its acknowledgements. Once a second
//! connection has received the echo, the broker has read them.

use std::collections::VecDeque;

use fogcep_formats::MAX_IN_DOUBT;
/// An echo follows this many acknowledgements.
const ECHO_INTERVAL: u64 = MAX_IN_DOUBT / 8;
/// The most unsettled bytes that the node must hold in memory. One message may go beyond this.
const MAX_UNSETTLED_BYTES: usize = 4 << 20;

/// The positions in a window count arrivals from the inlet's start.
#[derive(Default)]
pub(super) struct Window {
    /// For each arrival that is not yet settled, the packet to acknowledge, or 0, and its size.
    unsettled: VecDeque<(u16, usize)>,
    unsettled_bytes: usize,
    settled: u64,
    /// The position of the last echo that was published, and of the last that was heard.
    published: u64,
    heard: u64,
}

impl Window {
    pub(super) fn has_room(&self) -> bool {
        self.handed() - self.heard < MAX_IN_DOUBT && self.unsettled_bytes < MAX_UNSETTLED_BYTES
    }

    fn handed(&self) -> u64 {
        self.settled + self.unsettled.len() as u64
    }

    pub(super) fn push(&mut self, packet: u16, bytes: usize) {
        self.unsettled.push_back((packet, bytes));
        self.unsettled_bytes += bytes;
    }

    /// On a new connection the broker resends every message in doubt, and expects acknowledgements
    /// only for those new copies.
    pub(super) fn reconnect(&mut self) {
        self.unsettled.iter_mut().for_each(|(packet, _)| *packet = 0);
        (self.published, self.heard) = (self.settled, self.settled);
    }

    /// The next packet to acknowledge, now that the node has settled that many arrivals.
    pub(super) fn next_acknowledgement(&mut self, settled: u64) -> Option<u16> {
        while self.settled < settled {
            let (packet, bytes) = self.unsettled.pop_front()?;
            self.settled += 1;
            self.unsettled_bytes -= bytes;
            if packet != 0 {
                return Some(packet);
            }
        }
        None
    }

    /// The echo to publish now, if one is due.
    pub(super) fn next_echo(&mut self) -> Option<u64> {
        (self.settled >= self.published + ECHO_INTERVAL).then(|| {
            self.published = self.settled;
            self.published
        })
    }

    pub(super) fn handle_echo(&mut self, echo: u64) {
        self.heard = echo.clamp(self.heard, self.published);
    }
}
