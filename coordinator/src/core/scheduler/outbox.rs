//! Sends each node its orders and its fallbacks, whenever it can be reached and lacks them.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_node_core::Node;
use fogcep_plan::{CLOUD, Flow, Orders};
use fogcep_proto::{self as proto, Fallbacks, Member, Message, Stored, Wire};

use crate::core::membership::route::{Route, route};

#[derive(Default)]
pub(super) struct Outbox {
    nodes: BTreeMap<Name, Outgoing>,
    serial: u64,
}

/// What one node should have, and what has been sent to it.
#[derive(Default)]
struct Outgoing {
    /// The orders are kept encoded, which takes far less memory.
    orders: Vec<u8>,
    digest: u64,
    /// The digest and the epoch of the orders that were last sent, and the route that they took.
    orders_sent: Option<(u64, proto::Epoch, Route)>,
    fallbacks: Vec<Flow>,
    /// The disk and boot that the fallbacks were sent to. They are not sent again after a lost
    /// link, since a node that lacks one fetches it in a round trip.
    fallbacks_sent: Option<(u64, u32)>,
}

impl Outbox {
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

    pub(super) fn send(&mut self, epoch: &proto::Epoch, root: &mut Node) {
        // The boot count makes serials grow across restarts, without a write for each serial.
        let boot = u64::from(root.links().own().boot);
        for (name, outgoing) in self.nodes.iter_mut().filter(|(name, _)| &***name != CLOUD) {
            let Some(member @ &Member { disk, .. }) = root.links().member(name) else {
                outgoing.orders_sent = None;
                continue;
            };
            let receiver = Some((disk, member.boot));
            let sending = || Some((outgoing.digest, epoch.clone(), route(member, root)));
            let has_them = member.orders == outgoing.digest && member.epoch.as_ref() == Some(epoch);
            if !has_them && outgoing.orders_sent != sending() {
                outgoing.orders_sent = sending();
                self.serial += 1;
                let (node, serial) = (name.to_string(), boot << 40 | self.serial);
                let (epoch, orders) =
                    (Some(epoch.clone()), Message::decode(&outgoing.orders[..]).ok());
                root.send(proto::Orders { node, disk, epoch, serial, orders }.into());
            }
            if !outgoing.fallbacks.is_empty() && outgoing.fallbacks_sent != receiver {
                outgoing.fallbacks_sent = receiver;
                let fallbacks =
                    Fallbacks { node: name.to_string(), flows: outgoing.fallbacks.to_wire() };
                root.send(fallbacks.into());
            }
        }
    }
}
