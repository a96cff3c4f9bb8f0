//! The console's own files. They are the same for every fleet, and so need no token.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use fogcep_node::Access::Open;
use fogcep_node::Route;

use super::request::not_found;
use crate::core::Coordinator;

pub(super) fn routes() -> Vec<Route<Coordinator>> {
    let named = async |Path(path): Path<String>, request: HeaderMap| serve(&path, &request);
    vec![
        Route::new("/", Open, get(async |request: HeaderMap| serve("index.html", &request))),
        Route::new("/console/{*path}", Open, get(named)),
    ]
}

fn serve(path: &str, request: &HeaderMap) -> Response {
    let Some(file) = fogcep_console::file(path) else {
        return not_found("the console has no such file").into_response();
    };
    let mut hasher = DefaultHasher::new();
    file.text.hash(&mut hasher);
    let tag = format!("\"{:x}\"", hasher.finish());
    let headers = [
        (header::CONTENT_TYPE, file.media_type),
        (header::CONTENT_SECURITY_POLICY, fogcep_console::POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // A browser asks again each time, so that it never mixes the modules of two releases.
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &tag),
    ];
    match request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, file.text).into_response(),
    }
}
