//! Keeps a [`Timeline`] while a fleet runs. It only reads, so the run is the same without it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fogcep_coordinator::core::{Coordinator, Share};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::CLOUD;

use super::cluster::Cluster;
use super::host::{Host, Power, Process};
use crate::timeline::{
    NodeHistory, NodeState, PlacementChange, PlanSwitch, Span, Timeline, Traffic,
};

/// A large fleet gets fewer frames, so that its page stays small.
const FRAMES: RangeInclusive<usize> = 24..=120;
const NODE_FRAMES: usize = 100_000;
/// Placements are recorded for at least one rule, and for more while rules times nodes is below
/// this.
const NODE_RULES: usize = 10_000;
/// The span is extended by a fiftieth, and at least by this, to show what the end of input brings.
const TAIL: Duration = Duration::from_seconds(10);

pub(super) struct Recorder {
    timeline: Timeline,
    traffic: Traffic,
    last_switch: Option<Time>,
    /// The frame and the version of the rules in which the placements were last looked at.
    placed_at: Option<(usize, usize)>,
    /// Each rule's shares as they were then, by node.
    placements: BTreeMap<Name, BTreeMap<String, Share>>,
}

impl Recorder {
    pub(super) fn new(times: RangeInclusive<Time>, cluster: &Cluster) -> Self {
        let [start_ms, end_ms] = [times.start(), times.end()].map(|time| time.micros() / 1_000);
        let tail_ms = ((end_ms - start_ms) / 50).max(TAIL.micros() / 1_000);
        let frames = (NODE_FRAMES / cluster.hosts.len()).clamp(*FRAMES.start(), *FRAMES.end());
        let history =
            |host: &Host| NodeHistory { name: host.spec.name.clone(), ..NodeHistory::default() };
        let timeline = Timeline {
            span: Span { start_ms, span_ms: end_ms - start_ms + tail_ms, frames },
            nodes: cluster.hosts.iter().map(history).collect(),
            switches: Vec::new(),
            plans: BTreeMap::new(),
            frames: Vec::new(),
            results: Vec::new(),
            left_out: Vec::new(),
        };
        let traffic =
            Traffic { into_cloud: Vec::new(), uplinks: vec![Vec::new(); cluster.hosts.len()] };
        let mut recorder = Self {
            timeline,
            traffic,
            last_switch: None,
            placed_at: None,
            placements: BTreeMap::new(),
        };
        (0..cluster.hosts.len()).for_each(|host| recorder.after_turn(cluster, host));
        recorder
    }

    pub(super) fn finish(mut self, cluster: &Cluster) -> (Timeline, Traffic) {
        self.add_points(self.timeline.span.frames + 1, cluster);
        let (Self { mut timeline, traffic, .. }, program) = (self, cluster.trace.program());
        let unrecorded =
            program.rules.iter().filter(|rule| !timeline.plans.contains_key(&rule.name)).count();
        if unrecorded > 0 {
            timeline
                .left_out
                .push(format!("the placement of {unrecorded} rules; `explain` prints all"));
        }
        timeline.add_results(&cluster.trace.batches, cluster.last_event());
        (timeline, traffic)
    }

    /// Ends the frames that lie before this turn.
    pub(super) fn before_turn(&mut self, cluster: &Cluster) {
        self.add_points(self.timeline.span.point(cluster.now), cluster);
    }

    fn add_points(&mut self, count: usize, cluster: &Cluster) {
        let Self { timeline, traffic, .. } = self;
        if traffic.into_cloud.len() >= count {
            return;
        }
        traffic.into_cloud.resize(count, cluster.network.bytes(cluster.now).into_cloud);
        for (number, (host, history)) in cluster.hosts.iter().zip(&mut timeline.nodes).enumerate() {
            let report = host.status().unwrap_or_default();
            history.memory_bytes.resize(count, report.memory_bytes);
            history.journal_bytes.resize(count, report.journal_bytes);
            traffic.uplinks[number].resize(count, cluster.network.uplink_bytes[number]);
        }
    }

    /// Records what the turn has changed for its host.
    pub(super) fn after_turn(&mut self, cluster: &Cluster, number: usize) {
        let (host, at) = (&cluster.hosts[number], self.timeline.span.offset(cluster.now));
        let states = &mut self.timeline.nodes[number].states;
        let known = states.last().map_or(host.spec.uplinks.first(), |last| last.parent.as_ref());
        let parent = host.node().and_then(|node| node.links().path().last()).map(String::as_str);
        let (state, parent) = (state_of(host), parent.or(known.map(|name| &**name)));
        if states.last().is_none_or(|last| (last.state, last.parent.as_deref()) != (state, parent))
        {
            let parent = parent.map(Name::from);
            states.pop_if(|last| last.at == at);
            states.push(NodeState { at, state, parent });
        }
        if let Some(Process::Coordinator(cloud)) = &host.process {
            self.watch(cloud, at);
        }
    }

    fn watch(&mut self, cloud: &Coordinator, at: i64) {
        if let Some(switch) = cloud.scheduler().switches().last()
            && self.last_switch.replace(switch.time) != Some(switch.time)
            && at > 0
        {
            let (moved, fallback) = (switch.moved.clone(), switch.fallback.clone());
            self.timeline.switches.push(PlanSwitch { at, moved, fallback });
            self.placed_at = None;
        }
        let point = (self.traffic.into_cloud.len(), cloud.catalog().history().len());
        if self.placed_at.replace(point) != Some(point) {
            let most = (NODE_RULES / self.timeline.nodes.len()).max(1);
            for rule in cloud.catalog().program().rules.iter().take(most) {
                let shares =
                    cloud.scheduler().placement(&rule.name).map(|placement| placement.shares);
                self.place(&rule.name, shares.unwrap_or_default(), at);
            }
        }
    }

    fn place(&mut self, rule: &Name, mut shares: Vec<Share>, at: i64) {
        let now = shares.iter().map(|share| (share.node.clone(), share.clone())).collect();
        let mut before = self.placements.insert(rule.clone(), now).unwrap_or_default();
        shares.retain(|share| before.remove(&share.node).as_ref() != Some(share));
        let changes = self.timeline.plans.entry(rule.clone()).or_default();
        if !shares.is_empty() || !before.is_empty() {
            changes.push(PlacementChange { at, shares, gone: before.into_keys().collect() });
        }
    }
}

fn state_of(host: &Host) -> &'static str {
    let is_backup = |name: &str| host.spec.uplinks.iter().skip(1).any(|backup| **backup == *name);
    match host.node().map(|node| node.links().path()) {
        _ if matches!(host.power, Power::Absent | Power::Gone) => "absent",
        None => "down",
        Some(_) if host.spec.is_cloud() => "up",
        Some(path) if path.first().is_none_or(|top| top != CLOUD) => "cut off",
        Some([.., parent]) if is_backup(parent) => "on backup",
        Some(_) => "up",
    }
}
