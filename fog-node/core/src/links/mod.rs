//! A node's links to its parent and from its children.

mod flow_cache;
mod idle_limit;
mod parent;
mod ping_interval;
mod serving;
mod slow_start;
mod uplink;

use std::collections::BTreeMap;

use fogcep_model::{Duration, Name, Time};
use fogcep_plan::CLOUD;
use fogcep_proto::{Member, Message, Up, up};

pub(crate) use self::parent::Parent;
use crate::action::LinkId;
use crate::children::Children;
use crate::clock::Clock;

/// A node's place in the fleet's tree.
pub struct Links {
    pub(crate) parent: Parent,
    pub(crate) children: Children,
    last_link: u64,
}

impl Links {
    pub(crate) fn new(
        own: Member,
        is_root: bool,
        ping_interval: Duration,
        rng: fastrand::Rng,
    ) -> Self {
        let children = Children::new(own.name.as_str().into());
        Self { parent: Parent::new(own, is_root, ping_interval, rng), children, last_link: 0 }
    }

    /// The names from the topmost reachable node down to this node's parent.
    pub fn path(&self) -> &[String] {
        self.parent.uplink.path()
    }

    /// Whether this node is the coordinator's, or has a path to it.
    pub fn reaches_cloud(&self) -> bool {
        self.path().first().unwrap_or(&self.own().name) == CLOUD
    }

    /// The longest that the driver may leave the uplink silent, before it pings.
    pub fn ping_interval(&self) -> Duration {
        self.parent.ping_interval.get()
    }

    /// This node's description of itself.
    pub fn own(&self) -> &Member {
        &self.parent.own
    }

    /// This node, and every reachable node below it.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        std::iter::once(self.own()).chain(self.children.tree.members())
    }

    /// Finds a node among the [members](Self::members).
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.children.tree.member(name).or((name == self.own().name).then_some(self.own()))
    }

    /// A number that grows whenever the members below this node change.
    pub fn revision(&self) -> u64 {
        self.children.tree.revision()
    }

    /// Says through which child each absent node will probably come back.
    pub fn expect(&mut self, routes: &BTreeMap<Name, Name>) {
        self.children.tree.expect(routes);
    }

    /// At the root, takes the next report, samples, sink answer or journal page from any node.
    pub fn poll_received(&mut self) -> Option<up::Body> {
        self.parent.received.as_mut()?.pop_front()
    }

    pub(crate) fn accept(&mut self, now: Time) -> LinkId {
        let link = next_link(&mut self.last_link);
        self.children.accept(link, now);
        link
    }

    /// Dials or probes a parent, if it is time to.
    pub(crate) fn dial(&mut self, now: Time) {
        self.parent.uplink.work(now, || next_link(&mut self.last_link));
    }

    pub(crate) fn handle_up(&mut self, link: LinkId, message: Up) {
        // A message that this release does not know has no body, and is ignored.
        if self.children.receive(link, message.encoded_len())
            && let Some(body) = message.body
            && let Err(reason) = self.try_handle_up(link, body)
        {
            self.children.refuse(link, reason);
        }
    }

    fn try_handle_up(&mut self, link: LinkId, body: up::Body) -> Result<(), String> {
        let children = &mut self.children;
        match body {
            up::Body::Hello(hello) => children.handle_hello(link, hello)?,
            up::Body::Members(members) => children.handle_members(link, members)?,
            up::Body::Data(data) => children.handle_data(link, &data)?,
            up::Body::Expiry(expiry) => children.handle_expiry(link, expiry),
            up::Body::Fetch(fetch) => children.handle_fetch(link, fetch),
            up::Body::AskTime(_) => children.handle_ask_time(link),
            // These are the driver's.
            up::Body::Ping(_) | up::Body::Ack(_) => {}
            up::Body::Report(_)
            | up::Body::ReportChange(_)
            | up::Body::Samples(_)
            | up::Body::SinkAnswer(_)
            | up::Body::JournalPage(_) => self.parent.reply(Up { body: Some(body) }),
        }
        Ok(())
    }

    /// Tells the parent of changes in the tree, and the children of the time if they asked.
    pub(crate) fn announce(&mut self, clock: &Clock) {
        self.parent.announce(&self.children.tree, clock.time());
        if let Some(time) = clock.time() {
            self.children.tell_time(time);
        }
    }
}

fn next_link(last: &mut u64) -> LinkId {
    *last += 1;
    LinkId(*last)
}
