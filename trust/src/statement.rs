//! What is signed or hashed about a node.
//!
//! Both ends build these bytes for themselves, so they take the canonical form, which unlike protobuf
//! has only one encoding. Revocations are stored as hashes, so their bytes can never change.

use fogcep_model::Canonical;
use fogcep_proto::{Application, Member, PROTOCOL};

use crate::key::{Key, Purpose, fingerprint};

const VERSION: u8 = 1;

/// What a node signs to show that it holds the key for which it asks a certificate.
pub(crate) fn application(application: &Application) -> Vec<u8> {
    (VERSION, &application.name, &application.public_key).canonical()
}

/// An application that is signed with the key for which it asks a certificate.
pub(crate) fn signed_application(name: &str, key: &Key) -> Application {
    let (name, public_key) = (name.into(), key.public().into());
    let bare = Application { name, public_key, protocol: PROTOCOL, ..Application::default() };
    Application { signature: key.sign(Purpose::Application, &application(&bare)), ..bare }
}

/// What a node signs when it attaches to a parent.
pub(crate) fn attachment(member: &Member, parent: &str) -> Vec<u8> {
    (VERSION, &member.name, parent, member.disk, member.boot, member.attachment).canonical()
}

/// A hash of a [`Revocation`] and of the name that it concerns.
pub(crate) type Fingerprint = [u8; 16];

/// A decision about the keys that a node's name has had.
#[derive(Clone, Copy)]
pub(crate) enum Revocation<'a> {
    /// This key is refused, in any certificate.
    Key(&'a [u8]),
    /// Every key is refused, since a restored coordinator may not know them all.
    AllKeys,
    /// This key enrolled after all were refused, and is spared.
    Except(&'a [u8]),
}

impl Revocation<'_> {
    pub(crate) fn of(self, name: &str) -> Fingerprint {
        fingerprint(&match self {
            Self::Key(key) => (VERSION, name, key).canonical(),
            Self::AllKeys => (VERSION, name, "").canonical(),
            Self::Except(key) => (VERSION, name, "", key).canonical(),
        })
    }
}

#[test]
fn revocations_hash_the_bytes_that_version_1_hashed() {
    assert_eq!(Revocation::Key(&[200, 7]).of("gw"), fingerprint(b"\x01\x02gw\x02\xc8\x07"));
    assert_eq!(Revocation::AllKeys.of("gw"), fingerprint(b"\x01\x02gw\x00"));
    assert_eq!(Revocation::Except(&[200]).of("gw"), fingerprint(b"\x01\x02gw\x00\x01\xc8"));
}
