//! Covers: the journals that a flow reads.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use fogcep_model::Name;

use crate::Digest;

/// A journal that holds events of some stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Supplier {
    /// The node whose journal it is.
    pub node: Name,
    /// The journal's id. A node that was wiped comes back with another.
    pub disk: DiskId,
    /// The scope of the copy, if the stream holds the results of an `AT` rule.
    pub scope: Option<Name>,
    /// The node above it that does its part of a [`Gather`](crate::Gather), if it does not.
    pub host: Option<Name>,
}

impl Supplier {
    /// A supplier of a declared stream that needs no host.
    pub fn new(node: Name, disk: DiskId) -> Self {
        Self { node, disk, scope: None, host: None }
    }

    /// The name under which this supplier's journal holds the stream.
    pub fn stored_name(&self, stream: &Name) -> Name {
        scoped(stream, self.scope.as_ref())
    }
}

/// The name of one copy of an `AT` rule, `rule@scope`; or that of any other rule.
pub fn scoped(rule: &Name, scope: Option<&Name>) -> Name {
    scope.map_or_else(|| rule.clone(), |scope| format!("{rule}@{scope}").into())
}

/// Suppliers of one stream, sorted by node. A thousand stages share one list, and compare its digest.
#[derive(Clone, Debug)]
pub struct Suppliers(Arc<(Digest, Vec<Supplier>)>);

impl Suppliers {
    /// A hash that identifies this list.
    pub fn digest(&self) -> Digest {
        self.0.0
    }

    /// The suppliers on one node.
    pub fn on(&self, node: &str) -> &[Supplier] {
        let rest = &self[self.partition_point(|supplier| &*supplier.node < node)..];
        &rest[..rest.partition_point(|supplier| &*supplier.node == node)]
    }
}

impl From<Vec<Supplier>> for Suppliers {
    fn from(mut list: Vec<Supplier>) -> Self {
        list.sort_by(|a, b| (&a.node, &a.scope).cmp(&(&b.node, &b.scope)));
        Self(Arc::new((Digest::of(&list), list)))
    }
}

impl Deref for Suppliers {
    type Target = [Supplier];

    fn deref(&self) -> &[Supplier] {
        &self.0.1
    }
}

impl PartialEq for Suppliers {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

/// For each stream that has any, the suppliers that a flow must read, each exactly once.
///
/// A cover does not name the tree. Each node splits it by the child that leads to each supplier.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cover(BTreeMap<Name, Suppliers>);

impl Cover {
    /// The cover of a single stream.
    pub fn single(stream: &Name, suppliers: impl Into<Suppliers>) -> Self {
        Self::from_iter([(stream.clone(), suppliers.into())])
    }

    /// The suppliers of that stream.
    pub fn of(&self, stream: &str) -> Option<&Suppliers> {
        self.0.get(stream)
    }

    /// Each stream with its suppliers.
    pub fn streams(&self) -> impl Iterator<Item = (&Name, &Suppliers)> {
        self.0.iter()
    }

    /// Each supplier with its stream.
    pub fn suppliers(&self) -> impl Iterator<Item = (&Name, &Supplier)> {
        self.streams().flat_map(|(stream, all)| all.iter().map(move |supplier| (stream, supplier)))
    }

    /// The part that concerns those streams.
    pub fn only(&self, streams: &[Name]) -> Self {
        streams
            .iter()
            .filter_map(|stream| Some((stream.clone(), self.of(stream)?.clone())))
            .collect()
    }

    /// The part that lies on that node.
    pub fn on(&self, node: &str) -> Self {
        self.streams().map(|(stream, all)| (stream.clone(), all.on(node).to_vec().into())).collect()
    }

    /// All but the suppliers that `is_out` picks.
    pub fn without(&self, is_out: impl Fn(&Name, &Supplier) -> bool) -> Self {
        let rest = |(stream, all): (&Name, &Suppliers)| {
            let rest = all.iter().filter(|supplier| !is_out(stream, supplier));
            (stream.clone(), Vec::from_iter(rest.cloned()).into())
        };
        self.streams().map(rest).collect()
    }

    /// A hash that identifies this cover.
    pub fn digest(&self) -> Digest {
        Digest::of(&Vec::from_iter(self.streams().map(|(stream, all)| (stream, all.digest()))))
    }
}

impl FromIterator<(Name, Suppliers)> for Cover {
    fn from_iter<I: IntoIterator<Item = (Name, Suppliers)>>(streams: I) -> Self {
        Self(streams.into_iter().filter(|(_, suppliers)| !suppliers.is_empty()).collect())
    }
}

/// A random number that a journal draws when it is created. It tells a wiped node from its past.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskId(pub u64);

impl fmt::Display for DiskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
