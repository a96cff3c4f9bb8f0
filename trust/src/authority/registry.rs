//! What the authority has given out, and taken back.

use std::collections::BTreeMap;

use fogcep_model::Time;
use fogcep_proto::Application;
use ring::signature::{ED25519, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use super::issuer::LIFETIME;
use crate::application::statement;
use crate::bulletin::{Permit, Revocation};
use crate::key::{Digest, Purpose};
use crate::{Bulletin, Refusal, Role, token};

const MAX_VALID_TOKENS: usize = 10_000;
/// Older ones are forgotten, and then refused as unknown.
const KEPT_SPENT_TOKENS: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Registry {
    /// That of the last bulletin.
    pub(super) serial: u64,
    /// Oldest first.
    pub(super) tokens: Vec<Record>,
    /// Every name that was ever given, with its last holder.
    pub(super) nodes: BTreeMap<String, Enrolled>,
    /// Each with the end of its last certificate, after which bulletins need not name it.
    pub(super) revoked: BTreeMap<[u8; 16], Time>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Enrolled {
    pub(super) public_key: Vec<u8>,
    pub(super) hosts: Vec<String>,
    /// When the last of its certificates ends.
    pub(super) ends: Time,
}

/// What a token is to be good for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    /// Its role.
    pub role: Role,
    /// For a join token, the only node that may use it, in place of any of that name. For others,
    /// a label.
    pub name: Option<String>,
    /// When it ends.
    pub expires: Option<Time>,
    /// How many more nodes a join token enrols.
    pub uses: Option<u32>,
    /// The hosts that those nodes' certificates name.
    pub hosts: Vec<String>,
}

/// All that is kept of a token.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(super) digest: Digest,
    /// What it is still good for.
    pub terms: Terms,
    /// When it was made.
    pub created: Time,
    pub(super) is_revoked: bool,
}

impl Record {
    /// What names it in a list. No secret.
    pub fn id(&self) -> String {
        token::id(&self.digest)
    }

    /// Says why it is no longer valid.
    pub fn check(&self, now: Time) -> Result<(), Refusal> {
        match self.terms {
            _ if self.is_revoked => Err(Refusal::RevokedToken),
            Terms { uses: Some(0), .. } => Err(Refusal::UsedToken),
            Terms { expires: Some(end), .. } if end <= now => Err(Refusal::ExpiredToken(end)),
            _ => Ok(()),
        }
    }
}

impl Registry {
    pub(super) fn add(&mut self, record: Record) -> Result<(), Refusal> {
        let now = record.created;
        let spent = self.tokens.iter().filter(|token| token.check(now).is_err()).count();
        if self.tokens.len() - spent >= MAX_VALID_TOKENS {
            return Err(Refusal::TooManyTokens(MAX_VALID_TOKENS));
        }
        let oldest = self.tokens.extract_if(.., |token| token.check(now).is_err());
        oldest.take(spent.saturating_sub(KEPT_SPENT_TOKENS)).for_each(drop);
        self.tokens.push(record);
        Ok(())
    }

    /// Spends one use of the application's join token, and enters its node.
    pub(super) fn enrol(&mut self, application: &Application, now: Time) -> Result<(), Refusal> {
        let Application { name, public_key, token_key, token_signature, .. } = application;
        let signed = Purpose::Application.of(&statement(application));
        let is_proven =
            UnparsedPublicKey::new(&ED25519, token_key).verify(&signed, token_signature);
        let retired_until = self.revoked.get(&Revocation::AllKeys.of(name)).copied();
        let is_taken = self.nodes.contains_key(name) || retired_until.is_some();
        let mut joins = self.tokens.iter_mut().filter(|token| token.terms.role == Role::Join);
        let token = joins.find(|token| is_proven.is_ok() && token.digest == token_key[..]);
        let token = token.ok_or(Refusal::UnknownToken)?;
        token.check(now)?;
        match &token.terms.name {
            Some(own) if own != name => return Err(Refusal::TokenForAnother(own.clone())),
            None if is_taken => return Err(Refusal::NameTaken(name.clone())),
            _ => {}
        }
        token.terms.uses = token.terms.uses.map(|uses| uses - 1);
        tracing::info!(node = name, token = token.id(), "enrolling a node");
        let hosts = token.terms.hosts.clone();
        self.revoke_last_key(name);
        self.revoked
            .extend(retired_until.map(|end| (Revocation::Except(public_key).of(name), end)));
        self.nodes
            .insert(name.clone(), Enrolled { public_key: public_key.clone(), hosts, ends: now });
        Ok(())
    }

    /// Refuses every key that the name has had so far.
    pub(super) fn retire(&mut self, name: &str, now: Time) {
        self.revoke_last_key(name);
        self.revoked.insert(Revocation::AllKeys.of(name), now + LIFETIME);
    }

    fn revoke_last_key(&mut self, name: &str) {
        let last = |node: &Enrolled| (Revocation::Key(&node.public_key).of(name), node.ends);
        self.revoked.extend(self.nodes.get(name).map(last));
    }

    /// The next one, not yet sealed.
    pub(super) fn bulletin(&mut self, now: Time) -> Bulletin {
        // By the clock, so that nodes also follow a coordinator that was restored from a backup.
        self.serial = (self.serial + 1).max(now.micros().max(0) as u64);
        let permit = |Record { digest, terms: Terms { role, name, expires, .. }, .. }: &Record| {
            (*digest, Permit { role: *role, name: name.clone(), expires: *expires })
        };
        let valid = self.tokens.iter().filter(|token| token.check(now).is_ok());
        let unexpired = self.revoked.iter().filter(|&(_, &ends)| now <= ends);
        Bulletin {
            serial: self.serial,
            time: now,
            tokens: valid.filter(|token| token.terms.role != Role::Join).map(permit).collect(),
            revoked: unexpired.map(|(revocation, _)| *revocation).collect(),
            sealed: Vec::new(),
        }
    }
}
