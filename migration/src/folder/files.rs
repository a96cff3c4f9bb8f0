//! Reads and replaces the files of a folder.
//!
//! The log and the segments have one layout in both versions. A header holds `fogcep`, a zero, the
//! version and the journal's id. Each frame after it holds a length, a CRC-32 of the id and the
//! payload, and the payload. Numbers are little-endian.

use std::collections::BTreeMap;
use std::io;

use fogcep_store::{Disk, Error};

const MAGIC: &[u8; 7] = b"fogcep\0";
pub(super) const HEADER_BYTES: u64 = 16;
pub(super) const FRAME_HEAD_BYTES: u64 = 8;
/// A file is written under this name and then renamed. The journal removes one that is left over.
pub(super) const DRAFT: &str = "draft";

/// The id of a journal, as its bytes.
#[derive(Clone, Copy)]
pub(super) struct JournalId([u8; 8]);

pub(super) struct Header {
    pub(super) version: u8,
    pub(super) id: JournalId,
}

impl JournalId {
    /// The header of a file of version 2.
    pub(super) fn header(self) -> Vec<u8> {
        [&MAGIC[..], &[2], &self.0].concat()
    }

    /// Appends a frame to `bytes`.
    pub(super) fn push_frame(self, payload: &[u8], bytes: &mut Vec<u8>) {
        bytes.extend(self.frame_head(payload).iter().chain(payload));
    }

    pub(super) fn frame_head(self, payload: &[u8]) -> Vec<u8> {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&self.0);
        checksum.update(payload);
        [payload.len() as u32, checksum.finalize()].map(u32::to_le_bytes).concat()
    }
}

/// A disk, and the lengths that its files had before the upgrade.
pub(super) struct Files<'a> {
    disk: &'a mut dyn Disk,
    lengths: BTreeMap<String, u64>,
}

fn in_file(file: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { file: file.into(), cause }
}

impl<'a> Files<'a> {
    pub(super) fn list(disk: &'a mut dyn Disk) -> Result<Self, Error> {
        Ok(Self { lengths: disk.list().map_err(in_file("."))?.into_iter().collect(), disk })
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.lengths.keys().cloned().collect()
    }

    pub(super) fn length(&self, file: &str) -> Option<u64> {
        self.lengths.get(file).copied()
    }

    /// Those bytes, unless the file ends before they do.
    fn bytes(&mut self, file: &str, offset: u64, count: u64) -> Result<Option<Vec<u8>>, Error> {
        if self.length(file).is_none_or(|length| offset + count > length) {
            return Ok(None);
        }
        let mut bytes = vec![0; count as usize];
        self.disk.read(file, offset, &mut bytes).map_err(in_file(file))?;
        Ok(Some(bytes))
    }

    /// All bytes of the file, if it exists.
    pub(super) fn whole(&mut self, file: &str) -> Result<Option<Vec<u8>>, Error> {
        self.bytes(file, 0, self.length(file).unwrap_or(0))
    }

    /// The bytes from `offset` to the file's end.
    pub(super) fn rest(&mut self, file: &str, offset: u64) -> Result<Vec<u8>, Error> {
        let count = self.length(file).unwrap_or(0).saturating_sub(offset);
        Ok(self.bytes(file, offset, count)?.unwrap_or_default())
    }

    /// The file's header, if it is sound.
    pub(super) fn header(&mut self, file: &str) -> Result<Option<Header>, Error> {
        let bytes = self.bytes(file, 0, HEADER_BYTES)?.unwrap_or_default();
        Ok(match bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_last_chunk) {
            Some((&[version], &id)) => Some(Header { version, id: JournalId(id) }),
            _ => None,
        })
    }

    /// The payload of the frame at `offset`, if it is sound. Steps past the frame.
    pub(super) fn frame(
        &mut self,
        file: &str,
        id: JournalId,
        offset: &mut u64,
    ) -> Result<Option<Vec<u8>>, Error> {
        let Some(head) = self.bytes(file, *offset, FRAME_HEAD_BYTES)? else { return Ok(None) };
        let length = u32::from_le_bytes([0, 1, 2, 3].map(|byte| head[byte])).into();
        let payload = self.bytes(file, *offset + FRAME_HEAD_BYTES, length)?;
        let payload = payload.filter(|payload| id.frame_head(payload) == head);
        *offset += payload.as_ref().map_or(0, |_| FRAME_HEAD_BYTES + length);
        Ok(payload)
    }

    /// Creates an empty file, in place of what an earlier attempt left under that name.
    pub(super) fn create(&mut self, file: &str) -> Result<(), Error> {
        self.append(file, &[])?;
        self.disk.truncate(file, 0).map_err(in_file(file))
    }

    pub(super) fn append(&mut self, file: &str, bytes: &[u8]) -> Result<(), Error> {
        self.disk.append(file, bytes).map_err(in_file(file))
    }

    pub(super) fn sync(&mut self, file: &str) -> Result<(), Error> {
        self.disk.sync(file).map_err(in_file(file))
    }

    /// Renames a synced draft over a file.
    pub(super) fn publish(&mut self, draft: &str, file: &str) -> Result<(), Error> {
        self.disk.rename(draft, file).map_err(in_file(file))
    }

    /// Replaces a file by those parts, whole or not at all.
    pub(super) fn replace(&mut self, file: &str, parts: &[&[u8]]) -> Result<(), Error> {
        self.create(DRAFT)?;
        parts.iter().try_for_each(|part| self.append(DRAFT, part))?;
        self.sync(DRAFT)?;
        self.publish(DRAFT, file)
    }

    pub(super) fn remove(&mut self, file: &str) -> Result<(), Error> {
        self.disk.remove(file).map_err(in_file(file))
    }
}
