//! What the cloud stores about the keys of one rule, beside where they were seen.

use std::collections::BTreeMap;

use fogcep_model::key::KeyHash;
use fogcep_model::{Malformed, Name, Time, Value};
use fogcep_plan::DatedKey;
use fogcep_proto::node::{self as pb, AlarmAtHome};
use fogcep_proto::{Plain, Wire};
use fogcep_store::{Error, Journal};

/// The note is written afresh once it has this many more parts than entries.
const SPARE_PARTS: usize = 1024;

#[derive(Default)]
pub(super) struct RuleKeys {
    note: String,
    parts: usize,
    /// The changes that the note lacks.
    unsaved: pb::RuleKeys,
    /// How many final results the present version has given, and how many the note says.
    pub(super) result_count: u64,
    saved_count: u64,
    moved: BTreeMap<KeyHash, DatedKey>,
    given_until: BTreeMap<Name, Time>,
    open_alarms: BTreeMap<KeyHash, (Vec<Value>, Time)>,
}

impl RuleKeys {
    pub(super) fn open(rule: &str, journal: &mut Journal) -> Result<Self, Error> {
        let mut keys = Self { note: format!("homes/keys/{rule}"), ..Self::default() };
        for Plain(part) in journal.read_note(&keys.note)? {
            keys.redo(part).map_err(Error::unreadable(&keys.note))?;
        }
        Ok(Self { unsaved: pb::RuleKeys::default(), ..keys })
    }

    fn redo(
        &mut self,
        pb::RuleKeys { moved, given_until, alarms, result_count }: pb::RuleKeys,
    ) -> Result<(), Malformed> {
        self.parts += 1;
        (self.result_count, self.saved_count) = (result_count, result_count);
        Vec::from_wire(moved)?.into_iter().for_each(|moved| self.add_moved(moved));
        self.given_until.extend(BTreeMap::<Name, Time>::from_wire(given_until)?);
        for AlarmAtHome { key, open_since } in alarms {
            self.set_alarm(Wire::from_wire(key)?, Wire::from_wire(open_since)?);
        }
        Ok(())
    }

    /// The keys that the cloud decides.
    pub(super) fn moved(&self) -> &BTreeMap<KeyHash, DatedKey> {
        &self.moved
    }

    pub(super) fn add_moved(&mut self, moved: DatedKey) {
        self.unsaved.moved.push(moved.to_wire());
        let key = KeyHash::of(&moved.key);
        self.open_alarms.remove(&key);
        self.moved.insert(key, moved);
    }

    /// All results of that home lie before this time.
    pub(super) fn given_until(&self, home: &str) -> Time {
        self.given_until.get(home).copied().unwrap_or(Time::MIN)
    }

    /// All results of all homes lie before this time.
    pub(super) fn all_given_until(&self) -> Time {
        self.given_until.values().copied().max().unwrap_or(Time::MIN)
    }

    pub(super) fn add_given(&mut self, home: &Name, until: Time) {
        if until > self.given_until(home) {
            self.given_until.insert(home.clone(), until);
            self.unsaved.given_until.insert(home.to_wire(), until.micros());
        }
    }

    /// The alarms that are open at homes, each with its key and its start.
    pub(super) fn open_alarms(&self) -> &BTreeMap<KeyHash, (Vec<Value>, Time)> {
        &self.open_alarms
    }

    pub(super) fn set_alarm(&mut self, key: Vec<Value>, open_since: Option<Time>) {
        self.unsaved
            .alarms
            .push(AlarmAtHome { key: key.to_wire(), open_since: open_since.to_wire() });
        match open_since {
            Some(since) => self.open_alarms.insert(KeyHash::of(&key), (key, since)),
            None => self.open_alarms.remove(&KeyHash::of(&key)),
        };
    }

    /// Forgets the keys, once none has a home any more.
    pub(super) fn clear(&mut self, journal: &mut Journal) {
        (self.moved, self.open_alarms) = Default::default();
        self.rewrite(journal);
    }

    pub(super) fn save(&mut self, journal: &mut Journal) {
        if self.parts > self.moved.len() + self.open_alarms.len() + SPARE_PARTS {
            self.rewrite(journal);
        } else if self.unsaved != pb::RuleKeys::default() || self.saved_count != self.result_count {
            (self.unsaved.result_count, self.saved_count) = (self.result_count, self.result_count);
            journal.append_note(&self.note, &Plain(std::mem::take(&mut self.unsaved)));
            self.parts += 1;
        }
    }

    fn rewrite(&mut self, journal: &mut Journal) {
        let alarm = |(key, since): &(Vec<Value>, Time)| AlarmAtHome {
            key: key.to_wire(),
            open_since: Some(since.micros()),
        };
        let all = pb::RuleKeys {
            moved: self.moved.values().map(Wire::to_wire).collect(),
            given_until: self.given_until.to_wire(),
            alarms: self.open_alarms.values().map(alarm).collect(),
            result_count: self.result_count,
        };
        journal.put_note(&self.note, &Plain(all));
        (self.parts, self.unsaved) = (1, pb::RuleKeys::default());
    }

    pub(super) fn remove(self, journal: &mut Journal) {
        journal.forget_note(&self.note);
    }
}
