//! The layout that all of a journal's files share.
//!
//! A file is a header (`fogcep`, a zero, the format's version, the disk's id) and then frames: a
//! length and a CRC-32, both little-endian, and that many bytes. The CRC covers the disk's id too,
//! so neither another journal's frames nor a device's text can pass for ours.

use fogcep_plan::DiskId;
use fogcep_proto::Message;

use crate::{Disk, Error};

const MAGIC: &[u8; 7] = b"fogcep\0";
const VERSION: u8 = 2;
pub(super) const HEADER_BYTES: u64 = 16;
pub(super) const FRAME_HEAD_BYTES: u64 = 8;

/// Files are written under this name and then renamed, so that none is ever seen in part.
pub(super) const DRAFT: &str = "draft";

pub(super) fn header(id: DiskId) -> Vec<u8> {
    [&MAGIC[..], &[VERSION], &id.0.to_le_bytes()].concat()
}

/// Appends a frame whose payload `write` appends. A payload may be large, so it is written in place.
pub(super) fn push(id: DiskId, bytes: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = bytes.len();
    bytes.extend([0; FRAME_HEAD_BYTES as usize]);
    write(bytes);
    let (head, payload) = bytes[start..].split_at_mut(FRAME_HEAD_BYTES as usize);
    let length = u32::try_from(payload.len()).expect("entries are bounded by memory limits");
    head.copy_from_slice([length, checksum(id, payload)].map(u32::to_le_bytes).as_flattened());
}

pub(super) fn push_message(id: DiskId, bytes: &mut Vec<u8>, message: &impl Message) {
    push(id, bytes, |payload| message.encode(payload).expect("a vector takes any message"));
}

fn checksum(id: DiskId, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&id.0.to_le_bytes());
    hasher.update(payload);
    hasher.finalize()
}

/// A file of frames, of a known length.
pub(super) struct Frames<'a> {
    pub(super) disk: &'a mut dyn Disk,
    pub(super) file: &'a str,
    pub(super) length: u64,
}

impl Frames<'_> {
    /// The disk's id from the header.
    pub(super) fn id(&mut self) -> Result<DiskId, Error> {
        let header = self.bytes(0, HEADER_BYTES)?.unwrap_or_default();
        match header.strip_prefix(MAGIC).and_then(|rest| rest.split_last_chunk()) {
            Some((&[VERSION], id)) => Ok(DiskId(u64::from_le_bytes(*id))),
            Some((&[version], _)) if version > 0 => {
                let remedy =
                    if version > VERSION { "upgrade fogcep" } else { "it was not migrated" };
                Err(Error::unreadable(self.file)(format!(
                    "it has format version {version}, and this release reads {VERSION}: {remedy}"
                )))
            }
            _ => Err(self.damaged(0)),
        }
    }

    /// The payload of the frame at `offset`, if there is a sound one.
    pub(super) fn payload(&mut self, id: DiskId, offset: u64) -> Result<Option<Vec<u8>>, Error> {
        let Some(head) = self.bytes(offset, FRAME_HEAD_BYTES)? else { return Ok(None) };
        let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| head[at + byte]));
        let payload = self.bytes(offset + FRAME_HEAD_BYTES, word(0).into())?;
        Ok(payload.filter(|payload| checksum(id, payload) == word(4)))
    }

    /// `count` bytes from that offset, unless the file ends first.
    pub(super) fn bytes(&mut self, offset: u64, count: u64) -> Result<Option<Vec<u8>>, Error> {
        if offset + count > self.length {
            return Ok(None);
        }
        let mut bytes = vec![0; count as usize];
        self.disk.read(self.file, offset, &mut bytes).map_err(Error::io(self.file))?;
        Ok(Some(bytes))
    }

    pub(super) fn damaged(&self, offset: u64) -> Error {
        Error::Damaged { file: self.file.into(), offset }
    }
}

/// Syncs the draft, and renames it to `file`.
pub(super) fn publish_draft(disk: &mut dyn Disk, file: &str) -> Result<(), Error> {
    disk.sync(DRAFT).and_then(|()| disk.rename(DRAFT, file)).map_err(Error::io(file))
}
