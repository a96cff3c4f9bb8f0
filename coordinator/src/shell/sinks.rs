//! The routes for sinks.

use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use fogcep_node::{Access, Failure, Handle, Route};
use fogcep_node_core::Core as _;
use fogcep_proto::SinkRequest;
use fogcep_proto::sink_request::Action;
use serde::Deserialize;

use super::openapi::{json, list};
use super::status;
use crate::core::{Coordinator, SetAside, SinkStatus};

/// A node that takes longer is named as not having answered.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_LIMIT: u32 = 100;

type Core = State<Handle<Coordinator>>;
type Choice = Result<Query<Which>, QueryRejection>;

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

async fn sinks(State(core): Core) -> Result<Json<Vec<SinkStatus>>, Failure> {
    status::poll(&core).await?;
    Ok(Json(core.call(|cloud| cloud.sinks()).await?))
}

async fn ask(
    action: Action,
    State(core): Core,
    Path(sink): Path<String>,
    which: Choice,
) -> Result<Json<SetAside>, Failure> {
    let Query(Which { node, id, limit }) = which?;
    let (node, limit) = (node.unwrap_or_default(), limit.unwrap_or(DEFAULT_LIMIT));
    let request = SinkRequest { node, ticket: 0, sink, action: action.into(), id, limit };
    // Only their reports say which nodes have the sink.
    status::poll(&core).await?;
    let asked = core.call(move |cloud| cloud.ask_sinks(&request)).await?;
    let asked = asked.map_err(|why| Failure::new(StatusCode::NOT_FOUND, why))?;
    let ticket = asked.ticket;
    core.wait(ANSWER_TIMEOUT, move |cloud| cloud.node().has_sink_answers(ticket)).await;
    Ok(Json(core.call(|cloud| cloud.take_sink_answers(asked)).await?))
}
