//! TLS settings for both ends.
//!
//! Nodes and the command line know a peer by the authority's pin and the name in its certificate,
//! whatever address they dialled. They say so in ALPN. Everybody else is an ordinary HTTPS client:
//! it is not asked for a certificate, and is shown the user's own if there is one.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::TLS13;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, ServerConfig};
use rustls::{DistinguishedName, OtherError, SignatureScheme};

use crate::certificate::Anchor;
use crate::error::in_file;
use crate::key::provider;
use crate::{Error, Identity, Pin, Refusal};

const PINNED: &[u8] = b"fogcep";
const HTTP_2: &[u8] = b"h2";
const HTTP_1: &[u8] = b"http/1.1";
const HAS_VERSIONS: &str = "ring has cipher suites for each version";

/// Settings to dial any node of that authority's fleet over HTTP/2, showing `own` if it is given.
pub fn for_link(pin: Pin, own: Option<&Identity>) -> Arc<ClientConfig> {
    client(Verifier { pin, name: None }, own, HTTP_2)
}

/// Settings for HTTP/1.1 requests to the node of that name, or to any.
pub fn for_requests(pin: Pin, name: Option<&'static str>) -> Arc<ClientConfig> {
    client(Verifier { pin, name }, None, HTTP_1)
}

fn client(verifier: Verifier, own: Option<&Identity>, protocol: &[u8]) -> Arc<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider().clone());
    let builder = builder.with_protocol_versions(&[&TLS13]).expect(HAS_VERSIONS);
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match own.map(|own| SingleCertAndKey::from(own.for_tls())) {
        Some(certified) => builder.with_client_cert_resolver(Arc::new(certified)),
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![PINNED.into(), protocol.into()];
    Arc::new(config)
}

/// Why this end broke off a handshake, if it did not believe the other.
pub fn refusal(error: &std::io::Error) -> Option<&Refusal> {
    match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

/// A listening node's settings for each kind of client.
pub struct Server {
    pinned: Arc<ServerConfig>,
    ordinary: Arc<ServerConfig>,
}

impl Server {
    /// Ordinary clients are shown `own`, or else the node's certificate.
    pub fn new(identity: Arc<Identity>, own: Option<OwnCertificate>) -> Self {
        let finish = |mut config: ServerConfig| {
            config.alpn_protocols = vec![HTTP_2.into(), HTTP_1.into()];
            config.session_storage = Arc::new(NoServerSessionStorage {});
            Arc::new(config)
        };
        let builder = || ServerConfig::builder_with_provider(provider().clone());
        let verifier = Arc::new(Verifier { pin: identity.pin(), name: None });
        let pinned = builder().with_protocol_versions(&[&TLS13]).expect(HAS_VERSIONS);
        let pinned =
            pinned.with_client_cert_verifier(verifier).with_cert_resolver(identity.clone());
        let ordinary = builder().with_safe_default_protocol_versions().expect(HAS_VERSIONS);
        let ordinary = ordinary.with_no_client_auth().with_cert_resolver(match own {
            Some(own) => Arc::new(own),
            None => identity,
        });
        Self { pinned: finish(pinned), ordinary: finish(ordinary) }
    }

    /// The settings for the client that sent that hello.
    pub fn config(&self, hello: &ClientHello) -> Arc<ServerConfig> {
        let is_pinned = hello.alpn().is_some_and(|mut offered| offered.any(|it| it == PINNED));
        if is_pinned { self.pinned.clone() } else { self.ordinary.clone() }
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the identity of {}", self.name())
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.for_tls())
    }
}

/// A user's certificate chain and key. They are read again when their files change.
#[derive(Debug)]
pub struct OwnCertificate {
    paths: [PathBuf; 2],
    loaded: Mutex<([Option<SystemTime>; 2], Arc<CertifiedKey>)>,
}

impl OwnCertificate {
    /// Reads them from two PEM files.
    pub fn open(chain: &Path, key: &Path) -> Result<Self, Error> {
        let paths = [chain.into(), key.into()];
        Ok(Self { loaded: Mutex::new((modified(&paths), load(&paths)?)), paths })
    }
}

fn modified(paths: &[PathBuf; 2]) -> [Option<SystemTime>; 2] {
    paths.each_ref().map(|path| path.metadata().and_then(|file| file.modified()).ok())
}

fn load([chain, key]: &[PathBuf; 2]) -> Result<Arc<CertifiedKey>, Error> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.map_err(in_file(chain))?;
    let certified = CertifiedKey::from_der(certificates, read_private_key(key)?, provider());
    let mismatch = |error| format!("it is no certificate for {}: {error}", key.display());
    certified.map(Arc::new).map_err(mismatch).map_err(in_file(chain))
}

pub(crate) fn read_private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    let text = std::fs::read(path).map_err(in_file(path))?;
    // The parser's own errors quote the file.
    let key = PrivateKeyDer::from_pem_slice(&text).ok();
    key.ok_or("it holds no unencrypted private key in PEM").map_err(in_file(path))
}

impl ResolvesServerCert for OwnCertificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (seen, certified) = &mut *self.loaded.lock().expect("a panic ends the process");
        if std::mem::replace(seen, modified(&self.paths)) != *seen {
            match load(&self.paths) {
                Ok(newer) => *certified = newer,
                Err(error) => tracing::warn!(%error, "keeping the certificate that it has"),
            }
        }
        Some(certified.clone())
    }
}

/// Takes a node's certificate that comes with the pinned authority's. Expiry and revocation are
/// judged after the handshake, where the reason can be told and a renewal asked for.
#[derive(Debug)]
struct Verifier {
    pin: Pin,
    name: Option<&'static str>,
}

impl Verifier {
    fn verify(&self, own: &[u8], rest: &[CertificateDer]) -> Result<(), rustls::Error> {
        let verify = || {
            let anchor = Anchor::pinned(rest.first().ok_or(Refusal::ForeignAuthority)?, self.pin)?;
            let node = anchor.verify(own)?;
            self.name.map_or(Ok(()), |name| node.expect_name(name))
        };
        verify().map_err(|why: Refusal| CertificateError::Other(OtherError(Arc::new(why))).into())
    }
}

/// What the two verifier traits have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            let algorithms = &provider().signature_verification_algorithms;
            crypto::verify_tls13_signature(message, certificate, signed, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            provider().signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier {
    verify_signatures!();

    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        rest: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.verify(own, rest).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Verifier {
    verify_signatures!();

    fn verify_client_cert(
        &self,
        own: &CertificateDer,
        rest: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.verify(own, rest).map(|()| ClientCertVerified::assertion())
    }

    /// An enrolling node and the command line have no certificate. A link demands one later.
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }
}
