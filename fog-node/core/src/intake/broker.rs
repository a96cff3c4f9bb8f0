//! What a node keeps for each of its brokers.

use std::sync::Arc;

use fogcep_formats::subscriptions;
use fogcep_model::Name;
use fogcep_model::rules::{Source, Stream};
use fogcep_proto::{InletReport, Plain, node as pb};
use fogcep_store::{Error, Journal};

use super::decoding::Decoding;
use super::receipts::Receipts;
use crate::settings::{Broker, Carries, Settings};

/// A crash can make a broker deliver at most this many messages again.
const MESSAGE_RECEIPTS: usize = fogcep_formats::MAX_IN_DOUBT as usize;
/// This note exists once a broker has held a session for this node.
pub(super) const SESSION_NOTE: &str = "session";

pub(super) struct BrokerState {
    pub(super) decoding: Decoding,
    pub(super) receipts: Receipts,
    pub(super) topics: Vec<Name>,
    pub(super) subscription: Subscription,
    pub(super) had_session: bool,
    /// Why the connection last failed. It is cleared when the broker confirms a subscription.
    pub(super) trouble: Option<String>,
    pub(super) traffic: Traffic,
}

#[derive(PartialEq)]
pub(super) enum Subscription {
    Stale,
    Requested,
    Current,
}

/// What one broker, or HTTP, has brought since the node started.
#[derive(Default)]
pub(super) struct Traffic {
    pub(super) messages: u64,
    bytes: u64,
}

impl Traffic {
    pub(super) fn count(&mut self, payload: &[u8]) {
        self.messages += 1;
        self.bytes += payload.len() as u64;
    }

    pub(super) fn report(&self, name: &str, connected: bool) -> InletReport {
        InletReport { name: name.into(), connected, messages: self.messages, bytes: self.bytes }
    }
}

impl BrokerState {
    /// A broker is identified by its index in the settings, so its address may change.
    pub(super) fn load(
        number: usize,
        settings: &Settings,
        journal: &mut Journal,
    ) -> Result<Self, Error> {
        let note = format!("receipts/broker/{number}");
        Ok(Self {
            decoding: Decoding::load(format!("births/{number}"), settings, journal)?,
            receipts: Receipts::load(journal, note, MESSAGE_RECEIPTS)?,
            topics: Vec::new(),
            subscription: Subscription::Current,
            had_session: !journal.read_note::<Plain<pb::Session>>(SESSION_NOTE)?.is_empty(),
            trouble: None,
            traffic: Traffic::default(),
        })
    }

    pub(super) fn follow(&mut self, broker: &Broker, taken: &[Arc<Stream>], settings: &Settings) {
        let carried = taken.iter().filter(|stream| broker.carries(stream));
        let carried: Vec<_> = carried.map(|stream| with_topics_of(broker, stream)).collect();
        let intakes = carried.iter().filter_map(|stream| stream.intake());
        let mut topics: Vec<Name> = match broker.carries {
            Carries::Topics(_) => intakes.flat_map(|intake| intake.topics.clone()).collect(),
            Carries::Mqtt | Carries::All => intakes.flat_map(subscriptions).collect(),
        };
        topics.sort();
        topics.dedup();
        if topics != self.topics {
            (self.topics, self.subscription) = (topics, Subscription::Stale);
        }
        self.decoding.follow(carried, settings);
    }
}

/// Gives a stream its Kafka topics as filters. They hold no wildcard, so each matches only itself.
fn with_topics_of(broker: &Broker, stream: &Arc<Stream>) -> Arc<Stream> {
    let Carries::Topics(routes) = &broker.carries else { return stream.clone() };
    let mut stream = Stream::clone(stream);
    if let Source::Intake(intake) = &mut stream.source {
        let own = routes.iter().filter(|route| route.stream == stream.name);
        intake.topics = own.map(|route| route.topic.clone()).collect();
    }
    stream.into()
}
