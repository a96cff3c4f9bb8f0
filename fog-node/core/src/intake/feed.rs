//! A node's account of one of its brokers.

use std::sync::Arc;

use fogcep_formats::subscriptions;
use fogcep_model::Name;
use fogcep_model::rules::{Source, Stream};
use fogcep_proto::InletReport;
use fogcep_store::Error;

use super::reader::Reader;
use super::receipts::Receipts;
use crate::context::Context;
use crate::{Broker, Carries};

/// As many messages as a crash can bring back.
const MESSAGE_RECEIPTS: usize = fogcep_formats::MAX_IN_DOUBT as usize;
/// Present once a broker has held a session for this node.
pub(super) const SESSION_NOTE: &str = "session";

pub(super) struct Feed {
    pub(super) reader: Reader,
    pub(super) receipts: Receipts,
    pub(super) topics: Vec<Name>,
    pub(super) subscription: Subscription,
    pub(super) had_session: bool,
    /// Why its inlet last failed, until it has subscribed again.
    pub(super) trouble: Option<String>,
    pub(super) traffic: Traffic,
}

#[derive(PartialEq)]
pub(super) enum Subscription {
    Stale,
    Requested,
    Current,
}

/// What has come one way since the node started.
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

impl Feed {
    /// A broker goes by its place in the settings, so its address may change.
    pub(super) fn load(number: usize, cx: &mut Context) -> Result<Self, Error> {
        let note = format!("receipts/broker/{number}");
        Ok(Self {
            reader: Reader::load(format!("births/{number}"), cx)?,
            receipts: Receipts::load(&mut cx.journal, note, MESSAGE_RECEIPTS)?,
            topics: Vec::new(),
            subscription: Subscription::Current,
            had_session: !cx.journal.note::<()>(SESSION_NOTE)?.is_empty(),
            trouble: None,
            traffic: Traffic::default(),
        })
    }

    pub(super) fn follow(&mut self, broker: &Broker, taken: &[Arc<Stream>], cx: &Context) {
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
        self.reader.follow(carried, cx);
    }
}

/// A Kafka topic's name has no wildcard, so as a filter it matches just itself.
fn with_topics_of(broker: &Broker, stream: &Arc<Stream>) -> Arc<Stream> {
    let Carries::Topics(routes) = &broker.carries else { return stream.clone() };
    let mut stream = Stream::clone(stream);
    if let Source::Intake(intake) = &mut stream.source {
        let own = routes.iter().filter(|route| route.stream == stream.name);
        intake.topics = own.map(|route| route.topic.clone()).collect();
    }
    stream.into()
}
