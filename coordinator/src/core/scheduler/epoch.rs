//! The coordinator's epoch, which it raises to take nodes over from another coordinator.

use fogcep_node_core::{Epoch, Node};
use fogcep_proto::{self as proto, Member, Wire};
use fogcep_store::Error;

const NOTE: &str = "catalog/epoch";

pub(super) struct OwnEpoch {
    epoch: Epoch,
    /// A coordinator without rules may be running on the wrong folder by mistake. It takes the
    /// nodes over, but does not fence the coordinator that they followed.
    pub(super) has_rules: bool,
}

impl OwnEpoch {
    /// A restore keeps the disk's id, so its time tells the new coordinator from the old one.
    pub(super) fn load(restored_micros: u64, root: &mut Node) -> Result<Self, Error> {
        let (id, journal) = (root.links().own().disk ^ restored_micros, root.journal());
        let stored = journal.read_note::<Epoch>(NOTE)?.pop();
        let epoch = stored.map_or(Epoch::first(id), |stored| stored.resumed_by(id));
        journal.put_note(NOTE, &epoch);
        Ok(Self { epoch, has_rules: false })
    }

    /// Outbids the epochs that reachable nodes report, and returns the epoch to send orders in.
    /// Orders leave after the turn's commit, so no node sees an epoch that a crash could undo.
    pub(super) fn renew(&mut self, root: &mut Node) -> proto::Epoch {
        let reported = root.links().members().filter_map(reported);
        if reported.fold(false, |has_bid, other| self.epoch.meet(&other) | has_bid) {
            tracing::info!("taking nodes over from another coordinator");
            root.journal().put_note(NOTE, &self.epoch);
        }
        if self.has_rules { self.epoch.to_wire() } else { self.epoch.superseding_none().to_wire() }
    }

    pub(super) fn problem(&self, root: &Node) -> Option<String> {
        let mut lost = root.links().members().filter(|member| {
            reported(member).is_some_and(|other| self.epoch.is_superseded_by(&other))
        });
        // One node is named, so that an operator can tell a single confused or stolen node.
        let (first, count) = (&lost.next()?.name, 1 + lost.count());
        let nodes =
            if count == 1 { "1 node follows".into() } else { format!("{count} nodes follow") };
        Some(format!(
            "{nodes} a newer coordinator, so this one's orders are refused, as by `{first}`; stop \
             this one, or back it up and use `fogcep restore` to make it the newest"
        ))
    }
}

fn reported(member: &Member) -> Option<Epoch> {
    Epoch::from_wire(member.epoch.clone()?).ok()
}
