//! Estimates what a way costs, in bytes a second on all links, with slow links weighing more.
//!
//! Events are often the smaller part. For each instant that has an event, every origin is asked for
//! its watermark, so the estimates count those *rounds* too.

mod estimate;
mod pattern;
mod profile;
mod read;
mod shared;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::rules::Stream;
use fogcep_model::{Field, Name, Type};
use fogcep_plan::CLOUD;

pub(crate) use self::estimate::Estimate;
pub(crate) use self::profile::Profile;
use crate::group::Group;
use crate::topology::{Moved, Node};

/// The bytes of a message without its events, and of a request for a watermark with its answer.
const MESSAGE_BYTES: f64 = 6.0;
const ROUND_BYTES: f64 = 11.0;
/// Each further key in a pull takes this many bytes.
const SPAN_BYTES: f64 = 10.0;
/// A byte on a link this slow costs twice as much as one on a fast link.
const SLOW_BITS_PER_SECOND: f64 = 256e3;
/// An origin sends at most one message in this time.
const MESSAGE_SECONDS: f64 = 0.005;

/// About how many bytes a value takes on a link.
fn field_bytes(field: &Field) -> f64 {
    match field.ty {
        Type::Bool => 0.2,
        Type::Int | Type::Duration => 1.5,
        Type::Float | Type::Time => 2.0,
        Type::Text | Type::Point => 4.0,
        Type::Bytes | Type::List(_) | Type::Record(_) => 20.0,
    }
}

/// About how many bytes an event with those columns takes on a link.
fn event_bytes(stream: &Stream, columns: &BTreeSet<usize>) -> f64 {
    1.0 + columns.iter().map(|&column| field_bytes(&stream.fields[column])).sum::<f64>()
}

/// How many slots of that length a second hold an event, if events come at random at that rate.
fn occupied(rate: f64, slot_seconds: f64) -> f64 {
    -(-rate * slot_seconds).exp_m1() / slot_seconds
}

/// The links between some suppliers and a node above them.
#[derive(Clone, Copy, Default)]
struct Links {
    /// The weight of the links that an event crosses, on average.
    per_event: f64,
    /// The total weight of the links, each of which a round crosses once.
    per_round: f64,
    origins: f64,
    round_trip_seconds: f64,
    /// The least time between two events that do not share a message.
    grain_seconds: f64,
}

impl Links {
    fn weight(node: &Node) -> f64 {
        1.0 + SLOW_BITS_PER_SECOND / node.bits_per_second.max(1) as f64
    }

    /// The cost of `rate` events a second, each of that size.
    fn events(&self, rate: f64, bytes: f64, pace_seconds: f64) -> f64 {
        let slot = self.grain_seconds.max(pace_seconds).max(MESSAGE_SECONDS);
        let messages = self.origins * occupied(rate / self.origins.max(1.0), slot);
        (rate * bytes + messages * MESSAGE_BYTES) * self.per_event
    }

    /// How many rounds a second it takes to learn the watermark at each of `rate` events a second.
    fn rounds(&self, rate: f64, pace_seconds: f64) -> f64 {
        let slot = self.grain_seconds.max(self.round_trip_seconds).max(pace_seconds);
        occupied(rate, slot.max(MESSAGE_SECONDS))
    }

    /// The cost of those rounds.
    fn watermarks(&self, rate: f64, pace_seconds: f64) -> f64 {
        self.rounds(rate, pace_seconds) * ROUND_BYTES * self.per_round
    }
}

/// Estimates for the stages of one group, on one tree.
pub(crate) struct CostModel<'a> {
    pub(crate) group: &'a Group,
    pub(crate) tree: Moved<'a>,
    links: RefCell<BTreeMap<(Name, Name), Links>>,
    sites: RefCell<BTreeMap<Name, Vec<Name>>>,
}

impl<'a> CostModel<'a> {
    pub(crate) fn new(group: &'a Group, tree: Moved<'a>) -> Self {
        Self { group, tree, links: RefCell::default(), sites: RefCell::default() }
    }

    fn profile(&self, stream: &str) -> &'a Profile {
        &self.group.profiles[stream]
    }

    fn links(&self, stream: &Name, top: &Name) -> Links {
        let find = || {
            let profile = self.profile(stream);
            let origins = self.group.suppliers[stream].iter().map(|own| &own.node);
            let senders = origins.zip(profile.shares_of_origins.iter().copied());
            Links { grain_seconds: profile.grain_seconds, ..self.links_of(senders, top) }
        };
        *self.links.borrow_mut().entry((stream.clone(), top.clone())).or_insert_with(find)
    }

    /// The links from some nodes up to `top`, given each node's share of the events.
    fn links_of<'b>(
        &'b self,
        senders: impl Iterator<Item = (&'b Name, f64)>,
        top: &'b str,
    ) -> Links {
        let (mut links, mut seen) = (Links::default(), BTreeSet::new());
        for (sender, share) in senders {
            let mut latency = 0.0;
            for link in self.tree.links(sender, top) {
                links.per_event += share * Links::weight(link);
                links.per_round += if seen.insert(&link.name) { Links::weight(link) } else { 0.0 };
                latency += link.latency.seconds();
            }
            links.origins += 1.0;
            links.round_trip_seconds = links.round_trip_seconds.max(2.0 * latency);
        }
        links
    }

    /// The nodes below the home that lie above all suppliers of the stream, lowest first.
    pub(crate) fn above(&self, stream: &Name) -> Vec<Name> {
        let find = || {
            // A schedule has no suppliers.
            let origins = self.group.suppliers.get(stream).into_iter().flat_map(|all| all.iter());
            let origins = origins.map(|own| &own.node);
            let lowest = self.tree.lowest_above(origins).filter(|lowest| &***lowest != CLOUD);
            let path =
                Vec::from_iter(lowest.into_iter().flat_map(|own| self.tree.upward(own)).cloned());
            let below = path.iter().position(|node| *node == self.group.home).unwrap_or(0);
            path[..below].to_vec()
        };
        self.sites.borrow_mut().entry(stream.clone()).or_insert_with(find).clone()
    }

    /// The memory that a node may spend on flows. The rest is for its stages and its journal.
    pub(crate) fn room_bytes(&self, node: &str) -> f64 {
        self.tree.topology.node(node).map_or(0.0, |node| node.memory_bytes as f64 / 4.0)
    }
}
