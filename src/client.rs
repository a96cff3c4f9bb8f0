//! The commands' client for a coordinator's API, which turns refusals into errors and exit codes.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::http::{HeaderValue, Method, Request, header, request};
use fogcep_connectors::net::{self, HttpError, Proxy};
use fogcep_coordinator::shell::{ADMIN_TOKEN_FILE, DEFAULT_PORT};
use fogcep_node::{TokenOptions, explain_handshake, http_url};
use fogcep_plan::CLOUD;
use fogcep_trust::{Token, tls};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::{Marked, bad_usage};
use crate::words::printable;

/// The data folder of a coordinator that was installed as a package.
const PACKAGED_DATA: &str = "/var/lib/fogcep";
const NO_TOKEN: &str = "this needs a token: give --token-file or FOGCEP_TOKEN_FILE, such as \
    admin.token in the coordinator's data folder";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The fleet's coordinator [default: https://127.0.0.1:7400, or http:// without a token]
    #[arg(long, global = true, env = "FOGCEP_COORDINATOR", value_name = "URL")]
    #[arg(value_parser = http_url)]
    coordinator: Option<String>,
    #[command(flatten)]
    token: TokenOptions,
}

impl Target {
    pub(crate) fn client(&self) -> anyhow::Result<Client> {
        let url = match &self.coordinator {
            Some(url) => url,
            None if token(&self.token)?.is_some() => &format!("https://127.0.0.1:{DEFAULT_PORT}"),
            None => &format!("http://127.0.0.1:{DEFAULT_PORT}"),
        };
        Client::to(url, Some(CLOUD), &self.token)
    }
}

fn token(options: &TokenOptions) -> anyhow::Result<Option<Token>> {
    let given = options.read().map_err(|error| bad_usage(format_args!("{error:#}")))?;
    let packaged = Path::new(PACKAGED_DATA).join(ADMIN_TOKEN_FILE);
    Ok(given.or_else(|| TokenOptions::read_file(&packaged).ok()))
}

pub(crate) struct Client {
    http: net::Client,
    url: String,
    /// The `Authorization` header, unless the node runs with `--insecure`.
    bearer: Option<HeaderValue>,
}

/// The coordinator gave no answer, or is stopping. Asking again may help.
#[derive(Debug, thiserror::Error)]
#[error("no answer from the coordinator at {url}: {cause}")]
pub(crate) struct Unreachable {
    url: String,
    cause: String,
}

#[derive(serde::Deserialize)]
struct Refusal {
    error: String,
    marked: Option<String>,
}

impl Client {
    /// A client for a node that runs with `--insecure`.
    pub(crate) fn new(url: &str) -> Self {
        Self { http: net::Client::new(None, None, CONNECT_TIMEOUT), url: url.into(), bearer: None }
    }

    /// A client that sends its token only over TLS, and only to a node of the token's own fleet.
    /// With `name`, only the node of that name will do.
    pub(crate) fn to(
        url: &str,
        name: Option<&'static str>,
        options: &TokenOptions,
    ) -> anyhow::Result<Self> {
        if url.starts_with("http:") {
            return Ok(Self::new(url));
        }
        let token = token(options)?.ok_or_else(|| bad_usage(NO_TOKEN))?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.expose()))?;
        bearer.set_sensitive(true);
        let proxy = Proxy::choose(None).map_err(anyhow::Error::msg)?;
        let tls = tls::for_requests(token.pin(), name);
        let http = net::Client::new(Some(tls), proxy, CONNECT_TIMEOUT);
        Ok(Self { http, url: url.into(), bearer: Some(bearer) })
    }

    pub(crate) fn get_bytes(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        self.send(self.request(Method::GET, path), Vec::new())
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.parse(&self.get_bytes(path)?)
    }

    pub(crate) fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        let request = self.request(Method::POST, path);
        let request = request.header(header::CONTENT_TYPE, "application/json");
        self.parse(&self.send(request, serde_json::to_vec(body)?)?)
    }

    /// Posts bytes under an `Idempotency-Key`, so that it is safe to post them again.
    pub(crate) fn post_once<T: DeserializeOwned>(
        &self,
        path: &str,
        key: &str,
        body: &[u8],
    ) -> anyhow::Result<T> {
        let request = self.request(Method::POST, path).header("idempotency-key", key);
        self.parse(&self.send(request, body.into())?)
    }

    /// Posts without a body.
    pub(crate) fn order<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.parse(&self.send(self.request(Method::POST, path), Vec::new())?)
    }

    pub(crate) fn delete<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.parse(&self.send(self.request(Method::DELETE, path), Vec::new())?)
    }

    fn request(&self, method: Method, path: &str) -> request::Builder {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        self.bearer.iter().fold(request, |request, it| request.header(header::AUTHORIZATION, it))
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> anyhow::Result<T> {
        serde_json::from_slice(body).with_context(|| self.stranger())
    }

    pub(crate) fn stranger(&self) -> String {
        format!("{} does not answer as a coordinator of this release does", self.url)
    }

    /// Gives the body of a success, and turns any other answer into an error with its exit code.
    fn send(&self, request: request::Builder, body: Vec<u8>) -> anyhow::Result<Vec<u8>> {
        let unreachable = |cause| Unreachable { url: self.url.clone(), cause };
        let failed = |error: HttpError| match error.handshake() {
            Some(why) if why.kind() == ErrorKind::InvalidData => {
                anyhow!("{} is not trusted with the token: {}", self.url, explain_handshake(why))
            }
            _ => unreachable(error.to_string()).into(),
        };
        let response = self.http.fetch(request.body(body)?).map_err(failed)?;
        let (status, body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body.into());
        }
        let Refusal { error, marked } = self.parse(&body).with_context(|| status)?;
        Err(match (status.as_u16(), marked) {
            (_, Some(marked)) => Marked(marked).into(),
            (429 | 503, None) => unreachable(printable(&error)).into(),
            (400..500, None) => bad_usage(printable(&error)),
            _ => anyhow!(printable(&error)),
        })
    }
}

/// Escapes a name, so that it stays one segment of a path or one value of a query.
pub(crate) fn segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

/// `path` with a query of those parameters that have a value.
pub(crate) fn with_query(path: &str, parameters: &[(&str, Option<&str>)]) -> String {
    let given = parameters.iter().filter_map(|&(key, it)| Some(format!("{key}={}", segment(it?))));
    format!("{path}?{}", Vec::from_iter(given).join("&"))
}
