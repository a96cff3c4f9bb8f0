//! Generates the watermarks of the streams that a node takes in.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_formats::Timely;
use fogcep_model::rules::{Intake, Stream};
use fogcep_model::{Duration, Name, Time};
use fogcep_store::Journal;

use crate::clock::{Clock, earliest};
use crate::settings::Inlet;
use crate::streams::Streams;

/// Each watermark costs a sync, so without events it advances no more often than this.
const MIN_INTERVAL: Duration = Duration::from_millis(5);
/// A marker that has not come back in this time is followed by another.
pub(super) const MARKER_TIMEOUT: Duration = Duration::from_seconds(5);
/// A device that has lost its clock starts again in 1970 or 2000. This is the beginning of 2005.
const EARLIEST_TRUE_TIME: Time = Time::from_seconds(1_104_537_600);

/// A stream's watermark is its clock less its `LATE`. For a stream that comes through brokers, the
/// clock is the last marker that has come back through all of them. A dead connection or an unread
/// backlog is therefore never mistaken for silence.
pub(super) struct Watermarks {
    pub(super) inlet: Inlet,
    /// The streams that the node takes in now. There are none until it is admitted.
    pub(super) taken: Arc<[Arc<Stream>]>,
    /// The events that wait for their watermark may take this much memory.
    room_bytes: usize,
    /// How late an event may be, unless its stream says `CORRECT FOR`.
    retention: Option<Duration>,
    floors: BTreeMap<Name, Time>,
    /// The greatest event time taken in since the node started.
    pub(super) newest: Time,
    /// How far each broker has been read.
    pub(super) read: Vec<ReadPoint>,
    /// The last marker that was published, and the steady time at which it was.
    published: (Time, Time),
    last_advance: Time,
    /// Each stream's watermark, and the steady time since which that has waited for a marker.
    waits: BTreeMap<Name, (Time, Time)>,
}

/// The progress of reading one broker.
#[derive(Clone)]
pub(super) struct ReadPoint {
    pub(super) marker: Time,
    /// The greatest event time of each stream.
    newest: BTreeMap<Name, Time>,
}

impl ReadPoint {
    /// How far the broker has been read, assuming that its backlog is in order.
    fn reach(&self) -> Time {
        self.newest.values().copied().fold(self.marker, Time::max)
    }

    /// The same, assuming only that this stream's part of the backlog is in order.
    fn reach_of(&self, stream: &str) -> Time {
        self.newest.get(stream).map_or(self.marker, |&newest| newest.max(self.marker))
    }
}

pub(super) fn clauses(stream: &Stream) -> &Intake {
    stream.intake().expect("orders hold only streams that take input")
}

impl Watermarks {
    pub(super) fn new(inlet: Inlet, room_bytes: usize, retention: Option<Duration>) -> Self {
        let never = Time::MIN;
        Self {
            read: vec![ReadPoint { marker: never, newest: BTreeMap::new() }; inlet.brokers.len()],
            inlet,
            taken: Arc::default(),
            room_bytes,
            retention,
            floors: BTreeMap::new(),
            newest: never,
            published: (never, never),
            last_advance: never,
            waits: BTreeMap::new(),
        }
    }

    pub(super) fn handle_newest(&mut self, stream: &Name, time: Time, broker: Option<usize>) {
        self.newest = self.newest.max(time);
        if let Some(read) = broker.map(|broker| &mut self.read[broker]) {
            let newest = read.newest.entry(stream.clone()).or_insert(time);
            *newest = time.max(*newest);
        }
    }

    /// Whether the events that wait for their watermark have used up their share of memory.
    pub(super) fn is_full(&self, journal: &Journal) -> bool {
        journal.usage().waiting_bytes > self.room_bytes
    }

    /// The time of day, as far as it can be reckoned, unless the node goes by the times of its events.
    pub(super) fn time_of_day(&self, clock: &Clock) -> Option<Time> {
        clock.reckoned().filter(|_| !self.inlet.events_clock)
    }

    /// The streams that the node takes in through one broker.
    pub(super) fn carried_by(&self, broker: usize) -> impl Iterator<Item = &Arc<Stream>> {
        self.taken.iter().filter(move |stream| self.inlet.brokers[broker].carries(stream))
    }

    /// The brokers that the stream comes through.
    fn carriers(&self, stream: &Stream) -> impl Iterator<Item = &ReadPoint> {
        let all = self.inlet.brokers.iter().zip(&self.read);
        all.filter(|(broker, _)| broker.carries(stream)).map(|(_, read)| read)
    }

    /// The last marker that has come back through all its brokers, if the stream waits for markers.
    fn marker(&self, stream: &Stream) -> Option<Time> {
        self.carriers(stream).map(|read| read.marker).min().filter(|_| !self.inlet.events_clock)
    }

    fn has_several_carriers(&self, stream: &Stream) -> bool {
        self.carriers(stream).nth(1).is_some()
    }

    /// The stream's watermark now. An earlier event is late.
    pub(super) fn current(&self, stream: &Stream, journal: &Journal, clock: &Clock) -> Time {
        let time = clock.reckoned().unwrap_or(Time::MIN);
        let late = clauses(stream).late;
        let by_clock = if self.inlet.events_clock {
            // Only events move this clock, so room must be made before any more can come.
            if self.is_full(journal) { self.newest } else { self.newest - late }
        } else if self.is_full(journal)
            && let Some(watermark) = self.when_full(stream, journal)
        {
            watermark.min(time - late)
        } else {
            self.marker(stream).map_or(time, |marker| time.min(marker)) - late
        };
        let floor = self.floors.get(&stream.name).copied().unwrap_or(Time::MIN);
        let stored = floor.max(journal.watermark(&stream.name));
        // After the clock went back, events arrive at the watermark. They need not wait for the clock.
        let is_held = time < stored
            && !self.inlet.events_clock
            && journal.first_waiting(&stream.name) == Some(stored);
        by_clock.max(clock.bounds().watermark).max(if is_held { stored.next() } else { stored })
    }

    /// Once memory is full, markers are stuck behind the events that do not fit. Each broker's
    /// backlog is then assumed to be in order.
    fn when_full(&self, stream: &Stream, journal: &Journal) -> Option<Time> {
        let late = clauses(stream).late;
        if self.has_several_carriers(stream) {
            // One of the brokers may never bring an event of this stream.
            return self.carriers(stream).map(|read| read.reach() - late).min();
        }
        let reach = self.carriers(stream).next()?.reach_of(&stream.name);
        let first = journal.first_waiting(&stream.name).map_or(Time::MIN, Time::next);
        Some(first.max(reach - late))
    }

    /// Whether a full node could release events of the stream by reading on from `broker`.
    pub(super) fn makes_room(
        &self,
        stream: &Stream,
        broker: Option<usize>,
        journal: &Journal,
        clock: &Clock,
    ) -> bool {
        let Some(first) = journal.first_waiting(&stream.name) else {
            return self.inlet.events_clock;
        };
        match broker {
            _ if self.inlet.events_clock => true,
            // The brokers that are ahead wait, so that the slowest one can catch up.
            Some(broker) if self.has_several_carriers(stream) => {
                let due = first + clauses(stream).late;
                self.inlet.brokers[broker].carries(stream)
                    && self.read[broker].reach() <= due
                    && clock.reckoned() > Some(due)
            }
            _ => first < self.current(stream, journal, clock),
        }
    }

    /// Makes events before `time` late from now on, even if the journal has not committed that yet.
    pub(super) fn raise_floor(&mut self, stream: &Name, time: Time) {
        let floor = self.floors.entry(stream.clone()).or_insert(time);
        *floor = time.max(*floor);
    }

    /// The times that an event may have now.
    pub(super) fn timely(&self, stream: &Stream, journal: &Journal, clock: &Clock) -> Timely {
        let (watermark, now) = (self.current(stream, journal, clock), self.time_of_day(clock));
        let limit = clauses(stream).correct_for.or(self.retention);
        let oldest =
            limit.map_or(Time::MIN, |limit| now.unwrap_or(self.newest).max(watermark) - limit);
        let earliest = if now > Some(EARLIEST_TRUE_TIME) { EARLIEST_TRUE_TIME } else { Time::MIN };
        let plausible = earliest..=now.and(clock.latest_plausible()).unwrap_or(Time::MAX);
        Timely { watermark, oldest: oldest.min(watermark), plausible }
    }

    /// The watermark that the stream would have now if no broker held it back.
    pub(super) fn heard(&self, stream: &Stream, journal: &Journal, clock: &Clock) -> Time {
        let by_clock = self.time_of_day(clock).map_or(Time::MIN, |now| now - clauses(stream).late);
        self.current(stream, journal, clock).max(by_clock)
    }

    /// The nearest watermark that would release an event or satisfy a reader.
    fn need(stream: &Stream, Streams { journal, demand, .. }: &Streams) -> Option<Time> {
        let wanted =
            demand.of(&stream.name).filter(|&wanted| wanted > journal.watermark(&stream.name));
        earliest([journal.first_waiting(&stream.name).map(Time::next), wanted])
    }

    /// Stages the watermarks that are needed. `fresh` names the streams with events in this commit.
    pub(super) fn advance(&mut self, fresh: &[Name], streams: &mut Streams, clock: &Clock) {
        let now = clock.steady();
        if !streams.journal.has_staged() && now < self.last_advance + MIN_INTERVAL {
            return;
        }
        for stream in self.taken.clone().iter() {
            let watermark = self.current(stream, &streams.journal, clock);
            // A clock of events would be lost in a crash unless every stream's watermark recorded
            // it.
            let rides_along =
                fresh.contains(&stream.name) || self.inlet.events_clock && !fresh.is_empty();
            if rides_along || Self::need(stream, streams).is_some_and(|need| need <= watermark) {
                streams.journal.advance(&stream.name, watermark, clauses(stream).distinct);
                self.raise_floor(&stream.name, watermark);
                self.last_advance = now;
            }
        }
    }

    /// Tells the readers of each stream whether it stands still for want of a marker. They then count
    /// the node as absent, or one dead broker would hold up every other node's results.
    pub(super) fn report_stalls(&mut self, streams: &mut Streams, clock: &Clock) {
        for stream in self.taken.clone().iter() {
            let read = self.marker(stream).unwrap_or(Time::MAX);
            let fresh = (self.current(stream, &streams.journal, clock), clock.steady());
            let wait = self.waits.entry(stream.name.clone()).or_insert(fresh);
            // A recording that has ended needs no more markers, so a lost one is never repeated.
            if read >= self.published.0 || wait.0 < fresh.0 || fresh.0 == Time::MAX {
                *wait = fresh;
            }
            let is_stalled = wait.1 + MARKER_TIMEOUT <= clock.steady();
            streams.outputs.set_stalled(stream.name.clone(), is_stalled);
        }
    }

    pub(super) fn next_deadline(&self, streams: &Streams, clock: &Clock) -> Option<Time> {
        let needs = self.taken.iter().map(|stream| self.deadline(stream, streams, clock));
        earliest(needs.chain([self.routine_marker_due(clock)]))
    }

    /// The steady time at which the needed watermark, or a marker for it, is due.
    fn deadline(&self, stream: &Stream, streams: &Streams, clock: &Clock) -> Option<Time> {
        let need = Self::need(stream, streams)?;
        let by_clock = clock.deadline(need + clauses(stream).late);
        if need <= self.current(stream, &streams.journal, clock) {
            Some(self.last_advance + MIN_INTERVAL)
        } else if self.marker(stream).is_none()
            || self.is_full(&streams.journal) && by_clock > Some(clock.steady())
        {
            by_clock.filter(|_| !self.inlet.events_clock)
        } else {
            self.marker_due(stream, streams, clock)
        }
    }

    fn marker_due(&self, stream: &Stream, streams: &Streams, clock: &Clock) -> Option<Time> {
        let (read, (marker, published_at)) = (self.marker(stream)?, self.published);
        let need = Self::need(stream, streams)
            .filter(|&need| need > self.current(stream, &streams.journal, clock))?;
        let pause = if marker > read { MARKER_TIMEOUT } else { MIN_INTERVAL };
        Some(clock.deadline(need + clauses(stream).late)?.max(published_at + pause))
    }

    /// When the next marker is published even if no watermark needs one.
    fn routine_marker_due(&self, clock: &Clock) -> Option<Time> {
        let interval = self.inlet.marker_interval.filter(|_| clock.reckoned().is_some())?;
        let read = self.taken.iter().filter_map(|stream| self.marker(stream)).min()?;
        let pause = if self.published.0 > read { interval.max(MARKER_TIMEOUT) } else { interval };
        Some(self.published.1 + pause)
    }

    /// The marker to publish now, if any.
    pub(super) fn poll_marker(&mut self, streams: &Streams, clock: &Clock) -> Option<Time> {
        let needed = self.taken.iter().map(|stream| self.marker_due(stream, streams, clock));
        let due = earliest(needed.chain([self.routine_marker_due(clock)]))?;
        let marker = clock.reckoned().filter(|_| due <= clock.steady())?;
        self.published = (marker, clock.steady());
        Some(marker)
    }

    /// Whether markers have stopped coming back from the broker.
    pub(super) fn misses_markers_from(&self, broker: usize, clock: &Clock) -> bool {
        let read = self.read[broker].marker;
        self.published.0 > read && clock.reckoned().is_some_and(|now| read + MARKER_TIMEOUT < now)
    }
}
