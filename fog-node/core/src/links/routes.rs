//! Through which child each supplier is reached.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::Name;
use fogcep_plan::{Cover, Digest, MAX_DEPTH, Supplier};

use super::Children;

/// So many splits are remembered until the tree changes.
const MAX_SPLITS: usize = 4096;
/// The way to so many absent nodes is remembered.
const MAX_REMEMBERED: usize = 200_000;

/// A part of a cover that is read in one place.
pub(crate) struct Branch {
    /// None for this node itself.
    pub(crate) child: Option<Name>,
    pub(crate) cover: Cover,
    pub(crate) digest: Digest,
}

impl Branch {
    fn new(child: Option<Name>, cover: Cover) -> Self {
        Self { child, digest: cover.digest(), cover }
    }
}

#[derive(Default)]
pub(super) struct Routes {
    /// An absent node is waited for where it was last seen, or is expected, so that its return
    /// disturbs nobody. One that was never seen is waited for as a child.
    via: BTreeMap<Name, Name>,
    splits: BTreeMap<(Digest, bool), Arc<[Branch]>>,
    revision: u64,
}

impl Routes {
    /// The node is reached through that child, if through any.
    pub(super) fn set(&mut self, node: &str, child: Option<Name>) {
        if self.via.len() >= MAX_REMEMBERED {
            self.via.pop_first();
        }
        self.via.extend(child.map(|child| (node.into(), child)));
        self.splits.clear();
        self.revision += 1;
    }

    fn to(&self, node: &Name) -> Name {
        self.via.get(node).unwrap_or(node).clone()
    }
}

impl Children {
    /// Grows whenever a cover may split otherwise.
    pub(crate) fn routes_revision(&self) -> u64 {
        self.routes.revision
    }

    /// Says through which child each absent node will probably come back.
    pub(crate) fn expect(&mut self, routes: &BTreeMap<Name, Name>) {
        for (node, child) in routes {
            if self.member(node).is_none() && self.routes.to(node) != *child {
                self.routes.set(node, Some(child.clone()));
            }
        }
    }

    /// Cuts up the cover of one stream: a branch for each supplier whose part runs here, and one for
    /// each child that leads to others. Hosts count only if the flow `has_supply`.
    pub(crate) fn split(&mut self, cover: &Cover, has_supply: bool) -> Arc<[Branch]> {
        let key = (cover.digest(), has_supply);
        if let Some(branches) = self.routes.splits.get(&key) {
            return branches.clone();
        }
        let (mut branches, mut below) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (stream, supplier) in cover.suppliers() {
            if supplier.node == self.own_name || has_supply && self.is_host(supplier) {
                branches.push(Branch::new(None, Cover::single(stream, vec![supplier.clone()])));
            } else {
                below
                    .entry((self.route_to(&supplier.node), stream))
                    .or_default()
                    .push(supplier.clone());
            }
        }
        let remote = |((child, stream), all)| Branch::new(Some(child), Cover::single(stream, all));
        branches.extend(below.into_iter().map(remote));
        if self.routes.splits.len() >= MAX_SPLITS {
            self.routes.splits.clear();
        }
        self.routes.splits.entry(key).or_insert(branches.into()).clone()
    }

    /// This node also stands in for a host that the supplier is no longer below.
    fn is_host(&self, supplier: &Supplier) -> bool {
        supplier
            .host
            .as_ref()
            .is_some_and(|host| *host == self.own_name || self.is_astray(&supplier.node, host))
    }

    /// The way to a node that should run a flow; or this node, if some supplier is not below that one.
    pub(crate) fn branch_to(&self, node: &Name, cover: &Cover) -> Branch {
        let is_astray = |(_, supplier): (_, &Supplier)| {
            supplier.node == self.own_name || self.is_astray(&supplier.node, node)
        };
        let runs_here = *node == self.own_name || cover.suppliers().any(is_astray);
        Branch::new((!runs_here).then(|| self.route_to(node)), cover.clone())
    }

    fn route_to(&self, node: &Name) -> Name {
        self.child_above(node).unwrap_or_else(|| self.routes.to(node))
    }

    /// Whether the node can be reached, but not at or below `top`.
    fn is_astray(&self, node: &str, top: &str) -> bool {
        let upward = std::iter::successors(self.member(node), |own| self.member(&own.parent));
        self.member(node).is_some() && !upward.take(MAX_DEPTH).any(|member| member.name == top)
    }
}
