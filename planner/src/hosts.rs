//! Decides which origins leave their work on a stream to a node above them, their *host*.
//!
//! There are two reasons. An origin may lack the memory. Or stages on different nodes may read its
//! events, and then the lowest of those nodes fetches them once for all.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_plan::Supplier;

use crate::Chooser;
use crate::choose::Choice;
use crate::cost::CostModel;
use crate::group::Group;
use crate::topology::Moved;
use crate::ways::shared_takes;

/// The host of each pair of a stream and an origin that has one.
pub(crate) type Hosts = BTreeMap<(Name, Name), Host>;

#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) node: Name,
    /// The memory that the origin would need, if a lack of memory is the reason.
    pub(crate) needs_bytes: Option<f64>,
}

pub(crate) fn assign(
    groups: &[Group],
    choices: &[Choice],
    tree: Moved,
    chooser: &mut dyn Chooser,
) -> Hosts {
    let mut hosts = shared_between_homes(groups, choices);
    let mut used = BTreeMap::<&Name, f64>::new();
    let estimates =
        choices.iter().flat_map(|choice| &choice.estimates).filter(|estimate| estimate.is_known);
    for (site, bytes) in estimates.flat_map(|estimate| &estimate.site_bytes) {
        *used.entry(site).or_default() += bytes;
    }
    for (group, choice) in groups.iter().zip(choices) {
        let model = CostModel::new(group, tree);
        let mut needs = BTreeMap::<&Name, f64>::new();
        let reads = choice.estimates.iter().flat_map(|estimate| &estimate.reads);
        for read in reads.filter(|read| read.origin_bytes > 0.0) {
            *needs.entry(&read.stream.name).or_default() += read.origin_bytes;
        }
        for (stream, all_bytes) in needs {
            let shares = &group.profiles[stream].shares_of_origins;
            for (Supplier { node: origin, .. }, share) in group.suppliers[stream].iter().zip(shares)
            {
                let bytes = all_bytes * share;
                let takes_work = |node: &&Name| {
                    let needed = used.get(*node).unwrap_or(&0.0) + bytes;
                    chooser.takes_work(needed <= model.room_bytes(node))
                };
                let mut upward = tree.links(origin, &group.home).map(|node| &node.name);
                let node = upward.find(takes_work).unwrap_or(&group.home);
                *used.entry(node).or_default() += bytes;
                if node != origin {
                    let host = Host { node: node.clone(), needs_bytes: Some(bytes) };
                    hosts.insert((stream.clone(), origin.clone()), host);
                }
            }
        }
    }
    hosts
}

/// Only streams that are merely filtered are shared in this way, since no edge filter runs below a
/// host.
fn shared_between_homes(groups: &[Group], choices: &[Choice]) -> Hosts {
    let mut readers = BTreeMap::<&Name, (Vec<&Group>, bool)>::new();
    for (group, choice) in groups.iter().zip(choices) {
        let takes = choice.ways.iter().flat_map(shared_takes);
        for take in takes.filter(|take| take.stream.intake().is_some()) {
            let (groups, is_reduced) = readers.entry(&take.stream.name).or_default();
            let is_new = groups.last().is_none_or(|last| !std::ptr::eq(*last, group));
            groups.extend((is_new && group.is_remote(&take.stream.name)).then_some(group));
            *is_reduced |= take.reduction.is_some();
        }
    }
    let mut hosts = Hosts::new();
    readers.retain(|_, (groups, is_reduced)| groups.len() > 1 && !*is_reduced);
    for (stream, (groups, _)) in readers {
        let mut homes = BTreeMap::<&Name, Vec<&Group>>::new();
        for group in groups {
            let remote = group.suppliers[stream].iter().filter(|own| own.node != group.home);
            remote.for_each(|supplier| homes.entry(&supplier.node).or_default().push(group));
        }
        for (origin, groups) in homes.into_iter().filter(|(_, groups)| groups.len() > 1) {
            let lowest = groups.iter().min_by_key(|group| group.suppliers[stream].len());
            let host = lowest.map(|group| Host { node: group.home.clone(), needs_bytes: None });
            hosts.extend(host.map(|host| ((stream.clone(), origin.clone()), host)));
        }
    }
    hosts
}
