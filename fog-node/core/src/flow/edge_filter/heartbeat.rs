//! Sends just enough events of each key to show that it is alive at this origin.

use fogcep_model::columns::{Batch, Events};
use fogcep_model::key::{Key, key_of};
use fogcep_model::{Field, Time};
use fogcep_plan::{self as plan, Grid};
use foldhash::HashMap;

use crate::flow::select::Condition;

/// Holds an event back only if an event of its key was sent in the same period or the one before.
/// When a period ends, the last event of each key is sent, so one message renews all keys.
pub(super) struct Heartbeat {
    keys: Vec<usize>,
    condition: Condition,
    period: Grid,
    /// One reader may ignore the events before this time while another still needs them.
    since: Time,
    /// The end of the period that holds the latest event.
    end: Time,
    alive: HashMap<Key, KeyState>,
    /// The events that were held back. Most have been superseded by a later event of their key.
    held: Option<Events>,
}

struct KeyState {
    sent: Time,
    /// The row in [`Heartbeat::held`] of the key's latest event, if that was not sent.
    held: Option<u32>,
}

impl Heartbeat {
    pub(super) fn new(heartbeat: &plan::Heartbeat, fields: &[Field], since: Time) -> Self {
        Self {
            keys: heartbeat.keys.clone(),
            condition: Condition::new(heartbeat.filter.as_ref(), fields),
            period: heartbeat.period,
            since: if heartbeat.is_read { since } else { Time::MIN },
            end: Time::MIN,
            alive: HashMap::default(),
            held: None,
        }
    }

    /// Marks in `passes` the rows to send at once, and adds to `late` the held events now due.
    pub(super) fn mark(&mut self, events: &Events, passes: &mut [bool], late: &mut Batch) {
        for row in self.condition.rows(events) {
            let time = events.times[row];
            self.advance(time, late);
            self.end = self.period.end(time);
            let oldest = self.end - self.period.0 - self.period.0;
            let state = self.alive.entry(key_of(events, &self.keys, row));
            let state = state.or_insert(KeyState { sent: Time::MIN, held: None });
            let is_first_for_some = state.sent < self.since && self.since <= time;
            if passes[row] || state.sent < oldest || is_first_for_some {
                (passes[row], *state) = (true, KeyState { sent: time, held: None });
            } else {
                let held = self.held.get_or_insert_with(|| events.empty_like());
                state.held = Some(held.len() as u32);
                held.extend(events, row..row + 1);
            }
        }
        if let Some(held) = self.held.as_mut().filter(|held| held.len() > 2 * self.alive.len() + 64)
        {
            let mut rows = Vec::new();
            for row in self.alive.values_mut().filter_map(|state| state.held.as_mut()) {
                rows.push(std::mem::replace(row, rows.len() as u32) as usize);
            }
            *held = held.select(rows.into_iter());
        }
    }

    /// Ends the period if `position` lies beyond it. The caller must sort `late`.
    pub(super) fn advance(&mut self, position: Time, late: &mut Batch) {
        if position < self.end || self.end == Time::MIN {
            return;
        }
        if let Some(held) = self.held.take() {
            let mut rows = Vec::new();
            for state in self.alive.values_mut() {
                if let Some(row) = state.held.take() {
                    state.sent = held.times[row as usize];
                    rows.push(row as usize);
                }
            }
            late.add(held.select(rows.into_iter()));
        }
        let oldest = std::mem::replace(&mut self.end, Time::MIN) - self.period.0;
        self.alive.retain(|_, state| state.sent >= oldest);
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.held.as_ref().map(|_| self.end.next())
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.alive.capacity() * size_of::<(Key, KeyState)>()
            + self.held.as_ref().map_or(0, Events::size_bytes)
    }
}
