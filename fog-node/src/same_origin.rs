//! Refuses requests from the pages of other sites. A browser lets such pages reach any port, on
//! loopback too.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, Version, header};
use axum::middleware::Next;
use axum::response::Response;
use fogcep_connectors::net::bare;

use super::{Failure, Options};

#[derive(Clone)]
pub(super) struct SameOrigin {
    /// The node's own host names. Under TLS none are needed, because a browser checks the name
    /// itself.
    own: Option<Arc<[String]>>,
}

impl SameOrigin {
    pub(super) fn new(options: &Options) -> Self {
        Self { own: options.security.insecure.then(|| options.hosts().collect()) }
    }

    /// Guards against DNS rebinding, in which a site points its own name at this machine. No site
    /// can own an address, a name without a dot, or a name below `localhost`.
    fn may_be_foreign(&self, place: &str) -> bool {
        let Some(own) = &self.own else { return false };
        let Ok(place) = place.parse::<Authority>() else { return true };
        let host = bare(place.host()).to_ascii_lowercase();
        host.contains('.')
            && host.parse::<IpAddr>().is_err()
            && !host.ends_with(".localhost")
            && !own.iter().any(|own| own.eq_ignore_ascii_case(&host))
    }

    fn refusal(&self, request: &Request) -> Option<&'static str> {
        let text =
            |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let origin =
            text(header::ORIGIN).map(|url| url.split_once("://").map_or(url, |parts| parts.1));
        // HTTP/2 has no `Host`.
        let place = request.uri().authority().map(Authority::as_str).or(text(header::HOST));
        // Links speak HTTP/2 without TLS, and no browser does.
        let may_be_a_browser = request.version() != Version::HTTP_2;
        if origin.is_some() && origin != place {
            Some("requests from the pages of other sites are refused")
        } else if may_be_a_browser && place.is_some_and(|place| self.may_be_foreign(place)) {
            Some("with --insecure, ask by address, as localhost, or by the name in --advertise")
        } else {
            None
        }
    }
}

pub(super) async fn refuse_others(
    State(policy): State<SameOrigin>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    match policy.refusal(&request) {
        Some(why) => Err(Failure::new(StatusCode::FORBIDDEN, why)),
        None => Ok(next.run(request).await),
    }
}
