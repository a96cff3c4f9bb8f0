//! The routes that show the sinks, and handle the results that they have set aside.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use fogcep_node::{Access, Route};
use fogcep_proto::SinkRequest;
use fogcep_proto::sink_request::Action;
use serde::Deserialize;

use super::openapi::{json, list};
use super::request::{Answer, Core, Params, poll, polled};
use crate::core::status::sinks::addressees;
use crate::core::{Coordinator, Refused, SetAside, SinkStatus};

/// A node that takes longer is named as not having answered.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_LIMIT: u32 = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    node: Option<String>,
    id: Option<String>,
    limit: Option<u32>,
}

pub(super) fn routes() -> Vec<Route<Coordinator>> {
    let asking = |action| move |core, sink, which| ask(action, core, sink, which);
    let choosing = |route: Route<Coordinator>| {
        route
            .query("node", "string", "Only on this node")
            .query("id", "string", "Only the result of this id")
            .gives(json::<SetAside>())
    };
    vec![
        Route::get("/v1/sinks", Access::Read, sinks)
            .about("Each sink of each node, with its backlog and its last error")
            .gives(list::<SinkStatus>()),
        choosing(Route::get("/v1/sinks/{name}/failed", Access::Read, asking(Action::List)))
            .query("limit", "integer", "The most to list of each node; 100 by default")
            .about("The results that a sink has set aside, and why"),
        choosing(Route::post("/v1/sinks/{name}/retry", Access::Admin, asking(Action::Retry)))
            .about("Send a sink's set-aside results again"),
        choosing(Route::post("/v1/sinks/{name}/discard", Access::Admin, asking(Action::Discard)))
            .about("Give up a sink's set-aside results"),
    ]
}

async fn sinks(core: Core) -> Answer<Vec<SinkStatus>> {
    polled(&core, |cloud| SinkStatus::all(&cloud.fleet())).await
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
        let reachable = nodes.iter().filter(|name| cloud.root.member(name).is_some());
        Ok::<_, Refused>((cloud.root.ask_sinks(reachable.cloned().collect(), &request), nodes))
    });
    let (ticket, nodes) = asked.await??;
    core.wait(ANSWER_TIMEOUT, move |cloud| cloud.root.has_sink_answers(ticket)).await;
    let answers = core.call(move |cloud| cloud.root.take_sink_answers(ticket)).await?;
    Ok(Json(SetAside::new(nodes, answers)))
}
