//! The one form in which every HTTP route reports an error.

use std::error::Error;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::Stopped;

/// An answer of the form `{"error": "…"}`.
#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    body: serde_json::Value,
}

impl Failure {
    /// A failure whose message tells the user the cause.
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, body: json!({ "error": message.to_string() }) }
    }

    /// Adds a further key to the answer.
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

/// Replaces axum's wording by `words`, and adds the parser's message, which names the place.
fn with_cause(words: &str, rejection: &impl Error) -> String {
    let told = rejection.to_string();
    let mut causes = std::iter::successors(rejection.source(), |&cause| cause.source());
    let cause = causes.find(|cause| cause.to_string() != told);
    cause.map_or(words.into(), |cause| format!("{words}: {cause}"))
}
