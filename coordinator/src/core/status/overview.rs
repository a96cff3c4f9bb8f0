//! The fleet as a whole.

use fogcep_node_core::Node;
use fogcep_plan::CLOUD;
use serde::Serialize;
use utoipa::ToSchema;

use super::nodes::NodeStatus;
use super::rules::RuleStatus;
use crate::core::catalog::Catalog;
use crate::core::membership::Fleet;
use crate::core::scheduler::Scheduler;
use crate::core::scheduler::routing::Switch;

const SHOWN_SWITCHES: usize = 20;

/// All that the nodes' latest reports tell.
#[derive(Serialize, ToSchema)]
pub(crate) struct Overview {
    /// The version of the rules.
    version: u64,
    nodes: Vec<NodeStatus>,
    rules: Vec<RuleStatus>,
    links: Vec<Uplink>,
    /// The last few switches since the coordinator started, oldest first.
    switches: Vec<TreeChange>,
}

#[derive(Serialize, ToSchema)]
struct Uplink {
    node: String,
    /// The bytes sent since the node started, without its reports and journal pages.
    sent_bytes: u64,
    /// The bytes that one of the node's events would take if all were shipped, judged by a sample.
    event_bytes: Option<f32>,
}

#[derive(Serialize, ToSchema)]
struct TreeChange {
    time: String,
    /// The nodes that were not where the plan had them.
    moved: Vec<String>,
    /// The fallback that was staged for this, in words.
    fallback: Option<String>,
}

impl Overview {
    pub(crate) fn new(
        catalog: &Catalog,
        fleet: &Fleet,
        scheduler: &Scheduler,
        root: &Node,
    ) -> Self {
        let links = fleet.iter().filter(|(name, _)| **name != CLOUD).map(|(name, node)| {
            let report = node.report.as_deref();
            let sent_bytes = report.map_or(0, |it| it.sent_bytes.saturating_sub(it.status_bytes));
            Uplink {
                node: name.to_string(),
                sent_bytes,
                event_bytes: report.and_then(|it| it.event_bytes),
            }
        });
        let change = |Switch { time, moved, fallback }: &Switch| TreeChange {
            time: (root.clock().time_or_steady() - (root.clock().steady() - *time)).to_string(),
            moved: moved.iter().map(ToString::to_string).collect(),
            fallback: fallback.clone(),
        };
        let older = scheduler.switches().len().saturating_sub(SHOWN_SWITCHES);
        Self {
            version: catalog.version(),
            nodes: NodeStatus::all(fleet, scheduler),
            rules: RuleStatus::all(catalog, fleet, scheduler, root.clock().time_or_steady()),
            links: links.collect(),
            switches: scheduler.switches().skip(older).map(change).collect(),
        }
    }
}
