//! One sink's dead letters: the results that it has set aside, because it cannot deliver them.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_formats::Parcel;
use fogcep_model::columns::ResultId;
use fogcep_model::{Name, Time};
use fogcep_proto::node::{self as pb, DeadLetterRange, DeadLetterRetries};
use fogcep_proto::{FailedDelivery, Plain, Stored, message};
use fogcep_store::{Error, Journal, Limits};

/// Beyond this many results, or this share of the journal, the oldest are pushed out.
const MAX_RESULTS: usize = 10_000;
const JOURNAL_SHARE: u64 = 32;
/// A listing or a delivery takes no more results once it has this many bytes.
const MAX_READ_BYTES: usize = 1 << 20;

/// Each result is a note of its own under a serial number, so it outlasts the ring and takes little
/// memory.
pub(super) struct DeadLetters {
    sink: Name,
    room_bytes: u64,
    /// Each dead letter's result id and size, by its serial.
    index: BTreeMap<u64, (ResultId, usize)>,
    size_bytes: u64,
    next_serial: u64,
    /// The dead letters to send again. They stay in the index until the sink has settled them.
    retries: BTreeSet<u64>,
    pushed_out: u64,
    is_saved: bool,
}

struct DeadLetter {
    parcel: Parcel,
    reason: String,
    time: Option<Time>,
}

message! { DeadLetter as pb::DeadLetter { parcel, reason, time } }

impl DeadLetters {
    pub(super) fn load(sink: &Name, limits: Limits, journal: &mut Journal) -> Result<Self, Error> {
        let Plain(DeadLetterRange { first_serial, next_serial, pushed_out }) =
            journal.read_note(&format!("sink/{sink}/aside"))?.pop().unwrap_or_default();
        let Plain(DeadLetterRetries { serials }) =
            journal.read_note(&format!("sink/{sink}/again"))?.pop().unwrap_or_default();
        let mut letters = Self {
            sink: sink.clone(),
            room_bytes: limits.size_bytes / JOURNAL_SHARE,
            index: BTreeMap::new(),
            size_bytes: 0,
            next_serial,
            retries: serials.into_iter().collect(),
            pushed_out,
            is_saved: true,
        };
        for serial in first_serial..next_serial {
            if let Some(letter) = letters.read(serial, journal)? {
                letters.enter(serial, letter.parcel.id, letter.to_bytes().len());
            }
        }
        letters.retries.retain(|serial| letters.index.contains_key(serial));
        Ok(letters)
    }

    fn note(&self, part: impl std::fmt::Display) -> String {
        format!("sink/{}/{part}", self.sink)
    }

    /// A dead letter, unless it was removed or is not committed yet.
    fn read(&self, serial: u64, journal: &mut Journal) -> Result<Option<DeadLetter>, Error> {
        Ok(journal.read_note(&self.note(serial))?.pop())
    }

    fn enter(&mut self, serial: u64, id: ResultId, size_bytes: usize) {
        self.index.insert(serial, (id, size_bytes));
        self.size_bytes += size_bytes as u64;
    }

    /// How many dead letters wait for an operator.
    pub(super) fn len(&self) -> u64 {
        self.index.len() as u64 - self.retries()
    }

    pub(super) fn retries(&self) -> u64 {
        self.retries.len() as u64
    }

    pub(super) fn pushed_out(&self) -> u64 {
        self.pushed_out
    }

    pub(super) fn forget_pushed_out(&mut self) {
        (self.pushed_out, self.is_saved) = (0, false);
    }

    pub(super) fn add(
        &mut self,
        parcel: Parcel,
        reason: String,
        time: Option<Time>,
        journal: &mut Journal,
    ) {
        let (serial, id) = (self.next_serial, parcel.id);
        let size_bytes =
            journal.append_note(&self.note(serial), &DeadLetter { parcel, reason, time });
        self.enter(serial, id, size_bytes);
        (self.next_serial, self.is_saved) = (serial + 1, false);
        while self.index.len() > MAX_RESULTS || self.size_bytes > self.room_bytes {
            let Some(oldest) = self.matching(None).next().filter(|&old| old != serial) else {
                break;
            };
            self.remove(oldest, journal);
            self.pushed_out += 1;
        }
    }

    pub(super) fn remove(&mut self, serial: u64, journal: &mut Journal) {
        if let Some((_, size_bytes)) = self.index.remove(&serial) {
            self.size_bytes -= size_bytes as u64;
            self.retries.remove(&serial);
            journal.forget_note(&self.note(serial));
            self.is_saved = false;
        }
    }

    pub(super) fn save(&mut self, journal: &mut Journal) {
        if !std::mem::replace(&mut self.is_saved, true) {
            let Self { next_serial, pushed_out, .. } = *self;
            let first_serial = self.index.keys().next().copied().unwrap_or(next_serial);
            let range = DeadLetterRange { first_serial, next_serial, pushed_out };
            journal.put_note(&self.note("aside"), &Plain(range));
        }
    }

    /// The serials that wait for an operator, oldest first: all of them, or those of one result id.
    pub(super) fn matching(&self, id: Option<&str>) -> impl DoubleEndedIterator<Item = u64> {
        let matches = move |own: &ResultId| id.is_none_or(|id| own.to_string() == id);
        let waiting = self.index.iter().filter(|(serial, _)| !self.retries.contains(serial));
        waiting.filter(move |(_, (own, _))| matches(own)).map(|(&serial, _)| serial)
    }

    pub(super) fn retry(&mut self, serials: &[u64], journal: &mut Journal) {
        self.retries.extend(serials);
        // Serials are never used twice, so this note need not be updated as they are settled.
        let serials = self.retries.iter().copied().collect();
        journal.put_note(&self.note("again"), &Plain(DeadLetterRetries { serials }));
    }

    pub(super) fn next_retries(
        &self,
        max_results: usize,
        journal: &mut Journal,
    ) -> Result<Vec<(u64, Parcel)>, Error> {
        let letters = self.read_some(self.retries.iter().copied().take(max_results), journal)?;
        Ok(letters.into_iter().map(|(serial, letter)| (serial, letter.parcel)).collect())
    }

    /// Describes the newest of these dead letters, as many as one message should hold.
    pub(super) fn list(
        &self,
        serials: &[u64],
        journal: &mut Journal,
    ) -> Result<Vec<FailedDelivery>, Error> {
        let describe = |(_, DeadLetter { parcel, reason, time })| FailedDelivery {
            time: time.map(Time::micros),
            reason,
            result: String::from_utf8_lossy(&parcel.json()).into(),
        };
        let newest_first = self.read_some(serials.iter().rev().copied(), journal)?;
        Ok(newest_first.into_iter().rev().map(describe).collect())
    }

    fn read_some(
        &self,
        serials: impl Iterator<Item = u64>,
        journal: &mut Journal,
    ) -> Result<Vec<(u64, DeadLetter)>, Error> {
        let (mut letters, mut size_bytes) = (Vec::new(), 0);
        for serial in serials {
            letters.extend(self.read(serial, journal)?.map(|letter| (serial, letter)));
            size_bytes += self.index[&serial].1;
            if size_bytes >= MAX_READ_BYTES {
                break;
            }
        }
        Ok(letters)
    }
}
