//! Tokens, and HTTPS as an ordinary client speaks it.

use std::fs;
use std::sync::Arc;

use fogcep_connectors::net::Client;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::{Fleet, PATIENCE};

/// A client that checks host names and dates, and trusts only the authority in that PEM text.
pub(crate) fn client_trusting(authority: &[u8]) -> Client {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::from_pem_slice(authority));
    #[allow(deprecated, reason = "it is the provider that the nodes have")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_root_certificates(roots).with_no_client_auth();
    Client::new(Some(Arc::new(tls)), None, PATIENCE)
}

impl Fleet {
    pub(crate) fn client(&self) -> Client {
        client_trusting(&fs::read(self.path("cloud/trust/authority.pem")).unwrap_or_default())
    }

    pub(crate) fn admin_token(&self) -> String {
        fs::read_to_string(self.path("cloud/admin.token")).unwrap().trim().into()
    }

    /// What `fogcep token` prints with those flags.
    #[track_caller]
    pub(crate) fn token(&self, flags: &[&str]) -> String {
        self.run(&[&["token"], flags].concat()).trim().into()
    }
}
