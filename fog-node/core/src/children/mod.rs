//! The links from a node's children, the subscriptions on them, and the nodes behind them.

mod inbox;
mod inboxes;
mod tree;

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::{Duration, Name, Time};
use fogcep_proto::{
    Down, Expiry, Fetch, Hello, LinkReport, Member, Members, Message, Path, Probe, Refusal,
    TellTime,
};

pub(crate) use self::inbox::layout;
pub(crate) use self::inboxes::InboxId;
use self::inboxes::Inboxes;
pub(crate) use self::tree::{Branch, Tree};
use crate::action::LinkId;
use crate::codec::{Data, FlowBatch};
use crate::settings::check_name;

/// The most nodes that one child may bring.
const MAX_MEMBERS: usize = 100_000;

pub(crate) struct Children {
    links: BTreeMap<LinkId, Link>,
    attached: BTreeMap<Name, LinkId>,
    pub(crate) inboxes: Inboxes,
    pub(crate) tree: Tree,
    /// The names from the topmost reachable node down to this one.
    path: Vec<String>,
}

#[derive(Default)]
struct Link {
    hello: Option<Hello>,
    members: BTreeMap<String, Member>,
    /// Their watermarks trail the time of day by at least this much.
    late: Duration,
    outbox: VecDeque<Down>,
    wants_time: bool,
    is_refused: bool,
    opened: Time,
    received_bytes: u64,
    sent_bytes: u64,
}

impl Children {
    pub(crate) fn new(own_name: Name) -> Self {
        let (path, tree) = (vec![own_name.to_string()], Tree::new(own_name));
        Self {
            links: BTreeMap::new(),
            attached: BTreeMap::new(),
            inboxes: Inboxes::default(),
            tree,
            path,
        }
    }

    pub(crate) fn accept(&mut self, link: LinkId, now: Time) {
        self.links.insert(link, Link { opened: now, ..Link::default() });
    }

    /// Counts a received message, and returns whether its link is still open.
    pub(crate) fn receive(&mut self, link: LinkId, bytes: usize) -> bool {
        self.links.get_mut(&link).is_some_and(|link| {
            link.received_bytes += bytes as u64;
            !link.is_refused
        })
    }

    pub(crate) fn close(&mut self, link: LinkId) {
        self.detach(link);
        self.links.remove(&link);
    }

    /// Ends a link, and tells the child why.
    pub(crate) fn refuse(&mut self, id: LinkId, reason: String) {
        self.detach(id);
        if let Some(link) = self.links.get_mut(&id) {
            let child = link.hello.as_ref().map(|hello| hello.name.as_str());
            tracing::warn!(child, reason, "refused a link");
            link.outbox = [Refusal { reason }.into()].into();
            link.is_refused = true;
        }
    }

    fn detach(&mut self, id: LinkId) {
        for (child, _) in self.attached.extract_if(.., |_, link| *link == id) {
            tracing::info!(%child, "a child is gone");
            self.inboxes.detach(&child);
        }
        let members = self.links.get_mut(&id).map(|link| std::mem::take(&mut link.members));
        members.into_iter().flatten().for_each(|(name, _)| self.locate(name));
    }

    /// Decides which child leads to a node. Two children may claim it during a move, and the node's
    /// latest attachment then wins. A reachable node is never displaced by a namesake with another
    /// disk.
    fn locate(&mut self, name: String) {
        let known_disk = self.tree.member(&name).map(|known| known.disk);
        let claims = self.attached.iter();
        let claims =
            claims.filter_map(|(child, id)| Some((self.links[id].members.get(&name)?, child, id)));
        let is_contested = claims.clone().any(|(member, ..)| Some(member.disk) != known_disk);
        let best = claims.max_by_key(|&(member, _, id)| {
            (Some(member.disk) == known_disk, member.boot, member.attachment, id)
        });
        let is_kept = best.is_some_and(|(member, ..)| Some(member.disk) == known_disk);
        let contested = (is_contested && is_kept).then(|| name.clone());
        self.tree.update(name, best.map(|(member, child, _)| (member, child)));
        contested.into_iter().for_each(|name| self.probe(name));
    }

    /// A namesake may be the replacement of a node whose quiet link has died unnoticed.
    fn probe(&mut self, node: String) {
        self.route(&node.as_str().into(), Probe { node }.into());
    }

    pub(crate) fn handle_hello(&mut self, id: LinkId, hello: Hello) -> Result<(), String> {
        let (parent, name) = (&self.tree.own_name, &hello.name);
        check_name(name)?;
        fogcep_proto::check_protocol(parent, name, hello.protocol)?;
        if self.tree.member(name).is_some_and(|member| member.disk != hello.disk) {
            self.probe(name.clone());
            return Err(format!(
                "another node called `{name}` is connected; give each its own name"
            ));
        }
        let link = self.links.get_mut(&id).expect("the link is open");
        if link.hello.replace(hello).is_some() {
            return Err("it said hello twice".into());
        }
        link.outbox.push_back(Path { names: self.path.clone() }.into());
        Ok(())
    }

    pub(crate) fn handle_members(&mut self, id: LinkId, members: Members) -> Result<(), String> {
        let child: Name =
            self.links[&id].hello.as_ref().ok_or("it did not say hello")?.name.as_str().into();
        if self.attached.get(&child) != Some(&id) {
            self.attach(child.clone(), id);
        }
        let link = self.links.get_mut(&id).expect("the link is open");
        let mut touched = members.gone;
        touched.iter().for_each(|name| drop(link.members.remove(name)));
        // In a cycle that is about to be broken, a node hears of itself from below.
        for mut member in
            members.changed.into_iter().filter(|member| *member.name != *self.tree.own_name)
        {
            check_name(&member.name)?;
            if *member.name == *child {
                member.parent = self.tree.own_name.to_string();
            }
            touched.push(member.name.clone());
            link.members.insert(member.name.clone(), member);
        }
        let late_ms = link.members.values().filter_map(|member| member.late_ms).min();
        link.late = Duration::from_millis(late_ms.unwrap_or(0).into());
        let is_too_many = link.members.len() > MAX_MEMBERS;
        touched.into_iter().for_each(|name| self.locate(name));
        if is_too_many { Err(format!("it brings more than {MAX_MEMBERS} nodes")) } else { Ok(()) }
    }

    pub(crate) fn handle_expiry(&mut self, id: LinkId, Expiry { node, before }: Expiry) {
        if let Some(member) = self.links.get_mut(&id).and_then(|link| link.members.get_mut(&node)) {
            member.expiring = Some(before);
            self.locate(node);
        }
    }

    fn attach(&mut self, child: Name, id: LinkId) {
        if let Some(&old) = self.attached.get(&child) {
            self.refuse(old, "a newer link of the same node took this one's place".into());
        }
        tracing::info!(%child, "a child attached");
        self.inboxes.attach(&child);
        self.attached.insert(child, id);
    }

    pub(crate) fn handle_data(&mut self, link: LinkId, data: &[u8]) -> Result<(), String> {
        let data = Data::parse(data).map_err(|bad| bad.to_string())?;
        let Some(child) = self.child_on(link) else { return Ok(()) };
        self.inboxes.handle_data(&child, data).map_err(|bad| bad.to_string())
    }

    pub(crate) fn handle_fetch(&mut self, link: LinkId, Fetch { subscription }: Fetch) {
        if let Some(child) = self.child_on(link) {
            self.inboxes.handle_fetch(&child, subscription);
        }
    }

    /// The child that is attached by this link, if any.
    fn child_on(&self, link: LinkId) -> Option<Name> {
        let name = &*self.links.get(&link)?.hello.as_ref()?.name;
        self.attached.get_key_value(name).filter(|(_, own)| **own == link).map(|own| own.0.clone())
    }

    pub(crate) fn handle_ask_time(&mut self, link: LinkId) {
        self.links.entry(link).and_modify(|link| link.wants_time = true);
    }

    pub(crate) fn tell_time(&mut self, time: Time) {
        for link in self.links.values_mut() {
            if std::mem::take(&mut link.wants_time) {
                link.outbox.push_back(TellTime { time: time.micros() }.into());
            }
        }
    }

    /// `above` leads from the topmost reachable node to this one's parent.
    pub(crate) fn set_path(&mut self, above: &[String]) {
        if self.path[..self.path.len() - 1] != *above {
            self.path = [above, &[self.tree.own_name.to_string()]].concat();
            self.broadcast(Path { names: self.path.clone() }.into());
        }
    }

    pub(crate) fn broadcast(&mut self, message: Down) {
        let greeted =
            self.links.values_mut().filter(|link| link.hello.is_some() && !link.is_refused);
        greeted.for_each(|link| link.outbox.push_back(message.clone()));
    }

    /// Sends a message toward a node below this one. It is dropped if the node is unreachable.
    pub(crate) fn route(&mut self, node: &Name, message: Down) {
        let link = self.tree.member(node).and(self.attached.get(self.tree.route_to(node)));
        if let Some(link) = link.and_then(|link| self.links.get_mut(link)) {
            link.outbox.push_back(message);
        }
    }

    pub(crate) fn poll(&mut self, id: LinkId) -> Option<Down> {
        let child = self.child_on(id);
        let link = self.links.get_mut(&id)?;
        let message = link.outbox.pop_front().or_else(|| self.inboxes.poll(&child?))?;
        link.sent_bytes += message.encoded_len() as u64;
        Some(message)
    }

    /// The time of day from which the child on this link owes a watermark.
    pub(crate) fn awaited(&mut self, id: LinkId) -> Option<Time> {
        let child = self.child_on(id)?;
        Some(self.inboxes.awaited(&child)? + self.links[&id].late)
    }

    pub(crate) fn report(&self, now: Time) -> Vec<LinkReport> {
        let report = |(child, link): (&Name, _)| {
            let Link { opened, received_bytes, sent_bytes, .. } = self.links[link];
            let age_seconds = (now - opened).seconds() as u64;
            LinkReport { child: child.to_string(), received_bytes, sent_bytes, age_seconds }
        };
        self.attached.iter().map(report).collect()
    }

    /// Takes a subscription's next batch. A child that sent a bad one loses its link.
    pub(crate) fn take(&mut self, id: InboxId) -> Option<FlowBatch> {
        self.inboxes.take(id).unwrap_or_else(|(child, bad)| {
            let link = *self.attached.get(&child)?;
            self.refuse(link, bad.to_string());
            None
        })
    }
}
