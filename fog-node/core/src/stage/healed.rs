//! The keys of an alarm whose state no longer depends on the stage's gaps.
//!
//! An alarm can remember a lost event for ever. But an event that leaves it clear, whatever came
//! before, decides its key afresh. That key's later results are exact again.

use fogcep_model::Time;
use fogcep_model::key::Key;
use fogcep_proto::Plain;
use fogcep_proto::node::HealedKeys;
use fogcep_store::{Error, Journal};
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

/// A stage remembers one key for so many bytes of its node's memory. Further keys keep their marks.
const MEMORY_FOR_EACH_KEY: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Healed {
    note: String,
    /// The time of the event that decided each key, by the key's hash.
    keys: HashMap<u64, Time>,
    /// The end of the last gap when the note was begun.
    since: Option<Time>,
    max_keys: usize,
}

pub(super) fn note(stage: &str) -> String {
    format!("healed/{stage}")
}

impl Healed {
    pub(super) fn open(
        stage: &str,
        is_new: bool,
        memory_bytes: usize,
        journal: &mut Journal,
    ) -> Result<Self, Error> {
        let max_keys = memory_bytes / MEMORY_FOR_EACH_KEY;
        let mut healed = Self { note: note(stage), max_keys, ..Self::default() };
        for Plain(HealedKeys { since, hashes, times }) in journal.read_note(&healed.note)? {
            if is_new {
                journal.forget_note(&healed.note);
                break;
            }
            healed.since = Some(Time::from_micros(since));
            healed.keys.extend(hashes.into_iter().zip(times.into_iter().map(Time::from_micros)));
        }
        Ok(healed)
    }

    /// Takes the events that have decided their keys. The stage's last gap ends at `since`.
    pub(super) fn take(&mut self, decided: Vec<(Key, Time)>, since: Time, journal: &mut Journal) {
        let mut news = HealedKeys { since: since.micros(), ..HealedKeys::default() };
        for (key, time) in decided.into_iter().filter(|&(_, time)| time >= since) {
            if self.since.replace(since).is_some_and(|former| former != since) {
                self.keys.clear();
                journal.forget_note(&self.note);
            }
            let hash = xxh3_64(&key);
            if self.keys.len() < self.max_keys && !self.keys.contains_key(&hash) {
                self.keys.insert(hash, time);
                news.hashes.push(hash);
                news.times.push(time.micros());
            }
        }
        if !news.hashes.is_empty() {
            journal.append_note(&self.note, &Plain(news));
        }
    }

    /// Whether an event between those times has decided the key.
    pub(super) fn is_decided(&self, key: &Key, from: Time, until: Time) -> bool {
        self.keys.get(&xxh3_64(key)).is_some_and(|time| (from..until).contains(time))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.keys.capacity() * (size_of::<(u64, Time)>() + 1)
    }
}
