//! A node's key, and what it signs outside TLS.

use std::sync::{Arc, LazyLock};

use fogcep_model::Malformed;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, KeyPair, UnparsedPublicKey};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::SigningKey;

use crate::files::Files;
use crate::{Error, Refusal};

const ALGORITHM: &signature::EcdsaSigningAlgorithm = &signature::ECDSA_P256_SHA256_ASN1_SIGNING;
pub(crate) const HAS_RANDOMNESS: &str = "the system gives random numbers";

pub(crate) fn provider() -> &'static Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is small")]
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(crypto::ring::default_provider()));
    &PROVIDER
}

pub(crate) type Digest = [u8; 32];

pub(crate) fn sha256(bytes: &[u8]) -> Digest {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().try_into().expect("it has 32 bytes")
}

/// A hash that a message holds as bytes.
pub(crate) fn array<const N: usize>(bytes: Vec<u8>) -> Result<[u8; N], Malformed> {
    bytes.try_into().map_err(|_| Malformed)
}

/// The first half of a SHA-256, which is enough that nobody finds other bytes for it.
pub(crate) fn fingerprint(bytes: &[u8]) -> [u8; 16] {
    *sha256(bytes).first_chunk().expect("it is longer")
}

/// What a signature is for, so that none can stand in for another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Application = 1,
    Attachment = 2,
    Bulletin = 3,
}

impl Purpose {
    /// The bytes that are signed. They are shorter than any that TLS signs with the same key.
    pub(crate) fn of(self, message: &[u8]) -> Vec<u8> {
        [b"fogcep".as_slice(), &[self as u8], &sha256(message)].concat()
    }
}

/// A private key on P-256, the curve that every browser accepts.
pub(crate) struct Key {
    pair: EcdsaKeyPair,
    pub(crate) for_tls: Arc<dyn SigningKey>,
}

impl Key {
    /// Makes that file a new key, unless it exists.
    pub(crate) fn provide(files: &Files, name: &str) -> Result<(), Error> {
        if files.has(name)? {
            return Ok(());
        }
        let key = EcdsaKeyPair::generate_pkcs8(ALGORITHM, &SystemRandom::new());
        files.write_pem(name, "PRIVATE KEY", key.expect(HAS_RANDOMNESS).as_ref())
    }

    pub(crate) fn read(files: &Files, name: &str) -> Result<Self, Error> {
        let parse = |text: &[u8]| {
            let der = PrivatePkcs8KeyDer::from_pem_slice(text).ok()?;
            let random = SystemRandom::new();
            let pair = EcdsaKeyPair::from_pkcs8(ALGORITHM, der.secret_pkcs8_der(), &random).ok()?;
            let for_tls = crypto::ring::sign::any_ecdsa_type(&der.into()).ok()?;
            Some(Self { pair, for_tls })
        };
        files.read(name, |text| parse(&text).ok_or("it is no P-256 key in PKCS #8"))
    }

    pub(crate) fn public(&self) -> &[u8] {
        self.pair.public_key().as_ref()
    }

    pub(crate) fn sign(&self, purpose: Purpose, message: &[u8]) -> Vec<u8> {
        let signature = self.pair.sign(&SystemRandom::new(), &purpose.of(message));
        signature.expect(HAS_RANDOMNESS).as_ref().into()
    }
}

pub(crate) fn verify(
    public_key: &[u8],
    purpose: Purpose,
    message: &[u8],
    signature: &[u8],
) -> Result<(), Refusal> {
    let key = UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_ASN1, public_key);
    key.verify(&purpose.of(message), signature).map_err(|_| Refusal::BadSignature)
}
