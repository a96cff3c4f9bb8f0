//! Connections to servers, with or without TLS. The caller limits how long each step may take.

use std::io;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// A connection of any kind. Boxing all kinds as one type keeps further copies of hyper and rustls
/// out of the program. Written bytes may wait in a buffer until they are flushed.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// The server was reached, but the TLS handshake failed.
#[derive(Debug, thiserror::Error)]
#[error("TLS failed: {0}")]
pub struct TlsFailed(pub io::Error);

/// A URL's host without the brackets around an IPv6 address.
pub fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

/// Opens a TCP connection. `host` is written as in a URL.
pub async fn connect(host: &str, port: u16) -> io::Result<Box<dyn Socket>> {
    let socket = TcpStream::connect((bare(host), port)).await?;
    socket.set_nodelay(true)?;
    Ok(Box::new(socket))
}

/// Starts TLS on a connection to `host`.
pub async fn secure(
    socket: Box<dyn Socket>,
    host: &str,
    config: Arc<ClientConfig>,
) -> Result<TlsStream<Box<dyn Socket>>, TlsFailed> {
    let name = ServerName::try_from(bare(host).to_owned());
    let name = name.map_err(|error| TlsFailed(io::Error::other(error)))?;
    TlsConnector::from(config).connect(name, socket).await.map_err(TlsFailed)
}
