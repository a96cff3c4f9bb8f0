//! The routes that say how the fleet is doing, and where its rules run.

use axum::Json;
use axum::extract::Path;
use fogcep_node::Access::Read;
use fogcep_node::{Content, Failure, Metrics, Route};

use super::openapi::{json, list};
use super::request::{Answer, Core, polled};
use crate::core::scheduler::placement::Loss;
use crate::core::status::overview::Overview;
use crate::core::{Coordinator, NodeStatus, Placement, Refused, RuleStatus};

pub(super) fn routes() -> Vec<Route<Coordinator>> {
    vec![
        Route::get("/v1/rules", Read, rules)
            .about("Each rule's state, lag and counts")
            .gives(list::<RuleStatus>()),
        Route::get("/v1/nodes", Read, nodes)
            .about("Each node's state, parent and counts")
            .gives(list::<NodeStatus>()),
        Route::get("/v1/overview", Read, overview)
            .about("Nodes, rules, links and the tree's last changes, from one round of reports")
            .gives(json::<Overview>()),
        Route::get("/v1/plan", Read, plan)
            .about("Where the rules run, with the fallbacks")
            .gives(Content::of("text/plain")),
        Route::get("/v1/rules/{name}/placement", Read, placement)
            .about("Where a rule's parts run, and what each link carries for it")
            .gives(json::<Placement>()),
        Route::get("/v1/nodes/{name}/fallback", Read, fallback)
            .about("What would follow from a node's loss")
            .gives(json::<Loss>()),
        Route::get("/metrics/fleet", Read, metrics)
            .about("The metrics of every node, for Prometheus")
            .gives(Content::of("application/openmetrics-text")),
    ]
}

async fn rules(core: Core) -> Answer<Vec<RuleStatus>> {
    polled(&core, Coordinator::rules).await
}

async fn nodes(core: Core) -> Answer<Vec<NodeStatus>> {
    polled(&core, Coordinator::nodes).await
}

async fn overview(core: Core) -> Answer<Overview> {
    polled(&core, |it| Overview::new(&it.catalog, &it.fleet(), &it.scheduler, &it.root)).await
}

async fn plan(core: Core) -> Result<String, Failure> {
    Ok(core.call(|cloud| cloud.scheduler.explain().to_string()).await?)
}

async fn placement(core: Core, Path(rule): Path<String>) -> Answer<Placement> {
    let unknown = Refused::unknown("rule", &rule);
    Ok(Json(core.call(move |cloud| cloud.scheduler.placement(&rule)).await?.ok_or(unknown)?))
}

async fn fallback(core: Core, Path(node): Path<String>) -> Answer<Loss> {
    let unknown = Refused::unknown("node", &node);
    let loss = core.call(move |cloud| cloud.scheduler.loss(&node, &cloud.membership));
    Ok(Json(loss.await?.ok_or(unknown)?))
}

// Prometheus cannot dial a gateway that has no open port, so the coordinator speaks for all nodes.
async fn metrics(core: Core) -> Result<Metrics, Failure> {
    let view = polled(&core, |cloud| {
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
