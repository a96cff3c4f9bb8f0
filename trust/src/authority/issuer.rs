//! Makes certificates.

use std::path::{Path, PathBuf};

use fogcep_model::{Duration, Time};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair};
use rcgen::{ExtendedKeyUsagePurpose, KeyUsagePurpose, PublicKeyData, SanType};
use rustls::pki_types::ServerName;

use super::{DAY, random};
use crate::certificate::{Anchor, NODE_URI};
use crate::error::in_file;
use crate::files::{self, Files};
use crate::identity::read_anchor;
use crate::key::{Key, fingerprint};
use crate::{Certificate, Error, Refusal, tls, token};

const KEY: &str = "authority.key";
pub(super) const LIFETIME: Duration = Duration::from_seconds(90 * 86_400);

pub(super) struct Issuer {
    pub(super) anchor: Anchor,
    signer: rcgen::Issuer<'static, KeyPair>,
    key_path: PathBuf,
}

impl Issuer {
    /// The authority in those two PEM files, or else the folder's own, which is made if need be.
    pub(super) fn open(files: &Files, given: Option<[&Path; 2]>) -> Result<Self, Error> {
        let (own, own_key) = (files.path(files::AUTHORITY), files.path(KEY));
        let is_first = !files.has(files::AUTHORITY)?;
        if is_first && given.is_none() {
            Key::provide(files, KEY)?;
            let certificate = self_signed(&read_key(&own_key)?).map_err(in_file(&own_key))?;
            files.write_pem(files::AUTHORITY, "CERTIFICATE", certificate.der())?;
        }
        let [path, key_path] = given.unwrap_or([&own, &own_key]);
        let (anchor, key) = (read_anchor(path)?, read_key(key_path)?);
        let parsed = x509_parser::parse_x509_certificate(&anchor.der);
        if !parsed.is_ok_and(|(_, certificate)| certificate.is_ca()) {
            return Err(in_file(path)("it is not an authority's certificate: it lacks CA:TRUE"));
        } else if fingerprint(&key.subject_public_key_info()) != anchor.pin.0 {
            return Err(in_file(key_path)(format!("it is not the key of {}", path.display())));
        } else if !is_first && read_anchor(&own)?.pin != anchor.pin {
            return Err(in_file(path)("the fleet began under another authority, and keeps it"));
        }
        let signer = rcgen::Issuer::from_ca_cert_der(&anchor.der, key).map_err(in_file(path))?;
        Ok(Self { anchor, signer, key_path: key_path.into() })
    }

    /// A certificate for that node. It also names loopback and `hosts`, for ordinary HTTPS clients.
    pub(super) fn issue(
        &self,
        name: &str,
        public_key: &[u8],
        hosts: &[String],
        now: Time,
    ) -> Result<Certificate, Error> {
        let issue = || {
            let loopback = ["localhost", "127.0.0.1", "::1"].map(String::from);
            let mut params = CertificateParams::new([&loopback, hosts].concat())?;
            params.subject_alt_names.push(SanType::URI(format!("{NODE_URI}{name}").try_into()?));
            params.distinguished_name = called(name);
            params.serial_number = Some(random::<16>().to_vec().into());
            let [begins, ends] = [now - DAY, now + LIFETIME].map(|time| {
                let seconds = time.micros().max(0) as u64 / 1_000_000;
                rcgen::date_time_ymd(1970, 1, 1) + std::time::Duration::from_secs(seconds)
            });
            (params.not_before, params.not_after) = (begins, ends);
            params.is_ca = IsCa::ExplicitNoCa;
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages =
                vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
            params.use_authority_key_identifier_extension = true;
            params.signed_by(&NodeKey(public_key), &self.signer)
        };
        let certificate = issue().map_err(in_file(&self.key_path))?;
        let unfit =
            |_| "what it signs does not verify; an authority with name constraints is unfit";
        self.anchor.verify(certificate.der()).map_err(unfit).map_err(in_file(&self.key_path))
    }
}

/// Refuses what a certificate cannot name.
pub fn check_host(host: &str) -> Result<(), Refusal> {
    let bad = |_| Refusal::BadHost(host.escape_default().take(80).collect());
    ServerName::try_from(host).map(drop).map_err(bad)
}

fn read_key(path: &Path) -> Result<KeyPair, Error> {
    let unfit = |_| "it is no ECDSA, Ed25519 or RSA key in PKCS #8; `openssl pkey` converts it";
    KeyPair::try_from(&tls::read_private_key(path)?).map_err(unfit).map_err(in_file(path))
}

/// The authority's certificate. It keeps rcgen's dates, 1975 to 4096, because nothing could renew
/// it on every node at once.
fn self_signed(key: &KeyPair) -> Result<rcgen::Certificate, rcgen::Error> {
    let mut params = CertificateParams::default();
    params.distinguished_name = called(&format!("fogcep authority {}", token::id(&random())));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params.self_signed(key)
}

fn called(name: &str) -> DistinguishedName {
    let mut distinguished = DistinguishedName::new();
    distinguished.push(DnType::CommonName, name);
    distinguished
}

struct NodeKey<'a>(&'a [u8]);

impl PublicKeyData for NodeKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}
