//! The results that one sink has set aside, because they can never be delivered as things are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fogcep_formats::Parcel;
use fogcep_model::columns::ResultId;
use fogcep_model::{Name, Time};
use fogcep_proto::FailedDelivery;
use fogcep_store::{Error, Journal, Limits};
use serde::{Deserialize, Serialize};

use super::DELIVERY_RESULTS;

/// Beyond this many results, or this share of the journal, the oldest are pushed out.
const MAX_RESULTS: usize = 10_000;
const JOURNAL_SHARE: u64 = 32;
/// A listing or a delivery takes no more results once it has this many bytes.
const MAX_READ_BYTES: usize = 1 << 20;

/// Each result is a note of its own under a serial number, so it outlasts the ring and takes little
/// memory.
pub(super) struct Shelf {
    sink: Name,
    room_bytes: u64,
    /// The id and the size of each.
    index: BTreeMap<u64, (ResultId, usize)>,
    size_bytes: u64,
    next_serial: u64,
    /// Those that are to be sent again. They stay here until the sink has settled them.
    again: BTreeSet<u64>,
    pushed_out: u64,
    is_saved: bool,
}

#[derive(Serialize, Deserialize)]
struct Item {
    parcel: Parcel,
    reason: String,
    time: Option<Time>,
}

impl Shelf {
    pub(super) fn load(sink: &Name, limits: Limits, journal: &mut Journal) -> Result<Self, Error> {
        let (serials, pushed_out): (Range<u64>, u64) =
            journal.note(&format!("sink/{sink}/aside"))?.pop().unwrap_or_default();
        let mut shelf = Self {
            sink: sink.clone(),
            room_bytes: limits.size_bytes / JOURNAL_SHARE,
            index: BTreeMap::new(),
            size_bytes: 0,
            next_serial: serials.end,
            again: journal.note(&format!("sink/{sink}/again"))?.pop().unwrap_or_default(),
            pushed_out,
            is_saved: true,
        };
        for serial in serials {
            if let Some(item) = shelf.read(serial, journal)? {
                shelf.enter(serial, item.parcel.id, fogcep_plan::versioned::encode(&item).len());
            }
        }
        shelf.again.retain(|serial| shelf.index.contains_key(serial));
        Ok(shelf)
    }

    fn note(&self, part: impl std::fmt::Display) -> String {
        format!("sink/{}/{part}", self.sink)
    }

    /// None if it is gone, or not yet committed.
    fn read(&self, serial: u64, journal: &mut Journal) -> Result<Option<Item>, Error> {
        Ok(journal.note(&self.note(serial))?.pop())
    }

    fn enter(&mut self, serial: u64, id: ResultId, size_bytes: usize) {
        self.index.insert(serial, (id, size_bytes));
        self.size_bytes += size_bytes as u64;
    }

    /// How many wait for an operator.
    pub(super) fn len(&self) -> u64 {
        self.index.len() as u64 - self.again()
    }

    pub(super) fn again(&self) -> u64 {
        self.again.len() as u64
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
        let size_bytes = journal.extend_note(&self.note(serial), &Item { parcel, reason, time });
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
            self.again.remove(&serial);
            journal.forget_note(&self.note(serial));
            self.is_saved = false;
        }
    }

    pub(super) fn save(&mut self, journal: &mut Journal) {
        if !std::mem::replace(&mut self.is_saved, true) {
            let first = self.index.keys().next().copied().unwrap_or(self.next_serial);
            journal.set_note(&self.note("aside"), &(first..self.next_serial, self.pushed_out));
        }
    }

    /// Of those that wait for an operator, all or those of one id, oldest first.
    pub(super) fn matching(&self, id: Option<&str>) -> impl DoubleEndedIterator<Item = u64> {
        let matches = move |own: &ResultId| id.is_none_or(|id| own.to_string() == id);
        let waiting = self.index.iter().filter(|(serial, _)| !self.again.contains(serial));
        waiting.filter(move |(_, (own, _))| matches(own)).map(|(&serial, _)| serial)
    }

    pub(super) fn send_again(&mut self, serials: &[u64], journal: &mut Journal) {
        self.again.extend(serials);
        // Serials are never used twice, so this note need not follow as they are settled.
        journal.set_note(&self.note("again"), &self.again);
    }

    pub(super) fn next_again(&self, journal: &mut Journal) -> Result<Vec<(u64, Parcel)>, Error> {
        let items = self.read_some(self.again.iter().copied().take(DELIVERY_RESULTS), journal)?;
        Ok(items.into_iter().map(|(serial, item)| (serial, item.parcel)).collect())
    }

    /// The last of those, as many as one message should hold.
    pub(super) fn list(
        &self,
        serials: &[u64],
        journal: &mut Journal,
    ) -> Result<Vec<FailedDelivery>, Error> {
        let describe = |(_, Item { parcel, reason, time })| FailedDelivery {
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
    ) -> Result<Vec<(u64, Item)>, Error> {
        let (mut items, mut size_bytes) = (Vec::new(), 0);
        for serial in serials {
            items.extend(self.read(serial, journal)?.map(|item| (serial, item)));
            size_bytes += self.index[&serial].1;
            if size_bytes >= MAX_READ_BYTES {
                break;
            }
        }
        Ok(items)
    }
}
