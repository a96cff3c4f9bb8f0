//! An HTTP server that keeps what it is sent.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::serve::{Listener, ListenerExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{Files, Server, number};
use crate::harness::free_port;

/// Gives the answer to a body, or none to accept it. If it panics, the server hangs up.
type Judge = fn(&str) -> Option<Response>;

pub(super) struct Receiver {
    pub(super) url: String,
    port: u16,
    tls: Option<TlsAcceptor>,
    judge: Arc<Mutex<Judge>>,
    accepted: Arc<Mutex<Vec<(Parts, String)>>>,
    /// How many connections without TLS it has accepted.
    pub(super) connections: Arc<AtomicUsize>,
    runtime: Option<Runtime>,
}

impl Receiver {
    /// Starts a receiver, which speaks TLS if it is given a certificate.
    pub(super) fn new(files: Option<&Files>) -> Self {
        let (port, tls) = (free_port(), files.map(acceptor));
        let url = format!("http{}://127.0.0.1:{port}", if tls.is_some() { "s" } else { "" });
        let judge = Arc::new(Mutex::<Judge>::new(|_| None));
        let (accepted, connections) = Default::default();
        let mut receiver = Self { url, port, tls, judge, accepted, connections, runtime: None };
        receiver.start();
        receiver
    }

    pub(super) fn judge_by(&self, judge: Judge) {
        *self.judge.lock().unwrap() = judge;
    }

    pub(super) fn accepted(&self) -> Vec<(Parts, String)> {
        self.accepted.lock().unwrap().clone()
    }
}

impl Server for Receiver {
    fn start(&mut self) {
        let (judge, accepted) = (self.judge.clone(), self.accepted.clone());
        let routes = Router::new().fallback(move |head: Parts, body: String| async move {
            let judge = *judge.lock().unwrap();
            judge(&body).unwrap_or_else(|| {
                let is_probe = head.method == axum::http::Method::OPTIONS;
                accepted.lock().unwrap().extend((!is_probe).then_some((head, body)));
                ().into_response()
            })
        });
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", self.port))).unwrap();
        let connections = self.connections.clone();
        let count = move |_: &mut TcpStream| _ = connections.fetch_add(1, Ordering::Relaxed);
        match self.tls.clone() {
            Some(tls) => runtime.spawn(axum::serve(Secured(listener, tls), routes).into_future()),
            None => runtime.spawn(axum::serve(listener.tap_io(count), routes).into_future()),
        };
        self.runtime = Some(runtime);
    }

    fn stop(&mut self) {
        self.runtime = None;
    }

    fn numbers(&self) -> Vec<u64> {
        self.accepted().iter().map(|(_, body)| number(&body.parse().unwrap())).collect()
    }
}

#[allow(deprecated, reason = "the product has this provider too")]
fn acceptor(files: &Files) -> TlsAcceptor {
    let chain = vec![CertificateDer::from_pem_file(files.path("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(files.path("key.pem")).unwrap();
    let builder = ServerConfig::builder_with_provider(crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(builder.with_single_cert(chain, key).unwrap()).into()
}

struct Secured(TcpListener, TlsAcceptor);

impl Listener for Secured {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, peer) = Listener::accept(&mut self.0).await;
            if let Ok(secured) = self.1.accept(socket).await {
                return (secured, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
