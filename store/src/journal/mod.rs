//! A node's durable truth: streams of events, and notes.

mod entry;
mod frame;
mod log;
mod segments;
mod tail;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use fogcep_model::columns::Events;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{DiskId, versioned};
use fogcep_proto::Stored;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::entry::Entry;
use self::log::{Log, Place};
use self::segments::Segments;
use self::tail::Tail;
use crate::{Disk, Error};

/// A read gives about this many events; more only to finish an instant.
const READ_ROWS: usize = 4096;
/// Or this much of large ones, since reading and sending them takes several copies.
const READ_BYTES: usize = 256 << 10;

/// How much a journal keeps.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The oldest segments go when the folder's files pass this size.
    pub size_bytes: u64,
    /// Events go this long after they were released, or up to an eighth later.
    pub age: Option<Duration>,
    /// Released events go to a segment when they take this much memory. Half as much of notes is
    /// not worth holding back for the sake of one sync.
    pub tail_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            size_bytes: 1 << 30,
            age: Some(Duration::from_seconds(7 * 86_400)),
            tail_bytes: 2 << 20,
        }
    }
}

impl Limits {
    fn admit(self, size_bytes: u64, oldest: Time, now: Time) -> bool {
        size_bytes <= self.size_bytes && self.age.is_none_or(|age| now <= oldest + age)
    }
}

fn eighths_of(age: Duration, eighths: u8) -> Duration {
    Duration::from_micros(age.micros() / 8 * i64::from(eighths))
}

/// A stream's next events from some position.
#[derive(Debug)]
pub struct Read {
    /// Sorted and numbered, with the fields under which they were stored.
    pub events: Option<Events>,
    /// The position after them.
    pub until: Time,
    /// Whether the journal no longer holds this span.
    pub lost: bool,
}

/// The segments as one long file, whose oldest part goes. Offsets hold until the journal is closed.
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    /// How much of it is kept.
    pub size_bytes: u64,
    /// The offset at which the next segment will begin.
    pub end_bytes: u64,
}

/// Streams of events that are released in order as progress passes them, and notes by key.
///
/// Changes are staged, and nothing staged can be read. [`Journal::commit`] makes all of them
/// durable with one sync, together or not at all. So whatever a reader has seen survives a crash,
/// and reading again from any position gives the same events with the same numbers.
pub struct Journal {
    disk: Box<dyn Disk>,
    limits: Limits,
    log: Log,
    segments: Segments,
    state: State,
    staged: Vec<Entry>,
    staged_note_bytes: usize,
}

/// What replaying the log gives.
#[derive(Default)]
struct State {
    tails: BTreeMap<Name, Tail>,
    /// Notes can be large, so only their places are kept in memory.
    notes: BTreeMap<Name, Vec<Place>>,
    notes_bytes: u64,
    next_segment: u64,
    /// Since when the log has held events.
    dated: Option<Time>,
}

impl State {
    fn apply(&mut self, entry: Entry, place: Place) {
        match entry {
            Entry::Commit => {}
            Entry::Dated(time) => self.dated = Some(time),
            Entry::Events(events) => {
                self.tails.entry(events.stream.clone()).or_default().add(events)
            }
            Entry::Progress { stream, until, distinct } => {
                self.tails.entry(stream).or_default().release(until, distinct);
            }
            Entry::Sealed { next_segment } => {
                self.next_segment = next_segment;
                self.tails.values_mut().for_each(Tail::mark_sealed);
            }
            Entry::Note { key, .. } => {
                self.notes_bytes += place.end - place.start;
                self.notes.entry(key).or_default().push(place);
            }
            Entry::Forget { key } => {
                let places = self.notes.remove(&key).into_iter().flatten();
                self.notes_bytes -= places.map(|place| place.end - place.start).sum::<u64>();
            }
        }
    }
}

impl Journal {
    /// Recovers the journal on `disk`, or starts one there under the id `fresh`.
    pub fn open(mut disk: Box<dyn Disk>, limits: Limits, fresh: DiskId) -> Result<Self, Error> {
        let mut files = disk.list().map_err(Error::io("."))?;
        files.sort();
        let length = |name: &str| files.iter().find(|(file, _)| file == name).map(|file| file.1);
        if length(frame::DRAFT).is_some() {
            disk.remove(frame::DRAFT).map_err(Error::io(frame::DRAFT))?;
        }
        let mut state = State::default();
        let log = match length(log::FILE) {
            Some(length) => Log::recover(&mut *disk, length, |entry, at| state.apply(entry, at))?,
            None if files.iter().any(|(file, _)| segments::number(file).is_some()) => {
                return Err(Error::Damaged { file: log::FILE.into(), offset: 0 });
            }
            None => Log::draft(&mut *disk, fresh)?.publish(&mut *disk)?,
        };
        let mut segments = Segments::default();
        for (file, length) in &files {
            // A later segment is one whose sealing was cut short. It will be written again.
            if let Some(number) = segments::number(file).filter(|&n| n < state.next_segment) {
                segments.load(&mut *disk, log.id(), number, *length)?;
            }
        }
        Ok(Self { disk, limits, log, segments, state, staged: Vec::new(), staged_note_bytes: 0 })
    }

    /// Which journal this is.
    pub fn id(&self) -> DiskId {
        self.log.id()
    }

    /// Stages events of one origin, in the order of their arrival. None may lie before the
    /// stream's progress.
    pub fn append(&mut self, events: Events) {
        let progress = self.watermark(&events.stream);
        assert!(events.times.iter().all(|&time| time >= progress), "an event behind progress");
        if !events.is_empty() {
            self.staged.push(Entry::Events(events));
        }
    }

    /// Stages the promise that the stream will get nothing before `until`, which releases its
    /// earlier events: sorted, numbered and, if `distinct`, without repeats.
    pub fn advance(&mut self, stream: &Name, until: Time, distinct: bool) {
        if until > self.watermark(stream) {
            self.staged.push(Entry::Progress { stream: stream.clone(), until, distinct });
        }
    }

    /// Stages a note in place of any of that key, and tells its size in bytes.
    pub fn set_note(&mut self, key: &str, value: &impl Serialize) -> usize {
        self.forget_note(key);
        self.extend_note(key, value)
    }

    /// Stages one more part of a note, and tells its size in bytes.
    pub fn extend_note(&mut self, key: &str, part: &impl Serialize) -> usize {
        let bytes = versioned::encode(part);
        let size_bytes = bytes.len();
        self.staged_note_bytes += size_bytes;
        self.staged.push(Entry::Note { key: key.into(), bytes });
        size_bytes
    }

    /// Stages a note in place of any of that key, and tells its size in bytes.
    pub fn put_note(&mut self, key: &str, value: &impl Stored) -> usize {
        self.forget_note(key);
        self.append_note(key, value)
    }

    /// Stages one more part of a note, and tells its size in bytes.
    pub fn append_note(&mut self, key: &str, part: &impl Stored) -> usize {
        let bytes = part.to_bytes();
        let size_bytes = bytes.len();
        self.staged_note_bytes += size_bytes;
        self.staged.push(Entry::Note { key: key.into(), bytes });
        size_bytes
    }

    /// The parts of a note, in the order in which they were added.
    pub fn read_note<T: Stored>(&mut self, key: &str) -> Result<Vec<T>, Error> {
        let places = self.state.notes.get(key).into_iter().flatten();
        let read = |place| match self.log.read(&mut *self.disk, place)? {
            Entry::Note { bytes, .. } => T::from_bytes(&bytes).map_err(Error::unreadable(key)),
            _ => unreachable!("a note's place holds a note"),
        };
        places.map(read).collect()
    }

    /// Stages the removal of a note.
    pub fn forget_note(&mut self, key: &str) {
        self.staged.push(Entry::Forget { key: key.into() });
    }

    /// Whether a commit would write anything.
    pub fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    /// Whether so much is staged that it should be committed before any more.
    pub fn has_staged_much(&self) -> bool {
        self.staged_note_bytes > self.limits.tail_bytes / 2
    }

    /// Whether a commit would do anything: write what is staged, or let old events go.
    pub fn needs_commit(&self, now: Time) -> bool {
        self.has_staged() || self.log_is_old(now) || self.segments.has_expired(self.limits, now)
    }

    /// Only segments expire, so a trickle of events must not stay in the log for ever.
    fn log_is_old(&self, now: Time) -> bool {
        let is_old = |(dated, age): (Time, Duration)| now > dated + eighths_of(age, 1);
        self.state.dated.zip(self.limits.age).is_some_and(is_old)
    }

    /// Makes all that is staged durable, and then visible.
    pub fn commit(&mut self, now: Time) -> Result<(), Error> {
        if self.has_staged() {
            let is_events = |entry: &Entry| matches!(entry, Entry::Events(_));
            if self.state.dated.is_none()
                && now.is_finite()
                && (self.waiting_bytes() > 0 || self.staged.iter().any(is_events))
            {
                self.staged.push(Entry::Dated(now));
            }
            self.write_staged()?;
        }
        let released_bytes: usize = self.state.tails.values().map(|tail| tail.released_bytes).sum();
        let live_bytes = self.state.notes_bytes + self.waiting_bytes() as u64;
        let log_is_mostly_dead =
            self.log.size_bytes() > 2 * live_bytes + self.limits.tail_bytes as u64;
        let renews_log = log_is_mostly_dead || self.log_is_old(now);
        if renews_log || released_bytes > self.limits.tail_bytes {
            // A node that doubts its clock has no time to give, and its events must not expire for that.
            self.seal(now.max(self.state.dated.unwrap_or(now)))?;
        }
        if renews_log {
            self.rewrite_log()?;
        }
        let log_bytes = self.counted_log_bytes();
        self.segments.trim(&mut *self.disk, self.limits, log_bytes, now)
    }

    /// The log holds the rules' state, which must not crowd all events and results out of the ring.
    fn counted_log_bytes(&self) -> u64 {
        self.log.size_bytes().min(self.limits.size_bytes / 2)
    }

    fn write_staged(&mut self) -> Result<(), Error> {
        self.staged.push(Entry::Commit);
        let places = self.log.write(&mut *self.disk, &self.staged)?;
        self.log.sync(&mut *self.disk)?;
        self.staged_note_bytes = 0;
        self.staged.drain(..).zip(places).for_each(|(entry, place)| self.state.apply(entry, place));
        Ok(())
    }

    /// Moves all released events from memory to a new segment.
    fn seal(&mut self, now: Time) -> Result<(), Error> {
        let number = self.state.next_segment;
        self.segments.write(&mut *self.disk, self.log.id(), number, &self.state.tails, now)?;
        self.staged.push(Entry::Sealed { next_segment: number + 1 });
        self.write_staged()
    }

    /// Replaces the log, just after sealing, by the shortest one that replays to the same state.
    fn rewrite_log(&mut self) -> Result<(), Error> {
        let (disk, state) = (&mut *self.disk, &mut self.state);
        let mut log = Log::draft(disk, self.log.id())?;
        let mut entries = Vec::new();
        for (stream, tail) in &state.tails {
            entries.push(Entry::Progress {
                stream: stream.clone(),
                until: tail.progress,
                distinct: false,
            });
            entries.extend(tail.waiting().into_iter().cloned().map(Entry::Events));
        }
        entries.push(Entry::Sealed { next_segment: state.next_segment });
        log.write(disk, &entries)?;
        for place in state.notes.values_mut().flatten() {
            let part = self.log.read(disk, place)?;
            *place = log.write(disk, &[part])?.remove(0);
        }
        self.log = log.publish(disk)?;
        state.dated = None;
        Ok(())
    }

    /// The position before which the stream is complete.
    pub fn watermark(&self, stream: &str) -> Time {
        self.state.tails.get(stream).map_or(Time::MIN, |tail| tail.progress)
    }

    /// The time of the stream's earliest event that progress has not passed.
    pub fn first_waiting(&self, stream: &str) -> Option<Time> {
        self.state.tails.get(stream)?.first_waiting()
    }

    /// A position after all of the stream's events.
    pub fn end(&self, stream: &str) -> Time {
        let Some(tail) = self.state.tails.get(stream) else { return Time::MIN };
        let lasts = tail.waiting().into_iter().filter_map(|events| events.times.last());
        lasts.map(|last| last.next()).fold(tail.progress, Time::max)
    }

    /// The stream's next events, unless `from` has reached its progress.
    pub fn read(&mut self, stream: &str, from: Time) -> Result<Option<Read>, Error> {
        match self.state.tails.get(stream) {
            Some(tail) if from < tail.sealed => self
                .segments
                .read(&mut *self.disk, self.log.id(), stream, from, tail.sealed)
                .map(Some),
            Some(tail) if from < tail.progress => Ok(Some(tail.read(from))),
            _ => Ok(None),
        }
    }

    /// The last position before `until` from which a read gives a whole run of events.
    pub fn run_before(&self, stream: &str, until: Time) -> Option<Time> {
        let starts = self.state.tails.get(stream)?.released.iter().map(|run| run.times[0]);
        self.segments.run_starts(stream).chain(starts).rfind(|&start| start < until)
    }

    /// The time before which events would be gone, had the ring only so many eighths of its limits.
    pub fn beyond_eighths(&self, eighths: u8, now: Time) -> Time {
        let size_bytes = self.limits.size_bytes / 8 * u64::from(eighths);
        let age = self.limits.age.map(|age| eighths_of(age, eighths));
        self.segments.beyond(
            Limits { size_bytes, age, ..self.limits },
            self.counted_log_bytes(),
            now,
        )
    }

    /// How far its segments reach.
    pub fn ring(&self) -> Ring {
        let size_bytes = self.limits.size_bytes - self.counted_log_bytes();
        Ring { size_bytes, end_bytes: self.segments.end_bytes() }
    }

    /// Where in the [`Ring`] the stream's events from that position on begin, if any are there.
    pub fn offset_bytes(&self, stream: &str, position: Time) -> Option<u64> {
        self.segments.offset_bytes(stream, position)
    }

    /// The parts of a note, in the order in which they were added.
    pub fn note<T: DeserializeOwned>(&mut self, key: &str) -> Result<Vec<T>, Error> {
        let places = self.state.notes.get(key).into_iter().flatten();
        let read = |place| match self.log.read(&mut *self.disk, place)? {
            Entry::Note { bytes, .. } => versioned::decode(&bytes).map_err(Error::unreadable(key)),
            _ => unreachable!("a note's place holds a note"),
        };
        places.map(read).collect()
    }

    /// The memory taken by events that progress has not passed.
    pub fn waiting_bytes(&self) -> usize {
        self.state.tails.values().map(|tail| tail.waiting_bytes).sum()
    }

    /// The memory taken by all events that are not in segments.
    pub fn memory_bytes(&self) -> usize {
        self.state.tails.values().map(|tail| tail.waiting_bytes + tail.released_bytes).sum()
    }

    /// The size of its files.
    pub fn size_bytes(&self) -> u64 {
        self.log.size_bytes() + self.segments.size_bytes()
    }
}
