//! The older events and results: a ring of compressed files that never change.
//!
//! A segment's first frame lists its chunks. Each further frame is a chunk, compressed with zstd:
//! one stream's events over a span of time, or some batches of the result log. A stream's chunks
//! follow each other without a hole, so a span that none covers is known to be lost, whether to the
//! ring's limits or to damage.

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::columns::{Cursor, Events};
use fogcep_model::{Name, Time};
use fogcep_plan::DiskId;
use fogcep_proto::journal::{self as pb, Contents};
use fogcep_proto::{Message, Stored};

use super::frame::{self, DRAFT, FRAME_HEAD_BYTES, Frames, HEADER_BYTES};
use super::limits::Limits;
use super::state::State;
use super::tail::Read;
use crate::{Disk, Error};

/// Packed events leave little for higher levels to find, and those need a megabyte of tables.
const COMPRESSION_LEVEL: i32 = 1;

struct EventChunk {
    from: Time,
    until: Time,
    segment: u64,
    /// Counted from the end of the segment's contents. A span without events has no frame.
    offset: Option<u32>,
}

struct ResultChunk {
    last: Cursor,
    segment: u64,
    offset: u32,
}

struct Segment {
    written: Time,
    /// The furthest that any of its chunks with events reaches.
    until: Time,
    /// Where it begins in the ring.
    offset_bytes: u64,
    chunks_start: u64,
    length: u64,
}

pub(super) struct Segments {
    id: DiskId,
    files: BTreeMap<u64, Segment>,
    events: BTreeMap<Name, VecDeque<EventChunk>>,
    results: VecDeque<ResultChunk>,
    pub(super) size_bytes: u64,
    pub(super) end_bytes: u64,
}

fn file_name(number: u64) -> String {
    format!("{number:010}.segment")
}

/// The number of the segment with that file name.
pub(super) fn number(file: &str) -> Option<u64> {
    file.strip_suffix(".segment")?.parse().ok()
}

impl Segments {
    pub(super) fn new(id: DiskId) -> Self {
        let (files, events, results) = Default::default();
        Self { id, files, events, results, size_bytes: 0, end_bytes: 0 }
    }

    /// Takes in an existing segment, newer than all before it.
    pub(super) fn load(
        &mut self,
        disk: &mut dyn Disk,
        number: u64,
        length: u64,
    ) -> Result<(), Error> {
        let file = file_name(number);
        let mut frames = Frames { disk, file: &file, length };
        // A damaged segment is given up, which must not happen to one of another release.
        if let Err(other_version @ Error::Unreadable { .. }) = frames.id() {
            return Err(other_version);
        }
        let list = frames.payload(self.id, HEADER_BYTES)?;
        let contents = list.as_deref().and_then(|list| Contents::decode(list).ok());
        let contents = contents.unwrap_or_else(|| {
            tracing::error!(file, "a segment is damaged; its events will be reported as a gap");
            Contents { written: Time::MIN.micros(), ..Contents::default() }
        });
        let list_bytes = list.map_or(0, |list| list.len() as u64);
        self.add(number, contents, HEADER_BYTES + FRAME_HEAD_BYTES + list_bytes, length);
        Ok(())
    }

    fn add(&mut self, segment: u64, contents: Contents, chunks_start: u64, length: u64) {
        let filled = contents.event_chunks.iter().filter(|chunk| chunk.offset.is_some());
        let until = filled.map(|chunk| chunk.until).max().map_or(Time::MIN, Time::from_micros);
        let (written, offset_bytes) = (Time::from_micros(contents.written), self.end_bytes);
        self.files.insert(segment, Segment { written, until, offset_bytes, chunks_start, length });
        self.end_bytes += length;
        self.size_bytes += length;
        for pb::EventChunk { stream, from, until, offset } in contents.event_chunks {
            let [from, until] = [from, until].map(Time::from_micros);
            let chunks = self.events.entry(stream.into()).or_default();
            chunks.push_back(EventChunk { from, until, segment, offset });
        }
        for pb::ResultChunk { last_cursor, offset } in contents.result_chunks {
            self.results.push_back(ResultChunk { last: Cursor(last_cursor), segment, offset });
        }
    }

    /// Writes the state's released events and its results as the next segment.
    pub(super) fn write(
        &mut self,
        disk: &mut dyn Disk,
        state: &State,
        now: Time,
    ) -> Result<(), Error> {
        let mut contents = Contents { written: now.micros(), ..Contents::default() };
        let (mut body, mut body_bytes) = (Vec::new(), 0);
        let mut add_frame = |chunk: &[u8]| {
            let compressed = zstd::bulk::compress(chunk, COMPRESSION_LEVEL);
            let (compressed, mut frame) = (compressed.expect("zstd takes any bytes"), Vec::new());
            frame::push(self.id, &mut frame, |payload| payload.extend(compressed));
            let offset = body_bytes as u32;
            body_bytes += frame.len() as u64;
            body.push(frame);
            offset
        };
        for (stream, tail) in &state.tails {
            let mut add_chunk = |from: Time, until: Time, offset| {
                let (stream, from, until) = (stream.to_string(), from.micros(), until.micros());
                contents.event_chunks.push(pb::EventChunk { stream, from, until, offset });
            };
            let mut from = tail.sealed;
            for (index, run) in tail.released.iter().enumerate() {
                add_chunk(from, tail.end_of_run(index), Some(add_frame(&run.to_bytes())));
                from = tail.end_of_run(index);
            }
            if from < tail.watermark {
                add_chunk(from, tail.watermark, None);
            }
        }
        let mut after = state.results.sealed;
        while let Some((last, chunk)) = state.results.chunk(after, usize::MAX) {
            let offset = add_frame(&chunk);
            contents.result_chunks.push(pb::ResultChunk { last_cursor: last.0, offset });
            after = last;
        }

        let mut head = frame::header(self.id);
        frame::push_message(self.id, &mut head, &contents);
        let chunks_start = head.len() as u64;
        for part in [head].into_iter().chain(body) {
            disk.append(DRAFT, &part).map_err(Error::io(DRAFT))?;
        }
        frame::publish_draft(disk, &file_name(state.next_segment))?;
        self.add(state.next_segment, contents, chunks_start, chunks_start + body_bytes);
        Ok(())
    }

    pub(super) fn has_expired(&self, limits: Limits, now: Time) -> bool {
        self.files.values().next().is_some_and(|oldest| !limits.admit(0, oldest.written, now))
    }

    /// Removes the oldest segments until the rest, with `other_bytes`, are within the limits.
    pub(super) fn trim(
        &mut self,
        disk: &mut dyn Disk,
        limits: Limits,
        other_bytes: u64,
        now: Time,
    ) -> Result<(), Error> {
        while let Some(oldest) = self.files.first_entry()
            && !limits.admit(self.size_bytes + other_bytes, oldest.get().written, now)
        {
            let (number, segment) = oldest.remove_entry();
            self.size_bytes -= segment.length;
            for chunks in self.events.values_mut() {
                chunks.drain(..chunks.partition_point(|chunk| chunk.segment <= number));
            }
            self.results.drain(..self.results.partition_point(|chunk| chunk.segment <= number));
            let file = file_name(number);
            disk.remove(&file).map_err(Error::io(&file))?;
        }
        Ok(())
    }

    /// How far the events reach that [`Segments::trim`] would remove.
    pub(super) fn beyond(&self, limits: Limits, other_bytes: u64, now: Time) -> Time {
        let (mut size_bytes, mut until) = (self.size_bytes + other_bytes, Time::MIN);
        for segment in self.files.values() {
            if limits.admit(size_bytes, segment.written, now) {
                break;
            }
            size_bytes -= segment.length;
            until = until.max(segment.until);
        }
        until
    }

    /// Where each of the stream's chunks with events begins.
    pub(super) fn run_starts(&self, stream: &str) -> impl DoubleEndedIterator<Item = Time> {
        let chunks = self.events.get(stream).into_iter().flatten();
        chunks.filter(|chunk| chunk.offset.is_some()).map(|chunk| chunk.from)
    }

    /// The stream's first chunk that reaches beyond that position.
    fn event_chunk(&self, stream: &str, position: Time) -> Option<&EventChunk> {
        let chunks = self.events.get(stream)?;
        chunks.get(chunks.partition_point(|chunk| chunk.until <= position))
    }

    /// Where in the ring the stream's events from that position on begin.
    pub(super) fn offset_bytes(&self, stream: &str, position: Time) -> Option<u64> {
        let next = self.event_chunk(stream, position)?;
        Some(self.files[&next.segment].offset_bytes + next.offset.map_or(0, u64::from))
    }

    /// The stream's next events. `from` lies before `sealed`, where the stream's tail begins.
    pub(super) fn read(
        &self,
        disk: &mut dyn Disk,
        stream: &str,
        from: Time,
        sealed: Time,
    ) -> Result<Read, Error> {
        let (events, until, lost) = match self.event_chunk(stream, from) {
            None => (None, sealed, true),
            Some(chunk) if from < chunk.from => (None, chunk.from, true),
            Some(&EventChunk { until, offset: None, .. }) => (None, until, false),
            Some(&EventChunk { until, segment, offset: Some(offset), .. }) => {
                let chunk = self.read_chunk(disk, segment, offset)?;
                let events = chunk.as_deref().map(Events::from_bytes).transpose();
                let mut events = events.map_err(Error::unreadable(&file_name(segment)))?;
                if let Some(events) = events.as_mut().filter(|own| own.count_before(from) > 0) {
                    events.take_before(from);
                }
                (events, until, chunk.is_none())
            }
        };
        Ok(Read { events, until, lost })
    }

    fn result_chunks(&self, after: Cursor) -> impl Iterator<Item = &ResultChunk> {
        self.results.range(self.results.partition_point(|chunk| chunk.last <= after)..)
    }

    /// Where in the ring the results after that cursor begin.
    pub(super) fn results_offset_bytes(&self, after: Cursor) -> Option<u64> {
        let next = self.result_chunks(after).next()?;
        Some(self.files[&next.segment].offset_bytes + u64::from(next.offset))
    }

    /// The first sound chunk that holds a result after that cursor.
    pub(super) fn read_results(
        &self,
        disk: &mut dyn Disk,
        after: Cursor,
    ) -> Result<Option<Vec<u8>>, Error> {
        let read =
            |chunk: &ResultChunk| self.read_chunk(disk, chunk.segment, chunk.offset).transpose();
        self.result_chunks(after).find_map(read).transpose()
    }

    /// A chunk's bytes, or none if its checksum fails.
    fn read_chunk(
        &self,
        disk: &mut dyn Disk,
        segment: u64,
        offset: u32,
    ) -> Result<Option<Vec<u8>>, Error> {
        let (file, Segment { chunks_start, length, .. }) =
            (file_name(segment), &self.files[&segment]);
        let mut frames = Frames { disk, file: &file, length: *length };
        let Some(payload) = frames.payload(self.id, chunks_start + u64::from(offset))? else {
            tracing::error!(file, offset, "a chunk is damaged; what it held is reported as lost");
            return Ok(None);
        };
        zstd::decode_all(&*payload).map(Some).map_err(Error::unreadable(&file))
    }
}
