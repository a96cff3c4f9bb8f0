//! The open windows of a query.

use std::collections::BTreeMap;

use fogcep_model::rules::Window;
use fogcep_model::{Duration, Malformed, Time, Value};
use fogcep_proto::checkpoint::{Entry, Kind, Sections};

use super::aggregate::Groups;
use super::state::{Cell, Keys, Result, Ring, Rows, Timers, append, at};
use crate::v1::{Input, get};

layout! {
    /// The groups whose windows are not empty.
    struct Open {
        keys: Keys,
        groups: Groups,
        /// The fields that results show of each group's newest event.
        newest: Rows,
    }

    /// BATCH, or aggregates without a window.
    struct Growing {
        _batch_size: Option<u32>,
        open: Open,
        batch_events: Vec<u32>,
    }

    struct Tumbling {
        /// A unit and a count. A fixed length is signed, and reads as some unsigned number.
        _period: (u32, u64),
        _zone: Option<String>,
        /// The start and the end of the one window that all groups share.
        _current: Option<(Time, Time)>,
        open: Open,
        fill: Option<Fill>,
    }

    /// The last window of each group that had events.
    struct Fill {
        _clause: (u32, Duration),
        keys: Keys,
        _slots: Vec<u32>,
        ends: Vec<Time>,
        aggregates: Rows,
        newest: Rows,
        _oldest_undecided: Option<(Time, Time)>,
        _scratch: Vec<Cell>,
    }

    struct Hopping {
        size: Duration,
        every: Duration,
        _next_window: i64,
        open: Open,
        _slots: Vec<u32>,
        queues: Vec<PaneQueue>,
        panes: Groups,
        _pane_count: u32,
        _free_panes: Vec<u32>,
    }

    struct PaneQueue {
        /// Oldest first: the number of the last window that holds the pane, and the pane's slot.
        panes: Vec<(i64, usize)>,
        cumulative: u32,
    }

    struct Session {
        _gap: Duration,
        open: Open,
        ends: Timers,
    }

    struct Sliding {
        _size: Duration,
        open: Open,
        /// The events of all groups, each with its time and its group's slot.
        events: Ring<(Time, usize)>,
        _counts: Vec<u32>,
    }

    struct Last {
        _size: u32,
        open: Open,
        events: Vec<Ring<()>>,
        _heap_bytes: u64,
    }

    /// LATEST BY. A *member* is one value of that field in one group.
    struct Latest {
        _by: u64,
        _fresh_for: Option<Duration>,
        open: Open,
        _counts: Vec<u32>,
        /// A member's key is its group's slot and the field's value.
        members: Keys,
        inputs: Rows,
        /// These grow with each event, and so tell the order of the members' newest events.
        serials: Vec<u64>,
        _next_serial: u64,
        expiries: Timers,
    }
}

/// Reads the state of that kind of window, which is the last part of a query's state.
pub(super) fn convert(bytes: &mut Input, window: Option<&Window>, to: &mut Sections) -> Result {
    match window {
        // A query without a window stores nothing here unless it has aggregates.
        None if bytes.is_empty() => Ok(()),
        None | Some(Window::Batch(_)) => growing(get(bytes)?, to),
        Some(Window::Tumbling(..)) => tumbling(get(bytes)?, to),
        Some(Window::Hopping { .. }) => hopping(get(bytes)?, to),
        Some(Window::Session(_)) => session(get(bytes)?, to),
        Some(Window::Sliding(_)) => sliding(get(bytes)?, to),
        Some(Window::Last(_)) => last(get(bytes)?, to),
        Some(Window::Latest(..)) => latest(get(bytes)?, to),
    }
}

impl Open {
    /// Fills in a group's entry as one window. Only a session has an `end`.
    fn fill(&self, slot: usize, end: Option<Time>, entry: &mut Entry) -> Result {
        entry.set_times(end);
        entry.accumulators = self.groups.get(slot)?;
        append(entry, self.newest.get(slot)?);
        Ok(())
    }
}

fn growing(Growing { open, batch_events, .. }: Growing, to: &mut Sections) -> Result {
    open.keys.convert((Kind::Window, 0), to, &mut |slot, entry| {
        entry.batch_events = batch_events.get(slot).copied().unwrap_or(0);
        open.fill(slot, None, entry)
    })
}

fn tumbling(Tumbling { open, fill, .. }: Tumbling, to: &mut Sections) -> Result {
    open.keys.convert((Kind::Window, 0), to, &mut |slot, entry| open.fill(slot, None, entry))?;
    let Some(Fill { keys, ends, aggregates, newest, .. }) = fill else { return Ok(()) };
    keys.convert((Kind::Fill, 0), to, &mut |slot, entry| {
        entry.set_times([*at(&ends, slot)?]);
        append(entry, aggregates.get(slot)?);
        append(entry, newest.get(slot)?);
        Ok(())
    })
}

fn hopping(Hopping { size, every, open, queues, panes, .. }: Hopping, to: &mut Sections) -> Result {
    let end_of = |window: i64| Time::from_micros(window.saturating_mul(every.micros())) + size;
    open.keys.convert((Kind::Window, 0), to, &mut |slot, entry| {
        let queue = at(&queues, slot)?;
        entry.set_times(queue.panes.iter().map(|&(last_window, _)| end_of(last_window)));
        for &(_, pane) in &queue.panes {
            entry.accumulators.extend(panes.get(pane)?);
        }
        entry.cumulative_panes = queue.cumulative;
        append(entry, open.newest.get(slot)?);
        Ok(())
    })
}

fn session(Session { open, ends, .. }: Session, to: &mut Sections) -> Result {
    open.keys.convert((Kind::Window, 0), to, &mut |slot, entry| {
        open.fill(slot, Some(ends.get(slot)), entry)
    })
}

fn sliding(Sliding { open, events, .. }: Sliding, to: &mut Sections) -> Result {
    let events = events.rows.iter().map(|((time, slot), inputs)| (*slot, (*time, inputs)));
    let by_slot = open.keys.distribute(events)?;
    open.keys.convert((Kind::Retained, 0), to, &mut |slot, entry| {
        entry.set_times(by_slot[slot].iter().map(|&(time, _)| time));
        by_slot[slot].iter().for_each(|(_, inputs)| append(entry, inputs));
        Ok(())
    })
}

fn last(Last { open, events, .. }: Last, to: &mut Sections) -> Result {
    open.keys.convert((Kind::Retained, 0), to, &mut |slot, entry| {
        let events = &at(&events, slot)?.rows;
        entry.set_times(events.iter().map(|_| Time::MAX));
        events.iter().for_each(|((), inputs)| append(entry, inputs));
        Ok(())
    })
}

fn latest(
    Latest { open, members, inputs, serials, expiries, .. }: Latest,
    to: &mut Sections,
) -> Result {
    let mut by_age = BTreeMap::new();
    for member in members.slots()? {
        let [Cell(Value::Int(group)), by] = members.get(member)? else { return Err(Malformed) };
        by_age.insert(at(&serials, member)?, (*group as usize, (member, by)));
    }
    let by_slot = open.keys.distribute(by_age.into_values())?;
    open.keys.convert((Kind::Retained, 0), to, &mut |slot, entry| {
        entry.set_times(by_slot[slot].iter().map(|&(member, _)| expiries.get(member)));
        for &(member, by) in &by_slot[slot] {
            append(entry, &[by]);
            append(entry, inputs.get(member)?);
        }
        Ok(())
    })
}
