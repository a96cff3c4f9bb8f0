//! A route with its least role and its description, so that none exists without them.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{self, MethodRouter};
use axum::{Extension, middleware};
use fogcep_trust::Identity;
use serde_json::{Value, json};

use super::Handle;
use super::guard::{self, Guard};

const BODY_LIMIT: usize = 2 << 20;

/// Who may use a route. An admin may use all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Anybody, without a token. Such a route must reveal nothing of the fleet.
    Open,
    /// Whoever has a token of any role.
    Token,
    /// Whoever may post events.
    Ingest,
    /// Whoever may look at rules, nodes and results.
    Read,
    /// Only an admin.
    Admin,
}

/// One method on one path.
pub struct Route<C> {
    /// What it answers to.
    pub method: Method,
    /// With parameters in braces, as both axum and OpenAPI write them.
    pub path: &'static str,
    /// Who may use it.
    pub access: Access,
    /// What the OpenAPI document says of it.
    pub description: Description,
    handler: MethodRouter<Handle<C>>,
    body_limit: usize,
}

/// What a route does, takes and gives.
#[derive(Default)]
pub struct Description {
    /// One line.
    pub summary: &'static str,
    /// Those of the query and the headers, as OpenAPI's parameter objects.
    pub parameters: Vec<Value>,
    /// The request's body.
    pub takes: Option<Content>,
    /// The body of a success.
    pub gives: Option<Content>,
}

/// A kind of body.
pub struct Content {
    /// Such as `text/plain`.
    pub media_type: &'static str,
    /// A JSON schema.
    pub schema: Value,
    /// The named schemas that it refers to.
    pub components: Vec<(String, Value)>,
}

impl Content {
    /// A body that no schema describes further.
    pub fn of(media_type: &'static str) -> Self {
        Self { media_type, schema: json!({ "type": "string" }), components: Vec::new() }
    }

    /// JSON of that schema.
    pub fn json(schema: Value) -> Self {
        Self { schema, ..Self::of("application/json") }
    }
}

macro_rules! constructors {
    ($($name:ident: $method:ident),*) => {$(
        #[doc = concat!("A `", stringify!($method), "` route.")]
        pub fn $name<T: 'static>(
            path: &'static str,
            access: Access,
            handler: impl Handler<T, Handle<C>>,
        ) -> Self {
            Self::new(Method::$method, path, access, routing::$name(handler))
        }
    )*};
}

impl<C: 'static> Route<C> {
    constructors!(get: GET, post: POST, put: PUT, delete: DELETE);

    pub(super) fn new(
        method: Method,
        path: &'static str,
        access: Access,
        handler: MethodRouter<Handle<C>>,
    ) -> Self {
        Self {
            method,
            path,
            access,
            description: Description::default(),
            handler,
            body_limit: BODY_LIMIT,
        }
    }

    /// What it does, in one line.
    pub fn about(mut self, summary: &'static str) -> Self {
        self.description.summary = summary;
        self
    }

    /// An optional parameter of the query. `kind` is a JSON type, such as `integer`.
    pub fn query(self, name: &str, kind: &str, meaning: &str) -> Self {
        self.parameter("query", name, kind, meaning)
    }

    /// An optional header.
    pub fn header(self, name: &str, meaning: &str) -> Self {
        self.parameter("header", name, "string", meaning)
    }

    fn parameter(mut self, place: &str, name: &str, kind: &str, meaning: &str) -> Self {
        let parameter = json!({ "in": place, "name": name, "schema": { "type": kind }, "description": meaning });
        self.description.parameters.push(parameter);
        self
    }

    /// The request's body.
    pub fn takes(mut self, content: Content) -> Self {
        self.description.takes = Some(content);
        self
    }

    /// The body of a success.
    pub fn gives(mut self, content: Content) -> Self {
        self.description.gives = Some(content);
        self
    }

    /// The largest body that it takes, in place of 2 MiB.
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.body_limit = bytes;
        self
    }

    /// Gives its handler that value as an `Extension`.
    pub fn with(mut self, value: impl Clone + Send + Sync + 'static) -> Self {
        self.handler = self.handler.layer(Extension(value));
        self
    }

    /// The only way to its handler. Without an identity it lets everybody through.
    pub(super) fn guarded(self, identity: Option<Arc<Identity>>) -> MethodRouter<Handle<C>> {
        let guard = Guard { identity, access: self.access, body_limit: self.body_limit };
        let handler: MethodRouter<_> = self.handler.layer(DefaultBodyLimit::max(self.body_limit));
        handler.route_layer(middleware::from_fn_with_state(guard, guard::check))
    }
}
