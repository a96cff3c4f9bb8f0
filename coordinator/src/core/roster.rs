//! Every node that belongs to the fleet, whether or not it can be reached.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Admission, CLOUD, DiskId, Takes};
use fogcep_planner::{Node, Topology, TopologyError};
use fogcep_proto::Member;
use fogcep_store::{Error, Journal};
use serde::{Deserialize, Serialize};

/// How many departures are remembered for stages that have not heard of them yet.
const KEPT_DEPARTURES: usize = 256;
const NOTE: &str = "catalog/roster";

/// Stages wait for every origin in here. So an origin is entered before it may take in anything,
/// and whatever ends its part leaves a [`Departure`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Roster {
    pub(super) nodes: BTreeMap<Name, Entry>,
    pub(super) departures: Vec<Departure>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) disk: DiskId,
    boot: u32,
    pub(super) parent: Name,
    pub(super) uplinks: Vec<Name>,
    pub(super) address: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) takes: Takes,
    pub(super) events_clock: bool,
    bits_per_second: u64,
    latency_ms: u32,
    memory_bytes: u64,
    pub(super) admission: Option<Admission>,
    /// The address of the parent that it was told to prefer.
    pub(super) moved_to: Option<Name>,
    /// It stays so until it starts again, as a new origin.
    pub(super) is_retired: bool,
    /// Whether it has ever run a stage, and so has results to copy.
    pub(super) has_ledger: bool,
}

/// An origin's events that stages no longer read, though they may not have read them all.
#[derive(Serialize, Deserialize)]
pub(super) struct Departure {
    pub(super) node: Name,
    pub(super) streams: BTreeSet<Name>,
    /// The labels whose stages lose it.
    pub(super) labels: BTreeMap<String, String>,
    /// Whether it only changed labels, and is still read by all other stages.
    pub(super) labels_only: bool,
    pub(super) time: Time,
    /// Under a clock of events `time` says nothing, so it concerns the stages that existed then.
    pub(super) last_incarnation: Option<u64>,
}

/// What a change of the roster needs to know.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub(super) time: Time,
    pub(super) program: &'a Program,
    pub(super) last_incarnation: u64,
}

/// How much an update changed.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum News {
    None,
    /// Parents, backups or addresses: the plan is still sound, if no longer the best.
    Routes,
    /// Who is an origin of what: the plan must change at once.
    Origins,
}

impl Entry {
    pub(super) fn awaits_admission(&self) -> bool {
        self.takes != Takes::NOTHING && self.admission.is_none()
    }

    fn new(member: &Member) -> Self {
        let takes = match &member.inlet {
            None => Takes::NOTHING,
            Some(inlet) if inlet.streams.is_empty() => Takes::All,
            Some(inlet) => {
                Takes::Only(inlet.streams.iter().map(|stream| stream.as_str().into()).collect())
            }
        };
        Self {
            disk: DiskId(member.disk),
            boot: member.boot,
            parent: member.parent.as_str().into(),
            uplinks: member.uplinks.iter().map(|name| name.as_str().into()).collect(),
            address: member.address.clone(),
            labels: member.labels.clone(),
            takes,
            events_clock: member.inlet.as_ref().is_some_and(|inlet| inlet.events_clock),
            bits_per_second: member.bits_per_second,
            latency_ms: member.latency_ms,
            memory_bytes: member.memory_bytes,
            admission: None,
            moved_to: None,
            is_retired: false,
            has_ledger: false,
        }
    }
}

impl Roster {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        Ok(journal.note(NOTE)?.pop().unwrap_or_default())
    }

    pub(super) fn save(&self, journal: &mut Journal) {
        journal.set_note(NOTE, self);
    }

    /// Those that are not retired.
    pub(super) fn active(&self) -> impl Iterator<Item = (&Name, &Entry)> {
        self.nodes.iter().filter(|(_, entry)| !entry.is_retired)
    }

    /// Takes in what a reachable node says about itself.
    pub(super) fn update(&mut self, member: &Member, moment: Moment) -> News {
        let (name, mut new) = (Name::from(member.name.as_str()), Entry::new(member));
        let Some(old) = self.nodes.get(&name) else {
            tracing::info!(node = %name, "a node joined");
            self.nodes.insert(name, new);
            return News::Origins;
        };
        let is_same_disk = old.disk == new.disk;
        if old.is_retired && is_same_disk && old.boot == new.boot {
            return News::None;
        }
        if is_same_disk {
            (new.moved_to, new.has_ledger) = (old.moved_to.clone(), old.has_ledger);
        }
        let is_same_origin = is_same_disk && !old.is_retired;
        let news = if is_same_origin && (&old.takes, &old.labels) == (&new.takes, &new.labels) {
            new.admission.clone_from(&old.admission);
            if new == *old {
                return News::None;
            }
            News::Routes
        } else {
            tracing::info!(node = %name, "a node is back as a new origin");
            if !old.is_retired {
                self.depart(&name, &old.clone(), is_same_origin.then_some(&new), moment);
            }
            News::Origins
        };
        self.nodes.insert(name, new);
        news
    }

    pub(super) fn retire(&mut self, name: &Name, moment: Moment) {
        if let Some(entry) = self.nodes.get_mut(name).filter(|entry| !entry.is_retired) {
            (entry.is_retired, entry.admission) = (true, None);
            let entry = entry.clone();
            self.depart(name, &entry, None, moment);
        }
    }

    /// Notes that those nodes run stages, and tells whether that is news.
    pub(super) fn note_homes<'a>(&mut self, homes: impl Iterator<Item = &'a Name>) -> bool {
        let mut is_news = false;
        for name in homes {
            let home = self.nodes.get_mut(name);
            is_news |= home.is_some_and(|home| !std::mem::replace(&mut home.has_ledger, true));
        }
        is_news
    }

    /// The node stays an origin, but what stages have not read of it so far is gone.
    pub(super) fn lose_events(&mut self, name: &Name, moment: Moment) {
        self.depart(name, &self.nodes[name].clone(), None, moment);
    }

    /// Records what the origin `old` had that its successor on the same journal has not.
    fn depart(&mut self, node: &Name, old: &Entry, new: Option<&Entry>, moment: Moment) {
        let streams = moment.program.streams.iter().map(|stream| stream.name.clone());
        let had = streams.filter(|stream| old.takes.contains(stream));
        let (kept, lost): (BTreeSet<_>, _) =
            had.partition(|stream| new.is_some_and(|new| new.takes.contains(stream)));
        let mut lost_labels = old.labels.clone();
        lost_labels
            .retain(|label, value| new.is_some_and(|new| new.labels.get(label) != Some(value)));

        for (streams, labels, labels_only) in
            [(lost, old.labels.clone(), false), (kept, lost_labels, true)]
        {
            let concerns_nobody = streams.is_empty() || labels_only && labels.is_empty();
            if !concerns_nobody {
                let last_incarnation = old.events_clock.then_some(moment.last_incarnation);
                self.departures.push(Departure {
                    node: node.clone(),
                    streams,
                    labels,
                    labels_only,
                    time: moment.time,
                    last_incarnation,
                });
            }
        }
        self.departures.drain(..self.departures.len().saturating_sub(KEPT_DEPARTURES));
    }

    /// The tree as last seen. A node whose last parent leads nowhere is expected at the cloud.
    pub(super) fn topology(&self) -> Topology {
        let node = |(name, entry): (&Name, &Entry)| Node {
            name: name.clone(),
            parent: entry.parent.clone(),
            disk: entry.disk,
            takes: entry.takes.clone(),
            labels: entry.labels.clone(),
            backups: entry.uplinks.clone(),
            latency: Duration::from_millis(entry.latency_ms.into()),
            bits_per_second: entry.bits_per_second,
            memory_bytes: entry.memory_bytes,
        };
        let mut nodes: BTreeMap<_, _> =
            self.active().map(|entry| (entry.0.clone(), node(entry))).collect();
        loop {
            let stray = match Topology::new(nodes.values().cloned()) {
                Ok(topology) => return topology,
                Err(TopologyError::UnknownParent(stray, _)) => stray,
                Err(TopologyError::Cycle(mut cycle)) => cycle.remove(0),
                Err(error) => {
                    unreachable!("the cloud is entered first, and names are keys: {error}")
                }
            };
            nodes.entry(stray).and_modify(|node| node.parent = CLOUD.into());
        }
    }
}
