//! The route `/metrics`, which gives nodes' reports as OpenMetrics text.

use std::fmt;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use fogcep_node_core::Core;
use fogcep_proto::{InletReport, LinkReport, Report, RuleReport, SinkReport, StreamReport};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::{Failure, Handle};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A metric's name, type and description, and the function that reads its value.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> u64);

#[rustfmt::skip]
const OF_NODE: &[Metric<Report>] = &[
    ("problems", Gauge, "Problems that /healthz lists.", |node| node.problems.len() as u64),
    ("stands_still", Gauge, "Whether its broker or its clock holds up its streams.", |node| node.stands_still.into()),
    ("memory_bytes", Gauge, "Memory of events, buffers and rules.", |node| node.memory_bytes),
    ("journal_bytes", Gauge, "Size of the journal.", |node| node.journal_bytes),
    ("sent_bytes", Counter, "Messages sent to parents.", |node| node.sent_bytes),
    ("billed_bytes", Counter, "About what a carrier bills for its uplinks, both ways.", |node| node.billed_bytes),
];

#[rustfmt::skip]
const OF_STREAM: &[Metric<StreamReport>] = &[
    ("events_accepted", Counter, "Events taken in.", |stream| stream.accepted),
    ("events_rejected", Counter, "Events refused, but for late ones.", |stream| stream.rejected),
    ("events_late", Counter, "Events refused as later than CORRECT FOR allows.", |stream| stream.late),
    ("events_accepted_late", Counter, "Events taken in behind their stream's watermark.", |it| it.accepted_late),
    ("events_restamped", Counter, "Events that took their arrival time for an impossible one.", |it| it.restamped),
    ("messages_over_limit", Counter, "Messages and requests refused whole.", |it| it.over_limit),
];

#[rustfmt::skip]
const OF_RULE: &[Metric<RuleReport>] = &[
    ("rule_events", Counter, "Events that reached the rule.", |rule| rule.events),
    ("rule_results", Counter, "Results of the rule.", |rule| rule.results),
    ("rule_faults", Counter, "Operations that gave null.", |rule| rule.faults),
    ("rule_memory_bytes", Gauge, "Memory of the rule's state.", |rule| rule.memory_bytes),
    ("rule_unsettled", Gauge, "Provisional results not yet settled.", |rule| rule.unsettled),
    ("rule_correcting_keys", Gauge, "Keys whose results wait to be corrected.", |rule| rule.correcting),
    ("rule_own_clock_keys", Gauge, "Keys that run on their own clocks.", |rule| rule.own_clocks),
    ("rule_absent_nodes", Gauge, "Nodes that the rule waits for.", |rule| rule.absent.len() as u64),
    ("rule_gaps", Gauge, "Spans that the rule will never evaluate.", |rule| rule.gaps.len() as u64),
    ("rule_overloaded", Gauge, "Whether the rule was stopped.", |rule| rule.overloaded.is_some().into()),
];

#[rustfmt::skip]
const OF_LINK: &[Metric<LinkReport>] = &[
    ("link_received_bytes", Counter, "Messages from the child on this link.", |link| link.received_bytes),
    ("link_sent_bytes", Counter, "Messages to the child on this link.", |link| link.sent_bytes),
    ("link_age_seconds", Gauge, "Time since the child dialled.", |link| link.age_seconds),
];

#[rustfmt::skip]
const OF_INLET: &[Metric<InletReport>] = &[
    ("inlet_connected", Gauge, "Whether it can take messages.", |inlet| inlet.connected.into()),
    ("inlet_messages", Counter, "Messages or requests taken in.", |inlet| inlet.messages),
    ("inlet_bytes", Counter, "Their payloads.", |inlet| inlet.bytes),
];

#[rustfmt::skip]
const OF_SINK: &[Metric<SinkReport>] = &[
    ("sink_up", Gauge, "Whether its last try worked.", |sink| (sink.error.is_none() && !sink.missing).into()),
    ("sink_backlog", Gauge, "Results that wait for it.", |sink| sink.backlog),
    ("sink_delivered", Counter, "Results that it took.", |sink| sink.delivered),
    ("sink_failures", Counter, "Tries that settled nothing.", |sink| sink.failures),
    ("sink_set_aside", Gauge, "Results that it refused.", |sink| sink.set_aside),
    ("sink_dropped", Counter, "Results that there was no room to keep for it.", |sink| sink.dropped),
    ("sink_left_out", Counter, "Results that were too old to be sent.", |sink| sink.left_out),
];

/// An answer for Prometheus.
#[derive(Debug, Default)]
pub struct Metrics(Vec<Family>);

#[derive(Debug)]
struct Family {
    name: &'static str,
    kind: MetricType,
    help: &'static str,
    samples: Vec<(Labels, f64)>,
}

type Labels = Vec<(&'static str, String)>;

pub(super) async fn metrics<C: Core>(State(core): State<Handle<C>>) -> Result<Metrics, Failure> {
    let asked = core.call(|core| {
        let (report, links) = (core.report(), core.node().links());
        (report, links.reaches_cloud(), links.members().count() - 1)
    });
    let (report, connected, below) = asked.await?;
    let mut metrics = Metrics::of(std::slice::from_ref(&report));
    let own = |value: f64| [([("node", report.node.clone())], value)];
    metrics.gauge("connected", "Whether it reaches the coordinator.", own(connected.into()));
    metrics.gauge("nodes_below", "Reachable nodes below it.", own(below as f64));
    let build = [("node", report.node), ("version", env!("CARGO_PKG_VERSION").into())];
    metrics.gauge("build_info", "Its release.", [(build, 1.0)]);
    Ok(metrics)
}

impl Metrics {
    /// The metrics of the nodes that sent these reports.
    pub fn of(reports: &[Report]) -> Self {
        let mut all = Self::default();
        all.add(OF_NODE, reports, std::slice::from_ref, |_| []);
        all.add(OF_STREAM, reports, |node| &node.streams, |it| [("stream", &it.stream)]);
        all.add(OF_INLET, reports, |node| &node.inlets, |it| [("inlet", &it.name)]);
        all.add(OF_SINK, reports, |node| &node.sinks, |it| [("sink", &it.name)]);
        all.add(OF_LINK, reports, |node| &node.links, |it| [("child", &it.child)]);
        all.add(
            OF_RULE,
            reports,
            |node| &node.rules,
            |it| [("rule", &it.rule), ("scope", &it.scope)],
        );
        all
    }

    /// Adds a gauge, with a value for each set of labels.
    pub fn gauge<const N: usize>(
        &mut self,
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = ([(&'static str, String); N], f64)>,
    ) {
        let samples = samples.into_iter().map(|(labels, value)| (labels.into(), value)).collect();
        self.0.push(Family { name, kind: Gauge, help, samples });
    }

    fn add<T, const N: usize>(
        &mut self,
        metrics: &[Metric<T>],
        reports: &[Report],
        parts: fn(&Report) -> &[T],
        labels: fn(&T) -> [(&'static str, &String); N],
    ) {
        for &(name, kind, help, read) in metrics {
            let mut samples = Vec::new();
            for report in reports {
                for part in parts(report) {
                    let labels = [("node", &report.node)].into_iter().chain(labels(part));
                    let labels = labels.map(|(key, value)| (key, value.clone())).collect();
                    samples.push((labels, read(part) as f64));
                }
            }
            self.0.push(Family { name, kind, help, samples });
        }
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for &Family { name, kind, help, ref samples } in &self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for &(ref labels, value) in samples {
                let labels = Vec::from_iter(labels.iter().map(|(key, text)| (*key, escaped(text))));
                let mut sample = family.encode_family(&labels)?;
                match kind {
                    Counter => {
                        sample.encode_counter::<[(&str, &str); 0], _, u64>(&(value as u64), None)?
                    }
                    _ if value.fract() == 0.0 => sample.encode_gauge(&(value as i64))?,
                    _ => sample.encode_gauge(&value)?,
                }
            }
        }
        Ok(())
    }
}

impl IntoResponse for Metrics {
    fn into_response(self) -> Response {
        let (mut registry, mut body) = (Registry::with_prefix("fogcep"), String::new());
        registry.register_collector(Box::new(self));
        match text::encode(&mut body, &registry) {
            Ok(()) => ([(header::CONTENT_TYPE, OPEN_METRICS)], body).into_response(),
            Err(error) => Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error).into_response(),
        }
    }
}

/// prometheus-client writes a label's value as it is given.
fn escaped(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
