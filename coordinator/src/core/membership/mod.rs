//! Every node that belongs to the fleet, whether or not it can be reached.
//!
//! Stages wait for every origin that is recorded here. So an origin is recorded before it may take
//! in events, and whatever ends its part leaves a [`Departure`].

pub(super) mod departure;
pub(super) mod record;
mod reports;
pub(super) mod route;

use std::borrow::Cow;
use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_model::rules::Program;
use fogcep_node_core::Node;
use fogcep_plan::{Admission, CLOUD};
use fogcep_planner::{Topology, TopologyError};
use fogcep_proto::{Member, Report, catalog, message};
use fogcep_store::{Error, Journal};

use self::departure::{AsOf, Departure};
use self::record::NodeRecord;
use self::reports::Reports;
use super::refusal::Refused;

/// How many departures are kept for stages that have not heard of them yet.
const KEPT_DEPARTURES: usize = 256;
const NOTE: &str = "catalog/membership";

#[derive(Default)]
pub(crate) struct Membership {
    nodes: BTreeMap<Name, NodeRecord>,
    departures: Vec<Departure>,
    /// The revision of the root's reachable members that `nodes` reflects.
    revision: u64,
    pub(crate) reports: Reports,
}

message!(Membership as catalog::Membership { nodes, departures; revision, reports });

/// How much an update changed, from least to most.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum MemberChange {
    None,
    /// Parents, backups or addresses changed. The plan is still sound, but may not be the best.
    Routes,
    /// The origins of some stream changed, so the plan must change at once.
    Origins,
}

/// Everything that is known of each node, by name.
pub(crate) type Fleet<'a> = BTreeMap<&'a str, Observed<'a>>;

pub(crate) struct Observed<'a> {
    pub(super) record: &'a NodeRecord,
    /// Present while the node can be reached.
    pub(crate) member: Option<&'a Member>,
    /// Absent until the node has answered a poll of this process.
    pub(crate) report: Option<Cow<'a, Report>>,
}

impl Observed<'_> {
    /// The watermark of each stream that the node takes in, in microseconds, as last reported.
    pub(super) fn watermarks(&self) -> impl Iterator<Item = i64> {
        self.report.iter().flat_map(|report| &report.streams).map(|stream| stream.watermark)
    }
}

impl Membership {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        Ok(journal.read_note(NOTE)?.pop().unwrap_or_default())
    }

    fn save(&self, journal: &mut Journal) {
        journal.put_note(NOTE, self);
    }

    /// Every node, retired or not.
    pub(super) fn nodes(&self) -> &BTreeMap<Name, NodeRecord> {
        &self.nodes
    }

    /// The nodes that are not retired.
    pub(super) fn active(&self) -> impl Iterator<Item = (&Name, &NodeRecord)> {
        self.nodes.iter().filter(|(_, record)| !record.is_retired)
    }

    pub(super) fn departures(&self) -> &[Departure] {
        &self.departures
    }

    pub(super) fn observe<'a>(&'a self, root: &'a Node, own: Report) -> Fleet<'a> {
        let mut own = Some(Cow::Owned(own));
        let observed = self.nodes.iter().map(|(name, record)| {
            let report = own.take_if(|_| &**name == CLOUD).or_else(|| self.reports.of(name, root));
            let member = root.links().member(name);
            (&**name, Observed { record, member, report })
        });
        observed.collect()
    }

    /// The tree as it was last seen. A node whose last parent leads nowhere is put under the cloud.
    pub(super) fn topology(&self) -> Topology {
        let nodes = self.active().map(|(name, record)| (name.clone(), record.for_planner(name)));
        let mut nodes = BTreeMap::from_iter(nodes);
        loop {
            let orphan = match Topology::new(nodes.values().cloned()) {
                Ok(topology) => return topology,
                Err(TopologyError::UnknownParent(orphan, _)) => orphan,
                Err(TopologyError::Cycle(mut cycle)) => cycle.remove(0),
                Err(error) => unreachable!("the cloud is recorded and names are unique: {error}"),
            };
            nodes.entry(orphan).and_modify(|node| node.parent = CLOUD.into());
        }
    }

    /// The active nodes, narrowed to those that take in `stream` and to the one called `node`. The
    /// error says which of the two names is wrong.
    pub(crate) fn origins(
        &self,
        program: &Program,
        stream: Option<&str>,
        node: Option<&str>,
    ) -> Result<Vec<Name>, String> {
        if let Some(name) = stream {
            if program.rule(name).is_some() {
                return Err(format!("`{name}` is a rule; see `fogcep results --rule {name}`"));
            } else if program.stream(name).is_none_or(|stream| stream.intake().is_none()) {
                return Err(format!("the fleet has no stream `{name}` that takes input"));
            }
        }
        let mut nodes: Vec<_> = self.active().collect();
        nodes.retain(|(name, _)| node.is_none_or(|node| ***name == *node));
        if let Some(node) = node.filter(|_| nodes.is_empty()) {
            return Err(format!("the fleet has no node `{node}`"));
        }
        nodes.retain(|(_, record)| stream.is_none_or(|stream| record.takes.contains(stream)));
        if let Some((node, stream)) = node.zip(stream).filter(|_| nodes.is_empty()) {
            return Err(format!("`{node}` does not take in `{stream}`"));
        }
        Ok(nodes.into_iter().map(|(name, _)| name.clone()).collect())
    }

    pub(super) fn handle_report(&mut self, report: Report) {
        if self.nodes.contains_key(report.node.as_str()) {
            self.reports.insert(report);
        }
    }

    /// Whether the root's reachable members have changed since the last `update`.
    pub(super) fn is_behind(&self, root: &Node) -> bool {
        self.revision != root.links().revision()
    }

    /// Records what every reachable node says about itself.
    pub(super) fn update(&mut self, as_of: AsOf, root: &mut Node) -> MemberChange {
        self.revision = root.links().revision();
        let changes = root.links().members().map(|member| self.update_node(member, as_of));
        let change = changes.fold(MemberChange::None, Ord::max);
        if change != MemberChange::None {
            self.save(root.journal());
        }
        change
    }

    fn update_node(&mut self, member: &Member, as_of: AsOf) -> MemberChange {
        let (name, mut new) = (Name::from(member.name.as_str()), NodeRecord::new(member));
        let Some(old) = self.nodes.get(&name) else {
            tracing::info!(node = %name, "a node joined");
            self.nodes.insert(name, new);
            return MemberChange::Origins;
        };
        let is_same_disk = old.disk == new.disk;
        if old.is_retired && is_same_disk && old.boot == new.boot {
            return MemberChange::None;
        }
        if is_same_disk {
            (new.moved_to, new.has_result_log) = (old.moved_to.clone(), old.has_result_log);
        }
        let is_same_origin = is_same_disk && !old.is_retired;
        let change = if is_same_origin && (&old.takes, &old.labels) == (&new.takes, &new.labels) {
            new.admission.clone_from(&old.admission);
            if new == *old { MemberChange::None } else { MemberChange::Routes }
        } else {
            tracing::info!(node = %name, "a node is back as a new origin");
            if !old.is_retired {
                self.depart(&name, is_same_origin.then_some(&new), as_of);
            }
            MemberChange::Origins
        };
        self.nodes.insert(name, new);
        change
    }

    fn depart(&mut self, name: &Name, successor: Option<&NodeRecord>, as_of: AsOf) {
        self.departures.extend(Departure::between(name, &self.nodes[name], successor, as_of));
        self.departures.drain(..self.departures.len().saturating_sub(KEPT_DEPARTURES));
    }

    /// Records that the events which the cloud took in so far are lost, though it stays an origin.
    pub(super) fn lose_cloud_events(&mut self, as_of: AsOf, journal: &mut Journal) {
        self.depart(&CLOUD.into(), None, as_of);
        self.save(journal);
    }

    pub(super) fn admit(&mut self, origins: Vec<(Name, Admission)>, journal: &mut Journal) {
        for (name, admission) in origins {
            self.nodes.entry(name).and_modify(|record| record.admission = Some(admission));
        }
        self.save(journal);
    }

    /// Records that these nodes run stages.
    pub(super) fn mark_homes<'a>(
        &mut self,
        homes: impl Iterator<Item = &'a Name>,
        journal: &mut Journal,
    ) {
        let mut is_news = false;
        for name in homes {
            let home = self.nodes.get_mut(name);
            is_news |= home.is_some_and(|home| !std::mem::replace(&mut home.has_result_log, true));
        }
        if is_news {
            self.save(journal);
        }
    }

    pub(super) fn retire(
        &mut self,
        name: &str,
        as_of: AsOf,
        journal: &mut Journal,
    ) -> Result<(), Refused> {
        let record = self.fog_node(name)?;
        if !record.is_retired {
            (record.is_retired, record.admission) = (true, None);
            self.depart(&name.into(), None, as_of);
            self.save(journal);
        }
        Ok(())
    }

    /// Makes the node `name` prefer the parent `to`, which is a name or a URL.
    pub(super) fn move_node(
        &mut self,
        name: &str,
        to: &str,
        journal: &mut Journal,
    ) -> Result<(), Refused> {
        self.fog_node(name)?;
        let address = match self.nodes.get(to).filter(|parent| !parent.is_retired) {
            Some(_) if self.topology().is_within(to, name) => {
                let why = format!("`{to}` is `{name}` or lies below it; move `{to}` first");
                return Err(Refused::Impossible(why));
            }
            Some(parent) if parent.address.is_empty() => {
                return Err(Refused::Impossible(format!(
                    "`{to}` has no address for children; give it --advertise URL, or --listen with a host"
                )));
            }
            Some(parent) => parent.address.as_str().into(),
            None if to.contains("://") => to.into(),
            None => return Err(Refused::unknown("node", to)),
        };
        self.fog_node(name)?.moved_to = Some(address);
        self.save(journal);
        Ok(())
    }

    /// The record of any node but the cloud.
    fn fog_node(&mut self, name: &str) -> Result<&mut NodeRecord, Refused> {
        match name {
            CLOUD => Err(Refused::Impossible(format!("`{CLOUD}` is the coordinator itself"))),
            _ => self.nodes.get_mut(name).ok_or_else(|| Refused::unknown("node", name)),
        }
    }
}
