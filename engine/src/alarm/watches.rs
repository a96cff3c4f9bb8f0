//! The partitions that an alarm has something to remember of.

use fogcep_model::{Field, Time, Type};
use serde::{Deserialize, Serialize};

use crate::state::{Cell, Keys, Rows, Slot, Timers, entry, vec_bytes};
use fogcep_model::columns::EventId;

/// A partition is held while its alarm is raised or a hold is running. Any other is as good as
/// new, and costs nothing. State lies in vectors by slot, and those of unused clauses stay empty.
#[derive(Serialize, Deserialize)]
pub(super) struct Watches {
    key_types: Vec<Type>,
    /// What the cells of `latest` hold, as far as they are plain fields.
    fields: Vec<Option<Field>>,
    pub(super) keys: Keys,
    pub(super) raised: Vec<bool>,
    /// When the raising condition began.
    pub(super) since: Vec<Time>,
    /// What results show of the latest event.
    pub(super) latest: Rows,
    /// When the running hold is over: the raising one, or the clearing one of a raised alarm.
    pub(super) holds: Timers,
    pub(super) reminders: Timers,
    /// If one trigger is `SILENT` and the other may take time: when the latest event came, and when
    /// the silence after it is long enough.
    pub(super) silences: Vec<(Time, Time)>,
    /// If the alarm takes backfill, the latest event.
    pub(super) heard: Vec<Option<EventId>>,
}

impl Watches {
    pub(super) fn new(key_types: Vec<Type>, fields: Vec<Option<Field>>) -> Self {
        Self {
            keys: Keys::new(key_types.len()),
            raised: Vec::new(),
            since: Vec::new(),
            latest: Rows::new(fields.len()),
            holds: Timers::default(),
            reminders: Timers::default(),
            silences: Vec::new(),
            heard: Vec::new(),
            key_types,
            fields,
        }
    }

    /// Starts to hold a partition that is not held.
    #[inline]
    pub(super) fn open(&mut self, key: &[Cell]) -> Slot {
        let (slot, _) = self.keys.insert(key);
        entry(&mut self.raised, slot);
        entry(&mut self.since, slot);
        slot
    }

    /// Takes back a raise, with its timers.
    pub(super) fn lower(&mut self, slot: Slot) {
        self.raised[slot as usize] = false;
        self.holds.cancel(slot);
        self.reminders.cancel(slot);
    }

    pub(super) fn close(&mut self, slot: Slot) {
        self.lower(slot);
        self.keys.remove(slot);
    }

    /// Closes the partition of that key, if it is held.
    pub(super) fn forget(&mut self, key: &[Cell]) {
        if let Some(slot) = self.keys.find(key) {
            self.close(slot);
        }
    }

    /// No later than the first hold or reminder.
    #[inline]
    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.holds.next_deadline().into_iter().chain(self.reminders.next_deadline()).min()
    }

    /// Takes over the raised alarms of the rule's version before, if its keys were of the same
    /// types. Fields of the latest event go by name and type.
    pub(super) fn inherit(&mut self, old: &Self) {
        if self.key_types != old.key_types {
            return;
        }
        let origin =
            |field: &Option<Field>| old.fields.iter().position(|f| f.is_some() && f == field);
        let origins: Vec<_> = self.fields.iter().map(origin).collect();
        for old_slot in (0..old.raised.len()).filter(|&slot| old.raised[slot]) {
            let slot = self.open(old.keys.key(old_slot as Slot));
            self.raised[slot as usize] = true;
            self.since[slot as usize] = old.since[old_slot];
            self.reminders.set(slot, old.reminders.deadline(old_slot as Slot));
            let latest = old.latest.get(old_slot);
            let cells =
                origins.iter().map(|cell| cell.map_or(Cell::Null, |cell| latest[cell].clone()));
            self.latest.set(slot as usize, &Vec::from_iter(cells));
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let timers_bytes = self.holds.memory_bytes() + self.reminders.memory_bytes();
        let vectors_bytes =
            vec_bytes(&self.raised) + vec_bytes(&self.since) + vec_bytes(&self.silences);
        self.keys.memory_bytes()
            + self.latest.memory_bytes()
            + vec_bytes(&self.heard)
            + timers_bytes
            + vectors_bytes
    }
}
