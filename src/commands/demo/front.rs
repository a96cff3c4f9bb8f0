//! A reverse proxy before the demo's console. It passes requests on to the coordinator, and adds
//! the two routes that kill and revive a node, so that no coordinator ever has that power.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Router, body};
use fogcep_connectors::net::Client;
use fogcep_node::Failure;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

/// This header tells the console that it may offer to kill a node.
const MARK: &str = "fogcep-demo";
const MAX_BODY_BYTES: usize = 32 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A request from the page to kill or revive a node.
pub(super) struct NodeCommand {
    pub(super) node: String,
    pub(super) should_run: bool,
    pub(super) answer: oneshot::Sender<anyhow::Result<()>>,
}

#[derive(Clone)]
struct Front {
    coordinator: String,
    client: Client,
    commands: mpsc::Sender<NodeCommand>,
}

/// Serves for as long as the runtime runs. Gives the proxy's URL, and the page's commands as they
/// come.
pub(super) async fn open(coordinator: &str) -> io::Result<(String, mpsc::Receiver<NodeCommand>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    let client = Client::new(None, None, CONNECT_TIMEOUT);
    let (commands, received) = mpsc::channel(1);
    let front = Front { coordinator: coordinator.into(), client, commands };
    let router = Router::new()
        .route("/demo/nodes/{name}/kill", post(|front, name| set_running(front, name, false)))
        .route("/demo/nodes/{name}/revive", post(|front, name| set_running(front, name, true)))
        .fallback(pass_on)
        .layer(middleware::from_fn_with_state(port, admit))
        .with_state(front);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok((format!("http://127.0.0.1:{port}/"), received))
}

/// The demo has no tokens, so the pages of other sites must not get in, under whatever name.
async fn admit(State(port): State<u16>, request: Request, next: Next) -> Response {
    if !is_own(request.headers(), port) {
        let message = format!("the demo answers only its own page, http://127.0.0.1:{port}/");
        return Failure::new(StatusCode::FORBIDDEN, message).into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(MARK, HeaderValue::from(1));
    response
}

fn is_own(headers: &HeaderMap, port: u16) -> bool {
    [(header::HOST, ""), (header::ORIGIN, "http://")].into_iter().all(|(name, scheme)| {
        let addresses = ["127.0.0.1", "localhost"].map(|host| format!("{scheme}{host}:{port}"));
        headers.get(name).is_none_or(|value| addresses.iter().any(|own| value == own))
    })
}

async fn set_running(
    State(front): State<Front>,
    Path(node): Path<String>,
    should_run: bool,
) -> Result<StatusCode, Failure> {
    let (answer, answered) = oneshot::channel();
    _ = front.commands.send(NodeCommand { node, should_run, answer }).await;
    let outcome = answered.await.map_err(gone)?;
    outcome.map_err(|error| Failure::new(StatusCode::CONFLICT, format!("{error:#}")))?;
    Ok(StatusCode::NO_CONTENT)
}

async fn pass_on(State(front): State<Front>, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let too_large = |error| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error);
    let body = body::to_bytes(body, MAX_BODY_BYTES).await.map_err(too_large)?;
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let mut request =
        Request::builder().method(head.method).uri(format!("{}{path}", front.coordinator));
    for name in [header::CONTENT_TYPE, header::IF_NONE_MATCH] {
        if let Some(value) = head.headers.get(&name) {
            request = request.header(name, value);
        }
    }
    let mut answer = front.client.send(request.body(body).map_err(gone)?).await.map_err(gone)?;
    answer.headers_mut().remove(header::TRANSFER_ENCODING);
    Ok(answer.map(Body::new))
}

fn gone(cause: impl ToString) -> Failure {
    Failure::new(StatusCode::BAD_GATEWAY, cause)
}
