//! The routes of every node, and how they fail.

use std::error::Error;
use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::json;

use super::certify::Credentials;
use super::sites::{self, Sites};
use super::{
    Access, Content, Handle, Options, Route, Stopped, guard, health, ingest, link, metrics,
};
use fogcep_node_core::Core;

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
        .layer(middleware::from_fn_with_state(Sites::new(options), sites::refuse_others))
}

/// An answer of the form `{"error": "…"}`.
#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    body: serde_json::Value,
}

impl Failure {
    /// With the cause, in words for the user.
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, body: json!({ "error": message.to_string() }) }
    }

    /// With a further key in the answer.
    pub fn with(mut self, key: &str, text: String) -> Self {
        self.body[key] = text.into();
        self
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body)).into_response();
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        } else if self.status == StatusCode::UNAUTHORIZED {
            let scheme = HeaderValue::from_static("Bearer");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, scheme);
        }
        response
    }
}

impl From<Stopped> for Failure {
    fn from(stopped: Stopped) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, stopped)
    }
}

impl From<JsonRejection> for Failure {
    fn from(rejection: JsonRejection) -> Self {
        let message = match &rejection {
            JsonRejection::MissingJsonContentType(_) => {
                "send the body with `Content-Type: application/json`".into()
            }
            JsonRejection::JsonSyntaxError(_) => with_cause("the body is not JSON", &rejection),
            _ => with_cause("the body is not what this route takes", &rejection),
        };
        Self::new(rejection.status(), message)
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), with_cause("the query is not valid", &rejection))
    }
}

/// Those words in place of axum's, and then the parser's, which name the place.
fn with_cause(words: &str, rejection: &impl Error) -> String {
    let told = rejection.to_string();
    let mut causes = std::iter::successors(rejection.source(), |&cause| cause.source());
    let cause = causes.find(|cause| cause.to_string() != told);
    cause.map_or(words.into(), |cause| format!("{words}: {cause}"))
}
