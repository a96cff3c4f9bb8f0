//! Nodes' certificates, and the authority's certificate that verifies them.

use fogcep_model::{Duration, Time};
use fogcep_proto::credentials::Seal;
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

use crate::Refusal;
use crate::key::{self, Purpose, fingerprint};

/// A node's name follows this in a URI of its certificate. No host name can be mistaken for one.
pub(crate) const NODE_URI: &str = "urn:fogcep:node:";
/// A certificate is renewed this long before it ends, so a node can be away for that long unnoticed.
const RENEWAL_MARGIN: Duration = Duration::from_seconds(60 * 86_400);

/// Names an authority by its public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin(pub(crate) [u8; 16]);

/// The authority's certificate.
pub(crate) struct Anchor {
    pub(crate) der: CertificateDer<'static>,
    pub(crate) pin: Pin,
    roots: RootCertStore,
}

/// A node's certificate that the authority has issued. A bulletin says whether it is still valid.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub(crate) der: CertificateDer<'static>,
    /// The node's name.
    pub name: String,
    pub(crate) public_key: Vec<u8>,
    pub(crate) begins: Time,
    pub(crate) ends: Time,
}

impl Anchor {
    pub(crate) fn new(der: &[u8]) -> Option<Self> {
        let pin = Pin(fingerprint(parse_x509_certificate(der).ok()?.1.public_key().raw));
        let (der, mut roots) = (CertificateDer::from(der.to_vec()), RootCertStore::empty());
        roots.add(der.clone()).ok()?;
        Some(Self { der, pin, roots })
    }

    pub(crate) fn pinned(der: &[u8], pin: Pin) -> Result<Self, Refusal> {
        Self::new(der).filter(|anchor| anchor.pin == pin).ok_or(Refusal::ForeignAuthority)
    }

    /// Checks the signature and not the dates, since this machine's clock may be wrong.
    pub(crate) fn verify(&self, der: &[u8]) -> Result<Certificate, Refusal> {
        let is_issued = |Certificate { der, begins, .. }: &Certificate| {
            let begins = std::time::Duration::from_micros(begins.micros().max(0) as u64);
            let algorithms = key::provider().signature_verification_algorithms.all;
            let verified = ParsedCertificate::try_from(der).and_then(|parsed| {
                let time = UnixTime::since_unix_epoch(begins);
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    &[],
                    time,
                    algorithms,
                )
            });
            verified.is_ok()
        };
        Certificate::parse(der).filter(is_issued).ok_or(Refusal::ForeignAuthority)
    }

    /// Checks a message's seal, and gives the signer's certificate.
    pub(crate) fn unseal(
        &self,
        purpose: Purpose,
        message: &[u8],
        seal: &Seal,
    ) -> Result<Certificate, Refusal> {
        let signer = self.verify(&seal.certificate)?;
        key::verify(&signer.public_key, purpose, message, &seal.signature).map(|()| signer)
    }
}

impl Certificate {
    fn parse(der: &[u8]) -> Option<Self> {
        let (_, parsed) = parse_x509_certificate(der).ok()?;
        let names = &parsed.subject_alternative_name().ok()??.value.general_names;
        let name = names.iter().find_map(|name| match name {
            GeneralName::URI(uri) => uri.strip_prefix(NODE_URI),
            _ => None,
        })?;
        Some(Self {
            der: der.to_vec().into(),
            name: name.into(),
            public_key: parsed.public_key().subject_public_key.data.to_vec(),
            begins: Time::from_seconds(parsed.validity().not_before.timestamp()),
            ends: Time::from_seconds(parsed.validity().not_after.timestamp()),
        })
    }

    /// Whether it should be renewed. That includes a certificate that has not begun yet, which was
    /// issued while the coordinator's clock was wrong.
    pub(crate) fn is_due(&self, time: Time) -> bool {
        !(self.begins..self.ends - RENEWAL_MARGIN).contains(&time)
    }

    pub(crate) fn expect_name(&self, claimed: &str) -> Result<(), Refusal> {
        if self.name == claimed {
            return Ok(());
        }
        let claims = claimed.escape_default().take(80).collect();
        Err(Refusal::Impostor { is: self.name.clone(), claims })
    }
}
