//! The nodes that are reachable below this one, and the child that leads to each.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::Name;
use fogcep_plan::{Cover, Digest, MAX_DEPTH, Supplier};
use fogcep_proto::Member;

/// At most this many splits are cached until the tree changes.
const MAX_SPLITS: usize = 4096;
/// At most this many routes to absent nodes are remembered.
const MAX_ROUTES: usize = 200_000;

/// A part of a cover that is read in one place.
pub(crate) struct Branch {
    /// The child to read it from, or `None` for this node.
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
pub(crate) struct Tree {
    pub(super) own_name: Name,
    members: BTreeMap<String, Member>,
    /// Grows whenever `members` changes.
    revision: u64,
    /// The child that leads to each node. An absent node is awaited where it was last seen or is
    /// expected, so that its return changes no subscription. An unknown node is awaited as a child.
    routes: BTreeMap<Name, Name>,
    /// Grows whenever a cover may split differently.
    routes_revision: u64,
    splits: BTreeMap<(Digest, bool), Arc<[Branch]>>,
}

impl Tree {
    pub(super) fn new(own_name: Name) -> Self {
        Self { own_name, ..Self::default() }
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(name)
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn routes_revision(&self) -> u64 {
        self.routes_revision
    }

    /// Records a node's description and the child that leads to it, or that it is unreachable.
    pub(super) fn update(&mut self, name: String, found: Option<(&Member, &Name)>) {
        let known = self.members.get(&name).zip(self.routes.get(&*name));
        if found == known {
            return;
        }
        let location = |(member, child): (&Member, &Name)| (member.parent.clone(), child.clone());
        if found.map(location) != known.map(location) {
            self.set_route(&name, found.map(|(_, child)| child));
        }
        match found {
            Some((member, _)) => self.members.insert(name, member.clone()),
            None => self.members.remove(&name),
        };
        self.revision += 1;
    }

    /// Records through which child each absent node will probably come back.
    pub(crate) fn expect(&mut self, routes: &BTreeMap<Name, Name>) {
        for (node, child) in routes {
            if self.member(node).is_none() && self.route_to(node) != child {
                self.set_route(node, Some(child));
            }
        }
    }

    fn set_route(&mut self, node: &str, child: Option<&Name>) {
        if self.routes.len() >= self.members.len() + MAX_ROUTES {
            self.routes.extract_if(.., |node, _| !self.members.contains_key(&**node)).next();
        }
        self.routes.extend(child.map(|child| (node.into(), child.clone())));
        self.splits.clear();
        self.routes_revision += 1;
    }

    pub(super) fn route_to<'a>(&'a self, node: &'a Name) -> &'a Name {
        self.routes.get(node).unwrap_or(node)
    }

    /// Splits the cover of one stream into a branch for each supplier whose operators run here, and
    /// a branch for each child that leads to others. Hosts count only if the flow `has_supply`.
    pub(crate) fn split(&mut self, cover: &Cover, has_supply: bool) -> Arc<[Branch]> {
        let key = (cover.digest(), has_supply);
        if let Some(branches) = self.splits.get(&key) {
            return branches.clone();
        }
        let (mut branches, mut below) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (stream, supplier) in cover.suppliers() {
            if supplier.node == self.own_name || has_supply && self.is_host(supplier) {
                branches.push(Branch::new(None, Cover::single(stream, vec![supplier.clone()])));
            } else {
                let child = self.route_to(&supplier.node).clone();
                below.entry((child, stream)).or_default().push(supplier.clone());
            }
        }
        let remote = |((child, stream), all)| Branch::new(Some(child), Cover::single(stream, all));
        branches.extend(below.into_iter().map(remote));
        if self.splits.len() >= MAX_SPLITS {
            self.splits.clear();
        }
        self.splits.entry(key).or_insert(branches.into()).clone()
    }

    /// This node also stands in for a host that the supplier has moved away from.
    fn is_host(&self, supplier: &Supplier) -> bool {
        let is_ours = |host: &Name| *host == self.own_name || self.is_outside(&supplier.node, host);
        supplier.host.as_ref().is_some_and(is_ours)
    }

    /// The branch that leads to `node`, which should run a flow. The flow runs here instead if one
    /// of its suppliers is not below `node`.
    pub(crate) fn branch_to(&self, node: &Name, cover: &Cover) -> Branch {
        let is_outside = |(_, supplier): (_, &Supplier)| {
            supplier.node == self.own_name || self.is_outside(&supplier.node, node)
        };
        let runs_here = *node == self.own_name || cover.suppliers().any(is_outside);
        Branch::new((!runs_here).then(|| self.route_to(node).clone()), cover.clone())
    }

    /// Whether `node` is reachable, but not in the subtree of `top`.
    fn is_outside(&self, node: &str, top: &str) -> bool {
        let upward = std::iter::successors(self.member(node), |own| self.member(&own.parent));
        self.member(node).is_some() && !upward.take(MAX_DEPTH).any(|member| member.name == top)
    }
}
