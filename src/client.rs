//! Talks to a coordinator.

mod pinned;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use fogcep_coordinator::shell::{ADMIN_TOKEN_FILE, DEFAULT_PORT};
use fogcep_node::{TokenOptions, http_url};
use fogcep_plan::CLOUD;
use fogcep_trust::{Token, tls};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::config::ConfigBuilder;
use ureq::http::{HeaderValue, Request, Response, header};
use ureq::middleware::MiddlewareNext;
use ureq::typestate::AgentScope;
use ureq::{Agent, Body, SendBody};

use self::pinned::Distrusted;
use crate::failure::{Marked, bad_usage};
use crate::words::printable;

/// The data folder of a coordinator that was installed as a package.
const PACKAGED_DATA: &str = "/var/lib/fogcep";
const NO_TOKEN: &str = "this needs a token: give --token-file or FOGCEP_TOKEN_FILE, such as \
    admin.token in the coordinator's data folder";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than any route waits.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: u64 = 1 << 30;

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

fn config() -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(ANSWER_TIMEOUT))
}

pub(crate) struct Client {
    agent: Agent,
    url: String,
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
    /// For a node that runs with `--insecure`.
    pub(crate) fn new(url: &str) -> Self {
        Self { agent: config().build().new_agent(), url: url.into() }
    }

    /// The token is shown only over TLS, and only to a node of its own fleet: that of that name, or any.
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
        let authorise = move |mut request: Request<SendBody>, next: MiddlewareNext| {
            request.headers_mut().insert(header::AUTHORIZATION, bearer.clone());
            next.handle(request)
        };
        let config = config().proxy(pinned::proxy_for(url)?).middleware(authorise).build();
        Ok(Self {
            agent: pinned::agent(config, tls::for_requests(token.pin(), name)),
            url: url.into(),
        })
    }

    pub(crate) fn get_bytes(&self, path: &str, query: &[(&str, &str)]) -> anyhow::Result<Vec<u8>> {
        self.body(self.agent.get(self.at(path)).query_pairs(query.iter().copied()).call())
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.parse(&self.get_bytes(path, &[])?)
    }

    /// With those of the parameters that are given.
    pub(crate) fn get_with<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, Option<&str>)],
    ) -> anyhow::Result<T> {
        let given = query.iter().filter_map(|&(key, value)| Some((key, value?)));
        self.parse(&self.get_bytes(path, &Vec::from_iter(given))?)
    }

    pub(crate) fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        self.parse(&self.body(self.agent.post(self.at(path)).send_json(body))?)
    }

    /// Posts bytes under an `Idempotency-Key`, so that it is safe to post them again.
    pub(crate) fn post_once<T: DeserializeOwned>(
        &self,
        path: &str,
        key: &str,
        body: &[u8],
    ) -> anyhow::Result<T> {
        let request = self.agent.post(self.at(path)).header("idempotency-key", key);
        self.parse(&self.body(request.send(body))?)
    }

    /// Posts without a body.
    pub(crate) fn order<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.parse(&self.body(self.agent.post(self.at(path)).send_empty())?)
    }

    pub(crate) fn delete<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.parse(&self.body(self.agent.delete(self.at(path)).call())?)
    }

    fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> anyhow::Result<T> {
        serde_json::from_slice(body).with_context(|| self.stranger())
    }

    pub(crate) fn stranger(&self) -> String {
        format!("{} does not answer as a coordinator of this release does", self.url)
    }

    fn body(&self, response: Result<Response<Body>, ureq::Error>) -> anyhow::Result<Vec<u8>> {
        let unreachable = |cause| Unreachable { url: self.url.clone(), cause };
        let failed = |error: ureq::Error| match error.into_io().downcast::<Distrusted>() {
            Ok(why) => anyhow!("{} is not trusted with the token: {why}", self.url),
            Err(error) => unreachable(error.to_string()).into(),
        };
        let mut response = response.map_err(failed)?;
        let (status, body) = (response.status(), response.body_mut().with_config());
        let body = body.limit(MAX_ANSWER_BYTES).read_to_vec().map_err(failed)?;
        if status.is_success() {
            return Ok(body);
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

/// A name as one segment of a path.
pub(crate) fn segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}
