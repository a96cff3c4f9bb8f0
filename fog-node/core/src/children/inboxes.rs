//! A node's subscriptions to its children.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, Digest, Flow};
use fogcep_proto::{Define, Down, MAX_SLOTS, Subscribe, Unsubscribe, Wire};

use super::inbox::{Inbox, layout};
use crate::codec::{BadData, Data, FlowBatch, Layout, Terms};

/// Identifies an [`Inbox`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InboxId(u64);

#[derive(Default)]
pub(crate) struct Inboxes {
    inboxes: BTreeMap<InboxId, Inbox>,
    opened: u64,
    /// Each attached child has a session.
    sessions: BTreeMap<Name, Session>,
}

/// The state shared with one child on its current link. Pulls are many and short, so a flow and its
/// cover are sent once, into a slot, and subscriptions reuse the lowest free numbers.
#[derive(Default)]
struct Session {
    slots: BTreeMap<[Digest; 2], Slot>,
    /// The flow and the cover in each slot, by the slot's number.
    filled: Vec<[Digest; 2]>,
    fillings: usize,
    subscriptions: BTreeMap<u64, InboxId>,
    /// The numbers of complete pulls. A cancelled one keeps its number, as data may be in flight.
    free: BTreeSet<u64>,
    numbered: u64,
    /// The nearest watermark that any subscription awaits, unless that may have changed.
    awaited: Option<Option<Time>>,
    outbox: VecDeque<Down>,
}

struct Slot {
    number: u32,
    layout: Layout,
    /// The position at which the slot's last subscription began.
    from: Time,
}

impl Session {
    fn subscribe(&mut self, id: InboxId, inbox: &mut Inbox) {
        let subscription = self.free.pop_first().unwrap_or(self.numbered);
        self.numbered = self.numbered.max(subscription + 1);
        self.subscriptions.insert(subscription, id);
        self.awaited = None;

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
        let mut session = Session::default();
        let own =
            self.inboxes.iter_mut().filter(|(_, own)| own.child == *child && !own.is_complete());
        own.for_each(|(&id, inbox)| session.subscribe(id, inbox));
        self.sessions.insert(child.clone(), session);
    }

    /// Data that has arrived can still be taken while the child is away.
    pub(super) fn detach(&mut self, child: &Name) {
        self.sessions.remove(child);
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
        if let Some(session) = self.sessions.get_mut(child) {
            session.subscribe(id, &mut inbox);
        }
        self.inboxes.insert(id, inbox);
        id
    }

    pub(crate) fn unsubscribe(&mut self, id: InboxId) {
        if let Some(inbox) = self.inboxes.remove(&id)
            && let Some((session, subscription)) =
                self.sessions.get_mut(&inbox.child).zip(inbox.number())
            && session.subscriptions.get(&subscription) == Some(&id)
        {
            session.subscriptions.remove(&subscription);
            session.awaited = None;
            match inbox.is_complete() {
                true => _ = session.free.insert(subscription),
                false => session.outbox.push_back(Unsubscribe { subscription }.into()),
            }
        }
    }

    pub(crate) fn want(&mut self, id: InboxId, position: Time) {
        let Some(inbox) = self.inboxes.get_mut(&id) else { return };
        let (before, want) = (inbox.awaited(), inbox.want(position));
        if (want.is_some() || inbox.awaited() != before)
            && let Some(session) = self.sessions.get_mut(&inbox.child)
        {
            session.outbox.extend(want);
            session.awaited = None;
        }
    }

    /// The nearest watermark that this child has yet to send, and that somebody waits for.
    pub(super) fn awaited(&mut self, child: &str) -> Option<Time> {
        let Session { awaited, subscriptions, .. } = self.sessions.get_mut(child)?;
        let own = subscriptions.values().filter_map(|id| self.inboxes.get(id));
        *awaited.get_or_insert_with(|| own.filter_map(Inbox::awaited).min())
    }

    /// An error names the child that is to blame.
    pub(super) fn take(&mut self, id: InboxId) -> Result<Option<FlowBatch>, (Name, BadData)> {
        let Some(inbox) = self.inboxes.get_mut(&id) else { return Ok(None) };
        let before = inbox.awaited();
        let batch = inbox.take().map_err(|bad| {
            inbox.disconnect();
            (inbox.child.clone(), bad)
        })?;
        let credit = inbox.credit().filter(|_| !inbox.is_complete());
        if (credit.is_some() || inbox.awaited() != before)
            && let Some(session) = self.sessions.get_mut(&inbox.child)
        {
            session.outbox.extend(credit);
            session.awaited = None;
        }
        Ok(batch)
    }

    /// Returns `None` if the subscription has ended, which the child may not know yet.
    fn find(&mut self, child: &str, subscription: u64) -> Option<&mut Inbox> {
        self.inboxes.get_mut(self.sessions.get(child)?.subscriptions.get(&subscription)?)
    }

    pub(super) fn handle_data(&mut self, child: &str, data: Data) -> Result<(), BadData> {
        self.sessions.get_mut(child).into_iter().for_each(|session| session.awaited = None);
        self.find(child, data.subscription).map_or(Ok(()), |inbox| inbox.receive(data))
    }

    pub(super) fn handle_fetch(&mut self, child: &str, subscription: u64) {
        let flow = self.find(child, subscription).map(|inbox| inbox.flow.to_wire());
        if let Some((flow, session)) = flow.zip(self.sessions.get_mut(child)) {
            session.outbox.push_back(Define { subscription, flow }.into());
        }
    }

    pub(super) fn poll(&mut self, child: &str) -> Option<Down> {
        self.sessions.get_mut(child)?.outbox.pop_front()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.inboxes.values().map(Inbox::memory_bytes).sum()
    }
}
