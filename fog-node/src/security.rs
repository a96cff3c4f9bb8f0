//! The flags for TLS, and how a node gets its credentials.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use fogcep_connectors::net::Proxy;
use fogcep_trust::Identity;
use fogcep_trust::tls::{self, OwnCertificate};

use super::certify::{Credentials, Registrar};
use super::enrol::{Enrolment, TokenOptions};

// Not a doc comment, which clap would take for the program's description.
#[derive(clap::Args)]
pub(super) struct Security {
    /// Your own certificate chain, in PEM, to show to browsers and other HTTPS clients
    #[arg(long, env = "FOGCEP_CERT", value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "FOGCEP_KEY", value_name = "FILE")]
    key: Option<PathBuf>,
    /// Run without TLS and tokens, and on loopback unless --listen names a host
    #[arg(long, env = "FOGCEP_INSECURE", value_parser = BoolishValueParser::new())]
    pub(super) insecure: bool,
}

/// Where a node's certificate comes from.
pub enum CertificateSource {
    /// The node is the coordinator, and holds the fleet's authority.
    Root(Arc<dyn Registrar>),
    /// The node enrols through a parent.
    Member {
        /// The join token for the node's first start.
        token: TokenOptions,
        /// The value of `--proxy`.
        proxy: Option<String>,
    },
}

impl Security {
    pub(super) fn scheme(&self) -> &'static str {
        if self.insecure { "http" } else { "https" }
    }

    /// Checks the flags against each other and against `urls`, which are the node's own and its
    /// parents'.
    pub(super) fn check<'a>(&self, mut urls: impl Iterator<Item = &'a str>) -> Result<(), String> {
        let (scheme, files) = (self.scheme(), [&self.cert, &self.key].map(Option::is_some));
        match urls.find(|url| !url.starts_with(&format!("{scheme}:"))) {
            Some(url) if self.insecure => Err(format!("{url}: with --insecure, write http://")),
            Some(url) => Err(format!("{url} has no TLS: write https://, or pass --insecure")),
            None if files[0] != files[1] => Err("--cert and --key go together".into()),
            None if files[0] && self.insecure => Err("--insecure has no use for --cert".into()),
            None => Ok(()),
        }
    }

    pub(super) fn server(&self, identity: Arc<Identity>) -> anyhow::Result<tls::Server> {
        let files = self.cert.as_deref().zip(self.key.as_deref());
        let own = files.map(|(chain, key): (&Path, _)| OwnCertificate::open(chain, key));
        Ok(tls::Server::new(identity, own.transpose()?))
    }
}

impl CertificateSource {
    /// The proxy for links. An insecure node ignores `HTTPS_PROXY`, which is not meant for plain
    /// HTTP.
    pub(super) fn proxy(&self, security: &Security) -> Result<Option<Proxy>, String> {
        match self {
            Self::Member { proxy, .. } if proxy.is_some() || !security.insecure => {
                Proxy::choose(proxy.as_deref())
            }
            _ => Ok(None),
        }
    }

    /// Loads the node's credentials from its disk, or else enrols. Gives `None` if the node was
    /// stopped while it waited for a parent.
    pub(super) fn credentials(
        self,
        enrolment: &Enrolment,
        stops_within: impl Fn(Duration) -> bool,
    ) -> anyhow::Result<Option<Arc<Credentials>>> {
        let token = match self {
            Self::Root(root) => return Ok(Some(Credentials::new(root.open()?, Some(root)))),
            Self::Member { token, .. } => token,
        };
        let identity = match Identity::open(enrolment.data, enrolment.name)? {
            Some(identity) => Some(identity),
            None => enrolment.run(&token, stops_within)?,
        };
        Ok(identity.map(|identity| Credentials::new(Arc::new(identity), None)))
    }
}
