//! How the nodes are doing.

use std::collections::BTreeMap;
use std::fmt;

use fogcep_plan::{CLOUD, Takes};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{lag_seconds, time_text};
use crate::core::membership::{Fleet, Observed};
use crate::core::scheduler::Scheduler;

/// Whether a node can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    /// The node has a path to the cloud.
    Up,
    /// The node has no path to the cloud, and stages wait for it.
    Unreachable,
    /// Stages no longer wait for the node.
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
    /// The node's name.
    pub name: String,
    /// Whether the node can be reached.
    pub state: NodeState,
    /// The node's parent when it was last seen. The cloud has none.
    pub parent: Option<String>,
    /// The parents that the node knows, in its order of preference.
    pub uplinks: Vec<String>,
    /// Where children can dial the node.
    pub address: Option<String>,
    /// The node's labels.
    pub labels: BTreeMap<String, String>,
    /// Whether the node follows its current orders, and takes in events if it has an inlet.
    pub ready: bool,
    /// How far the watermark of the slowest stream trails the node's clock, `LATE` included. Under
    /// `--clock events`, how far it trails the furthest watermark of any such node.
    pub lag_seconds: Option<f64>,
    /// When the node made its last report, by its own clock.
    #[serde(default)]
    pub reported: Option<String>,
    /// The events that the node took in.
    pub accepted: u64,
    /// The events that it refused for any reason but lateness.
    pub rejected: u64,
    /// The events that it refused for being later than `CORRECT FOR` allows.
    pub late: u64,
    /// Of the accepted events, those that came late, and so may have corrected results.
    #[serde(default)]
    pub accepted_late: u64,
    /// Of the accepted events, those that took their arrival time because their own cannot be true.
    #[serde(default)]
    pub restamped: u64,
    /// The bytes that the node sent to its parents.
    pub sent_bytes: u64,
    /// About what a carrier bills for its uplinks: both directions, with all framing.
    #[serde(default)]
    pub billed_bytes: u64,
    /// About how much memory its events, buffers and rules take.
    pub memory_bytes: u64,
    /// The size of its journal.
    pub journal_bytes: u64,
    /// What is wrong, in words.
    pub problems: Vec<String>,
    /// What may be wrong, in words: the paths that a stream reads and no message has had.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl NodeStatus {
    pub(in crate::core) fn all(fleet: &Fleet, scheduler: &Scheduler) -> Vec<Self> {
        let replaying = fleet.values().filter(|it| it.record.events_clock && !it.record.is_retired);
        let furthest = replaying.flat_map(Observed::watermarks).max();
        fleet.iter().map(|(name, node)| Self::new(name, node, scheduler, furthest)).collect()
    }

    fn new(name: &str, node: &Observed, scheduler: &Scheduler, furthest: Option<i64>) -> Self {
        let (record, report) = (node.record, node.report.clone().unwrap_or_default());
        let ready = node.member.is_some_and(|member| scheduler.is_ready(record, member));
        let (state, problem) = match node.member {
            Some(_) if record.is_retired => (
                NodeState::Retired,
                Some("it still runs, and takes in nothing; restart it to join the fleet again"),
            ),
            None if record.is_retired => (NodeState::Retired, None),
            None if record.takes == Takes::NOTHING => (NodeState::Unreachable, None),
            None => (
                NodeState::Unreachable,
                Some("rules wait for its events; retire it if it is gone for good"),
            ),
            Some(_) => (NodeState::Up, (!ready).then_some("it does not yet run the current rules")),
        };
        let own_problems = report.problems.iter().filter(|_| state == NodeState::Up).cloned();
        let clock = if record.events_clock { furthest } else { report.clock };
        Self {
            name: name.into(),
            state,
            parent: (name != CLOUD).then(|| record.parent.to_string()),
            uplinks: record.uplinks.iter().map(ToString::to_string).collect(),
            address: Some(record.address.clone()).filter(|address| !address.is_empty()),
            labels: record.labels.clone(),
            ready,
            lag_seconds: lag_seconds(node.watermarks().min(), clock)
                .filter(|_| state == NodeState::Up),
            reported: time_text(report.clock),
            accepted: report.streams.iter().map(|stream| stream.accepted).sum(),
            rejected: report.streams.iter().map(|stream| stream.rejected).sum(),
            late: report.streams.iter().map(|stream| stream.late).sum(),
            accepted_late: report.streams.iter().map(|stream| stream.accepted_late).sum(),
            restamped: report.streams.iter().map(|stream| stream.restamped).sum(),
            sent_bytes: report.sent_bytes,
            billed_bytes: report.billed_bytes,
            memory_bytes: report.memory_bytes,
            journal_bytes: report.journal_bytes,
            problems: problem.map(String::from).into_iter().chain(own_problems).collect(),
            notes: report.streams.iter().filter_map(|stream| stream.unseen.clone()).collect(),
        }
    }
}
