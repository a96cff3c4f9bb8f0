//! The routes that show the sinks, and handle the results that they have set aside.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use fogcep_node::Access::{Admin, Read};
use fogcep_proto::SinkRequest;
use fogcep_proto::sink_request::Action;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::openapi::Api;
use super::request::{Answer, Core, Params, poll, polled};
use crate::core::status::sinks::addressees;
use crate::core::{Refused, SetAside, SinkStatus};

/// A node that takes longer is named as not having answered.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_LIMIT: u32 = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Which {
    /// Only on this node.
    node: Option<String>,
    /// Only the result of this id.
    id: Option<String>,
    /// For a listing, the most results of each node; 100 by default.
    limit: Option<u32>,
}

pub(super) fn add_routes(api: &mut Api) {
    api.add(Read, routes!(sinks));
    api.add(Read, routes!(failed));
    api.add(Admin, routes!(retry));
    api.add(Admin, routes!(discard));
}

/// Each sink of each node, with its backlog and its last error
#[utoipa::path(get, path = "/v1/sinks", responses((status = OK, body = Vec<SinkStatus>)))]
async fn sinks(core: Core) -> Answer<Vec<SinkStatus>> {
    polled(&core, |cloud| SinkStatus::all(&cloud.fleet())).await
}

/// The results that a sink has set aside, and why
#[utoipa::path(get, path = "/v1/sinks/{name}/failed", params(("name" = String, Path), Which),
    responses((status = OK, body = SetAside)))]
async fn failed(core: Core, sink: Path<String>, which: Params<Which>) -> Answer<SetAside> {
    ask(Action::List, core, sink, which).await
}

/// Send a sink's set-aside results again
#[utoipa::path(post, path = "/v1/sinks/{name}/retry", params(("name" = String, Path), Which),
    responses((status = OK, body = SetAside)))]
async fn retry(core: Core, sink: Path<String>, which: Params<Which>) -> Answer<SetAside> {
    ask(Action::Retry, core, sink, which).await
}

/// Give up a sink's set-aside results
#[utoipa::path(post, path = "/v1/sinks/{name}/discard", params(("name" = String, Path), Which),
    responses((status = OK, body = SetAside)))]
async fn discard(core: Core, sink: Path<String>, which: Params<Which>) -> Answer<SetAside> {
    ask(Action::Discard, core, sink, which).await
}

async fn ask(
    action: Action,
    core: Core,
    Path(sink): Path<String>,
    which: Params<Which>,
) -> Answer<SetAside> {
    let Query(Which { node, id, limit }) = which?;
    let (node, limit) = (node.unwrap_or_default(), limit.unwrap_or(DEFAULT_LIMIT));
    let request = SinkRequest { node, ticket: 0, sink, action: action.into(), id, limit };
    // Only the nodes' reports say which of them have the sink.
    poll(&core).await?;
    let asked = core.call(move |cloud| {
        let nodes = addressees(&request, &cloud.fleet())?;
        let reachable = nodes.iter().filter(|name| cloud.root.links().member(name).is_some());
        let reachable = reachable.cloned().collect();
        let ticket = cloud.sink_requests.ask_sinks(reachable, &request, &mut cloud.root);
        Ok::<_, Refused>((ticket, nodes))
    });
    let (ticket, nodes) = asked.await??;
    core.wait(ANSWER_TIMEOUT, move |cloud| cloud.sink_requests.is_answered(ticket)).await;
    let answers = core.call(move |cloud| cloud.sink_requests.take(ticket)).await?;
    Ok(Json(SetAside::new(nodes, answers)))
}
