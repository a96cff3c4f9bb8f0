//! Chooses a node's parent.
//!
//! A node without a parent attaches to the first of its addresses that answers. A node with a
//! parent probes the other addresses now and then. It moves to one that reaches the cloud, if it
//! prefers that address or if its own parent is cut off.

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::{Duration, Name, Time};
use fogcep_plan::CLOUD;
use fogcep_proto::{Expiry, Hello, Member, Members, Up};

use crate::action::{Action, LinkId};
use crate::clock::earliest;

/// A parent that has not answered in this time is given up.
const ANSWER_TIMEOUT: Duration = Duration::from_seconds(10);
/// The first and the longest pause between rounds of dialling every address.
const REDIAL: (Duration, Duration) = (Duration::from_millis(200), Duration::from_seconds(8));
/// Each refusal costs a handshake, so a node that is refused again and again waits this much longer
/// each time, up to the second.
const REFUSED: (Duration, Duration) = (Duration::from_millis(500), Duration::from_seconds(200));
/// A link that ends sooner, and has brought no upload further, counts as a failed attempt.
const SOUND: Duration = Duration::from_seconds(30);
/// The first and the longest pause between probes of other parents.
const PROBE: (Duration, Duration) = (Duration::from_seconds(2), Duration::from_seconds(60));

pub(crate) struct Uplink {
    hello: Hello,
    /// The addresses of possible parents, in order of preference.
    addresses: Vec<Name>,
    /// The name of the node that answered at each address.
    names: BTreeMap<Name, String>,
    parent: Option<Link>,
    candidate: Option<Link>,
    /// Cycles through the addresses, both for dialling and for probing.
    turn: usize,
    /// The failed attempts since the last sound link.
    failures: u32,
    /// How many attempts were answered, and yet failed, since a parent last took the node.
    refusals: u32,
    /// The probes since the node's path last changed.
    probes: u32,
    next_try: Time,
    attachments: u32,
    /// What the parent has been told about this node and the nodes below it.
    told: BTreeMap<String, Member>,
    rng: fastrand::Rng,
    pub(crate) actions: VecDeque<Action>,
}

struct Link {
    id: LinkId,
    address: Name,
    opened: Time,
    /// The delay one way, taken as a quarter of the time from dialling to the first answer.
    latency: Duration,
    /// The path is empty until the parent answers.
    path: Vec<String>,
    /// Whether anything has come from the address, if only a handshake.
    is_answered: bool,
    /// Whether the parent has resumed a flow from further on than on the link before.
    has_advanced: bool,
    outbox: VecDeque<Up>,
}

impl Link {
    fn reaches_cloud(&self) -> bool {
        self.path.first().is_some_and(|top| top == CLOUD)
    }

    fn timeout(&self) -> Option<Time> {
        self.path.is_empty().then(|| self.opened + ANSWER_TIMEOUT)
    }
}

impl Uplink {
    pub(crate) fn new(hello: Hello, rng: fastrand::Rng) -> Self {
        Self {
            hello,
            addresses: Vec::new(),
            names: BTreeMap::new(),
            parent: None,
            candidate: None,
            turn: 0,
            failures: 0,
            refusals: 0,
            probes: 0,
            next_try: Time::MIN,
            attachments: 0,
            told: BTreeMap::new(),
            rng,
            actions: VecDeque::new(),
        }
    }

    pub(crate) fn set_addresses(&mut self, preferred: Option<&Name>, configured: &[Name]) {
        let others = configured.iter().filter(|&address| Some(address) != preferred);
        let addresses: Vec<Name> = preferred.into_iter().chain(others).cloned().collect();
        if addresses != self.addresses {
            (self.addresses, self.turn, self.next_try) = (addresses, 0, Time::MIN);
            (self.failures, self.probes) = (0, 0);
        }
    }

    /// The link to the parent, whether or not the parent has answered yet.
    pub(crate) fn link(&self) -> Option<LinkId> {
        self.parent.as_ref().map(|parent| parent.id)
    }

    /// The names from the topmost reachable node down to the parent.
    pub(crate) fn path(&self) -> &[String] {
        self.parent.as_ref().map_or(&[], |parent| &parent.path)
    }

    pub(crate) fn handle_path(&mut self, id: LinkId, path: Vec<String>, now: Time) {
        let Some(link) = self.link_mut(id) else { return };
        let (address, was) = (link.address.clone(), (link.path.is_empty(), link.reaches_cloud()));
        if link.path.is_empty() {
            link.latency = Duration::from_micros((now - link.opened).micros() / 4);
        }
        link.path = path.clone();
        let (reaches_cloud, is_cycle) = (link.reaches_cloud(), path.contains(&self.hello.name));
        self.names.extend(path.last().map(|name| (address.clone(), name.clone())));

        if is_cycle || path.is_empty() {
            self.hang_up(id, now);
        } else if Some(id) == self.link() {
            if was != (false, reaches_cloud) {
                tracing::info!(%address, path = path.join(" > "), "attached");
                self.probe_soon(now);
            }
        } else if reaches_cloud && self.would_move_to(&address) {
            tracing::info!(%address, path = path.join(" > "), "moving to another parent");
            self.actions.extend(self.link().map(Action::Close));
            let candidate = self.candidate.take();
            self.attach(candidate);
            self.probe_soon(now);
        } else {
            self.hang_up(id, now);
        }
    }

    fn probe_soon(&mut self, now: Time) {
        (self.turn, self.probes, self.refusals) = (0, 0, 0);
        self.next_try = now + self.pause(PROBE, 0);
    }

    pub(crate) fn handle_answered(&mut self, id: LinkId) {
        self.link_mut(id).into_iter().for_each(|link| link.is_answered = true);
    }

    pub(crate) fn handle_advanced(&mut self, id: LinkId) {
        self.link_mut(id).into_iter().for_each(|link| link.has_advanced = true);
    }

    pub(crate) fn hang_up(&mut self, id: LinkId, now: Time) {
        // What ended this link would end the next one too, however far its other flows get.
        self.link_mut(id).into_iter().for_each(|link| link.has_advanced = false);
        self.actions.push_back(Action::Close(id));
        self.handle_closed(id, now);
    }

    pub(crate) fn handle_closed(&mut self, id: LinkId, now: Time) {
        self.candidate.take_if(|candidate| candidate.id == id);
        let Some(lost) = self.parent.take_if(|parent| parent.id == id) else { return };
        self.actions.extend(self.candidate.take().map(|candidate| Action::Close(candidate.id)));
        if lost.path.is_empty() {
            self.refusals = self.refusals.saturating_add(lost.is_answered.into());
        } else {
            tracing::warn!(address = %lost.address, "lost the parent");
            if lost.has_advanced || now >= lost.opened + SOUND {
                self.failures = 0;
            }
        }
        self.turn = self.rank(&lost.address) + 1;
        self.failures = self.failures.saturating_add(1);
        let count = self.addresses.len() as u32;
        let longest = Duration::from_micros(REFUSED.0.micros() * i64::from(self.refusals));
        let pauses = (REDIAL.0, longest.clamp(REDIAL.1, REFUSED.1));
        self.next_try = match self.failures % count {
            0 => now + self.pause(pauses, self.failures / count - 1),
            _ => now,
        };
    }

    /// The pause doubles with each round, and has jitter so that a fleet does not dial in step.
    fn pause(&mut self, (first, longest): (Duration, Duration), round: u32) -> Duration {
        let micros = (first.micros() << round.min(16)).min(longest.micros());
        Duration::from_micros(self.rng.i64(micros / 2..=micros))
    }

    fn rank(&self, address: &Name) -> usize {
        self.addresses.iter().position(|own| own == address).unwrap_or(self.addresses.len())
    }

    fn would_move_to(&self, address: &Name) -> bool {
        let is_worse = |parent: &Link| {
            !parent.reaches_cloud() || self.rank(address) < self.rank(&parent.address)
        };
        self.parent.as_ref().is_some_and(|parent| parent.address != *address && is_worse(parent))
    }

    /// These include every address whose node is unknown, since fallbacks are planned by name.
    fn worth_probing(&self) -> Vec<&Name> {
        let has_answered = self.parent.as_ref().is_some_and(|parent| !parent.path.is_empty());
        let is_worth =
            |address: &&Name| self.would_move_to(address) || !self.names.contains_key(*address);
        self.addresses
            .iter()
            .filter(|_| has_answered && self.candidate.is_none())
            .filter(is_worth)
            .collect()
    }

    pub(crate) fn work(&mut self, now: Time, mut new_link: impl FnMut() -> LinkId) {
        let links = self.parent.iter().chain(&self.candidate);
        let silent: Vec<_> =
            links.filter(|link| link.timeout().is_some_and(|at| at <= now)).map(|l| l.id).collect();
        silent.into_iter().for_each(|id| self.hang_up(id, now));
        if now < self.next_try || self.addresses.is_empty() {
            return;
        }
        let probes = self.worth_probing();
        if self.parent.is_none() {
            let address = self.addresses[self.turn % self.addresses.len()].clone();
            let link = self.dial(new_link(), address, now);
            self.attach(Some(link));
        } else if let Some(&address) = probes.get(self.turn % probes.len().max(1)) {
            let (address, round) = (address.clone(), self.probes / probes.len() as u32);
            self.candidate = Some(self.dial(new_link(), address, now));
            (self.turn, self.probes) = (self.turn + 1, self.probes + 1);
            self.next_try = now + self.pause(PROBE, round);
        }
    }

    fn dial(&mut self, id: LinkId, address: Name, now: Time) -> Link {
        self.actions.push_back(Action::Dial { link: id, address: address.clone() });
        Link {
            id,
            address,
            opened: now,
            latency: Duration::ZERO,
            path: Vec::new(),
            is_answered: false,
            has_advanced: false,
            outbox: [self.hello.clone().into()].into(),
        }
    }

    fn attach(&mut self, parent: Option<Link>) {
        self.parent = parent;
        self.attachments += 1;
        self.told.clear();
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        let would_try = !self.addresses.is_empty()
            && (self.parent.is_none() || !self.worth_probing().is_empty());
        let timeouts = self.parent.iter().chain(&self.candidate).map(Link::timeout);
        earliest(timeouts.chain([would_try.then_some(self.next_try)]))
    }

    /// Fills in the node's place in the tree, except for its parent's name, which the parent adds.
    pub(crate) fn describe(&self, own: &mut Member) {
        own.attachment = self.attachments;
        own.latency_ms = self.parent.as_ref().map_or(0, |own| (own.latency.micros() / 1000) as u32);
        own.uplinks =
            self.addresses.iter().filter_map(|address| self.names.get(address)).cloned().collect();
    }

    /// Whether the parent already has this description of the node.
    pub(crate) fn has_told(&self, own: &Member) -> bool {
        self.parent.is_none() || self.told.get(&own.name) == Some(own)
    }

    /// Tells the parent what it does not yet know of these members.
    pub(crate) fn tell<'a>(&mut self, members: impl Iterator<Item = &'a Member>) {
        let now: BTreeMap<_, _> =
            members.map(|member| (member.name.clone(), member.clone())).collect();
        let mut changed = Vec::new();
        for new in now.values() {
            match (self.told.get(&new.name), new.expiring) {
                (Some(old), _) if old == new => {}
                (Some(old), Some(before))
                    if *new == Member { expiring: Some(before), ..old.clone() } =>
                {
                    self.send(Expiry { node: new.name.clone(), before }.into());
                }
                _ => changed.push(new.clone()),
            }
        }
        let gone: Vec<_> =
            self.told.keys().filter(|&name| !now.contains_key(name)).cloned().collect();
        if !changed.is_empty() || !gone.is_empty() {
            self.send(Members { changed, gone }.into());
        }
        self.told = now;
    }

    /// Sends a message to the parent. It is dropped if there is none.
    pub(crate) fn send(&mut self, message: Up) {
        if let Some(parent) = &mut self.parent {
            parent.outbox.push_back(message);
        }
    }

    pub(crate) fn poll(&mut self, id: LinkId) -> Option<Up> {
        self.link_mut(id)?.outbox.pop_front()
    }

    fn link_mut(&mut self, id: LinkId) -> Option<&mut Link> {
        self.parent.iter_mut().chain(&mut self.candidate).find(|link| link.id == id)
    }
}
