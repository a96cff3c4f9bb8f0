//! The routes that say how things stand.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use fogcep_node::shell::{Failure, Handle, Stopped};

use super::api::HistoryEntry;
use crate::core::{Coordinator, NodeStatus, Rejected, RuleStatus, Version};

/// A node that takes longer is shown by its last report.
const POLL_TIMEOUT: Duration = Duration::from_secs(1);

type Core = State<Handle<Coordinator>>;
type List<T> = Result<Json<Vec<T>>, Failure>;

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

pub(super) async fn rules(core: Core) -> List<RuleStatus> {
    polled(core, Coordinator::rules).await
}

pub(super) async fn nodes(core: Core) -> List<NodeStatus> {
    polled(core, Coordinator::nodes).await
}

pub(super) async fn rejects(core: Core) -> List<Rejected> {
    polled(core, Coordinator::rejects).await
}

pub(super) async fn history(core: Core) -> List<HistoryEntry> {
    let entry = |Version { number, time, cause, difference }| HistoryEntry {
        version: number,
        time: time.to_string(),
        cause,
        difference,
    };
    Ok(Json(core.call(move |cloud| cloud.history().iter().cloned().map(entry).collect()).await?))
}

pub(super) async fn source(core: Core) -> Result<String, Failure> {
    Ok(core.call(|cloud| cloud.text()).await?)
}

pub(super) async fn plan(core: Core) -> Result<String, Failure> {
    Ok(core.call(|cloud| cloud.explain().to_string()).await?)
}
