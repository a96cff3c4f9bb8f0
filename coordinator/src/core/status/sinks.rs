//! The sinks of all nodes, and the results that they have set aside.

use fogcep_model::Time;
use fogcep_proto::{FailedDelivery, SinkReport, SinkRequest};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::core::{Coordinator, Refused};

/// Whether a sink takes results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SinkState {
    /// Its last attempt, if any, was answered.
    Ok,
    /// Its last attempt failed, and it tries again.
    Failing,
    /// A rule sends to it, and its node's settings lack it.
    Missing,
    /// Its node cannot be reached, so the numbers are old. It may well go on delivering.
    Unreachable,
}

/// One sink of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SinkStatus {
    /// Its name.
    pub name: String,
    /// Its node.
    pub node: String,
    /// Whether it takes results.
    pub state: SinkState,
    /// The results that wait for it.
    pub backlog: u64,
    /// Those that it has delivered since its node started.
    pub delivered: u64,
    /// Those that it has set aside, and still holds.
    pub set_aside: u64,
    /// Those that there was no room to keep for it.
    pub dropped: u64,
    /// Why its last attempt failed, if it did.
    pub error: Option<String>,
    /// What is wrong, in words.
    pub problems: Vec<String>,
}

/// What the nodes that have a sink said to a request about its set-aside results.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SetAside {
    /// How many results the request was about.
    pub count: u64,
    /// If they were to be listed, the newest of each node, oldest first.
    pub failed: Vec<Failed>,
    /// Nodes that have the sink and did not answer. They may or may not have acted.
    pub unanswered: Vec<String>,
}

/// A result that a sink has set aside.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Failed {
    /// When, if its node trusted its clock.
    pub time: Option<String>,
    /// Where.
    pub node: String,
    /// Why it cannot be delivered.
    pub reason: String,
    /// As `/v1/results` gives it, without a cursor.
    #[schema(value_type = Object)]
    pub result: serde_json::Value,
}

/// A request that is on its way to the nodes.
pub(crate) struct Asked {
    pub(crate) ticket: u64,
    /// All that have the sink, reachable or not.
    nodes: Vec<String>,
}

impl Coordinator {
    /// Every sink of every node that is not retired, by name and then by node.
    pub fn sinks(&self) -> Vec<SinkStatus> {
        let mut all = Vec::new();
        for (node, _) in self.roster.active() {
            let report = self.report_of(node).unwrap_or_default();
            let is_up = self.node.member(node).is_some();
            all.extend(report.sinks.iter().map(|sink| status(sink.clone(), node, is_up)));
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Passes a request to its node or, if it names none, to all that have its sink.
    pub(crate) fn ask_sinks(&mut self, request: &SinkRequest) -> Result<Asked, Refused> {
        let SinkRequest { sink, node, .. } = request;
        let is_meant = |name: &str| node.is_empty() || name == node;
        if !self.roster.active().any(|(name, _)| is_meant(name)) {
            return Err(Refused::Unknown { kind: "node", name: node.clone() });
        }
        let has_it = |name: &&str| match self.report_of(name) {
            Some(report) => report.sinks.iter().any(|own| own.name == *sink && !own.missing),
            None => name == node,
        };
        let active = self.roster.active().map(|(name, _)| &**name);
        let nodes =
            Vec::from_iter(active.filter(|name| is_meant(name)).filter(has_it).map(String::from));
        if nodes.is_empty() {
            let place = if node.is_empty() { String::new() } else { format!("{node}/") };
            return Err(Refused::Unknown { kind: "sink", name: format!("{place}{sink}") });
        }
        let reachable = nodes.iter().filter(|name| self.node.member(name).is_some());
        let ticket = self.node.ask_sinks(reachable.cloned().collect(), request);
        Ok(Asked { ticket, nodes })
    }

    pub(crate) fn take_sink_answers(&mut self, asked: Asked) -> SetAside {
        let mut all = SetAside { unanswered: asked.nodes, ..SetAside::default() };
        let mut failed = Vec::new();
        for answer in self.node.take_sink_answers(asked.ticket) {
            all.count += answer.count;
            all.unanswered.retain(|node| *node != answer.node);
            failed.extend(answer.failed.into_iter().map(|one| (answer.node.clone(), one)));
        }
        failed.sort_by_key(|(_, one)| one.time);
        let describe = |(node, FailedDelivery { time, reason, result })| Failed {
            time: time.map(|micros| Time::from_micros(micros).to_string()),
            node,
            reason,
            result: serde_json::from_str(&result).unwrap_or_default(),
        };
        SetAside { failed: failed.into_iter().map(describe).collect(), ..all }
    }
}

fn status(report: SinkReport, node: &str, is_up: bool) -> SinkStatus {
    let SinkReport { name, backlog, delivered, set_aside, dropped, error, problems, .. } = report;
    let state = match () {
        () if !is_up => SinkState::Unreachable,
        () if report.missing => SinkState::Missing,
        () if error.is_some() => SinkState::Failing,
        () => SinkState::Ok,
    };
    let node = node.into();
    SinkStatus { name, node, state, backlog, delivered, set_aside, dropped, error, problems }
}
