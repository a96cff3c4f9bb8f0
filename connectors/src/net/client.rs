//! The HTTP client of the webhook sink, the commands and the tests.

use std::error::Error;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;
use std::{io, iter};

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use tower::BoxError;
use tower::util::BoxCloneSyncService;

use super::explained;
use super::proxy::Proxy;
use super::socket::{Socket, TlsFailed, connect, secure};

/// [`Client::fetch`] waits longer than any route of a node does, and reads this much at most.
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_FETCH_BYTES: usize = 1 << 30;

type Connector = BoxCloneSyncService<Uri, TokioIo<Box<dyn Socket>>, BoxError>;

/// An HTTP/1.1 client that keeps its connections until it is dropped. It follows no redirect.
#[derive(Clone)]
pub struct Client(legacy::Client<Connector, Full<Bytes>>);

/// Why a request got no answer. The text holds no part of the request.
#[derive(Debug, thiserror::Error)]
#[error("{}", explained(.0.source().unwrap_or(&**.0)))]
pub struct HttpError(BoxError);

impl Client {
    /// A client that uses `tls` for `https://` URLs. `connect_timeout` covers the name lookup, the
    /// proxy's tunnel and the handshake.
    pub fn new(
        tls: Option<Arc<ClientConfig>>,
        proxy: Option<Proxy>,
        connect_timeout: Duration,
    ) -> Self {
        let connector = tower::service_fn(move |url| {
            let opening = timeout(connect_timeout, open(url, tls.clone(), proxy.clone()));
            async move { opening.await.map_err(|_| silence(connect_timeout))?.map(TokioIo::new) }
        });
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        // Small devices often know only the usual spelling of a header's name.
        Self(builder.http1_title_case_headers(true).build(Connector::new(connector)))
    }

    /// Sends a request, and returns once the answer's head has come. The caller limits the time.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, HttpError> {
        self.0.request(request.map(Full::new)).await.map_err(|error| HttpError(error.into()))
    }

    /// Sends a request, and blocks the calling thread until the whole answer has come.
    pub fn fetch(&self, request: Request<impl Into<Bytes>>) -> Result<Response<Bytes>, HttpError> {
        // The runtime has a thread of its own, which notices when a server closes an idle connection.
        static RUNTIME: LazyLock<io::Result<Runtime>> =
            LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());
        let (client, request) = (self.clone(), request.map(Into::into));
        let exchange = async move {
            let (head, body) = client.send(request).await?.into_parts();
            let body = Limited::new(body, MAX_FETCH_BYTES).collect().await.map_err(HttpError)?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let (answer, answered) = mpsc::channel();
        let runtime = RUNTIME.as_ref().map_err(|error| HttpError(error.to_string().into()))?;
        let task = runtime.spawn(async move { _ = answer.send(exchange.await) });
        let outcome = answered.recv_timeout(FETCH_TIMEOUT).inspect_err(|_| task.abort());
        outcome.map_err(|_| HttpError(silence(FETCH_TIMEOUT)))?
    }
}

async fn open(
    url: Uri,
    tls: Option<Arc<ClientConfig>>,
    proxy: Option<Proxy>,
) -> Result<Box<dyn Socket>, BoxError> {
    let is_secure = url.scheme_str() == Some("https");
    let host = url.host().unwrap_or_default();
    let port = url.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
    let socket = match proxy.filter(|proxy| proxy.serves(&url)) {
        Some(proxy) => proxy.tunnel(host, port).await?,
        None => connect(host, port).await?,
    };
    if !is_secure {
        return Ok(socket);
    }
    Ok(Box::new(secure(socket, host, tls.ok_or("this client trusts no authority")?).await?))
}

fn silence(waited: Duration) -> BoxError {
    format!("no answer within {} s", waited.as_secs()).into()
}

impl Connection for Box<dyn Socket> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl HttpError {
    /// The failure of the TLS handshake, if that is the cause.
    pub fn handshake(&self) -> Option<&io::Error> {
        self.cause().map(|TlsFailed(error)| error)
    }

    /// Whether the server took the connection and then closed it without an answer.
    pub(crate) fn is_hang_up(&self) -> bool {
        self.cause().is_some_and(|error: &hyper::Error| {
            let kind = error.source().and_then(|cause| cause.downcast_ref()).map(io::Error::kind);
            error.is_incomplete_message()
                || matches!(kind, Some(ConnectionReset | BrokenPipe | UnexpectedEof))
        })
    }

    fn cause<E: Error + 'static>(&self) -> Option<&E> {
        iter::successors(self.0.source(), |&cause| cause.source())
            .find_map(<dyn Error>::downcast_ref)
    }
}
