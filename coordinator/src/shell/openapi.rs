//! Collects the routes together with the OpenAPI document that describes them.
//!
//! A handler's `#[utoipa::path]` gives its method, path and entry, and [`Api::add`] takes its least
//! role. The entry's security is derived from that role, so the document and the guard always agree.

use axum::Extension;
use axum::body::Bytes;
use axum::http::header;
use axum::response::IntoResponse;
use fogcep_node::{Access, Handle, Route};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa::openapi::PathItem;
use utoipa_axum::router::UtoipaMethodRouter;
use utoipa_axum::routes;

use super::node_api::NodeApi;
use crate::core::Coordinator;

pub(super) struct Api {
    routes: Vec<Route<Coordinator>>,
    document: Value,
}

impl Api {
    /// Begins with the routes that every node serves. Panics if one of them has no entry.
    pub(super) fn new(node_routes: Vec<Route<Coordinator>>) -> Self {
        let mut node = NodeApi::openapi();
        let mut entries = std::mem::take(&mut node.paths.paths);
        let mut api = Self { routes: Vec::new(), document: json!(node) };
        api.document["info"] = json!({ "title": "fogcep", "version": env!("CARGO_PKG_VERSION") });
        api.document["components"]["securitySchemes"] =
            json!({ "token": { "type": "http", "scheme": "bearer" } });
        for route in node_routes {
            let entry = entries.remove(&route.path).expect("`NodeApi` lists each route of a node");
            api.enter(route, &entry);
        }
        api
    }

    /// Adds the handler that `routes!` names.
    pub(super) fn add(
        &mut self,
        access: Access,
        (schemas, mut entries, handler): UtoipaMethodRouter<Handle<Coordinator>>,
    ) -> &mut Route<Coordinator> {
        for (name, schema) in schemas {
            self.document["components"]["schemas"][name] = json!(schema);
        }
        let (path, entry) = entries.paths.pop_first().expect("a handler has a path");
        assert!(entries.paths.is_empty(), "handlers of different paths are added one by one");
        self.enter(Route::new(&path, access, handler), &entry)
    }

    /// Completes an entry with all that follows from its route.
    fn enter(&mut self, route: Route<Coordinator>, entry: &PathItem) -> &mut Route<Coordinator> {
        let (security, who) = match route.access {
            Access::Open => (json!([]), "Needs no token."),
            Access::Token => (json!([{ "token": [] }]), "Needs a token of any role."),
            Access::Ingest => (json!([{ "token": ["ingest"] }]), "Needs an ingest or admin token."),
            Access::Read => (json!([{ "token": ["read"] }]), "Needs a read or admin token."),
            Access::Admin => (json!([{ "token": ["admin"] }]), "Needs an admin token."),
        };
        let failure =
            json!({ "application/json": { "schema": { "$ref": "#/components/schemas/Failure" } } });
        let words = route.path.split(|c: char| !c.is_alphanumeric());
        let id = Vec::from_iter(words.filter(|word| !["", "v1"].contains(word))).join("_");
        for (method, operation) in json!(entry).as_object_mut().into_iter().flatten() {
            operation["operationId"] = format!("{method}_{id}").into();
            (operation["security"], operation["description"]) = (security.clone(), who.into());
            operation["responses"]["200"]["description"] = "Done.".into();
            operation["responses"]["default"] =
                json!({ "description": "Refused or failed.", "content": failure });
            self.document["paths"][&route.path][method] = operation.take();
        }
        self.routes.push(route);
        self.routes.last_mut().expect("a route was just added")
    }

    /// All routes, and one more that serves the document.
    pub(super) fn into_routes(mut self) -> impl Iterator<Item = Route<Coordinator>> {
        self.add(Access::Open, routes!(document));
        let text = Bytes::from(format!("{:#}\n", self.document));
        self.routes.into_iter().map(move |route| route.with(Document(text.clone())))
    }
}

#[derive(Clone)]
struct Document(Bytes);

/// This document
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, body = Object)))]
async fn document(Extension(Document(text)): Extension<Document>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], text)
}
