//! A node's subscriptions to its children.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::codec::{BadData, Data, FlowBatch, Layout, Terms};
use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, Digest, Flow};
use fogcep_proto::Wire;
use fogcep_proto::{Define, Down, MAX_SLOTS, Subscribe, Unsubscribe};

use super::inbox::{Inbox, layout};

/// Names an [`Inbox`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InboxId(u64);

#[derive(Default)]
pub(crate) struct Inboxes {
    inboxes: BTreeMap<InboxId, Inbox>,
    opened: u64,
    /// For each attached child.
    desks: BTreeMap<Name, Desk>,
}

/// What has been agreed with one child on its current link. Pulls are many and short, so a flow
/// and its cover are named once, and subscriptions have the lowest numbers that are free.
#[derive(Default)]
struct Desk {
    slots: BTreeMap<[Digest; 2], Slot>,
    /// By number, what each slot holds.
    filled: Vec<[Digest; 2]>,
    fillings: usize,
    subscriptions: BTreeMap<u64, InboxId>,
    /// Numbers of pulls that are complete. Data may still be on its way for one that was cut short.
    free: BTreeSet<u64>,
    numbered: u64,
    outbox: VecDeque<Down>,
}

struct Slot {
    number: u32,
    layout: Layout,
    /// Where its last subscription began.
    from: Time,
}

impl Desk {
    fn subscribe(&mut self, id: InboxId, inbox: &mut Inbox) {
        let subscription = self.free.pop_first().unwrap_or(self.numbered);
        self.numbered = self.numbered.max(subscription + 1);
        self.subscriptions.insert(subscription, id);

        let mut message = Subscribe { subscription, ..Subscribe::default() };
        let key = [inbox.flow.id(), inbox.cover.digest()];
        if !self.slots.contains_key(&key) {
            let number = self.fillings % MAX_SLOTS;
            self.fillings += 1;
            match self.filled.get_mut(number) {
                Some(old) => drop(self.slots.remove(&std::mem::replace(old, key))),
                None => self.filled.push(key),
            }
            let layout = layout(&inbox.flow, &inbox.cover);
            self.slots.insert(key, Slot { number: number as u32, layout, from: Time::MIN });
            (message.flow, message.cover) = (key[0].0.into(), inbox.cover.to_wire());
        }
        let slot = self.slots.get_mut(&key).expect("it is filled");
        let terms = inbox.connect(subscription, &slot.layout);
        (message.slot, message.terms) = (slot.number, terms.write(slot.from));
        slot.from = terms.from;
        self.outbox.push_back(message.into());
    }
}

impl Inboxes {
    pub(super) fn attach(&mut self, child: &Name) {
        let mut desk = Desk::default();
        let own =
            self.inboxes.iter_mut().filter(|(_, own)| own.child == *child && !own.is_complete());
        own.for_each(|(&id, inbox)| desk.subscribe(id, inbox));
        self.desks.insert(child.clone(), desk);
    }

    /// What has come and is not yet taken stays, until the child is back.
    pub(super) fn detach(&mut self, child: &Name) {
        self.desks.remove(child);
    }

    pub(crate) fn subscribe(
        &mut self,
        child: &Name,
        flow: &Flow,
        cover: &Cover,
        terms: &Terms,
    ) -> InboxId {
        self.opened += 1;
        let (id, mut inbox) = (InboxId(self.opened), Inbox::new(child, flow, cover, terms));
        if let Some(desk) = self.desks.get_mut(child) {
            desk.subscribe(id, &mut inbox);
        }
        self.inboxes.insert(id, inbox);
        id
    }

    pub(crate) fn unsubscribe(&mut self, id: InboxId) {
        if let Some(inbox) = self.inboxes.remove(&id)
            && let Some((desk, subscription)) = self.desks.get_mut(&inbox.child).zip(inbox.number())
            && desk.subscriptions.get(&subscription) == Some(&id)
        {
            desk.subscriptions.remove(&subscription);
            match inbox.is_complete() {
                true => _ = desk.free.insert(subscription),
                false => desk.outbox.push_back(Unsubscribe { subscription }.into()),
            }
        }
    }

    pub(crate) fn want(&mut self, id: InboxId, position: Time) {
        if let Some(inbox) = self.inboxes.get_mut(&id)
            && let Some(want) = inbox.want(position)
            && let Some(desk) = self.desks.get_mut(&inbox.child)
        {
            desk.outbox.push_back(want);
        }
    }

    /// An error names the child that is to blame.
    pub(super) fn take(&mut self, id: InboxId) -> Result<Option<FlowBatch>, (Name, BadData)> {
        let Some(inbox) = self.inboxes.get_mut(&id) else { return Ok(None) };
        let slice = inbox.take().map_err(|bad| {
            inbox.disconnect();
            (inbox.child.clone(), bad)
        })?;
        if let Some(credit) = inbox.credit().filter(|_| !inbox.is_complete())
            && let Some(desk) = self.desks.get_mut(&inbox.child)
        {
            desk.outbox.push_back(credit);
        }
        Ok(slice)
    }

    /// None if the subscription has ended, which the child may not know yet.
    fn find(&mut self, child: &str, subscription: u64) -> Option<&mut Inbox> {
        self.inboxes.get_mut(self.desks.get(child)?.subscriptions.get(&subscription)?)
    }

    pub(super) fn handle_data(&mut self, child: &str, data: Data) -> Result<(), BadData> {
        self.find(child, data.subscription).map_or(Ok(()), |inbox| inbox.receive(data))
    }

    pub(super) fn handle_fetch(&mut self, child: &str, subscription: u64) {
        let flow = self.find(child, subscription).map(|inbox| inbox.flow.to_wire());
        if let Some((flow, desk)) = flow.zip(self.desks.get_mut(child)) {
            desk.outbox.push_back(Define { subscription, flow }.into());
        }
    }

    pub(super) fn poll(&mut self, child: &str) -> Option<Down> {
        self.desks.get_mut(child)?.outbox.pop_front()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.inboxes.values().map(Inbox::memory_bytes).sum()
    }
}
