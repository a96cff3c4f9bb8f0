//! Accepts and stores a node's orders, and refuses those that are out of date.

use fogcep_model::{Duration, Time};
use fogcep_plan::Orders;
use fogcep_proto::{self as proto, Wire, message};
use fogcep_store::{Error, Journal};

use crate::epoch::Epoch;

const NOTE: &str = "orders";
/// The status mentions a refusal for this long, unless newer orders come first.
const REFUSAL_SHOWN: Duration = Duration::from_seconds(600);

/// A node stores its orders, so that it can follow them after a restart without an uplink.
#[derive(Default)]
pub(crate) struct StoredOrders {
    pub(crate) epoch: Option<Epoch>,
    serial: u64,
    pub(crate) orders: Orders,
    /// The furthest position of the node's stages when it took the orders.
    pub(crate) position: Option<Time>,
    /// The time of day when the node took the orders.
    pub(crate) taken: Option<Time>,
}

message! {
    StoredOrders as proto::node::StoredOrders { epoch, serial, orders, position, taken }
}

/// Accepts only orders that are newer than all earlier ones.
pub(crate) struct Fence {
    newest: (Option<Epoch>, u64),
    /// Orders that were accepted in this turn, and that the node does not follow yet.
    accepted: Option<Orders>,
    /// Why the last orders were refused, and the steady time of that.
    refusal: Option<(&'static str, Time)>,
}

impl Fence {
    /// Also returns the orders that the node had when it stopped.
    pub(crate) fn load(journal: &mut Journal) -> Result<(Self, StoredOrders), Error> {
        let stored: StoredOrders = journal.read_note(NOTE)?.pop().unwrap_or_default();
        let newest = (stored.epoch.clone(), stored.serial);
        Ok((Self { newest, accepted: None, refusal: None }, stored))
    }

    pub(crate) fn handle(&mut self, message: proto::Orders, now: Time) {
        self.refusal = self.accept(message).err().map(|reason| (reason, now));
        if let Some(problem) = self.problem(now) {
            tracing::warn!("{problem}");
        }
    }

    fn accept(&mut self, message: proto::Orders) -> Result<(), &'static str> {
        const UNREADABLE: &str = "that it cannot read; run the same release on every node";
        let epoch = Epoch::from_wire(message.epoch).map_err(|_| UNREADABLE)?;
        let (held, serial) = (self.newest.0.as_ref(), self.newest.1);
        if held.is_some_and(|held| !epoch.may_follow(held)) {
            return Err("from a coordinator that a newer one has replaced; stop the old one");
        }
        if held == Some(&epoch) && message.serial <= serial {
            return Err("that are older than its own; if the coordinator runs on a copy of its \
                        folder, back that up and use `fogcep restore`");
        }
        self.accepted = Some(Orders::from_wire(message.orders).map_err(|_| UNREADABLE)?);
        self.newest = (Some(epoch), message.serial);
        Ok(())
    }

    /// Stages the orders that were accepted in this turn, and returns them.
    pub(crate) fn take(
        &mut self,
        positions: impl Iterator<Item = Time>,
        now: Option<Time>,
        journal: &mut Journal,
    ) -> Option<StoredOrders> {
        let (orders, (epoch, serial)) = (self.accepted.take()?, self.newest.clone());
        let stored = StoredOrders { epoch, serial, orders, position: positions.max(), taken: now };
        journal.put_note(NOTE, &stored);
        Some(stored)
    }

    pub(crate) fn problem(&self, now: Time) -> Option<String> {
        let (reason, _) = self.refusal.filter(|&(_, refused)| now < refused + REFUSAL_SHOWN)?;
        Some(format!(
            "in the last {} minutes it refused orders {reason}",
            REFUSAL_SHOWN.seconds() / 60.0
        ))
    }
}
