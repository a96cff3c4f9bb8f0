//! A gateway's MQTT broker, with a persistent session.

use std::collections::VecDeque;

use fogcep_model::columns::Events;
use fogcep_model::{Name, Time};

/// The most packets that a node is handed before it has acknowledged them.
const MAX_IN_FLIGHT: usize = 1_024;

/// One queue holds everything, so a marker comes back after all that was there before it.
#[derive(Default)]
pub(super) struct Broker {
    queue: VecDeque<Packet>,
    /// The packets that the node took last. A crash loses their acknowledgements, however old they
    /// are.
    last_taken: Vec<Packet>,
    published: u64,
    topics: Vec<Name>,
    /// The node has not yet been told that it has those topics.
    is_unconfirmed: bool,
    has_session: bool,
    pub(super) is_held: bool,
}

pub(super) struct Packet {
    /// The number is never zero.
    pub(super) number: u64,
    pub(super) is_redelivery: bool,
    pub(super) content: Content,
}

pub(super) enum Content {
    /// Events that are already decoded, with their number in the event log.
    Events(Events, usize),
    Message {
        topic: String,
        payload: Vec<u8>,
    },
    Marker(Time),
}

impl Broker {
    pub(super) fn connect(&mut self) {
        self.is_unconfirmed = true;
    }

    pub(super) fn subscribe(&mut self, topics: Vec<Name>) {
        (self.topics, self.is_unconfirmed) = (topics, true);
    }

    /// Returns the topics and whether the session survived, unless the node has already been told.
    pub(super) fn confirm(&mut self) -> Option<(&[Name], bool)> {
        let is_due = !self.is_held && std::mem::take(&mut self.is_unconfirmed);
        is_due.then(|| (&self.topics[..], std::mem::replace(&mut self.has_session, true)))
    }

    pub(super) fn publish(&mut self, content: Content) {
        if self.is_held && matches!(content, Content::Marker(_)) {
            return;
        }
        self.published += 1;
        self.queue.push_back(Packet { number: self.published, is_redelivery: false, content });
    }

    /// Offers packets in order, until `take` refuses one.
    pub(super) fn deliver(&mut self, mut take: impl FnMut(&Packet) -> bool) {
        let offered = if self.is_held { 0 } else { MAX_IN_FLIGHT };
        let taken = self.queue.iter().take(offered).take_while(|packet| take(packet)).count();
        if taken > 0 {
            self.last_taken.clear();
            self.last_taken.extend(self.queue.drain(..taken));
        }
    }

    pub(super) fn has_news(&self) -> bool {
        !self.is_held && !self.queue.is_empty()
    }

    pub(super) fn is_drained(&self) -> bool {
        !self.is_held && self.queue.is_empty()
    }

    pub(super) fn disconnect(&mut self) {
        for packet in self.last_taken.drain(..).rev() {
            self.queue.push_front(Packet { is_redelivery: true, ..packet });
        }
    }

    /// The numbers in the log of the events that it holds.
    pub(super) fn held(&self) -> impl Iterator<Item = usize> {
        self.queue.iter().filter_map(|packet| match packet.content {
            Content::Events(_, logged) => Some(logged),
            _ => None,
        })
    }

    pub(super) fn lose_session(&mut self) {
        self.queue.clear();
        self.last_taken.clear();
        (self.has_session, self.is_unconfirmed) = (false, true);
    }

    /// A wiped node cannot recognise a redelivery, so its last acknowledgements are taken as
    /// received.
    pub(super) fn forget_redeliveries(&mut self) {
        self.queue.retain(|packet| !packet.is_redelivery);
    }
}
