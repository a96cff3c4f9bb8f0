//! `/healthz` and `/metrics`.

use std::fmt;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use fogcep_plan::CLOUD;
use fogcep_proto::{Report, RuleReport, StreamReport};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;
use serde::Serialize;

use super::{Failure, Handle};
use crate::core::{Core, Node};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Serialize)]
pub(super) struct Health {
    name: String,
    /// Whether it reaches the coordinator.
    connected: bool,
    /// Whether it takes in events.
    ready: bool,
    problems: Vec<String>,
}

/// A node without an uplink is healthy: restarting it would not help.
pub(super) async fn healthz<C: Core>(
    State(core): State<Handle<C>>,
) -> Result<Json<Health>, Failure> {
    let health = core.call(|core| {
        let node = core.node();
        let Report { node: name, problems, .. } = node.report();
        Health { name, connected: is_connected(node), ready: node.is_ready(), problems }
    });
    Ok(Json(health.await?))
}

fn is_connected(node: &Node) -> bool {
    node.path().first().map_or(&*node.settings().name, String::as_str) == CLOUD
}

pub(super) async fn metrics<C: Core>(
    State(core): State<Handle<C>>,
) -> Result<impl IntoResponse, Failure> {
    let snapshot = core.call(|core| {
        let node = core.node();
        Snapshot {
            report: node.report(),
            connected: is_connected(node),
            below: node.members().count() - 1,
        }
    });
    let (mut registry, mut body) = (Registry::with_prefix("fogcep"), String::new());
    registry.register_collector(Box::new(snapshot.await?));
    text::encode(&mut body, &registry)
        .map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], body))
}

#[derive(Debug)]
struct Snapshot {
    report: Report,
    connected: bool,
    below: usize,
}

/// A name, a type, a description, and how to read it.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> u64);

#[rustfmt::skip]
const OF_NODE: &[Metric<Snapshot>] = &[
    ("connected", Gauge, "Whether it reaches the coordinator.", |node| node.connected.into()),
    ("nodes_below", Gauge, "Reachable nodes below it.", |node| node.below as u64),
    ("problems", Gauge, "Problems that /healthz lists.", |node| node.report.problems.len() as u64),
    ("memory_bytes", Gauge, "Memory of events, buffers and rules.", |node| node.report.memory_bytes),
    ("journal_bytes", Gauge, "Size of the journal.", |node| node.report.journal_bytes),
    ("sent_bytes", Counter, "Messages sent to parents.", |node| node.report.sent_bytes),
];

const OF_STREAM: &[Metric<StreamReport>] = &[
    ("events_accepted", Counter, "Events taken in.", |stream| stream.accepted),
    ("events_rejected", Counter, "Events refused, but for late ones.", |stream| stream.rejected),
    ("events_late", Counter, "Events behind their stream's progress.", |stream| stream.late),
];

#[rustfmt::skip]
const OF_RULE: &[Metric<RuleReport>] = &[
    ("rule_events", Counter, "Events that reached the rule.", |rule| rule.events),
    ("rule_results", Counter, "Results of the rule.", |rule| rule.results),
    ("rule_faults", Counter, "Operations that gave null.", |rule| rule.faults),
    ("rule_memory_bytes", Gauge, "Memory of the rule's state.", |rule| rule.memory_bytes),
    ("rule_unsettled", Gauge, "Provisional results not yet settled.", |rule| rule.unsettled),
    ("rule_absent_nodes", Gauge, "Nodes that the rule waits for.", |rule| rule.absent.len() as u64),
    ("rule_overloaded", Gauge, "Whether the rule was stopped.", |rule| rule.overloaded.is_some().into()),
];

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Report { node, streams, rules, .. } = &self.report;
        encode(&mut encoder, OF_NODE, std::slice::from_ref(self), |_| [("node", node)])?;
        encode(&mut encoder, OF_STREAM, streams, |it| [("node", node), ("stream", &it.stream)])?;
        encode(&mut encoder, OF_RULE, rules, |it| {
            [("node", node), ("rule", &it.rule), ("scope", &it.scope)]
        })
    }
}

fn encode<'a, T, const N: usize>(
    encoder: &mut DescriptorEncoder,
    metrics: &[Metric<T>],
    items: &'a [T],
    labels: impl Fn(&'a T) -> [(&'static str, &'a String); N],
) -> fmt::Result {
    for &(name, kind, help, read) in metrics {
        let mut family = encoder.encode_descriptor(name, help, None, kind)?;
        for item in items {
            let labels = labels(item).map(|(key, value)| (key, escaped(value)));
            let mut sample = family.encode_family(&labels)?;
            match kind {
                Counter => sample.encode_counter::<[(&str, &str); 0], _, u64>(&read(item), None)?,
                _ => sample.encode_gauge(&(read(item) as i64))?,
            }
        }
    }
    Ok(())
}

/// prometheus-client writes a label's value as it is given.
fn escaped(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
