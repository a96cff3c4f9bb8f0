//! The routes that say how things stand.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use fogcep_node::Access::Read;
use fogcep_node::{Content, Failure, Handle, Route, Stopped};

use super::api::HistoryEntry;
use super::openapi::list;
use crate::core::{Coordinator, NodeStatus, RuleStatus, Version};

/// A node that takes longer is shown by its last report.
const POLL_TIMEOUT: Duration = Duration::from_secs(1);

type Core = State<Handle<Coordinator>>;
type List<T> = Result<Json<Vec<T>>, Failure>;

pub(super) fn routes() -> Vec<Route<Coordinator>> {
    vec![
        Route::get("/v1/rules", Read, rules)
            .about("Each rule's state, lag and counts")
            .gives(list::<RuleStatus>()),
        Route::get("/v1/nodes", Read, nodes)
            .about("Each node's state, parent and counts")
            .gives(list::<NodeStatus>()),
        Route::get("/v1/history", Read, history)
            .about("The versions that can be rolled back to")
            .gives(list::<HistoryEntry>()),
        Route::get("/v1/source", Read, source)
            .about("The current rules as one file")
            .gives(Content::of("text/plain")),
        Route::get("/v1/plan", Read, plan)
            .about("Where the rules run, with the fallbacks")
            .gives(Content::of("text/plain")),
    ]
}

/// Collects fresh reports. Nodes send none unasked, so a fleet that nobody watches pays nothing.
pub(super) async fn poll(core: &Handle<Coordinator>) -> Result<(), Stopped> {
    core.call(Coordinator::poll_fleet).await?;
    core.wait(POLL_TIMEOUT, |cloud| cloud.is_polled()).await;
    Ok(())
}

async fn polled<T: Send + 'static>(core: Core, list: fn(&Coordinator) -> Vec<T>) -> List<T> {
    poll(&core).await?;
    Ok(Json(core.call(move |cloud| list(cloud)).await?))
}

async fn rules(core: Core) -> List<RuleStatus> {
    polled(core, Coordinator::rules).await
}

async fn nodes(core: Core) -> List<NodeStatus> {
    polled(core, Coordinator::nodes).await
}

async fn history(core: Core) -> List<HistoryEntry> {
    let entry = |Version { number, time, cause, difference }| HistoryEntry {
        version: number,
        time: time.to_string(),
        cause,
        difference,
    };
    Ok(Json(core.call(move |cloud| cloud.history().iter().cloned().map(entry).collect()).await?))
}

async fn source(core: Core) -> Result<String, Failure> {
    Ok(core.call(|cloud| cloud.text()).await?)
}

async fn plan(core: Core) -> Result<String, Failure> {
    Ok(core.call(|cloud| cloud.explain().to_string()).await?)
}
