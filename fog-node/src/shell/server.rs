//! One port for gRPC and HTTP.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// Beyond this many, new connections wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 8192;
/// A connection that begins no request for this long is closed.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub(super) fn spawn(
    listener: std::net::TcpListener,
    routes: Router,
    keepalive: Duration,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(permit) = permits.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((socket, peer)) => {
                    let serving = serve(socket, routes.clone(), keepalive);
                    tokio::spawn(async move {
                        if let Err(error) = serving.await {
                            tracing::debug!(%peer, error, "a connection ended");
                        }
                        drop(permit);
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    });
    Ok(())
}

async fn serve(
    socket: TcpStream,
    routes: Router,
    keepalive: Duration,
) -> Result<(), axum::BoxError> {
    socket.set_nodelay(true)?;
    // No timeout of hyper's runs until the first bytes have told it which protocol this is.
    tokio::time::timeout(HEADER_TIMEOUT, socket.readable()).await??;
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(2 * keepalive)
        .keep_alive_timeout(keepalive);
    builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes)).await
}
