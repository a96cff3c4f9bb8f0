//! The routes that show the fleet as a whole, and its plan node by node.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use fogcep_node::Access::Read;
use fogcep_node::{Failure, Handle, Route};

use super::openapi::json;
use super::status::poll;
use crate::core::{Coordinator, Loss, Overview, Placement};

type Core = State<Handle<Coordinator>>;
type Answer<T> = Result<Json<T>, Failure>;

pub(super) fn routes() -> Vec<Route<Coordinator>> {
    vec![
        Route::get("/v1/overview", Read, overview)
            .about(
                "Nodes, rules, links and the last changes of the tree, from one round of reports",
            )
            .gives(json::<Overview>()),
        Route::get("/v1/rules/{name}/placement", Read, placement)
            .about("Where a rule's parts run, and what each link carries for it")
            .gives(json::<Placement>()),
        Route::get("/v1/nodes/{name}/fallback", Read, fallback)
            .about("What would follow from a node's loss")
            .gives(json::<Loss>()),
    ]
}

async fn overview(core: Core) -> Answer<Overview> {
    poll(&core).await?;
    Ok(Json(core.call(|cloud| cloud.overview()).await?))
}

async fn placement(core: Core, Path(rule): Path<String>) -> Answer<Placement> {
    let unknown = unknown("rule", &rule);
    core.call(move |cloud| cloud.placement(&rule)).await?.map(Json).ok_or(unknown)
}

async fn fallback(core: Core, Path(node): Path<String>) -> Answer<Loss> {
    let unknown = unknown("node", &node);
    core.call(move |cloud| cloud.loss(&node)).await?.map(Json).ok_or(unknown)
}

fn unknown(kind: &str, name: &str) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, format!("the fleet has no {kind} `{name}`"))
}
