//! The routes that say how the fleet is doing, and where its rules run.

use axum::Json;
use axum::extract::{Path, Query};
use fogcep_node::Access::Read;
use fogcep_node::{Failure, Metrics};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::openapi::Api;
use super::request::{Answer, Core, Params, polled, watched};
use crate::core::scheduler::placement::Loss;
use crate::core::status::overview::Overview;
use crate::core::{Coordinator, NodeStatus, Placement, Refused, RuleStatus};

pub(super) fn add_routes(api: &mut Api) {
    api.add(Read, routes!(rules));
    api.add(Read, routes!(nodes));
    api.add(Read, routes!(overview));
    api.add(Read, routes!(plan));
    api.add(Read, routes!(placement));
    api.add(Read, routes!(fallback));
    api.add(Read, routes!(metrics));
}

/// Each rule's state, lag and counts
#[utoipa::path(get, path = "/v1/rules", responses((status = OK, body = Vec<RuleStatus>)))]
async fn rules(core: Core) -> Answer<Vec<RuleStatus>> {
    polled(&core, Coordinator::rules).await
}

/// Each node's state, parent and counts
#[utoipa::path(get, path = "/v1/nodes", responses((status = OK, body = Vec<NodeStatus>)))]
async fn nodes(core: Core) -> Answer<Vec<NodeStatus>> {
    polled(&core, Coordinator::nodes).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Freshness {
    /// Ask every node for a report, and do not go by those that the nodes send by themselves.
    #[serde(default)]
    fresh: bool,
}

/// Nodes, rules, links and the last changes of the tree, from the nodes' latest reports
#[utoipa::path(get, path = "/v1/overview", params(Freshness),
    responses((status = OK, body = Overview)))]
async fn overview(core: Core, wanted: Params<Freshness>) -> Answer<Overview> {
    let Query(Freshness { fresh }) = wanted?;
    let view = |it: &Coordinator| Overview::new(&it.catalog, &it.fleet(), &it.scheduler, &it.root);
    watched(&core, fresh, view).await
}

/// Where the rules run, with the fallbacks
#[utoipa::path(get, path = "/v1/plan", responses((status = OK, body = String)))]
async fn plan(core: Core) -> Result<String, Failure> {
    Ok(core.call(|cloud| cloud.scheduler.explain().to_string()).await?)
}

/// Where a rule's parts run, and what each link carries for it
#[utoipa::path(get, path = "/v1/rules/{name}/placement", params(("name" = String, Path)),
    responses((status = OK, body = Placement)))]
async fn placement(core: Core, Path(rule): Path<String>) -> Answer<Placement> {
    let unknown = Refused::unknown("rule", &rule);
    Ok(Json(core.call(move |cloud| cloud.scheduler.placement(&rule)).await?.ok_or(unknown)?))
}

/// What would follow from a node's loss
#[utoipa::path(get, path = "/v1/nodes/{name}/fallback", params(("name" = String, Path)),
    responses((status = OK, body = Loss)))]
async fn fallback(core: Core, Path(node): Path<String>) -> Answer<Loss> {
    let unknown = Refused::unknown("node", &node);
    let loss = core.call(move |cloud| cloud.scheduler.loss(&node, &cloud.membership));
    Ok(Json(loss.await?.ok_or(unknown)?))
}

// Prometheus cannot dial a gateway that has no open port, so the coordinator speaks for all nodes.
/// The metrics of every node, for Prometheus
#[utoipa::path(get, path = "/metrics/fleet", params(Freshness),
    responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
async fn metrics(core: Core, wanted: Params<Freshness>) -> Result<Metrics, Failure> {
    let Query(Freshness { fresh }) = wanted?;
    let view = watched(&core, fresh, |cloud| {
        let reachable = cloud.fleet().into_values().filter(|node| node.member.is_some());
        let reports = reachable.filter_map(|node| Some(node.report?.into_owned()));
        (Vec::from_iter(reports), cloud.nodes(), cloud.rules())
    });
    let Json((reports, nodes, rules)) = view.await?;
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
