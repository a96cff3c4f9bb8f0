//! The HTTP routes that every node serves.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use axum::{Router, middleware};
use fogcep_node_core::Core;
use serde_json::json;

use super::certify::Credentials;
use super::same_origin::{self, SameOrigin};
use super::{
    Access, Content, Failure, Handle, Options, Route, guard, health, ingest, link, metrics,
};

const NO_ROUTE: &str = "no such route; only the coordinator has those for rules, nodes and results";
const NO_METHOD: &str = "this route takes another method; see the `Allow` header";

/// What every node serves.
pub fn node_routes<C: Core + 'static>(options: &Options) -> Vec<Route<C>> {
    let count = json!({ "type": "integer" });
    let reasons = json!({ "type": "array", "items": { "type": "string" } });
    let posted = json!({ "accepted": count, "rejected": count, "late": count, "reasons": reasons });
    let ingest = ingest::route(&options.inputs);
    vec![
        Route::get("/healthz", Access::Open, health::healthz)
            .about("Whether the node works")
            .gives(Content::json(json!({ "type": "object" }))),
        Route::get("/readyz", Access::Open, health::readyz)
            .about("Whether the node takes in events, if it has an inlet")
            .gives(Content::json(json!({ "type": "object" }))),
        Route::get("/metrics", Access::Read, metrics::metrics)
            .about("The node's metrics, for Prometheus")
            .gives(Content::of("application/openmetrics-text")),
        guard::whoami(),
        Route::new(Method::POST, "/v1/streams/{name}", Access::Ingest, ingest)
            .about("Take in events, on any node with --ingest")
            .header("Idempotency-Key", "A request that repeats one is stored once")
            .takes(Content::json(json!({ "type": ["object", "array"] })))
            .gives(Content::json(json!({ "type": "object", "properties": posted }))),
    ]
}

pub(super) fn router<C: Core + 'static>(
    routes: Vec<Route<C>>,
    handle: Handle<C>,
    credentials: Option<Arc<Credentials>>,
    options: &Options,
) -> Router {
    let identity = credentials.as_ref().map(|credentials| credentials.identity.clone());
    let add = |router: Router<_>, route: Route<C>| {
        router.route(route.path, route.guarded(identity.clone()))
    };
    routes
        .into_iter()
        .fold(Router::new(), add)
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, NO_ROUTE))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, NO_METHOD)
        })
        .with_state(handle.clone())
        .merge(link::routes(handle, credentials, options.keepalive))
        .layer(middleware::from_fn_with_state(SameOrigin::new(options), same_origin::refuse_others))
}
