//! The older events: a ring of compressed files that never change.
//!
//! A segment's first frame lists its chunks. Each further frame is a chunk: one stream's events
//! over a span of time, compressed with zstd. A stream's chunks follow each other without a hole,
//! so a span that none covers is known to be lost, whether to the ring's limits or to damage.

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::columns::Events;
use fogcep_model::{Name, Time};
use fogcep_plan::DiskId;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::frame::{self, DRAFT, FRAME_HEAD_BYTES, Frames, HEADER_BYTES};
use super::tail::Tail;
use super::{Limits, Read};
use crate::{Disk, Error};

/// Packed events leave little for higher levels to find, and those need a megabyte of tables.
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents {
    written: Time,
    chunks: Vec<(Name, Chunk)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Chunk {
    from: Time,
    until: Time,
    segment: u64,
    /// From the end of the list of contents. A span without events has no frame.
    offset: Option<u32>,
}

struct Segment {
    written: Time,
    /// The furthest that any of its chunks with events reaches.
    until: Time,
    /// In the ring.
    offset_bytes: u64,
    chunks_start: u64,
    length: u64,
}

#[derive(Default)]
pub(super) struct Segments {
    files: BTreeMap<u64, Segment>,
    chunks: BTreeMap<Name, VecDeque<Chunk>>,
    size_bytes: u64,
    end_bytes: u64,
}

fn file_name(number: u64) -> String {
    format!("{number:010}.segment")
}

/// The number of the segment with that file name.
pub(super) fn number(file: &str) -> Option<u64> {
    file.strip_suffix(".segment")?.parse().ok()
}

impl Segments {
    pub(super) fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    pub(super) fn end_bytes(&self) -> u64 {
        self.end_bytes
    }

    /// The stream's chunks that reach beyond that position.
    fn chunks_from(&self, stream: &str, position: Time) -> impl Iterator<Item = &Chunk> {
        let all = self.chunks.get(stream).into_iter();
        all.flat_map(move |all| all.range(all.partition_point(|chunk| chunk.until <= position)..))
    }

    pub(super) fn offset_bytes(&self, stream: &str, position: Time) -> Option<u64> {
        let next = self.chunks_from(stream, position).next()?;
        let segment = &self.files[&next.segment];
        Some(segment.offset_bytes + next.offset.map_or(0, u64::from))
    }

    /// Takes in an existing segment, newer than all before it.
    pub(super) fn load(
        &mut self,
        disk: &mut dyn Disk,
        id: DiskId,
        number: u64,
        length: u64,
    ) -> Result<(), Error> {
        let file = file_name(number);
        let mut frames = Frames { disk, file: &file, length };
        // A damaged segment is let go, which must not happen to one of a later release.
        if let Err(too_new @ Error::Unreadable { .. }) = frames.id() {
            return Err(too_new);
        }
        let list = frames.payload(id, HEADER_BYTES)?.unwrap_or_default();
        let contents = postcard::from_bytes(&list).unwrap_or_else(|_| {
            tracing::error!(file, "a segment is damaged; its events will be reported as a gap");
            Contents { written: Time::MIN, chunks: Vec::new() }
        });
        self.add(number, contents, HEADER_BYTES + FRAME_HEAD_BYTES + list.len() as u64, length);
        Ok(())
    }

    fn add(&mut self, number: u64, contents: Contents, chunks_start: u64, length: u64) {
        let filled = contents.chunks.iter().filter(|(_, chunk)| chunk.offset.is_some());
        let until = filled.map(|(_, chunk)| chunk.until).max().unwrap_or(Time::MIN);
        let (written, offset_bytes) = (contents.written, self.end_bytes);
        self.files.insert(number, Segment { written, until, offset_bytes, chunks_start, length });
        self.end_bytes += length;
        self.size_bytes += length;
        for (stream, chunk) in contents.chunks {
            // The file's name decides, as it may have been renamed since it was written.
            self.chunks.entry(stream).or_default().push_back(Chunk { segment: number, ..chunk });
        }
    }

    /// Writes all that the tails have released as a new segment.
    pub(super) fn write(
        &mut self,
        disk: &mut dyn Disk,
        id: DiskId,
        segment: u64,
        tails: &BTreeMap<Name, Tail>,
        now: Time,
    ) -> Result<(), Error> {
        let (mut contents, mut body) = (Contents { written: now, chunks: Vec::new() }, Vec::new());
        let mut body_bytes = 0;
        for (stream, tail) in tails {
            let mut from = tail.sealed;
            for (index, run) in tail.released.iter().enumerate() {
                let (until, offset) = (tail.end_of_run(index), Some(body_bytes as u32));
                contents.chunks.push((stream.clone(), Chunk { from, until, segment, offset }));
                let mut frame = Vec::new();
                frame::push(id, &compress(run), &mut frame);
                body_bytes += frame.len() as u64;
                body.push(frame);
                from = until;
            }
            if from < tail.progress {
                let quiet = Chunk { from, until: tail.progress, segment, offset: None };
                contents.chunks.push((stream.clone(), quiet));
            }
        }
        let mut bytes = frame::header(id);
        frame::push(id, &contents, &mut bytes);
        let chunks_start = bytes.len() as u64;
        for part in [bytes].into_iter().chain(body) {
            disk.append(DRAFT, &part).map_err(Error::io(DRAFT))?;
        }
        frame::publish_draft(disk, &file_name(segment))?;
        self.add(segment, contents, chunks_start, chunks_start + body_bytes);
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
        while let Some(oldest) = self.files.first_entry() {
            if limits.admit(self.size_bytes + other_bytes, oldest.get().written, now) {
                break;
            }
            let (number, segment) = oldest.remove_entry();
            self.size_bytes -= segment.length;
            for chunks in self.chunks.values_mut() {
                chunks.drain(..chunks.partition_point(|chunk| chunk.segment <= number));
            }
            let file = file_name(number);
            disk.remove(&file).map_err(Error::io(&file))?;
        }
        Ok(())
    }

    /// How far the segments reach that [`Segments::trim`] would remove.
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
        let chunks = self.chunks.get(stream).into_iter().flatten();
        chunks.filter(|chunk| chunk.offset.is_some()).map(|chunk| chunk.from)
    }

    /// `from` lies before `sealed`, where the stream's tail begins.
    pub(super) fn read(
        &self,
        disk: &mut dyn Disk,
        id: DiskId,
        stream: &str,
        from: Time,
        sealed: Time,
    ) -> Result<Read, Error> {
        let lost = |until| Ok(Read { events: None, until, lost: true });
        let next = self.chunks_from(stream, from).next();
        let chunk = match next {
            Some(chunk) if chunk.from <= from => chunk,
            _ => return lost(next.map_or(sealed, |chunk| chunk.from)),
        };
        let Some(offset) = chunk.offset else {
            return Ok(Read { events: None, until: chunk.until, lost: false });
        };
        let (file, segment) = (file_name(chunk.segment), &self.files[&chunk.segment]);
        let mut frames = Frames { disk, file: &file, length: segment.length };
        let Some(payload) = frames.payload(id, segment.chunks_start + u64::from(offset))? else {
            tracing::error!(file, stream, "a chunk is damaged; its events are reported as a gap");
            return lost(chunk.until);
        };
        let mut events = decompress(&payload).map_err(Error::unreadable(&file))?;
        if events.count_before(from) > 0 {
            events.take_before(from);
        }
        Ok(Read { events: Some(events), until: chunk.until, lost: false })
    }
}

fn compress(events: &Events) -> ByteBuf {
    let packed = postcard::to_stdvec(events).expect("a vector takes any value");
    let compressed = zstd::bulk::compress(&packed, COMPRESSION_LEVEL);
    compressed.expect("zstd takes any bytes").into()
}

fn decompress(payload: &[u8]) -> Result<Events, Box<dyn std::error::Error>> {
    let compressed: &[u8] = postcard::from_bytes(payload)?;
    Ok(postcard::from_bytes(&zstd::decode_all(compressed)?)?)
}
