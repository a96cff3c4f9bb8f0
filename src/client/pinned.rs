//! TLS for ureq that trusts a token's pin. Its own knows only host names and lists of authorities.

use std::io::{self, Read, Write};
use std::sync::Arc;

use fogcep_node::{Proxy, explain_handshake};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::config::Config;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Buffers, ConnectProxyConnector, ConnectionDetails, Connector};
use ureq::unversioned::transport::{Either, LazyBuffers, NextTimeout, TcpConnector};
use ureq::unversioned::transport::{Transport, TransportAdapter};
use ureq::{Agent, Error, ProxyProtocol};

pub(super) fn agent(config: Config, tls: Arc<ClientConfig>) -> Agent {
    let sockets = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
    Agent::with_parts(config, sockets.chain(Pinned(tls)), DefaultResolver::default())
}

/// The proxy that a node would use for that URL.
pub(super) fn proxy_for(url: &str) -> anyhow::Result<Option<ureq::Proxy>> {
    let url: ureq::http::Uri = url.parse()?;
    let proxy = Proxy::choose(None).map_err(anyhow::Error::msg)?;
    let Some(proxy) = proxy.filter(|proxy| proxy.serves(url.host().unwrap_or_default())) else {
        return Ok(None);
    };
    let mut builder = ureq::Proxy::builder(ProxyProtocol::Http).host(&proxy.host).port(proxy.port);
    if let Some((user, password)) = &proxy.login {
        builder = builder.username(user).password(password);
    }
    Ok(Some(builder.build()?))
}

/// The other end answered, and is not who the token says.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Distrusted(String);

#[derive(Debug)]
struct Pinned(Arc<ClientConfig>);

impl<In: Transport> Connector<In> for Pinned {
    type Out = Either<In, Encrypted>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        socket: Option<In>,
    ) -> Result<Option<Self::Out>, Error> {
        let socket = match socket {
            Some(socket) if details.needs_tls() => socket,
            to_proxy => return Ok(to_proxy.map(Either::A)),
        };
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host).map_err(io::Error::other)?.to_owned();
        let mut session = ClientConnection::new(self.0.clone(), name).map_err(io::Error::other)?;
        let mut socket = TransportAdapter::new(socket.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        session.complete_io(&mut socket).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                io::Error::other(Distrusted(explain_handshake(error).to_string()))
            }
            _ => error,
        })?;
        let sizes = (details.config.input_buffer_size(), details.config.output_buffer_size());
        let buffers = LazyBuffers::new(sizes.0, sizes.1);
        Ok(Some(Either::B(Encrypted { stream: StreamOwned::new(session, socket), buffers })))
    }
}

struct Encrypted {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl std::fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stream.conn.fmt(f)
    }
}

impl Transport for Encrypted {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.sock.set_timeout(timeout);
        let count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
