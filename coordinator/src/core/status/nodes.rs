//! How the nodes are doing.

use std::collections::BTreeMap;
use std::fmt;

use fogcep_model::Name;
use fogcep_plan::{CLOUD, Takes};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::lag_seconds;
use crate::core::Coordinator;
use crate::core::roster::Entry;

/// Whether a node can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    /// It has a path to the cloud.
    Up,
    /// It has none. Stages wait for it.
    Unreachable,
    /// Stages no longer wait for it.
    Retired,
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One node. The numbers are from its last report, and count from its last start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeStatus {
    /// Its name.
    pub name: String,
    /// Whether it can be reached.
    pub state: NodeState,
    /// Its parent when it was last seen. The cloud has none.
    pub parent: Option<String>,
    /// The parents that it knows, in its order of preference.
    pub uplinks: Vec<String>,
    /// Where children can dial it.
    pub address: Option<String>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Whether it follows its current orders, and takes in events if it has an inlet.
    pub ready: bool,
    /// How far the progress of its slowest stream trails its clock, `LATE` included. Under
    /// `--clock events`, how far it trails that of the furthest such node.
    pub lag_seconds: Option<f64>,
    /// The events that it took in.
    pub accepted: u64,
    /// Those that it refused for anything but being late.
    pub rejected: u64,
    /// Those that were late.
    pub late: u64,
    /// What it sent to its parents.
    pub sent_bytes: u64,
    /// About how much memory its events, buffers and rules take.
    pub memory_bytes: u64,
    /// The size of its journal.
    pub journal_bytes: u64,
    /// What is wrong, in words.
    pub problems: Vec<String>,
}

impl Coordinator {
    /// Every node, by name.
    pub fn nodes(&self) -> Vec<NodeStatus> {
        let playing = self.roster.active().filter(|(_, entry)| entry.events_clock);
        let progress = |name| self.report_of(name)?.streams.iter().map(|it| it.progress).max();
        let furthest = playing.filter_map(|(name, _)| progress(name)).max();
        let nodes = self.roster.nodes.iter();
        nodes.map(|(name, entry)| self.node_status(name, entry, furthest)).collect()
    }

    /// The reachable nodes that do not yet follow their orders in full.
    pub(crate) fn behind(&self) -> Vec<Name> {
        let reachable = self.roster.active().filter(|(name, _)| self.node.member(name).is_some());
        reachable
            .filter(|(name, entry)| !self.is_ready(name, entry))
            .map(|(name, _)| name.clone())
            .collect()
    }

    fn is_ready(&self, name: &str, entry: &Entry) -> bool {
        !entry.awaits_admission()
            && self.node.member(name).is_some_and(|member| self.dispatch.is_current(member))
    }

    fn node_status(&self, name: &str, entry: &Entry, furthest: Option<i64>) -> NodeStatus {
        let (report, ready) =
            (self.report_of(name).unwrap_or_default(), self.is_ready(name, entry));
        let (state, problem) = match self.node.member(name) {
            Some(_) if entry.is_retired => (
                NodeState::Retired,
                Some("it still runs, and takes in nothing; restart it to join the fleet again"),
            ),
            None if entry.is_retired => (NodeState::Retired, None),
            None if entry.takes == Takes::NOTHING => (NodeState::Unreachable, None),
            None => (
                NodeState::Unreachable,
                Some("rules wait for its events; retire it if it is gone for good"),
            ),
            Some(_) => (NodeState::Up, (!ready).then_some("it does not yet run the current rules")),
        };
        let own_problems = report.problems.iter().filter(|_| state == NodeState::Up).cloned();
        let clock = if entry.events_clock { furthest } else { report.clock };
        let slowest = report.streams.iter().map(|stream| stream.progress).min();
        NodeStatus {
            name: name.into(),
            state,
            parent: (name != CLOUD).then(|| entry.parent.to_string()),
            uplinks: entry.uplinks.iter().map(ToString::to_string).collect(),
            address: Some(entry.address.clone()).filter(|address| !address.is_empty()),
            labels: entry.labels.clone(),
            ready,
            lag_seconds: lag_seconds(slowest, clock).filter(|_| state == NodeState::Up),
            accepted: report.streams.iter().map(|stream| stream.accepted).sum(),
            rejected: report.streams.iter().map(|stream| stream.rejected).sum(),
            late: report.streams.iter().map(|stream| stream.late).sum(),
            sent_bytes: report.sent_bytes,
            memory_bytes: report.memory_bytes,
            journal_bytes: report.journal_bytes,
            problems: problem.map(String::from).into_iter().chain(own_problems).collect(),
        }
    }
}
