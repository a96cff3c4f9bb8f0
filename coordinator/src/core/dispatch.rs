//! Gets each node its orders and its fallbacks, whenever it can be reached and lacks them.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_node_core::Node;
use fogcep_plan::{CLOUD, Flow, MAX_DEPTH, Orders};
use fogcep_proto::{self as proto, Fallbacks, Member};
use fogcep_proto::{Message, Stored, Wire};

pub(super) struct Dispatch {
    nodes: BTreeMap<Name, Parcel>,
    serial: u64,
    /// Differs after each restore, which takes the serials back.
    epoch: u64,
}

/// The disk, boot and attachment of each node on a way up.
type Links = Vec<(u64, u32, u32)>;

#[derive(Default)]
struct Parcel {
    /// Encoded, which takes far less memory.
    orders: Vec<u8>,
    digest: u64,
    /// The digest last sent, and the links that it went over.
    orders_sent: Option<(u64, Links)>,
    fallbacks: Vec<Flow>,
    /// To which disk and boot of the node. Losing them on the way costs only a round trip.
    fallbacks_sent: Option<(u64, u32)>,
}

impl Dispatch {
    pub(super) fn new(epoch: u64) -> Self {
        Self { nodes: BTreeMap::new(), serial: 0, epoch }
    }

    pub(super) fn set_orders(&mut self, node: &Name, orders: &Orders) {
        let parcel = self.nodes.entry(node.clone()).or_default();
        let is_news = std::mem::replace(&mut parcel.digest, orders.digest()) != parcel.digest;
        // The cloud's own are never sent.
        if is_news && &**node != CLOUD {
            parcel.orders = orders.to_bytes();
        }
    }

    pub(super) fn set_fallbacks(&mut self, mut staged: BTreeMap<Name, Vec<Flow>>) {
        for (node, parcel) in &mut self.nodes {
            let fallbacks = staged.remove(node).unwrap_or_default();
            if fallbacks != parcel.fallbacks {
                (parcel.fallbacks, parcel.fallbacks_sent) = (fallbacks, None);
            }
        }
    }

    /// Whether that node says that it follows its current orders.
    pub(super) fn is_current(&self, member: &Member) -> bool {
        self.nodes.get(member.name.as_str()).is_some_and(|parcel| parcel.digest == member.orders)
    }

    pub(super) fn send(&mut self, node: &mut Node) {
        // Serials must grow across restarts, without a write for each.
        let (fleet, boot) =
            (node.disk().0 ^ self.epoch, node.member(CLOUD).map_or(0, |own| u64::from(own.boot)));
        let mut messages = Vec::new();
        for (name, parcel) in self.nodes.iter_mut().filter(|(name, _)| &***name != CLOUD) {
            let Some(member) = node.member(name) else {
                parcel.orders_sent = None;
                continue;
            };
            let sending = || Some((parcel.digest, links_to(member, node)));
            if member.orders != parcel.digest && parcel.orders_sent != sending() {
                parcel.orders_sent = sending();
                self.serial += 1;
                let (serial, orders) =
                    (boot << 40 | self.serial, Message::decode(&parcel.orders[..]).ok());
                messages.push((
                    name,
                    proto::Orders {
                        node: name.to_string(),
                        disk: member.disk,
                        fleet,
                        serial,
                        orders,
                    }
                    .into(),
                ));
            }
            let receiver = Some((member.disk, member.boot));
            if !parcel.fallbacks.is_empty()
                && std::mem::replace(&mut parcel.fallbacks_sent, receiver) != receiver
            {
                messages.push((
                    name,
                    Fallbacks { node: name.to_string(), flows: parcel.fallbacks.to_wire() }.into(),
                ));
            }
        }
        messages.into_iter().for_each(|(name, message)| node.send_below(name, message));
    }
}

/// A message is lost only with a link on its way, and then one of these changes.
fn links_to(member: &Member, node: &Node) -> Links {
    let upward = std::iter::successors(Some(member), |member| node.member(&member.parent));
    upward.take(MAX_DEPTH).map(|member| (member.disk, member.boot, member.attachment)).collect()
}
