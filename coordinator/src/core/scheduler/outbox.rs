//! Sends each node its orders and its fallbacks, whenever it can be reached and lacks them.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_node_core::Node;
use fogcep_plan::{CLOUD, Flow, MAX_DEPTH, Orders};
use fogcep_proto::{self as proto, Fallbacks, Member, Message, Stored, Wire};

pub(super) struct Outbox {
    nodes: BTreeMap<Name, Outgoing>,
    serial: u64,
    /// A restore takes the serials back, so orders also say which restore they come after.
    restored_micros: u64,
}

/// The disk, boot and attachment of each node between a node and the root.
type Route = Vec<(u64, u32, u32)>;

/// What one node should have, and what has been sent to it.
#[derive(Default)]
struct Outgoing {
    /// The orders are kept encoded, which takes far less memory.
    orders: Vec<u8>,
    digest: u64,
    /// The digest of the orders that were last sent, and the route that they took.
    orders_sent: Option<(u64, Route)>,
    fallbacks: Vec<Flow>,
    /// The disk and boot that the fallbacks were sent to. They are not sent again after a lost
    /// link, since a node that lacks one fetches it in a round trip.
    fallbacks_sent: Option<(u64, u32)>,
}

impl Outbox {
    pub(super) fn new(restored_micros: u64) -> Self {
        Self { nodes: BTreeMap::new(), serial: 0, restored_micros }
    }

    pub(super) fn set_orders(&mut self, node: &Name, orders: &Orders) {
        let outgoing = self.nodes.entry(node.clone()).or_default();
        let is_news = std::mem::replace(&mut outgoing.digest, orders.digest()) != outgoing.digest;
        // The cloud's own orders are never sent.
        if is_news && &**node != CLOUD {
            outgoing.orders = orders.to_bytes();
        }
    }

    pub(super) fn set_fallbacks(&mut self, mut staged: BTreeMap<Name, Vec<Flow>>) {
        for (node, outgoing) in &mut self.nodes {
            let fallbacks = staged.remove(node).unwrap_or_default();
            if fallbacks != outgoing.fallbacks {
                (outgoing.fallbacks, outgoing.fallbacks_sent) = (fallbacks, None);
            }
        }
    }

    /// Whether the node says that it follows its current orders.
    pub(super) fn is_confirmed(&self, member: &Member) -> bool {
        self.nodes.get(member.name.as_str()).is_some_and(|it| it.digest == member.orders)
    }

    pub(super) fn send(&mut self, root: &mut Node) {
        let fleet = root.disk().0 ^ self.restored_micros;
        // The boot count makes serials grow across restarts, without a write for each serial.
        let boot = root.member(CLOUD).map_or(0, |own| u64::from(own.boot));
        for (name, outgoing) in self.nodes.iter_mut().filter(|(name, _)| &***name != CLOUD) {
            let Some(member @ &Member { disk, .. }) = root.member(name) else {
                outgoing.orders_sent = None;
                continue;
            };
            let receiver = Some((disk, member.boot));
            let sending = || Some((outgoing.digest, route(member, root)));
            if member.orders != outgoing.digest && outgoing.orders_sent != sending() {
                outgoing.orders_sent = sending();
                self.serial += 1;
                let (node, serial) = (name.to_string(), boot << 40 | self.serial);
                let orders = Message::decode(&outgoing.orders[..]).ok();
                root.send_below(name, proto::Orders { node, disk, fleet, serial, orders }.into());
            }
            if !outgoing.fallbacks.is_empty() && outgoing.fallbacks_sent != receiver {
                outgoing.fallbacks_sent = receiver;
                let fallbacks =
                    Fallbacks { node: name.to_string(), flows: outgoing.fallbacks.to_wire() };
                root.send_below(name, fallbacks.into());
            }
        }
    }
}

/// A message is lost only together with a link on its way, and a lost link changes the route.
fn route(member: &Member, root: &Node) -> Route {
    let upward = std::iter::successors(Some(member), |member| root.member(&member.parent));
    upward.take(MAX_DEPTH).map(|member| (member.disk, member.boot, member.attachment)).collect()
}
