//! The server that speaks both gRPC and HTTP on a node's one port.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::{BoxError, Extension, Router};
use fogcep_connectors::net::Socket;
use fogcep_trust::tls;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_rustls::LazyConfigAcceptor;
use tower::Layer;

use super::permits::{Permit, Permits};
use super::wire::Wire;

/// A connection that has shown neither a token nor a node's certificate within this time is closed.
const ANONYMOUS_TIMEOUT: Duration = Duration::from_secs(12);
/// Such a connection gets this much longer for the answers that it still waits for.
const ANONYMOUS_GRACE: Duration = Duration::from_secs(3);
/// Any connection that completes no HTTP/1 head for this long is closed.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 32 << 10;
/// The most requests that may be under way on one HTTP/2 connection.
const MAX_STREAMS: u32 = 32;
/// An HTTP/2 connection that is silent for this long is pinged. Links watch over themselves, and
/// by default are never silent for so long.
const IDLE_PING: Duration = Duration::from_secs(600);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// The first byte from a TLS client.
const TLS_HANDSHAKE: u8 = 0x16;
const USE_HTTPS: &str = "HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n\
    connection: close\r\n\r\n{\"error\":\"this port speaks TLS; use https:// and a token\"}\n";

/// The connection that a request came on. Handlers find it among the request's extensions.
#[derive(Clone)]
pub(super) struct Peer {
    pub(super) permit: Arc<Permit>,
    /// The certificate that the client showed in the handshake, and whose key it holds.
    pub(super) certificate: Option<Arc<[u8]>>,
    pub(super) wire: Wire,
}

pub(super) struct Server {
    pub(super) routes: Router,
    pub(super) tls: Option<tls::Server>,
    pub(super) keepalive: Duration,
}

impl Server {
    pub(super) fn spawn(self, listener: std::net::TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        tracing::info!("listening on {scheme}://{}", listener.local_addr()?);
        tokio::spawn(Arc::new(self).accept(listener));
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut permits = Permits::new();
        loop {
            let (socket, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            let (server, permit) = (self.clone(), Arc::new(permits.take(peer.ip())));
            tokio::spawn(async move {
                let outcome = tokio::select! {
                    outcome = server.greet(socket, permit.clone()) => outcome,
                    () = permit.evicted() => Err("there are too many connections".into()),
                };
                if let Err(error) = outcome {
                    tracing::debug!(%peer, error, "a connection ended");
                }
            });
        }
    }

    async fn greet(&self, socket: TcpStream, permit: Arc<Permit>) -> Result<(), BoxError> {
        socket.set_nodelay(true)?;
        let (deadline, mut first) = (Instant::now() + ANONYMOUS_TIMEOUT, [0]);
        timeout_at(deadline, socket.peek(&mut first)).await??;
        let wire = Wire::default();
        let mut socket = wire.attach(Box::new(socket));
        let Some(tls) = &self.tls else {
            return self.serve(socket, Peer { permit, certificate: None, wire }, deadline).await;
        };
        if first != [TLS_HANDSHAKE] {
            socket.write_all(USE_HTTPS.as_bytes()).await?;
            socket.shutdown().await?;
            // Closing with unread bytes would reset the connection, and lose the answer.
            let (mut rest, mut nowhere) = (socket.take(1 << 20), tokio::io::sink());
            timeout_at(deadline, tokio::io::copy(&mut rest, &mut nowhere)).await??;
            return Err("it does not speak TLS".into());
        }
        let handshake = async {
            let begun = LazyConfigAcceptor::new(Default::default(), socket).await?;
            let config = tls.config(&begun.client_hello());
            begun.into_stream(config).await
        };
        let stream = timeout_at(deadline, Box::pin(handshake)).await??;
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let certificate = shown.map(|shown| shown[..].into());
        self.serve(Box::new(stream), Peer { permit, certificate, wire }, deadline).await
    }

    async fn serve(
        &self,
        stream: Box<dyn Socket>,
        peer: Peer,
        deadline: Instant,
    ) -> Result<(), BoxError> {
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES);
        builder
            .http2()
            .timer(TokioTimer::new())
            .max_header_list_size(MAX_HEADER_BYTES as u32)
            .max_concurrent_streams(MAX_STREAMS)
            .keep_alive_interval(IDLE_PING.max(2 * self.keepalive))
            .keep_alive_timeout(HEADER_TIMEOUT.max(3 * self.keepalive));
        let permit = peer.permit.clone();
        let service = TowerToHyperService::new(Extension(peer).layer(self.routes.clone()));
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            outcome = &mut connection => return outcome,
            () = sleep_until(deadline) => {}
        }
        if !permit.is_admitted() {
            connection.as_mut().graceful_shutdown();
            match timeout_at(deadline + ANONYMOUS_GRACE, &mut connection).await {
                Err(_) if permit.is_admitted() => {}
                outcome => return outcome?,
            }
        }
        connection.await
    }
}
