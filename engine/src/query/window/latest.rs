//! `LATEST BY field [FOR d]`.
//!
//! A *member* is one value of the field in one group. A group's aggregates hold exactly the newest
//! event of each of its members, and with `FOR` a member is forgotten d after that event.

use fogcep_model::rules::Expr;
use fogcep_model::{Duration, Time};
use serde::{Deserialize, Serialize};

use super::{Event, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::Leaving;
use crate::input::Layout;
use crate::state::{Cell, Keys, Rows, Slot, Timers, entry, vec_bytes};

#[derive(Serialize, Deserialize)]
pub(crate) struct Latest {
    /// The field's cell in an event's row.
    by: usize,
    fresh: Option<Duration>,
    open: Open,
    /// For each group, its members.
    counts: Vec<u32>,
    /// By the group's slot and the field's value.
    members: Keys,
    /// For each member, its newest event's inputs and serial.
    inputs: Rows,
    serials: Vec<u64>,
    next_serial: u64,
    expiries: Timers,
}

impl Latest {
    pub(crate) fn traits(fresh: Option<Duration>) -> Traits {
        Traits { leaving: Leaving::Any, closes_later: false, starts_at_oldest: fresh.is_none() }
    }

    pub(crate) fn new(
        by: &Expr,
        fresh: Option<Duration>,
        select: &Select,
        layout: &mut Layout<'_>,
    ) -> Self {
        let open = Open::new(select, layout);
        Self {
            by: layout.cell(by).expect("LATEST BY names a field"),
            fresh,
            inputs: Rows::new(open.groups.input_width()),
            open,
            counts: Vec::new(),
            members: Keys::new(2),
            serials: Vec::new(),
            next_serial: 0,
            expiries: Timers::default(),
        }
    }

    fn withdraw(&mut self, group: Slot, member: usize) {
        self.open.groups.remove(group, self.inputs.get(member), self.serials[member]);
    }

    /// Forgets the members that an event of that time does not see.
    fn expire(&mut self, time: Time) {
        while let Some((_, member)) = self.expiries.pop_before(time.next()) {
            let group = self.members.key(member)[0].int().unwrap_or(0) as Slot;
            self.withdraw(group, member as usize);
            self.members.remove(member);
            self.counts[group as usize] -= 1;
            if self.counts[group as usize] == 0 {
                self.open.close(group);
            }
        }
    }
}

impl Window for Latest {
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        self.expire(event.time);
        let group = self.open.slot(event.key);
        let (member, is_new) =
            self.members.insert(&[Cell::Int(group.into()), event.cells[self.by].clone()]);
        if is_new {
            *entry(&mut self.counts, group) += 1;
        } else {
            self.withdraw(group, member as usize);
        }
        self.next_serial += 1;
        *entry(&mut self.serials, member) = self.next_serial;
        self.inputs.set(member as usize, event.inputs);
        self.open.groups.add(group, event.inputs, self.next_serial);
        if let Some(fresh) = self.fresh {
            self.expiries.set(member, event.time + fresh);
        }
        self.open.give_at(group, self.fresh.map(|fresh| event.time - fresh), &event, sink)
    }

    fn advance(&mut self, until: Time, _: &mut Sink<'_>) -> Result<(), Overload> {
        self.expire(until);
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        let members_bytes = self.members.memory_bytes() + self.inputs.memory_bytes();
        let vectors_bytes = vec_bytes(&self.counts) + vec_bytes(&self.serials);
        self.open.memory_bytes() + members_bytes + vectors_bytes + self.expiries.memory_bytes()
    }
}
