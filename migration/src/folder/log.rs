//! Converts the write-ahead log, entry by entry. Notes that were replaced or removed are left out.

use std::collections::BTreeMap;

use fogcep_proto::Message;
use fogcep_proto::journal::entry::Kind;
use fogcep_proto::journal::{Commit, Entry, NotePart, Sealed, Watermark};
use fogcep_store::Error;

use super::files::{Files, HEADER_BYTES, JournalId};
use super::notes::{self, Programs};
use super::results;
use crate::v1::{self, blob, choices, decoders, records};

pub(super) const FILE: &str = "log";
/// The new log has this name until every other file is upgraded.
pub(super) const CONVERTED: &str = "log.upgraded";
/// Small entries are gathered into writes of about this size.
const WRITE_BYTES: usize = 128 << 10;
/// The payload of version 1's `Commit`.
const OLD_COMMIT: &[u8] = &[0];

choices! {
    Entry, Kind { Commit, Events, Watermark, Sealed, Note, Forget, Dated }
}

records! {
    Watermark { stream, until, distinct }
    Sealed { next_segment }
    NotePart { key, message: blob }
}

decoders! {
    for Commit: |_| Self {};
}

/// Writes the log in version 2 to [`CONVERTED`], and tells the journal's id.
pub(super) fn convert(files: &mut Files) -> Result<JournalId, Error> {
    let header = files.header(FILE)?.filter(|header| header.version == 1);
    let id = header.ok_or_else(|| damaged(0))?.id;
    let outline = Outline::read(files, id)?;
    let programs = Programs::read(|key| outline.note(key, files, id))?;

    files.create(CONVERTED)?;
    let mut writer = Writer { id, pending: id.header() };
    let (mut offset, mut last_cursor) = (HEADER_BYTES, 0);
    while offset < outline.committed {
        let start = offset;
        let converted = match entry(files, id, &mut offset)?.ok_or_else(|| damaged(start))? {
            Kind::Events(events) if events.stream == results::STREAM => {
                let batches = results::batches(events).map_err(Error::unreadable(FILE))?;
                batches.into_iter().map(Kind::Results).collect()
            }
            Kind::Watermark(watermark) if watermark.stream == results::STREAM => {
                last_cursor = results::cursor_before(watermark.until);
                vec![]
            }
            Kind::Sealed(sealed) => vec![Kind::Sealed(Sealed { last_cursor, ..sealed })],
            Kind::Note(part) if outline.is_live(&part.key, start) => {
                vec![Kind::Note(notes::convert(part, &programs)?)]
            }
            Kind::Note(_) | Kind::Forget(_) => vec![],
            unchanged => vec![unchanged],
        };
        converted.into_iter().try_for_each(|kind| writer.push(kind, files))?;
    }
    // With a commit after the last group, damage to that group is not taken for a torn write.
    writer.push(Kind::Commit(Commit {}), files)?;
    files.append(CONVERTED, &writer.pending)?;
    files.sync(CONVERTED)?;
    Ok(id)
}

/// The entry at `offset`, if its frame is sound. Steps past it.
fn entry(files: &mut Files, id: JournalId, offset: &mut u64) -> Result<Option<Kind>, Error> {
    let Some(payload) = files.frame(FILE, id, offset)? else { return Ok(None) };
    Ok(v1::decode::<Entry>(&payload).map_err(Error::unreadable(FILE))?.kind)
}

fn damaged(offset: u64) -> Error {
    Error::Damaged { file: FILE.into(), offset }
}

/// What a first reading of the log finds.
struct Outline {
    /// The end of the last whole group of entries.
    committed: u64,
    /// For each note that still exists, where its first part begins.
    notes: BTreeMap<String, u64>,
}

impl Outline {
    /// Tells a torn tail from damage exactly as version 1's recovery did.
    fn read(files: &mut Files, id: JournalId) -> Result<Self, Error> {
        let mut outline = Self { committed: HEADER_BYTES, notes: BTreeMap::new() };
        let (mut group, mut start, mut end) = (Vec::new(), HEADER_BYTES, HEADER_BYTES);
        while let Some(entry) = entry(files, id, &mut end)? {
            match entry {
                Kind::Note(part) => group.push((part.key, Some(start))),
                Kind::Forget(key) => group.push((key, None)),
                Kind::Commit(_) => outline.commit(group.drain(..), end),
                _ => {}
            }
            start = end;
        }

        // Only the last group can have been in flight. If anything was written after the group with
        // the bad frame, that group had been synced and acknowledged.
        let (rest, mut commit) = (files.rest(FILE, end)?, Vec::new());
        id.push_frame(OLD_COMMIT, &mut commit);
        if memchr::memmem::find(&rest, &commit).is_some_and(|at| at + commit.len() < rest.len()) {
            return Err(damaged(end));
        }
        if let bytes @ 1.. = end + rest.len() as u64 - outline.committed {
            tracing::warn!(bytes, "cut off a torn, unacknowledged write");
        }
        Ok(outline)
    }

    /// Takes in a group's changes to notes: where a part was added, or none for a removal.
    fn commit(&mut self, changes: impl Iterator<Item = (String, Option<u64>)>, end: u64) {
        self.committed = end;
        for (key, part) in changes {
            match part {
                Some(start) => _ = self.notes.entry(key).or_insert(start),
                None => _ = self.notes.remove(&key),
            }
        }
    }

    fn is_live(&self, key: &str, start: u64) -> bool {
        self.notes.get(key).is_some_and(|&first| first <= start)
    }

    /// The first part of a note, if the note exists.
    fn note(&self, key: &str, files: &mut Files, id: JournalId) -> Result<Option<NotePart>, Error> {
        let Some(&start) = self.notes.get(key) else { return Ok(None) };
        match entry(files, id, &mut { start })? {
            Some(Kind::Note(part)) => Ok(Some(part)),
            _ => Err(damaged(start)),
        }
    }
}

struct Writer {
    id: JournalId,
    pending: Vec<u8>,
}

impl Writer {
    fn push(&mut self, kind: Kind, files: &mut Files) -> Result<(), Error> {
        let payload = Entry { kind: Some(kind) }.encode_to_vec();
        self.pending.extend(self.id.frame_head(&payload));
        if self.pending.len() + payload.len() < WRITE_BYTES {
            self.pending.extend(payload);
            return Ok(());
        }
        files.append(CONVERTED, &std::mem::take(&mut self.pending))?;
        files.append(CONVERTED, &payload)
    }
}
