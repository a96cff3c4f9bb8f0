//! Remembers what was stored, so that a second delivery of it is not.

use std::collections::{BTreeMap, VecDeque};

use fogcep_store::{Error, Journal};

/// A request's accepted, rejected and late events; or the minute in which a message came.
pub(super) type Counts = [u32; 3];

/// The latest receipts of one kind, each committed together with the events that it stands for.
pub(super) struct Receipts {
    note: &'static str,
    capacity: usize,
    counts: BTreeMap<u64, (Counts, usize)>,
    oldest_first: VecDeque<(u64, Counts)>,
    unsaved: usize,
    saved: usize,
}

impl Receipts {
    pub(super) fn load(
        journal: &mut Journal,
        note: &'static str,
        capacity: usize,
    ) -> Result<Self, Error> {
        let (counts, oldest_first) = (BTreeMap::new(), VecDeque::new());
        let mut receipts = Self { note, capacity, counts, oldest_first, unsaved: 0, saved: 0 };
        for (digest, counts) in journal.note::<Vec<(u64, Counts)>>(note)?.concat() {
            receipts.add(digest, counts);
        }
        receipts.saved = std::mem::take(&mut receipts.unsaved);
        Ok(receipts)
    }

    pub(super) fn get(&self, digest: u64) -> Option<Counts> {
        self.counts.get(&digest).map(|&(counts, _)| counts)
    }

    pub(super) fn add(&mut self, digest: u64, counts: Counts) {
        let (newest, copies) = self.counts.entry(digest).or_default();
        (*newest, *copies) = (counts, *copies + 1);
        self.oldest_first.push_back((digest, counts));
        self.unsaved += 1;
        if self.oldest_first.len() > self.capacity
            && let Some((oldest, _)) = self.oldest_first.pop_front()
            && let Some((_, copies)) = self.counts.get_mut(&oldest)
        {
            *copies -= 1;
            if *copies == 0 {
                self.counts.remove(&oldest);
            }
        }
    }

    pub(super) fn stage(&mut self, journal: &mut Journal) {
        let unsaved = std::mem::take(&mut self.unsaved).min(self.oldest_first.len());
        if self.saved + unsaved > 4 * self.capacity {
            journal.set_note(self.note, &self.oldest_first);
            self.saved = self.oldest_first.len();
        } else if unsaved > 0 {
            let newest = self.oldest_first.range(self.oldest_first.len() - unsaved..);
            journal.extend_note(self.note, &Vec::from_iter(newest));
            self.saved += unsaved;
        }
    }
}
