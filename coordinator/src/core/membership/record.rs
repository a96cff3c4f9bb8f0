//! What the coordinator remembers of one node.

use std::collections::BTreeMap;

use fogcep_model::{Duration, Name};
use fogcep_plan::{Admission, DiskId, Takes};
use fogcep_planner as planner;
use fogcep_proto::{Member, catalog, message};

/// What a node last said of itself as a [`Member`], and what the coordinator has decided about it.
#[derive(Clone, PartialEq)]
pub(in crate::core) struct NodeRecord {
    pub(crate) disk: DiskId,
    pub(crate) boot: u32,
    pub(crate) parent: Name,
    pub(crate) uplinks: Vec<Name>,
    pub(crate) address: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) takes: Takes,
    pub(crate) events_clock: bool,
    bits_per_second: u64,
    latency_ms: u32,
    memory_bytes: u64,
    pub(crate) admission: Option<Admission>,
    /// The address of the parent that an operator told the node to prefer.
    pub(crate) moved_to: Option<Name>,
    /// A node stays retired until it starts again, and then joins as a new origin.
    pub(crate) is_retired: bool,
    /// Whether the node has ever run a stage, and so has results for the root to copy.
    pub(crate) has_result_log: bool,
}

message! {
    NodeRecord as catalog::NodeRecord {
        disk, boot, parent, uplinks, address, labels, takes, events_clock, bits_per_second,
        latency_ms, memory_bytes, admission, moved_to, is_retired, has_result_log
    }
}

impl NodeRecord {
    pub(super) fn new(member: &Member) -> Self {
        let names = |names: &[String]| Vec::from_iter(names.iter().map(|it| Name::from(&**it)));
        let takes = match &member.inlet {
            None => Takes::NOTHING,
            Some(inlet) if inlet.streams.is_empty() => Takes::All,
            Some(inlet) => Takes::Only(names(&inlet.streams).into_iter().collect()),
        };
        Self {
            disk: DiskId(member.disk),
            boot: member.boot,
            parent: member.parent.as_str().into(),
            uplinks: names(&member.uplinks),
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
            has_result_log: false,
        }
    }

    pub(crate) fn awaits_admission(&self) -> bool {
        self.takes != Takes::NOTHING && self.admission.is_none()
    }

    pub(super) fn for_planner(&self, name: &Name) -> planner::Node {
        planner::Node {
            name: name.clone(),
            parent: self.parent.clone(),
            disk: self.disk,
            takes: self.takes.clone(),
            labels: self.labels.clone(),
            backups: self.uplinks.clone(),
            latency: Duration::from_millis(self.latency_ms.into()),
            bits_per_second: self.bits_per_second,
            memory_bytes: self.memory_bytes,
        }
    }
}
