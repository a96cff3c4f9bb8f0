//! What every node must know to judge tokens and certificates by itself.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Time;
use fogcep_plan::{CLOUD, versioned};
use serde::{Deserialize, Serialize};

use crate::certificate::Anchor;
use crate::key::{Digest, Purpose, fingerprint};
use crate::{Certificate, Refusal, Role, token};

/// Sealed by the coordinator, so a relay can withhold it but not change it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bulletin {
    /// The greater is the newer.
    pub serial: u64,
    /// When it was made. Certificates expire by this, and so not while the cloud is away.
    pub(crate) time: Time,
    pub(crate) tokens: BTreeMap<Digest, Permit>,
    /// The fingerprints of [`Revocation`]s.
    pub(crate) revoked: BTreeSet<[u8; 16]>,
    /// The bulletin as it is stored and passed on.
    #[serde(skip)]
    pub sealed: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Permit {
    pub(crate) role: Role,
    pub(crate) name: Option<String>,
    pub(crate) expires: Option<Time>,
}

/// Whoever showed a valid API token.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    /// The token's, which is no secret.
    pub id: String,
    /// What the token was called when it was made.
    pub name: Option<String>,
    /// What it is good for.
    pub role: Role,
}

/// What is said of the keys that a name has had.
#[derive(Clone, Copy)]
pub(crate) enum Revocation<'a> {
    /// This one is refused, in any certificate.
    Key(&'a [u8]),
    /// All are refused, since a restored coordinator may not know them all.
    AllKeys,
    /// This one enrolled after that, and is spared.
    Except(&'a [u8]),
}

impl Revocation<'_> {
    pub(crate) fn of(self, name: &str) -> [u8; 16] {
        fingerprint(&match self {
            Self::Key(key) => versioned::encode(&(name, key)),
            Self::AllKeys => versioned::encode(&(name, "")),
            Self::Except(key) => versioned::encode(&(name, "", key)),
        })
    }

    /// Whether the revocations that `has` knows refuse that key.
    pub(crate) fn refuses(name: &str, key: &[u8], has: impl Fn(&[u8; 16]) -> bool) -> bool {
        let holds = |revocation: Revocation| has(&revocation.of(name));
        holds(Revocation::Key(key)) || holds(Revocation::AllKeys) && !holds(Revocation::Except(key))
    }
}

impl Bulletin {
    pub(crate) fn unseal(sealed: Vec<u8>, anchor: &Anchor) -> Result<Self, Refusal> {
        let unreadable = |error: versioned::DecodeError| Refusal::BadBulletin(error.to_string());
        let (body, seal): (Vec<u8>, Vec<u8>) = versioned::decode(&sealed).map_err(unreadable)?;
        anchor.unseal(Purpose::Bulletin, &body, &seal)?.expect_name(CLOUD)?;
        Ok(Self { sealed, ..versioned::decode(&body).map_err(unreadable)? })
    }

    /// Refuses a node that was retired or replaced, or whose certificate has run out.
    pub fn judge(&self, node: &Certificate) -> Result<(), Refusal> {
        if Revocation::refuses(&node.name, &node.public_key, |it| self.revoked.contains(it)) {
            Err(Refusal::Revoked(node.name.clone()))
        } else if node.ends < self.time {
            Err(Refusal::Expired(node.name.clone()))
        } else {
            Ok(())
        }
    }

    /// A clock that is behind prolongs a token only until the next bulletin.
    pub(crate) fn holder(&self, digest: &Digest, now: Time) -> Result<Holder, Refusal> {
        let Permit { role, name, expires } =
            self.tokens.get(digest).ok_or(Refusal::UnknownToken)?;
        match *expires {
            Some(end) if end <= now.max(self.time) => Err(Refusal::ExpiredToken(end)),
            _ => Ok(Holder { id: token::id(digest), name: name.clone(), role: *role }),
        }
    }
}
