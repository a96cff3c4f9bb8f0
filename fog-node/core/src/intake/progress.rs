//! Decides how far each stream that a node takes in has come.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fogcep_model::rules::{Intake, Stream};
use fogcep_model::{Duration, Name, Time};

use crate::Inlet;
use crate::clock::TOLERANCE;
use crate::context::{Context, earliest};

/// Progress costs a sync, so on its own it moves no more often than this.
const MIN_INTERVAL: Duration = Duration::from_millis(5);
/// A marker that has not come back in this time is followed by another.
const MARKER_TIMEOUT: Duration = Duration::from_seconds(5);

/// A stream's progress is its clock less its `LATE`. Behind brokers the clock is the last marker
/// that came back from them all, so that a dead link or an undrained backlog is never taken for
/// silence.
pub(super) struct Progress {
    pub(super) inlet: Inlet,
    floors: BTreeMap<Name, Time>,
    /// The greatest event time taken in since the node started.
    pub(super) newest: Time,
    /// For each broker.
    pub(super) heard: Vec<Heard>,
    /// The last marker published, and the steady time of that.
    published: (Time, Time),
    last_advance: Time,
}

/// How far one broker has been read.
#[derive(Clone)]
pub(super) struct Heard {
    pub(super) marker: Time,
    /// The greatest event time of each stream.
    newest: BTreeMap<Name, Time>,
}

impl Heard {
    /// How far it has come if its backlog is in order.
    fn reach(&self) -> Time {
        self.newest.values().copied().fold(self.marker, Time::max)
    }

    /// How far it has come if just that stream's part of its backlog is.
    fn reach_of(&self, stream: &str) -> Time {
        self.newest.get(stream).map_or(self.marker, |&newest| newest.max(self.marker))
    }
}

pub(super) fn clauses(stream: &Stream) -> &Intake {
    stream.intake().expect("orders hold only streams that take input")
}

impl Progress {
    pub(super) fn new(inlet: Inlet) -> Self {
        let never = Time::MIN;
        Self {
            heard: vec![Heard { marker: never, newest: BTreeMap::new() }; inlet.brokers.len()],
            inlet,
            floors: BTreeMap::new(),
            newest: never,
            published: (never, never),
            last_advance: never,
        }
    }

    pub(super) fn handle_newest(&mut self, stream: &Name, time: Time, broker: Option<usize>) {
        self.newest = self.newest.max(time);
        if let Some(heard) = broker.map(|broker| &mut self.heard[broker]) {
            let newest = heard.newest.entry(stream.clone()).or_insert(time);
            *newest = time.max(*newest);
        }
    }

    /// The brokers that the stream comes through.
    fn carriers(&self, stream: &Stream) -> impl Iterator<Item = &Heard> {
        let all = self.inlet.brokers.iter().zip(&self.heard);
        all.filter(|(broker, _)| broker.carries(stream)).map(|(_, heard)| heard)
    }

    /// The last marker that has come back through all of them, if the stream waits for markers.
    fn marker(&self, stream: &Stream) -> Option<Time> {
        self.carriers(stream).map(|heard| heard.marker).min().filter(|_| !self.inlet.events_clock)
    }

    fn has_several_carriers(&self, stream: &Stream) -> bool {
        self.carriers(stream).nth(1).is_some()
    }

    /// Events before this are late.
    pub(super) fn bound(&self, stream: &Stream, cx: &Context) -> Time {
        let time = cx.time().unwrap_or(Time::MIN);
        let late = clauses(stream).late;
        let by_clock = if cx.input_ended {
            Time::MAX
        } else if self.inlet.events_clock {
            // Only events move this clock, so room must be made before any more can come.
            if is_crowded(cx) { self.newest } else { self.newest - late }
        } else if is_crowded(cx)
            && let Some(bound) = self.crowded_bound(stream, cx)
        {
            bound.min(time - late)
        } else {
            self.marker(stream).map_or(time, |marker| time.min(marker)) - late
        };
        let floor = self.floors.get(&stream.name).copied().unwrap_or(Time::MIN);
        by_clock.max(floor).max(cx.journal.watermark(&stream.name))
    }

    /// Markers are stuck behind what does not fit, so each broker's backlog is taken to be in order.
    fn crowded_bound(&self, stream: &Stream, cx: &Context) -> Option<Time> {
        let late = clauses(stream).late;
        if self.has_several_carriers(stream) {
            // One of them may never bring an event of this stream.
            return self.carriers(stream).map(|heard| heard.reach() - late).min();
        }
        let reach = self.carriers(stream).next()?.reach_of(&stream.name);
        let first = cx.journal.first_waiting(&stream.name).map_or(Time::MIN, Time::next);
        Some(first.max(reach - late))
    }

    /// Whether a crowded node can release events of the stream if it reads on from that broker.
    pub(super) fn makes_room(&self, stream: &Stream, broker: Option<usize>, cx: &Context) -> bool {
        let Some(first) = cx.journal.first_waiting(&stream.name) else {
            return self.inlet.events_clock;
        };
        match broker {
            _ if self.inlet.events_clock => true,
            // Those that are ahead wait, so that the one that holds the stream back can catch up.
            Some(broker) if self.has_several_carriers(stream) => {
                let due = first + clauses(stream).late;
                self.inlet.brokers[broker].carries(stream)
                    && self.heard[broker].reach() <= due
                    && cx.time() > Some(due)
            }
            _ => first < self.bound(stream, cx),
        }
    }

    /// Nothing earlier is taken from now on, although the journal may not have committed that yet.
    pub(super) fn raise_floor(&mut self, stream: &Name, time: Time) {
        let floor = self.floors.entry(stream.clone()).or_insert(time);
        *floor = time.max(*floor);
    }

    /// The times that an event may have now.
    pub(super) fn timely(&self, stream: &Stream, cx: &Context) -> RangeInclusive<Time> {
        let latest = cx
            .time()
            .filter(|_| !self.inlet.events_clock)
            .map_or(Time::MAX, |time| time + TOLERANCE);
        self.bound(stream, cx)..=latest
    }

    /// The nearest position that would release an event or answer a reader.
    fn need(stream: &Stream, cx: &Context) -> Option<Time> {
        let wanted = cx
            .wanted
            .of(&stream.name)
            .filter(|&wanted| wanted > cx.journal.watermark(&stream.name));
        earliest([cx.journal.first_waiting(&stream.name).map(Time::next), wanted])
    }

    /// Stages progress where it is needed. `fresh` are the streams with events in this commit.
    pub(super) fn advance<'a>(
        &mut self,
        streams: impl Iterator<Item = &'a Stream>,
        fresh: &[Name],
        cx: &mut Context,
    ) {
        let now = cx.clock.steady();
        if !cx.journal.has_staged() && now < self.last_advance + MIN_INTERVAL {
            return;
        }
        for stream in streams {
            let bound = self.bound(stream, cx);
            // A clock of events is lost in a crash unless every stream's progress records it.
            let rides_along =
                fresh.contains(&stream.name) || self.inlet.events_clock && !fresh.is_empty();
            if rides_along || Self::need(stream, cx).is_some_and(|need| need <= bound) {
                cx.journal.advance(&stream.name, bound, clauses(stream).distinct);
                self.raise_floor(&stream.name, bound);
                self.last_advance = now;
            }
        }
    }

    /// The steady time at which the stream's need can be met, or a marker for it be published.
    pub(super) fn deadline(&self, stream: &Stream, cx: &Context) -> Option<Time> {
        let need = Self::need(stream, cx)?;
        let by_clock = cx.clock.deadline(need + clauses(stream).late);
        if need <= self.bound(stream, cx) {
            Some(self.last_advance + MIN_INTERVAL)
        } else if self.marker(stream).is_none()
            || is_crowded(cx) && by_clock > Some(cx.clock.steady())
        {
            by_clock.filter(|_| !self.inlet.events_clock)
        } else {
            self.marker_due(stream, cx)
        }
    }

    fn marker_due(&self, stream: &Stream, cx: &Context) -> Option<Time> {
        let (heard, (marker, published_at)) = (self.marker(stream)?, self.published);
        let need = Self::need(stream, cx).filter(|&need| need > self.bound(stream, cx))?;
        let pause = if marker > heard { MARKER_TIMEOUT } else { MIN_INTERVAL };
        Some(cx.clock.deadline(need + clauses(stream).late)?.max(published_at + pause))
    }

    /// When a marker is published although nothing needs one.
    pub(super) fn routine_marker_due<'a>(
        &self,
        streams: impl Iterator<Item = &'a Stream>,
        cx: &Context,
    ) -> Option<Time> {
        let interval = self.inlet.marker_interval.filter(|_| cx.clock.time().is_some())?;
        let heard = streams.filter_map(|stream| self.marker(stream)).min()?;
        let pause = if self.published.0 > heard { interval.max(MARKER_TIMEOUT) } else { interval };
        Some(self.published.1 + pause)
    }

    /// The marker to publish now, if any.
    pub(super) fn poll_marker<'a>(
        &mut self,
        streams: impl Iterator<Item = &'a Stream> + Clone,
        cx: &Context,
    ) -> Option<Time> {
        let needed = streams.clone().map(|stream| self.marker_due(stream, cx));
        let due = earliest(needed.chain([self.routine_marker_due(streams, cx)]))?;
        let marker = cx.clock.time().filter(|_| due <= cx.clock.steady())?;
        self.published = (marker, cx.clock.steady());
        Some(marker)
    }

    /// Whether markers have stopped coming back from that broker.
    pub(super) fn is_deaf_to(&self, broker: usize, cx: &Context) -> bool {
        let heard = self.heard[broker].marker;
        self.published.0 > heard && cx.clock.time().is_some_and(|now| heard + MARKER_TIMEOUT < now)
    }
}

/// Whether the events that wait for progress take all the memory that they may.
pub(super) fn is_crowded(cx: &Context) -> bool {
    cx.journal.waiting_bytes() > cx.settings.memory_bytes / 4
}
