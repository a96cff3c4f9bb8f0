//! `GET /metrics/fleet`, since Prometheus cannot dial a gateway that has no open port.

use axum::extract::State;
use fogcep_node::{Access, Content, Failure, Handle, Metrics, Route};

use super::status;
use crate::core::{Coordinator, NodeStatus, RuleStatus};

pub(super) fn route() -> Route<Coordinator> {
    Route::get("/metrics/fleet", Access::Read, fleet)
        .about("The metrics of every node, for Prometheus")
        .gives(Content::of("application/openmetrics-text"))
}

async fn fleet(State(core): State<Handle<Coordinator>>) -> Result<Metrics, Failure> {
    status::poll(&core).await?;
    let (reports, nodes, rules) =
        core.call(|cloud| (cloud.reports(), cloud.nodes(), cloud.rules())).await?;
    let mut metrics = Metrics::of(&reports);

    let state = |it: &NodeStatus| [("node", it.name.clone()), ("state", it.state.to_string())];
    let states = nodes.iter().map(|node| (state(node), 1.0));
    metrics.gauge("node_state", "The state that `fogcep nodes` shows.", states);
    let lags = nodes.into_iter().filter_map(|it| Some(([("node", it.name)], it.lag_seconds?)));
    metrics.gauge("node_lag_seconds", "How far its slowest stream trails its clock.", lags);

    let state = |it: &RuleStatus| [("rule", it.name.clone()), ("state", it.state.to_string())];
    let states = rules.iter().map(|rule| (state(rule), 1.0));
    metrics.gauge("rule_state", "The state that `fogcep rules` shows.", states);
    let lags = rules.into_iter().filter_map(|it| Some(([("rule", it.name)], it.lag_seconds?)));
    metrics.gauge("rule_lag_seconds", "How far its final results trail its inputs' clock.", lags);
    Ok(metrics)
}
