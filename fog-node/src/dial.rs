//! Connects to a parent: perhaps through a proxy, and over TLS unless the node is insecure.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::http::Uri;
use fogcep_connectors::net::{self, Proxy, Socket};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};

use super::wire::Wire;

/// A proxy's tunnel and a TLS handshake may each take this long, since they need a few round trips.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Dialler {
    pub(super) proxy: Option<Proxy>,
    pub(super) keepalive: Duration,
}

impl Dialler {
    pub(super) async fn plain(&self, url: &str, wire: &Wire) -> anyhow::Result<Channel> {
        let url: Uri = url.parse()?;
        ensure!(url.scheme_str() == Some("http"), "a node with --insecure dials only http://");
        channel(wire.attach(self.socket(&url, 80).await?), url).await
    }

    /// Connects over TLS, and also returns the certificate that the other end showed.
    pub(super) async fn secure(
        &self,
        url: &str,
        config: Arc<ClientConfig>,
        wire: &Wire,
    ) -> anyhow::Result<(Channel, Vec<u8>)> {
        let url: Uri = url.parse()?;
        ensure!(url.scheme_str() == Some("https"), "a node without --insecure dials only https://");
        let socket = wire.attach(self.socket(&url, 443).await?);
        let handshake = net::secure(socket, url.host().unwrap_or_default(), config);
        let stream = timeout(HANDSHAKE_TIMEOUT, handshake).await.ok();
        let stream = stream.context("no answer to the handshake")?;
        let stream = stream.map_err(|failed| explain_handshake(&failed.0))?;
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let shown = shown.context("it showed no certificate")?.to_vec();
        Ok((channel(Box::new(stream), url).await?, shown))
    }

    async fn socket(&self, url: &Uri, default_port: u16) -> anyhow::Result<Box<dyn Socket>> {
        let (host, port) = (url.host().unwrap_or_default(), url.port_u16().unwrap_or(default_port));
        let socket = match self.proxy.as_ref().filter(|proxy| proxy.serves(url)) {
            Some(proxy) => {
                let tunnel = timeout(HANDSHAKE_TIMEOUT, proxy.tunnel(host, port)).await;
                tunnel.ok().with_context(|| format!("{proxy}: no answer"))?
            }
            None => {
                let socket = timeout(2 * self.keepalive, net::connect(host, port)).await;
                socket.ok().context("no answer")?
            }
        };
        Ok(socket?)
    }
}

/// The channel never reconnects, since a peer with another certificate could answer.
async fn channel(stream: Box<dyn Socket>, url: Uri) -> anyhow::Result<Channel> {
    let mut stream = Some(TokioIo::new(stream));
    let once = move |_| std::future::ready(stream.take().ok_or("the connection ended"));
    Ok(Endpoint::from(url).connect_with_connector(tower::service_fn(once)).await?)
}

/// Why a handshake failed, in words that say what to do.
pub fn explain_handshake(error: &io::Error) -> anyhow::Error {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    match (fogcep_trust::tls::refusal(error), cause) {
        (Some(refusal), _) => refusal.clone().into(),
        (_, Some(rustls::Error::InvalidMessage(_))) => {
            anyhow!("it does not speak TLS; does it run with --insecure?")
        }
        _ => anyhow!("{error}"),
    }
}

/// What went wrong on a connection, without the layers that it passed through.
pub(super) fn reason(error: &anyhow::Error) -> String {
    let cause = error.root_cause();
    let words = match cause.downcast_ref::<tonic::Status>() {
        Some(status) => status.message().replace(char::is_control, " "),
        None => cause.to_string(),
    };
    // rustls mentions `close_notify` when the peer was killed, and h2 passes on only the text.
    if words.contains("close_notify") { "it hung up".into() } else { words }
}
