//! The routes `/healthz` and `/readyz`, for supervisors and load balancers.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use fogcep_node_core::Core;
use fogcep_proto::Report;
use serde::Serialize;

use super::{Caller, Failure, Handle};

#[derive(Serialize)]
pub(super) struct Health {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// Whether the node reaches the coordinator.
    connected: bool,
    /// Whether the node takes in events. A node without an inlet is always ready.
    ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    problems: Option<Vec<String>>,
}

impl Health {
    /// A caller without a token is told only yes or no.
    fn of(core: &mut impl Core, is_known: bool) -> Self {
        let Report { node: name, problems, stands_still, .. } = core.report();
        let ready = core.node().intake().map_or(true, |intake| intake.is_ready() && !stands_still);
        let (name, problems) = is_known.then_some((name, problems)).unzip();
        Self { name, connected: core.node().links().reaches_cloud(), ready, problems }
    }
}

/// A node without an uplink is healthy: restarting it would not help.
pub(super) async fn healthz<C: Core>(
    State(core): State<Handle<C>>,
    caller: Option<Extension<Caller>>,
) -> Result<Json<Health>, Failure> {
    Ok(Json(core.call(move |core| Health::of(core, caller.is_some())).await?))
}

/// A gateway without an uplink is ready too, because it journals the events that it is sent.
pub(super) async fn readyz<C: Core>(
    core: State<Handle<C>>,
    caller: Option<Extension<Caller>>,
) -> Result<(StatusCode, Json<Health>), Failure> {
    let health = healthz(core, caller).await?;
    Ok((if health.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, health))
}
