//! Finds out which of a stage's suppliers can be reached.

use std::collections::BTreeMap;

use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, Digest, Suppliers};

use crate::children::Tree;
use crate::flow::FlowContext;

/// A node, and a stream in its journal.
pub(super) type Input = (Name, Name);

/// Changes whenever the [`Presence`] of some cover may have changed.
pub(super) type Revision = (u64, u64, Option<Time>);

pub(super) fn revision(cx: &FlowContext) -> Revision {
    (cx.children.tree.revision(), cx.streams.outputs.revision(), cx.streams.expiring())
}

/// Which suppliers of a cover are present. A supplier whose own stage is stalled counts as absent.
#[derive(Default)]
pub(super) struct Presence {
    pub(super) absent: Vec<Input>,
    pub(super) is_any_present: bool,
    /// The journal of some present supplier will soon drop the events before this time.
    pub(super) expiring: Option<Time>,
}

/// Many stages read the same suppliers, so their presence is cached until the tree changes.
#[derive(Default)]
pub(super) struct PresenceCache {
    tree_revision: u64,
    below: BTreeMap<(Name, Digest), Presence>,
}

impl PresenceCache {
    pub(super) fn of(&mut self, cover: &Cover, cx: &FlowContext) -> Presence {
        let (name, tree, outputs) = (&cx.settings.name, &cx.children.tree, &cx.streams.outputs);
        if std::mem::replace(&mut self.tree_revision, tree.revision()) != self.tree_revision {
            self.below.clear();
        }
        let mut all = Presence::default();
        for (stream, suppliers) in cover.streams() {
            let below = self.below.entry((stream.clone(), suppliers.digest()));
            let below = below.or_insert_with(|| Presence::below(name, stream, suppliers, tree));
            all.absent.extend(below.absent.iter().cloned());
            all.is_any_present |= below.is_any_present;
            all.expiring = all.expiring.max(below.expiring);
            for own in suppliers.on(name) {
                let stream = own.stored_name(stream);
                if outputs.stalled().contains(&stream) && outputs.preview(&stream).is_none() {
                    all.absent.push((name.clone(), stream));
                } else {
                    all.add_present(cx.streams.expiring());
                }
            }
        }
        all
    }
}

impl Presence {
    fn below(own_name: &Name, stream: &Name, suppliers: &Suppliers, tree: &Tree) -> Self {
        let mut all = Self::default();
        for supplier in suppliers.iter().filter(|supplier| supplier.node != *own_name) {
            let stream = supplier.stored_name(stream);
            let member = tree.member(&supplier.node).filter(|own| own.disk == supplier.disk.0);
            match member.filter(|own| !own.stalled.iter().any(|stalled| **stalled == *stream)) {
                Some(member) => all.add_present(member.expiring.map(Time::from_micros)),
                None => all.absent.push((supplier.node.clone(), stream)),
            }
        }
        all
    }

    fn add_present(&mut self, expiring: Option<Time>) {
        (self.is_any_present, self.expiring) = (true, self.expiring.max(expiring));
    }
}
