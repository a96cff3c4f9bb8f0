//! A node's side of the link to its parent.

use std::collections::VecDeque;

use fogcep_model::{Duration, Time};
use fogcep_proto::{AskTime, Hello, Member, Message, PROTOCOL, Up, down, up};

use super::ping_interval::PingInterval;
use super::serving::Serving;
use super::uplink::Uplink;
use crate::action::LinkId;
use crate::children::Tree;
use crate::flow::FlowContext;
use crate::status::Traffic;

/// The root drops replies beyond this many until the coordinator has taken the others.
const MAX_RECEIVED: usize = 100_000;

pub(crate) struct Parent {
    pub(crate) uplink: Uplink,
    pub(crate) serving: Serving,
    pub(crate) ping_interval: PingInterval,
    /// The link whose subscriptions are being served.
    served: Option<LinkId>,
    /// The node's description of itself.
    pub(crate) own: Member,
    /// The revision of the tree that the parent has been told of.
    told_revision: u64,
    asked_time_on: Option<LinkId>,
    /// The root has no parent, and queues its replies here for the coordinator.
    pub(super) received: Option<VecDeque<up::Body>>,
    /// The steady time at which the uplink last took a message.
    last_sent: Time,
    pub(crate) sent_bytes: u64,
    /// The part of `sent_bytes` that was reports and journal pages.
    pub(crate) status_bytes: u64,
    /// What the driver has counted on the uplinks' sockets.
    pub(crate) billed_bytes: u64,
}

impl Parent {
    pub(super) fn new(
        own: Member,
        is_root: bool,
        ping_interval: Duration,
        rng: fastrand::Rng,
    ) -> Self {
        let hello = Hello { protocol: PROTOCOL, name: own.name.clone(), disk: own.disk };
        Self {
            uplink: Uplink::new(hello, rng),
            serving: Serving::default(),
            ping_interval: PingInterval::new(ping_interval),
            served: None,
            own,
            told_revision: 0,
            asked_time_on: None,
            received: is_root.then(VecDeque::new),
            last_sent: Time::MIN,
            sent_bytes: 0,
            status_bytes: 0,
            billed_bytes: 0,
        }
    }

    /// Handles the messages about the link and its subscriptions, and returns any other message.
    /// A message that breaks the protocol ends the link.
    pub(crate) fn handle(
        &mut self,
        link: LinkId,
        body: down::Body,
        cx: &mut FlowContext,
    ) -> Option<down::Body> {
        self.uplink.handle_answered(link);
        if Some(link) == self.served {
            self.ping_interval.hear(&body, cx.clock.steady());
        }
        let other = self.try_handle(link, body, cx).unwrap_or_else(|reason| {
            tracing::error!(reason, "hanging up on a parent");
            self.uplink.hang_up(link, cx.clock.steady());
            None
        });
        self.follow_uplink(cx);
        other
    }

    fn try_handle(
        &mut self,
        link: LinkId,
        body: down::Body,
        cx: &mut FlowContext,
    ) -> Result<Option<down::Body>, String> {
        match body {
            down::Body::Path(path) => self.uplink.handle_path(link, path.names, cx.clock.steady()),
            down::Body::Refusal(refusal) => {
                return Err(format!("it refused this node: {}", refusal.reason));
            }
            _ if Some(link) != self.served => {}
            down::Body::Subscribe(subscribe) => {
                if let Some(fetch) = self.serving.handle_subscribe(subscribe, cx)? {
                    self.uplink.send(fetch.into());
                }
                if std::mem::take(&mut self.serving.has_advanced) {
                    self.uplink.handle_advanced(link);
                }
            }
            down::Body::Define(define) => self.serving.handle_define(define, cx)?,
            down::Body::Unsubscribe(end) => self.serving.handle_unsubscribe(end.subscription, cx),
            down::Body::Want(want) => {
                self.serving.handle_want(&want).map_err(|bad| bad.to_string())?
            }
            down::Body::Credit(credit) => self.serving.handle_credit(credit),
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    /// Ends the subscriptions of a link that has ended, and tells the children the new path.
    pub(crate) fn follow_uplink(&mut self, cx: &mut FlowContext) {
        if std::mem::replace(&mut self.served, self.uplink.link()) != self.served {
            self.serving.clear(cx);
            self.ping_interval.handle_end(cx.clock.steady());
        }
        cx.children.set_path(self.uplink.path());
    }

    /// Sends a reply toward the coordinator. It is dropped if the node has no parent now.
    pub(crate) fn reply(&mut self, reply: Up) {
        match &mut self.received {
            Some(received) => received.extend(reply.body.filter(|_| received.len() < MAX_RECEIVED)),
            None => self.uplink.send(reply),
        }
    }

    /// Tells the parent what has changed about this node and the nodes below it, and asks for the
    /// time of day if the node has none.
    pub(super) fn announce(&mut self, tree: &Tree, time: Option<Time>) {
        self.uplink.describe(&mut self.own);
        let is_news = self.told_revision != tree.revision() || !self.uplink.has_told(&self.own);
        if self.served.is_some() && is_news {
            self.uplink.tell(tree.members().chain([&self.own]));
            self.told_revision = tree.revision();
            self.ping_interval.follow_members(tree.members());
        }
        let asks_on = self.served.filter(|_| time.is_none());
        if std::mem::replace(&mut self.asked_time_on, asks_on) != asks_on && asks_on.is_some() {
            self.uplink.send(AskTime {}.into());
        }
    }

    pub(crate) fn traffic(&self) -> Traffic {
        Traffic {
            payload_bytes: self.sent_bytes - self.status_bytes,
            last_sent: self.last_sent,
            has_data: self.serving.has_data(),
            ping_interval: self.ping_interval.get(),
        }
    }

    /// Control messages go before data.
    pub(crate) fn poll(&mut self, link: LinkId, now: Time) -> Option<Up> {
        let is_served = Some(link) == self.served;
        let data = || is_served.then(|| self.serving.poll())?.map(Up::from);
        let message = self.uplink.poll(link).or_else(data)?;
        let bytes = message.encoded_len() as u64;
        self.sent_bytes += bytes;
        if is_served {
            self.last_sent = now;
            self.ping_interval.handle_message(now);
        }
        if let Some(up::Body::Report(_) | up::Body::ReportChange(_) | up::Body::JournalPage(_)) =
            message.body
        {
            self.status_bytes += bytes;
        }
        Some(message)
    }
}
