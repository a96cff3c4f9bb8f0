//! Sends just enough events of each key to show that it is alive at this origin.

use crate::codec::Key;
use fogcep_model::columns::{Batch, Events};
use fogcep_model::{Field, Time};
use fogcep_plan::{self as plan, Grid};
use foldhash::HashMap;

use crate::flow::key_of;
use crate::flow::select::Condition;

/// An event is held back only if one of its key was sent in its period or in the one before. When a
/// period ends, the last of each key goes. All keys are thus renewed in one message.
pub(super) struct Heartbeat {
    keys: Vec<usize>,
    condition: Condition,
    period: Grid,
    /// Some reader may ignore the events before this, while another still needs them in time.
    since: Time,
    /// Where the period of the last event ends.
    end: Time,
    alive: HashMap<Key, Heard>,
    /// Events that were held back. Most have been superseded since.
    held: Option<Events>,
}

struct Heard {
    sent: Time,
    /// The row of a later event.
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

    /// Adds to `passes` the rows that must go at once, and to `late` those that it held back.
    pub(super) fn mark(&mut self, events: &Events, passes: &mut [bool], late: &mut Batch) {
        for row in self.condition.rows(events) {
            let time = events.times[row];
            self.advance(time, late);
            self.end = self.period.end(time);
            let oldest = self.end - self.period.0 - self.period.0;
            let heard = self.alive.entry(key_of(events, &self.keys, row));
            let heard = heard.or_insert(Heard { sent: Time::MIN, held: None });
            let is_first_for_some = heard.sent < self.since && self.since <= time;
            if passes[row] || heard.sent < oldest || is_first_for_some {
                (passes[row], *heard) = (true, Heard { sent: time, held: None });
            } else {
                let held = self.held.get_or_insert_with(|| events.empty_like());
                heard.held = Some(held.len() as u32);
                held.extend(events, row..row + 1);
            }
        }
        if let Some(held) = self.held.as_mut().filter(|held| held.len() > 2 * self.alive.len() + 64)
        {
            let mut rows = Vec::new();
            for row in self.alive.values_mut().filter_map(|heard| heard.held.as_mut()) {
                rows.push(std::mem::replace(row, rows.len() as u32) as usize);
            }
            *held = held.select(rows.into_iter());
        }
    }

    /// Ends the period, if that position lies beyond it. The caller sorts `late`.
    pub(super) fn advance(&mut self, position: Time, late: &mut Batch) {
        if position < self.end || self.end == Time::MIN {
            return;
        }
        if let Some(held) = self.held.take() {
            let mut rows = Vec::new();
            for heard in self.alive.values_mut() {
                if let Some(row) = heard.held.take() {
                    heard.sent = held.times[row as usize];
                    rows.push(row as usize);
                }
            }
            late.add(held.select(rows.into_iter()));
        }
        let oldest = std::mem::replace(&mut self.end, Time::MIN) - self.period.0;
        self.alive.retain(|_, heard| heard.sent >= oldest);
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.held.as_ref().map(|_| self.end.next())
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.alive.capacity() * size_of::<(Key, Heard)>()
            + self.held.as_ref().map_or(0, Events::size_bytes)
    }
}
