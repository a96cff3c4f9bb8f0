//! The links from a node's children, and who is reachable through them.

use std::collections::{BTreeMap, VecDeque};

use crate::codec::{Data, FlowBatch};
use fogcep_model::{Name, Time};
use fogcep_proto::{
    Down, Expiry, Fetch, Hello, Member, Members, PROTOCOL, Path, Refusal, TellTime,
};

use super::inboxes::{InboxId, Inboxes};
use super::routes::Routes;
use crate::{LinkId, check_name};

/// The most nodes that one child may bring.
const MAX_MEMBERS: usize = 100_000;

pub(crate) struct Children {
    pub(super) own_name: Name,
    links: BTreeMap<LinkId, Link>,
    attached: BTreeMap<Name, LinkId>,
    pub(crate) inboxes: Inboxes,
    pub(super) routes: Routes,
    path: Vec<String>,
    /// Every node below, with the link that leads to it.
    members: BTreeMap<String, (Member, LinkId)>,
    /// Grows whenever `members` changes.
    revision: u64,
}

#[derive(Default)]
struct Link {
    hello: Option<Hello>,
    members: BTreeMap<String, Member>,
    outbox: VecDeque<Down>,
    wants_time: bool,
    is_refused: bool,
}

impl Children {
    pub(crate) fn new(own_name: Name) -> Self {
        Self {
            path: vec![own_name.to_string()],
            own_name,
            links: BTreeMap::new(),
            attached: BTreeMap::new(),
            inboxes: Inboxes::default(),
            routes: Routes::default(),
            members: BTreeMap::new(),
            revision: 0,
        }
    }

    pub(crate) fn accept(&mut self, link: LinkId) {
        self.links.insert(link, Link::default());
    }

    /// Whether messages from this link count.
    pub(crate) fn is_open(&self, link: LinkId) -> bool {
        self.links.get(&link).is_some_and(|link| !link.is_refused)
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
        members.into_iter().flatten().for_each(|(name, _)| self.find_again(name));
    }

    /// While a move is under way two children may claim a node. Its latest attachment decides, but
    /// a node that is there is not displaced by another of its name.
    fn find_again(&mut self, name: String) {
        let known = self.members.get(&name);
        let is_known = |member: &Member| known.is_some_and(|(known, _)| known.disk == member.disk);
        let claims =
            self.attached.values().filter_map(|id| Some((self.links[id].members.get(&name)?, *id)));
        let best = claims
            .max_by_key(|(member, id)| (is_known(member), member.boot, member.attachment, *id));
        if best != known.map(|(member, link)| (member, *link)) {
            let place = |own: (&Member, LinkId)| (own.0.parent.clone(), own.1);
            let has_moved = best.map(place) != known.map(|(member, link)| place((member, *link)));
            match best {
                Some((member, link)) => self.members.insert(name.clone(), (member.clone(), link)),
                None => self.members.remove(&name),
            };
            if has_moved {
                self.routes.set(&name, self.child_above(&name));
            }
            self.revision += 1;
        }
    }

    pub(crate) fn handle_hello(&mut self, id: LinkId, hello: Hello) -> Result<(), String> {
        let (parent, name) = (&self.own_name, &hello.name);
        if hello.protocol != PROTOCOL {
            return Err(format!(
                "{parent} speaks protocol {PROTOCOL}, not {}: upgrade the older one",
                hello.protocol
            ));
        }
        check_name(name)?;
        if self.member(name).is_some_and(|member| member.disk != hello.disk) {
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
            members.changed.into_iter().filter(|member| *member.name != *self.own_name)
        {
            check_name(&member.name)?;
            if *member.name == *child {
                member.parent = self.own_name.to_string();
            }
            touched.push(member.name.clone());
            link.members.insert(member.name.clone(), member);
        }
        let is_too_many = link.members.len() > MAX_MEMBERS;
        touched.into_iter().for_each(|name| self.find_again(name));
        if is_too_many { Err(format!("it brings more than {MAX_MEMBERS} nodes")) } else { Ok(()) }
    }

    pub(crate) fn handle_expiry(&mut self, id: LinkId, Expiry { node, before }: Expiry) {
        if let Some(member) = self.links.get_mut(&id).and_then(|link| link.members.get_mut(&node)) {
            member.expiring = Some(before);
            self.find_again(node);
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
        self.child_on(link)
            .into_iter()
            .for_each(|own| self.inboxes.handle_fetch(&own, subscription));
    }

    /// The child that is attached by that link.
    fn child_on(&self, link: LinkId) -> Option<Name> {
        let name = &*self.links.get(&link)?.hello.as_ref()?.name;
        self.attached.get_key_value(name).filter(|(_, own)| **own == link).map(|own| own.0.clone())
    }

    /// The child through which a node can be reached.
    pub(super) fn child_above(&self, node: &str) -> Option<Name> {
        self.child_on(self.members.get(node)?.1)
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
            self.path = [above, &[self.own_name.to_string()]].concat();
            self.broadcast(Path { names: self.path.clone() }.into());
        }
    }

    pub(crate) fn broadcast(&mut self, message: Down) {
        let greeted =
            self.links.values_mut().filter(|link| link.hello.is_some() && !link.is_refused);
        greeted.for_each(|link| link.outbox.push_back(message.clone()));
    }

    /// Sends a message on its way to a node below, if that is reachable.
    pub(crate) fn route(&mut self, node: &str, message: Down) {
        if let Some(&(_, link)) = self.members.get(node) {
            self.send(link, message);
        }
    }

    fn send(&mut self, link: LinkId, message: Down) {
        self.links.entry(link).and_modify(|link| link.outbox.push_back(message));
    }

    pub(crate) fn poll(&mut self, link: LinkId) -> Option<Down> {
        let message = self.links.get_mut(&link)?.outbox.pop_front();
        message.or_else(|| self.child_on(link).and_then(|child| self.inboxes.poll(&child)))
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(name).map(|(member, _)| member)
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values().map(|(member, _)| member)
    }

    /// Each child, with its link.
    pub(crate) fn attached(&self) -> impl Iterator<Item = (&str, LinkId)> {
        self.attached.iter().map(|(child, &link)| (&**child, link))
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// A subscription's next slice. A child that sends a bad one loses its link.
    pub(crate) fn take(&mut self, id: InboxId) -> Option<FlowBatch> {
        self.inboxes.take(id).unwrap_or_else(|(child, bad)| {
            let link = *self.attached.get(&child)?;
            self.refuse(link, bad.to_string());
            None
        })
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.inboxes.memory_bytes()
    }
}
