//! The OpenAPI document, made from the routes themselves.

use axum::body::Bytes;
use axum::http::header;
use fogcep_node::{Access, Content, Route};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::core::Coordinator;

/// A body that is one `T`.
pub(super) fn json<T: ToSchema>() -> Content {
    let mut named = vec![(T::name().into_owned(), T::schema())];
    T::schemas(&mut named);
    let components = named.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    Content { components, ..Content::json(reference(&T::name())) }
}

/// A body that is an array of `T`.
pub(super) fn list<T: ToSchema>() -> Content {
    let one = json::<T>();
    Content { schema: json!({ "type": "array", "items": one.schema }), ..one }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// Those routes, and one that describes them all.
pub(super) fn with_document(mut routes: Vec<Route<Coordinator>>) -> Vec<Route<Coordinator>> {
    let serving = |text: Bytes| {
        let answer = ([(header::CONTENT_TYPE, "application/json")], text);
        Route::get("/v1/openapi.json", Access::Open, move || std::future::ready(answer.clone()))
            .about("This document")
            .gives(Content::json(json!({ "type": "object" })))
    };
    let document = document(routes.iter().chain([&serving(Bytes::new())]));
    routes.push(serving(format!("{document:#}\n").into()));
    routes
}

fn document<'a>(routes: impl Iterator<Item = &'a Route<Coordinator>>) -> Value {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    let error = json!({ "error": { "type": "string", "description": "The cause, in words." } });
    let failure = json!({ "type": "object", "required": ["error"], "properties": error });
    schemas.insert("Failure".into(), failure);
    for route in
        routes.filter(|route| route.path.starts_with("/v1/") || route.description.gives.is_some())
    {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route);
        let bodies = route.description.takes.iter().chain(&route.description.gives);
        schemas.extend(bodies.flat_map(|body| body.components.clone()));
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "fogcep", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

fn operation(Route { method, path, access, description, .. }: &Route<Coordinator>) -> Value {
    let content = |body: &Content| json!({ body.media_type: { "schema": body.schema } });
    let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(
        |name| json!({ "in": "path", "name": name, "required": true, "schema": { "type": "string" } }),
    );
    let words =
        path.split(|c: char| !c.is_alphanumeric()).filter(|word| !["", "v1"].contains(word));
    let id = words.fold(method.as_str().to_lowercase(), |id, word| format!("{id}_{word}"));
    let (security, who) = match access {
        Access::Open => (json!([]), "Needs no token."),
        Access::Token => (json!([{ "token": [] }]), "Needs a token of any role."),
        Access::Ingest => (json!([{ "token": ["ingest"] }]), "Needs an ingest or admin token."),
        Access::Read => (json!([{ "token": ["read"] }]), "Needs a read or admin token."),
        Access::Admin => (json!([{ "token": ["admin"] }]), "Needs an admin token."),
    };
    let failure = content(&Content::json(reference("Failure")));
    let mut operation = json!({
        "operationId": id,
        "summary": description.summary,
        "description": who,
        "security": security,
        "parameters": Vec::from_iter(in_path.chain(description.parameters.iter().cloned())),
        "responses": {
            "200": { "description": "Done." },
            "default": { "description": "Refused or failed.", "content": failure },
        },
    });
    if let Some(body) = &description.takes {
        operation["requestBody"] = json!({ "required": true, "content": content(body) });
    }
    if let Some(body) = &description.gives {
        operation["responses"]["200"]["content"] = content(body);
    }
    operation
}
