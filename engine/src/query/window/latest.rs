//! `LATEST BY field [FOR d]`.
//!
//! A *member* is one value of the field in one group. A group's aggregates hold exactly the newest
//! event of each of its members, and with `FOR` a member is forgotten d after that event.

use fogcep_model::rules::Expr;
use fogcep_model::{Duration, Time, Type};

use super::{Event, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::Leaving;
use crate::input::Layout;
use crate::snapshot::{Kind, Loader, Restored, Saver, put};
use crate::state::{Cell, Keys, Rows, Slot, Timers, entry, vec_bytes};

pub(crate) struct Latest {
    /// The field's cell in an event's row.
    by: usize,
    by_type: Type,
    fresh: Option<Duration>,
    open: Open,
    /// For each group, the number of its members.
    counts: Vec<u32>,
    /// A member's key is its group's slot and the field's value.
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
            by_type: by.ty.clone(),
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

    fn group_of(&self, member: Slot) -> Slot {
        self.members.key(member)[0].int().unwrap_or(0) as Slot
    }

    /// Makes those inputs the newest of the group's member with that value.
    #[inline(always)]
    fn replace(&mut self, group: Slot, by: Cell, inputs: &[Cell]) -> Slot {
        let (member, is_new) = self.members.insert(&[Cell::Int(group.into()), by]);
        if is_new {
            *entry(&mut self.counts, group) += 1;
        } else {
            self.withdraw(group, member as usize);
        }
        self.next_serial += 1;
        *entry(&mut self.serials, member) = self.next_serial;
        self.inputs.set(member as usize, inputs);
        self.open.groups.add(group, inputs, self.next_serial);
        member
    }

    /// Forgets the members that an event of that time does not see.
    fn expire(&mut self, time: Time) {
        while let Some((_, member)) = self.expiries.pop_before(time.next()) {
            let group = self.group_of(member);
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
        let member = self.replace(group, event.cells[self.by].clone(), event.inputs);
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

    fn save(&self, saver: &mut Saver<'_>) {
        let live = self
            .members
            .iter()
            .filter(|&(member, _)| self.expiries.deadline(member) > saver.watermark);
        let mut live =
            Vec::from_iter(live.map(|(member, key)| (key, self.serials[member as usize], member)));
        live.sort_unstable_by_key(|&(key, serial, _)| (&key[0], serial));
        for members in live.chunk_by(|a, b| a.0[0] == b.0[0]) {
            let group = self.group_of(members[0].2);
            saver.key(Kind::Retained, 0, self.open.keys.key(group), |entry| {
                entry.set_times(members.iter().map(|&(.., member)| self.expiries.deadline(member)));
                for &(key, _, member) in members {
                    put(key[1..].iter().chain(self.inputs.get(member as usize)), &mut entry.cells);
                }
            });
        }
    }

    fn restore(&mut self, select: &Select, loader: &mut Loader<'_>) -> Restored {
        loader.each(Kind::Retained, 0, &select.key_types, |stored| {
            let group = self.open.reopen(select, stored)?;
            for expiry in stored.times()? {
                let by = stored.cells.cell(&self.by_type)?;
                let member = self.replace(group, by, &stored.cells.row(select.input_types())?);
                self.expiries.set(member, expiry);
            }
            Ok(())
        })
    }
}
