//! What passes between an inlet and its node.

use bytes::Bytes;
use fogcep_formats::LogRecord;
use fogcep_model::{Name, Time};
use tokio::sync::watch;

/// A source of messages that holds each one until it is acknowledged.
pub trait Inlet: Send + 'static {
    /// Serves the node until its [`Controls`] are dropped. An inlet bounds how much it has handed
    /// over that is not yet settled, and acknowledges only what is.
    fn run(self, dock: Dock) -> impl Future<Output = ()> + Send;
}

/// What an inlet hands to its node. The order matters.
#[derive(Clone, Debug, PartialEq)]
pub enum Arrival {
    /// A device's message.
    Message(Message),
    /// A record of a log.
    Record(LogRecord),
    /// Records of this topic will never arrive.
    Dropped(Name),
    /// All that the source held at this time has arrived.
    Marker(Time),
    /// The source confirmed these topics. Follows each change of topics, and each reconnect.
    Subscribed {
        /// As given to [`Controls::subscribe`].
        topics: Vec<Name>,
        /// Whether the source has kept this node's messages since the last confirmation.
        session_survived: bool,
    },
}

/// A message as its source delivered it.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Where it was published.
    pub topic: String,
    /// What it says. Of one far beyond the limit of a message, just enough to exceed the limit.
    pub payload: Bytes,
    /// Whether it was delivered on subscribing, from the source's store.
    pub retained: bool,
    /// The source's number for it; 0 if it will never be sent again.
    pub packet: u16,
    /// Whether the source may have sent it before.
    pub redelivered: bool,
}

/// An inlet's side of its node.
pub struct Dock {
    /// The topics to be subscribed to, once the node knows them.
    pub topics: watch::Receiver<Option<Vec<Name>>>,
    /// The latest marker to queue behind all that the source holds.
    pub marker: watch::Receiver<Option<Time>>,
    /// How many arrivals are on the node's disk, counted from the first.
    pub settled: watch::Receiver<u64>,
    /// Hands an arrival to the node. Never blocks.
    pub hand_over: Box<dyn FnMut(Arrival) + Send>,
    /// Tells the node why the source cannot be read, in words without a secret. Never blocks.
    pub complain: Box<dyn FnMut(String) + Send>,
}

/// A node's side of its inlet. No call blocks.
pub struct Controls {
    topics: watch::Sender<Option<Vec<Name>>>,
    marker: watch::Sender<Option<Time>>,
    settled: watch::Sender<u64>,
}

/// Joins an inlet to a node that takes its arrivals through `hand_over`, and its troubles through
/// `complain`.
pub fn dock(
    hand_over: impl FnMut(Arrival) + Send + 'static,
    complain: impl FnMut(String) + Send + 'static,
) -> (Controls, Dock) {
    let controls = Controls {
        topics: watch::Sender::new(None),
        marker: watch::Sender::new(None),
        settled: watch::Sender::new(0),
    };
    let dock = Dock {
        topics: controls.topics.subscribe(),
        marker: controls.marker.subscribe(),
        settled: controls.settled.subscribe(),
        hand_over: Box::new(hand_over),
        complain: Box::new(complain),
    };
    (controls, dock)
}

impl Controls {
    /// Asks for the messages of these topic filters, each message once.
    pub fn subscribe(&self, topics: Vec<Name>) {
        self.topics.send_replace(Some(topics));
    }

    /// Asks for an [`Arrival::Marker`]. It may be lost if another follows.
    pub fn publish_marker(&self, marker: Time) {
        self.marker.send_replace(Some(marker));
    }

    /// Says that the oldest `arrivals` that were not yet settled are on disk.
    pub fn settle(&self, arrivals: u64) {
        self.settled.send_modify(|settled| *settled += arrivals);
    }
}
