//! Remembers what was stored, so that a second delivery of it is not.

use std::collections::VecDeque;

use fogcep_store::{Error, Journal};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A request's accepted, rejected and late events; or the minute in which a message came.
pub(super) type Counts = [u32; 3];

/// The latest receipts of one kind, each committed together with the events that it stands for.
///
/// Every message adds one and few look one up, so they have no index.
pub(super) struct Receipts {
    note: String,
    capacity: usize,
    oldest_first: VecDeque<(u64, Counts)>,
    unsaved: usize,
    saved: usize,
}

impl Receipts {
    pub(super) fn load(
        journal: &mut Journal,
        note: String,
        capacity: usize,
    ) -> Result<Self, Error> {
        let mut all = journal.note::<Vec<(u64, Counts)>>(&note)?.concat();
        let saved = all.len();
        let oldest_first = all.split_off(saved.saturating_sub(capacity)).into();
        Ok(Self { note, capacity, oldest_first, unsaved: 0, saved })
    }

    pub(super) fn get(&self, digest: u64) -> Option<Counts> {
        self.oldest_first.iter().rfind(|(own, _)| *own == digest).map(|&(_, counts)| counts)
    }

    pub(super) fn add(&mut self, digest: u64, counts: Counts) {
        if self.oldest_first.len() == self.capacity {
            self.oldest_first.pop_front();
        }
        self.oldest_first.push_back((digest, counts));
        self.unsaved += 1;
    }

    pub(super) fn stage(&mut self, journal: &mut Journal) {
        let unsaved = std::mem::take(&mut self.unsaved).min(self.oldest_first.len());
        if self.saved + unsaved > 4 * self.capacity {
            journal.set_note(&self.note, &self.oldest_first);
            self.saved = self.oldest_first.len();
        } else if unsaved > 0 {
            let newest = self.oldest_first.range(self.oldest_first.len() - unsaved..);
            journal.extend_note(&self.note, &Vec::from_iter(newest));
            self.saved += unsaved;
        }
    }
}

pub(super) fn digest<const N: usize>(parts: [&[u8]; N]) -> u64 {
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part, seed))
}
