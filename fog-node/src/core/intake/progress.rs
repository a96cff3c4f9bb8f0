//! Decides how far each stream that a node takes in has come.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fogcep_language::rules::{Intake, Stream};
use fogcep_language::{Duration, Name, Time};

use crate::core::Inlet;
use crate::core::clock::TOLERANCE;
use crate::core::context::{Context, earliest};

/// Progress costs a sync, so on its own it moves no more often than this.
const MIN_INTERVAL: Duration = Duration::from_millis(5);
/// A marker that has not come back in this time is followed by another.
const MARKER_TIMEOUT: Duration = Duration::from_seconds(5);

/// A stream's progress is its clock less its `LATE`. Behind a broker the clock is the last marker
/// that came back, so that a dead link or an undrained backlog is never taken for silence.
pub(super) struct Progress {
    pub(super) inlet: Inlet,
    floors: BTreeMap<Name, Time>,
    /// The greatest event time taken in since the node started.
    pub(super) newest: Time,
    pub(super) marker: Time,
    /// The last marker published, and the steady time of that.
    published: (Time, Time),
    last_advance: Time,
}

pub(super) fn clauses(stream: &Stream) -> &Intake {
    stream.intake().expect("orders hold only streams that take input")
}

impl Progress {
    pub(super) fn new(inlet: Inlet) -> Self {
        let never = Time::MIN;
        Self {
            inlet,
            floors: BTreeMap::new(),
            newest: never,
            marker: never,
            published: (never, never),
            last_advance: never,
        }
    }

    pub(super) fn is_brokered(&self, stream: &Stream) -> bool {
        let has_topics = !clauses(stream).topics.is_empty();
        self.inlet.broker.as_ref().is_some_and(|broker| broker.carries_all_streams || has_topics)
    }

    pub(super) fn waits_for_markers(&self, stream: &Stream) -> bool {
        self.is_brokered(stream) && !self.inlet.events_clock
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
        } else if !self.is_brokered(stream) {
            time - late
        } else if is_crowded(cx) {
            // Markers are stuck behind what does not fit, so the backlog is taken to be in order.
            let first = cx.journal.first_waiting(&stream.name).map_or(Time::MIN, Time::next);
            (time - late).min(first.max(self.marker.max(self.newest) - late))
        } else {
            time.min(self.marker) - late
        };
        let floor = self.floors.get(&stream.name).copied().unwrap_or(Time::MIN);
        by_clock.max(floor).max(cx.journal.progress(&stream.name))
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
        let wanted =
            cx.wanted.of(&stream.name).filter(|&wanted| wanted > cx.journal.progress(&stream.name));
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
        if need <= self.bound(stream, cx) {
            Some(self.last_advance + MIN_INTERVAL)
        } else if self.waits_for_markers(stream) && !is_crowded(cx) {
            self.marker_due(stream, cx)
        } else {
            cx.clock.deadline(need + clauses(stream).late).filter(|_| !self.inlet.events_clock)
        }
    }

    fn marker_due(&self, stream: &Stream, cx: &Context) -> Option<Time> {
        let need = Self::need(stream, cx)
            .filter(|&need| self.waits_for_markers(stream) && need > self.bound(stream, cx))?;
        let (marker, published_at) = self.published;
        let pause = if marker > self.marker { MARKER_TIMEOUT } else { MIN_INTERVAL };
        Some(cx.clock.deadline(need + clauses(stream).late)?.max(published_at + pause))
    }

    /// When a marker is published although nothing needs one.
    pub(super) fn routine_marker_due<'a>(
        &self,
        mut streams: impl Iterator<Item = &'a Stream>,
        cx: &Context,
    ) -> Option<Time> {
        let interval = self.inlet.broker.as_ref()?.marker_interval?;
        let is_used =
            cx.clock.time().is_some() && streams.any(|stream| self.waits_for_markers(stream));
        let pause =
            if self.published.0 > self.marker { interval.max(MARKER_TIMEOUT) } else { interval };
        is_used.then_some(self.published.1 + pause)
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

    /// Whether markers have stopped coming back.
    pub(super) fn is_deaf(&self, cx: &Context) -> bool {
        let is_overdue = |time| self.marker + MARKER_TIMEOUT < time;
        self.published.0 > self.marker && cx.clock.time().is_some_and(is_overdue)
    }
}

/// Whether the events that wait for progress take all the memory that they may.
pub(super) fn is_crowded(cx: &Context) -> bool {
    cx.journal.waiting_bytes() > cx.settings.memory_bytes / 4
}
