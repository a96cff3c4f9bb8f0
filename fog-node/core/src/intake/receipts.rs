//! Remembers which messages and requests were stored, so that a redelivery is not stored again.

use std::collections::VecDeque;

use fogcep_proto::{Plain, node as pb};
use fogcep_store::{Error, Journal};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The latest receipts of one kind. Each is committed together with the events that it stands for.
///
/// Every message adds a receipt and few look one up, so there is no index.
pub(super) struct Receipts {
    note: String,
    capacity: usize,
    oldest_first: VecDeque<pb::Receipt>,
    unsaved: usize,
    saved: usize,
}

impl Receipts {
    pub(super) fn load(
        journal: &mut Journal,
        note: String,
        capacity: usize,
    ) -> Result<Self, Error> {
        let parts = journal.read_note::<Plain<pb::Receipts>>(&note)?;
        let mut all = Vec::from_iter(parts.into_iter().flat_map(|part| part.0.receipts));
        let saved = all.len();
        let oldest_first = all.split_off(saved.saturating_sub(capacity)).into();
        Ok(Self { note, capacity, oldest_first, unsaved: 0, saved })
    }

    pub(super) fn get(&self, digest: u64) -> Option<&pb::Receipt> {
        self.oldest_first.iter().rfind(|receipt| receipt.digest == digest)
    }

    pub(super) fn add(&mut self, receipt: pb::Receipt) {
        if self.oldest_first.len() == self.capacity {
            self.oldest_first.pop_front();
        }
        self.oldest_first.push_back(receipt);
        self.unsaved += 1;
    }

    pub(super) fn stage(&mut self, journal: &mut Journal) {
        let all = self.oldest_first.len();
        let mut unsaved = std::mem::take(&mut self.unsaved).min(all);
        if self.saved + unsaved > 4 * self.capacity {
            journal.forget_note(&self.note);
            (self.saved, unsaved) = (0, all);
        }
        if unsaved > 0 {
            let receipts = self.oldest_first.range(all - unsaved..).copied().collect();
            journal.append_note(&self.note, &Plain(pb::Receipts { receipts }));
            self.saved += unsaved;
        }
    }
}

pub(super) fn digest<const N: usize>(parts: [&[u8]; N]) -> u64 {
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part, seed))
}
