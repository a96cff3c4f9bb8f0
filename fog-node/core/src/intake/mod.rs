//! Takes in events: decodes each, decides once whether it is late, and journals it.

mod brokered;
mod feed;
mod posted;
mod progress;
mod reader;
mod receipts;
mod report;
mod session;
mod strays;
mod tally;

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_formats::Cursors;
use fogcep_formats::Outcome;
use fogcep_model::columns::{Batch, Events};
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Declared, Gap, Orders};
use fogcep_store::Error;

use self::feed::{Feed, Subscription, Traffic};
use self::progress::{Progress, clauses, is_crowded};
use self::reader::Reader;
use self::receipts::Receipts;
use self::strays::Strays;
use self::tally::Tally;
use super::context::{Context, earliest};
use super::{Action, Inlet, Node, NotTaken};

/// How many of the latest `Idempotency-Key`s are remembered.
const REQUEST_RECEIPTS: usize = 10_000;
/// An origin that hears of a new stream later than this has missed some of it.
const ROLLOUT: Duration = Duration::from_seconds(10);
const CURSORS_NOTE: &str = "cursors";

pub(super) struct Intake {
    streams: Vec<Arc<Stream>>,
    /// For requests.
    reader: Reader,
    is_admitted: bool,
    progress: Progress,
    /// Decoded since the last commit, in order of arrival.
    arrived: Batch,
    /// For each stream, an instant after all its events.
    ends: BTreeMap<Name, Time>,
    /// One for each of its brokers.
    feeds: Vec<Feed>,
    cursors: Cursors,
    cursors_moved: bool,
    /// What the brokers' messages of this turn came to.
    turn_bytes: usize,
    last_arrival: Time,
    requests: Receipts,
    posts: Traffic,
    tally: Tally,
    strays: Strays,
    /// For each stream, since when the fleet has counted on this node for it.
    expected: BTreeMap<Name, Time>,
}

impl Node {
    /// Whether it takes in events, if perhaps not as fast as they come.
    pub fn is_ready(&self) -> bool {
        self.intake.as_ref().is_some_and(|intake| intake.time_if_ready(None, &self.cx).is_ok())
    }

    fn with_intake<T>(
        &mut self,
        take: impl FnOnce(&mut Intake, &mut Context) -> Result<T, NotTaken>,
    ) -> Result<T, NotTaken> {
        take(self.intake.as_mut().ok_or(NotTaken::NotReady("it has no inlet"))?, &mut self.cx)
    }
}

impl Intake {
    /// `orders` are those that the node had when it stopped.
    pub(super) fn load(inlet: Inlet, orders: &Orders, cx: &mut Context) -> Result<Self, Error> {
        let feeds = (0..inlet.brokers.len()).map(|number| Feed::load(number, cx));
        let feeds = feeds.collect::<Result<_, _>>()?;
        let mut intake = Self {
            streams: Vec::new(),
            reader: Reader::load("births/http".into(), cx)?,
            is_admitted: false,
            progress: Progress::new(inlet),
            arrived: Batch::empty(Time::MAX),
            ends: BTreeMap::new(),
            feeds,
            cursors: cx.journal.note(CURSORS_NOTE)?.pop().unwrap_or_default(),
            cursors_moved: false,
            turn_bytes: 0,
            last_arrival: Time::MIN,
            requests: Receipts::load(
                &mut cx.journal,
                "receipts/requests".into(),
                REQUEST_RECEIPTS,
            )?,
            posts: Traffic::default(),
            tally: Tally::default(),
            strays: Strays::default(),
            expected: BTreeMap::new(),
        };
        intake.follow(orders, cx);
        Ok(intake)
    }

    pub(super) fn follow(&mut self, orders: &Orders, cx: &mut Context) {
        self.stage(cx);
        if self.is_admitted {
            self.record_what_was_missed(orders, cx);
        }
        // No more events will come to release those of a stream that is gone.
        for old in &self.streams {
            if !orders.streams.iter().any(|new| new.stream.name == old.name) {
                let end = cx.journal.end(&old.name);
                cx.journal.advance(&old.name, end, clauses(old).distinct);
                self.progress.raise_floor(&old.name, end);
            }
        }
        self.streams = orders.streams.iter().map(|declared| declared.stream.clone()).collect();
        for stream in &self.streams {
            self.ends.entry(stream.name.clone()).or_insert_with(|| cx.journal.end(&stream.name));
        }
        self.reader.follow(self.streams.clone(), cx);
        self.is_admitted = orders.admission.is_some();
        let admitted = orders.admission.as_ref().map_or(Time::MAX, |admission| admission.time);
        let expected = |new: &Declared| (new.stream.name.clone(), new.since.max(admitted));
        self.expected = orders.streams.iter().map(expected).collect();
        for (stream, &floor) in orders.admission.iter().flat_map(|admission| &admission.floors) {
            self.progress.raise_floor(stream, floor);
        }

        let taken = if self.is_admitted { &self.streams[..] } else { &[] };
        for (feed, broker) in self.feeds.iter_mut().zip(&self.progress.inlet.brokers) {
            feed.follow(broker, taken, cx);
        }
    }

    /// A stream or a field that is new here was not decoded until now, whatever the fleet's rules.
    fn record_what_was_missed(&self, orders: &Orders, cx: &mut Context) {
        for declared in &orders.streams {
            let (name, new) = (&declared.stream.name, &declared.stream.fields);
            if let Some(old) = self.streams.iter().find(|old| old.name == *name) {
                let end = self.ends.get(name).copied().unwrap_or(Time::MIN);
                for field in new.iter().filter(|field| !old.fields.contains(field)) {
                    cx.holes.add_field(&mut cx.journal, name, field, end);
                }
            } else if let Some(until) =
                cx.clock.time().filter(|&now| declared.since + ROLLOUT < now)
                && !self.progress.inlet.events_clock
            {
                let gap = Gap {
                    node: cx.settings.name.clone(),
                    stream: name.clone(),
                    from: declared.since,
                    until,
                    lacks: None,
                };
                cx.holes.add(&mut cx.journal, name, gap);
            }
        }
    }

    /// The streams that it takes in now.
    fn taken(&self) -> impl Iterator<Item = &Stream> + Clone {
        taken(&self.streams, self.is_admitted)
    }

    /// Those of them that come through that broker.
    fn carried_by(&self, broker: usize) -> impl Iterator<Item = &Stream> {
        self.taken().filter(move |stream| self.progress.inlet.brokers[broker].carries(stream))
    }

    /// Whether its brokers have confirmed the topics of its orders.
    pub(super) fn is_subscribed(&self) -> bool {
        self.feeds.iter().all(|feed| feed.subscription == Subscription::Current)
    }

    /// The time to give an event that arrives now, from that broker or from none, if it can take
    /// one in.
    fn arrival(&self, broker: Option<usize>, cx: &Context) -> Result<Time, NotTaken> {
        // An MQTT broker that runs out of room tells nobody, whereas the ring's loss is a known gap.
        let can_wait = broker.is_none_or(|own| self.progress.inlet.brokers[own].is_kafka());
        if can_wait && cx.backlog.is_too_long() {
            return Err(NotTaken::NotReady("events come faster than the fleet reads them"));
        }
        self.time_if_ready(broker, cx)
    }

    fn time_if_ready(&self, broker: Option<usize>, cx: &Context) -> Result<Time, NotTaken> {
        let is_full = is_crowded(cx)
            && !self.taken().any(|stream| self.progress.makes_room(stream, broker, cx));
        match cx.clock.time() {
            _ if !self.is_admitted => {
                Err(NotTaken::NotReady("the coordinator has not admitted it"))
            }
            _ if is_full => {
                Err(NotTaken::NotReady("events that wait for their LATE fill its memory"))
            }
            _ if self.progress.inlet.events_clock && self.progress.newest.is_finite() => {
                Ok(self.progress.newest)
            }
            time => time.ok_or(NotTaken::NotReady("it does not trust its clock")),
        }
    }

    fn count(&mut self, outcome: &Outcome, place: &str, arrival: Time, cx: &Context) {
        for reject in &outcome.rejects {
            self.tally.reject(reject, place, arrival);
            if let Some(event) = &reject.untimely {
                self.strays.add(&reject.stream, event, place, arrival, cx.clock.steady());
            }
        }
        // Only a clock of events must see each message's before the next is judged.
        if self.progress.inlet.events_clock {
            self.collect();
        }
    }

    fn collect(&mut self) {
        for broker in 0..self.feeds.len() {
            let decoded = self.feeds[broker].reader.decoder.take_events();
            decoded.into_iter().for_each(|events| self.keep(events, Some(broker)));
        }
        self.reader.decoder.take_events().into_iter().for_each(|events| self.keep(events, None));
    }

    fn keep(&mut self, events: Events, broker: Option<usize>) {
        let Some(&newest) = events.times.iter().max() else { return };
        self.progress.handle_newest(&events.stream, newest, broker);
        let end = self.ends.entry(events.stream.clone()).or_insert(Time::MIN);
        *end = newest.next().max(*end);
        self.tally.accept(&events.stream, events.len());
        self.arrived.add(events);
    }

    /// Stages what has arrived, its receipts and cursors, and the progress that is needed.
    pub(super) fn stage(&mut self, cx: &mut Context) {
        self.collect();
        self.turn_bytes = 0;
        let fresh: Vec<Name> =
            self.arrived.streams.iter().map(|events| events.stream.clone()).collect();
        self.arrived.streams.drain(..).for_each(|events| cx.journal.append(events));
        for feed in &mut self.feeds {
            feed.receipts.stage(&mut cx.journal);
            feed.reader.stage(&mut cx.journal);
        }
        self.reader.stage(&mut cx.journal);
        if std::mem::take(&mut self.cursors_moved) {
            cx.journal.set_note(CURSORS_NOTE, &self.cursors);
        }
        self.requests.stage(&mut cx.journal);
        self.progress.advance(taken(&self.streams, self.is_admitted), &fresh, cx);
    }

    pub(super) fn poll_action(&mut self, cx: &Context) -> Option<Action> {
        for (broker, feed) in self.feeds.iter_mut().enumerate() {
            if feed.subscription == Subscription::Stale {
                feed.subscription = Subscription::Requested;
                return Some(Action::Subscribe { broker, topics: feed.topics.clone() });
            }
        }
        self.progress
            .poll_marker(taken(&self.streams, self.is_admitted), cx)
            .map(Action::PublishMarker)
    }

    pub(super) fn next_deadline(&self, cx: &Context) -> Option<Time> {
        let needs = self.taken().map(|stream| self.progress.deadline(stream, cx));
        earliest(needs.chain([self.progress.routine_marker_due(self.taken(), cx)]))
    }
}

fn taken(streams: &[Arc<Stream>], is_admitted: bool) -> impl Iterator<Item = &Stream> + Clone {
    streams.iter().filter(move |_| is_admitted).map(|stream| &**stream)
}
