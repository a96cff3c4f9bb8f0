//! The write-ahead log: groups of entries, each durable as a whole or not at all.

use std::ops::Range;

use fogcep_plan::DiskId;

use super::entry::Entry;
use super::frame::{self, DRAFT, FRAME_HEAD_BYTES, Frames, HEADER_BYTES};
use crate::{Disk, Error};

pub(super) const FILE: &str = "log";
/// A large group is written in parts of about this size, so that it is not in memory twice.
const WRITE_BYTES: usize = 128 << 10;

/// Where an entry's frame lies in the log.
pub(super) type Extent = Range<u64>;

pub(super) struct Log {
    id: DiskId,
    file: &'static str,
    length: u64,
}

impl Log {
    /// A log that becomes the journal's once it is published.
    pub(super) fn draft(disk: &mut dyn Disk, id: DiskId) -> Result<Self, Error> {
        disk.append(DRAFT, &frame::header(id)).map_err(Error::io(DRAFT))?;
        Ok(Self { id, file: DRAFT, length: HEADER_BYTES })
    }

    pub(super) fn publish(mut self, disk: &mut dyn Disk) -> Result<Self, Error> {
        // With two commits, damage to the entries before them is never taken for a torn tail.
        self.write(disk, &mut [Entry::Commit, Entry::Commit])?;
        frame::publish_draft(disk, FILE)?;
        Ok(Self { file: FILE, ..self })
    }

    /// Replays every whole group, and cuts off a torn tail.
    pub(super) fn recover(
        disk: &mut dyn Disk,
        length: u64,
        mut replay: impl FnMut(Entry, Extent),
    ) -> Result<Self, Error> {
        let mut frames = Frames { disk, file: FILE, length };
        let id = frames.id()?;
        let (mut group, mut offset, mut committed) = (Vec::new(), HEADER_BYTES, HEADER_BYTES);
        while let Some(payload) = frames.payload(id, offset)? {
            let extent = offset..offset + FRAME_HEAD_BYTES + payload.len() as u64;
            offset = extent.end;
            match decode(payload)? {
                Entry::Commit => {
                    group.drain(..).for_each(|(entry, extent)| replay(entry, extent));
                    committed = offset;
                }
                entry => group.push((entry, extent)),
            }
        }

        // Only the last group can have been in flight. If anything was written after the group
        // with the bad frame, that group had been synced and acknowledged.
        let rest = frames.bytes(offset, length - offset)?.unwrap_or_default();
        let mut commit = Vec::new();
        frame::push_message(id, &mut commit, &Entry::Commit.take_message());
        let end = memchr::memmem::find(&rest, &commit).map(|start| start + commit.len());
        if end.is_some_and(|end| end < rest.len()) {
            return Err(frames.damaged(offset));
        }
        if committed < length {
            tracing::warn!(bytes = length - committed, "cut off a torn, unacknowledged write");
        }
        // Truncating also syncs. A killed process may have left whole groups that are not yet on the disk.
        disk.truncate(FILE, committed).map_err(Error::io(FILE))?;
        Ok(Self { id, file: FILE, length: committed })
    }

    pub(super) fn id(&self) -> DiskId {
        self.id
    }

    pub(super) fn size_bytes(&self) -> u64 {
        self.length
    }

    /// Appends entries without syncing them. Each note is left with its key alone.
    pub(super) fn write(
        &mut self,
        disk: &mut dyn Disk,
        entries: &mut [Entry],
    ) -> Result<Vec<Extent>, Error> {
        let (mut bytes, mut extents) = (Vec::new(), Vec::with_capacity(entries.len()));
        let count = entries.len();
        for entry in entries {
            let start = self.length + bytes.len() as u64;
            frame::push_message(self.id, &mut bytes, &entry.take_message());
            extents.push(start..self.length + bytes.len() as u64);
            if bytes.len() >= WRITE_BYTES || extents.len() == count {
                disk.append(self.file, &bytes).map_err(Error::io(self.file))?;
                self.length += bytes.len() as u64;
                bytes.clear();
            }
        }
        Ok(extents)
    }

    pub(super) fn sync(&self, disk: &mut dyn Disk) -> Result<(), Error> {
        disk.sync(self.file).map_err(Error::io(self.file))
    }

    pub(super) fn read(&self, disk: &mut dyn Disk, extent: &Extent) -> Result<Entry, Error> {
        let mut frames = Frames { disk, file: self.file, length: self.length };
        match frames.payload(self.id, extent.start)? {
            Some(payload) => decode(payload),
            None => Err(frames.damaged(extent.start)),
        }
    }
}

fn decode(payload: Vec<u8>) -> Result<Entry, Error> {
    Entry::decode(payload).map_err(Error::unreadable(FILE))
}
