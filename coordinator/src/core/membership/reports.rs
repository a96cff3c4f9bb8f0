//! What each node last said about its own health. Nodes report when they are polled, and tell their
//! news for a while after somebody has watched the fleet.

use std::borrow::Cow;
use std::collections::BTreeMap;

use fogcep_model::{Duration, Time};
use fogcep_node_core::{Core, Node, apply_change};
use fogcep_plan::CLOUD;
use fogcep_proto::{Poll, Report, ReportChange};

use super::route::{Route, route};

/// A fleet that stays watched is polled this often.
const RENEWAL: Duration = Duration::from_seconds(3600);
/// Nodes tell their news for a little longer than that.
const WATCH_SECONDS: u32 = 3600 + 60;

#[derive(Default)]
pub(crate) struct Reports {
    latest: BTreeMap<String, Report>,
    /// The number of the last poll, and that of the last one that went to all nodes.
    round: u64,
    common_round: u64,
    /// Whether the next poll asks for the nodes' latest rejects.
    pub(crate) wants_rejects: bool,
    /// The steady time at which all nodes were last told that they are watched.
    watched: Option<Time>,
    /// The route over which each node was told so, and the round. News may be lost with a route.
    told: BTreeMap<String, (Route, u64)>,
}

impl Reports {
    pub(in crate::core) fn poll(&mut self, root: &mut Node) {
        self.poll_all(Poll::default(), root);
    }

    fn poll_all(&mut self, poll: Poll, root: &mut Node) {
        self.common_round = self.next_round(root);
        let lists_rejects = std::mem::take(&mut self.wants_rejects);
        root.send(Poll { round: self.common_round, lists_rejects, ..poll }.into());
    }

    fn next_round(&mut self, root: &Node) -> u64 {
        // Rounds must differ across restarts, since a node answers each round only once.
        self.round = (self.round + 1).max(root.clock().time_or_steady().micros() as u64);
        self.round
    }

    /// Polls the nodes that do not know that they are watched, or all if the reports must be fresh.
    /// Returns whether any was polled.
    pub(in crate::core) fn watch(&mut self, is_fresh: bool, root: &mut Node) -> bool {
        let now = root.clock().steady();
        let poll = Poll { watch_seconds: WATCH_SECONDS, ..Poll::default() };
        let below = root.links().members().filter(|member| member.name != CLOUD);
        let routes = Vec::from_iter(below.map(|it| (it.name.clone(), route(it, root))));
        if is_fresh || self.watched.is_none_or(|since| now >= since + RENEWAL) {
            let is_eager = is_fresh || self.watched.is_none();
            self.poll_all(Poll { is_eager, ..poll }, root);
            self.told = routes.into_iter().map(|(node, it)| (node, (it, self.round))).collect();
            self.watched = Some(now);
            return true;
        }
        let last_round = self.round;
        for (node, route) in routes {
            if self.told.get(&node).is_none_or(|(told, _)| *told != route) {
                let round = self.next_round(root);
                self.told.insert(node.clone(), (route, round));
                root.send(Poll { round, node: Some(node), ..poll.clone() }.into());
            }
        }
        self.round != last_round
    }

    /// Whether every reachable node has answered the last poll that went to it.
    pub(crate) fn is_complete(&self, root: &Node) -> bool {
        let has_answered = |name| {
            let round = self.told.get(name).map_or(0, |told| told.1).max(self.common_round);
            self.latest.get(name).is_some_and(|it| (round..=self.round).contains(&it.round))
        };
        root.links().members().all(|member| member.name == CLOUD || has_answered(&member.name))
    }

    /// A node whose change does not follow its last report is polled when it is next watched.
    pub(in crate::core) fn handle_change(&mut self, change: &ReportChange) {
        if !self.latest.get_mut(&change.node).is_some_and(|last| apply_change(last, change)) {
            self.told.remove(&change.node);
        }
    }

    pub(super) fn insert(&mut self, mut report: Report) {
        if let Some(last) = self.latest.remove(&report.node).filter(|_| !report.lists_rejects) {
            report.rejects = last.rejects;
        }
        self.latest.insert(report.node.clone(), report);
    }

    /// The last report of `node`. The root's own is always fresh.
    pub(in crate::core) fn of(&self, node: &str, root: &Node) -> Option<Cow<'_, Report>> {
        match node {
            CLOUD => Some(Cow::Owned(root.report())),
            _ => self.latest.get(node).map(Cow::Borrowed),
        }
    }
}
