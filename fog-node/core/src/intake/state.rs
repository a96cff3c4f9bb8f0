//! The state of a node's intake, and its work in each turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_formats::{Cursors, Outcome, without_claims};
use fogcep_model::columns::{Batch, EventId, Events};
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Declared, Orders};
use fogcep_proto::{convert, node as pb};
use fogcep_store::{Error, Journal};

use super::bad_clocks::{BadClocks, Fate};
use super::broker::{BrokerState, Subscription, Traffic};
use super::claims::Claims;
use super::counters::Counters;
use super::decoding::Decoding;
use super::handle::SPREAD;
use super::outages::Outages;
use super::own_results::OwnResults;
use super::receipts::Receipts;
use super::rejects::Rejects;
use super::watermarks::{Watermarks, clauses};
use crate::action::Action;
use crate::clock::Clock;
use crate::late::changes::Mark;
use crate::settings::{Inlet, Settings};
use crate::streams::{Streams, gap};

/// This many of the latest `Idempotency-Key`s are remembered.
const REQUEST_RECEIPTS: usize = 10_000;
/// An origin that learns of a new stream later than this has missed some of its events.
pub(super) const ROLLOUT: Duration = Duration::from_seconds(10);
const CURSORS_NOTE: &str = "cursors";

pub(crate) struct Intake {
    /// The streams in the node's orders.
    declared: Vec<Arc<Stream>>,
    pub(super) is_admitted: bool,
    /// For each stream, the time since which the fleet has counted on this node for it.
    pub(super) expected: BTreeMap<Name, Time>,
    pub(super) watermarks: Watermarks,
    /// The events decoded since the last commit, in order of arrival.
    arrived: Batch,
    /// The late ones are kept apart.
    arrived_late: Batch,
    /// For each stream, an instant after all its events.
    ends: BTreeMap<Name, Time>,
    pub(super) brokers: Vec<BrokerState>,
    pub(super) cursors: KafkaCursors,
    pub(super) cursors_moved: bool,
    /// The decoded size of the brokers' messages in this turn.
    pub(super) turn_bytes: usize,
    pub(super) last_arrival: Time,
    /// These three are for HTTP requests.
    pub(super) post_decoding: Decoding,
    pub(super) post_receipts: Receipts,
    pub(super) post_traffic: Traffic,
    pub(super) counters: Counters,
    pub(super) rejects: Rejects,
    pub(super) own_results: OwnResults,
    pub(super) bad_clocks: BadClocks,
    claims: Claims,
    pub(super) outages: Outages,
}

#[derive(Default)]
pub(super) struct KafkaCursors(pub(super) Cursors);

convert!(KafkaCursors as pb::KafkaCursors:
    |Self(all)| {
        let cursors = all.iter().map(|(&(ref topic, partition), &offset)| {
            pb::KafkaCursor { topic: topic.to_string(), partition, offset }
        });
        pb::KafkaCursors { cursors: cursors.collect() }
    },
    |all| {
        let entry = |it: pb::KafkaCursor| ((it.topic.into(), it.partition), it.offset);
        Self(all.cursors.into_iter().map(entry).collect())
    },
);

impl Intake {
    pub(crate) fn load(
        inlet: &Inlet,
        settings: &Settings,
        journal: &mut Journal,
    ) -> Result<Self, Error> {
        let (rejects, latest) = Rejects::load(journal.disk(), settings.journal)?;
        let brokers = (0..inlet.brokers.len()).map(|own| BrokerState::load(own, settings, journal));
        let brokers = brokers.collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            outages: Outages::new(settings.name.clone(), brokers.iter().map(|own| own.had_session)),
            claims: Claims::default(),
            brokers,
            declared: Vec::new(),
            is_admitted: false,
            expected: BTreeMap::new(),
            watermarks: Watermarks::new(
                inlet.clone(),
                settings.memory_bytes / 4,
                settings.journal.age,
            ),
            arrived: Batch::empty(Time::MAX),
            arrived_late: Batch::empty(Time::MAX),
            ends: BTreeMap::new(),
            cursors: journal.read_note(CURSORS_NOTE)?.pop().unwrap_or_default(),
            cursors_moved: false,
            turn_bytes: 0,
            last_arrival: Time::MIN,
            post_decoding: Decoding::load("births/http".into(), settings, journal)?,
            post_receipts: Receipts::load(journal, "receipts/requests".into(), REQUEST_RECEIPTS)?,
            post_traffic: Traffic::default(),
            counters: Counters::new(latest),
            rejects,
            own_results: OwnResults::default(),
            bad_clocks: BadClocks::default(),
        })
    }

    pub(crate) fn follow(
        &mut self,
        orders: &Orders,
        settings: &Settings,
        streams: &mut Streams,
        clock: &Clock,
    ) {
        self.stage(streams, clock);
        if self.is_admitted {
            self.record_what_was_missed(orders, &settings.name, streams, clock);
        }
        // A removed stream gets no more watermarks, so its waiting events are released now.
        let journal = &mut streams.journal;
        for old in &self.declared {
            if !orders.streams.iter().any(|new| new.stream.name == old.name) {
                let end = journal.end(&old.name);
                journal.advance(&old.name, end, clauses(old).distinct);
                self.watermarks.raise_floor(&old.name, end);
            }
        }
        self.declared = orders.streams.iter().map(|declared| declared.stream.clone()).collect();
        for stream in &self.declared {
            self.ends.entry(stream.name.clone()).or_insert_with(|| journal.end(&stream.name));
        }
        self.post_decoding.follow(self.declared.clone(), settings);
        self.own_results = OwnResults::new(&orders.streams);
        self.is_admitted = orders.admission.is_some();
        let admitted = orders.admission.as_ref().map_or(Time::MAX, |admission| admission.time);
        let expected = |new: &Declared| (new.stream.name.clone(), new.since.max(admitted));
        self.expected = orders.streams.iter().map(expected).collect();
        for (stream, &floor) in orders.admission.iter().flat_map(|admission| &admission.floors) {
            self.watermarks.raise_floor(stream, floor);
        }

        self.watermarks.taken = if self.is_admitted { &self.declared[..] } else { &[] }.into();
        for (state, broker) in self.brokers.iter_mut().zip(&self.watermarks.inlet.brokers) {
            state.follow(broker, &self.watermarks.taken, settings);
        }
    }

    /// Records gaps for the streams and fields that this node learnt of too late to decode.
    fn record_what_was_missed(
        &self,
        orders: &Orders,
        node: &Name,
        streams: &mut Streams,
        clock: &Clock,
    ) {
        let Streams { journal, gaps, .. } = streams;
        for Declared { stream, since, .. } in &orders.streams {
            if let Some(old) = self.declared.iter().find(|old| old.name == stream.name) {
                let end = self.ends.get(&stream.name).copied().unwrap_or(Time::MIN);
                for field in stream.fields.iter().filter(|field| !old.fields.contains(field)) {
                    gaps.add_field(journal, &stream.name, field, end);
                }
            } else if let Some(now) = self.watermarks.time_of_day(clock)
                && *since + ROLLOUT < now
            {
                gaps.add(journal, gap(node, &stream.name, *since..now));
            }
        }
    }

    /// Whether the brokers have confirmed the topics of the node's orders.
    pub(crate) fn is_subscribed(&self) -> bool {
        self.brokers.iter().all(|broker| broker.subscription == Subscription::Current)
    }

    /// Counts the outcome of decoding one message or request.
    pub(super) fn count(&mut self, outcome: &Outcome, source: &str, arrival: Time, clock: &Clock) {
        for reject in &outcome.rejects {
            self.counters.reject(reject, source, arrival);
            if let Some(event) = &reject.untimely {
                self.bad_clocks.add(
                    &reject.stream,
                    event,
                    Fate::Refused,
                    source,
                    arrival,
                    clock.steady(),
                );
            }
        }
        for (stream, event) in &outcome.restamped {
            self.counters.of(stream).restamped += 1;
            self.bad_clocks.add(stream, event, Fate::Restamped, source, arrival, clock.steady());
        }
        // A clock of events must see this message's events before the next message is judged.
        if self.watermarks.inlet.events_clock {
            self.collect();
        }
    }

    fn collect(&mut self) {
        for broker in 0..self.brokers.len() {
            let decoded = self.brokers[broker].decoding.decoder.take_events();
            decoded.into_iter().for_each(|events| self.keep(events, Some(broker)));
        }
        let posted = self.post_decoding.decoder.take_events();
        posted.into_iter().for_each(|events| self.keep(events, None));
    }

    pub(super) fn keep(&mut self, mut events: Events, broker: Option<usize>) {
        self.counters.of(&events.stream).accepted += events.len() as u64;
        self.counters.accepted += events.len() as u64;
        if events.ordinals.contains(&EventId::FIRST_LATE) {
            let (late, timely): (Vec<_>, Vec<_>) =
                (0..events.len()).partition(|&row| events.ordinals[row] == EventId::FIRST_LATE);
            self.counters.of(&events.stream).accepted_late += late.len() as u64;
            self.arrived_late.add(without_claims(events.select(late.into_iter())));
            events = events.select(timely.into_iter());
        }
        let Some(&newest) = events.times.iter().max() else { return };
        self.watermarks.handle_newest(&events.stream, newest, broker);
        let end = self.ends.entry(events.stream.clone()).or_insert(Time::MIN);
        *end = newest.next().max(*end);
        self.claims.add(events, &mut self.arrived);
    }

    /// Lets a clock that is in doubt go by the newest event, if that lies ahead of it.
    pub(crate) fn move_clock(&self, clock: &mut Clock) {
        // Arrival times prove nothing, although they may be a little ahead.
        let now = self.watermarks.time_of_day(clock);
        if now.is_some_and(|now| now + SPREAD < self.watermarks.newest) {
            clock.witness(self.watermarks.newest);
        }
    }

    /// Stages the events that have arrived, their receipts and cursors, and the needed watermarks.
    pub(crate) fn stage(&mut self, streams: &mut Streams, clock: &Clock) {
        self.collect();
        self.turn_bytes = 0;
        let fresh = Vec::from_iter(self.arrived.streams.iter().map(|events| events.stream.clone()));
        let journal = &mut streams.journal;
        self.arrived.streams.drain(..).for_each(|events| journal.append(events));
        for events in self.arrived_late.streams.drain(..) {
            let stream = self.declared.iter().find(|own| own.name == events.stream);
            let heard = stream.map_or(Time::MIN, |own| self.watermarks.heard(own, journal, clock));
            let mark = Mark { heard, withdraws: false, key_count: None, moved_from: None };
            streams.late.file(events, mark, journal);
        }
        for broker in &mut self.brokers {
            broker.receipts.stage(journal);
            broker.decoding.stage(journal);
        }
        self.post_decoding.stage(journal);
        if std::mem::take(&mut self.cursors_moved) {
            journal.put_note(CURSORS_NOTE, &self.cursors);
        }
        self.post_receipts.stage(journal);
        let known = (&self.watermarks, &self.claims, &self.expected);
        self.outages.stage(known, self.last_arrival, streams, clock);
        self.watermarks.advance(&fresh, streams, clock);
        self.watermarks.report_stalls(streams, clock);
    }

    pub(crate) fn poll_action(&mut self, streams: &Streams, clock: &Clock) -> Option<Action> {
        for (broker, state) in self.brokers.iter_mut().enumerate() {
            if state.subscription == Subscription::Stale {
                state.subscription = Subscription::Requested;
                return Some(Action::Subscribe { broker, topics: state.topics.clone() });
            }
        }
        self.watermarks.poll_marker(streams, clock).map(Action::PublishMarker)
    }

    pub(crate) fn next_deadline(&self, streams: &Streams, clock: &Clock) -> Option<Time> {
        self.watermarks.next_deadline(streams, clock)
    }
}
