//! A node that has a key, and no certificate yet.

use std::path::Path;

use fogcep_proto::{Application, Grant};

use crate::certificate::Anchor;
use crate::files::{self, Files};
use crate::key::{Key, Purpose};
use crate::{Error, Identity, Refusal, Token, statement};

/// A node that is enrolling. It stores its key before it applies, so it can apply again if the
/// answer is lost.
pub struct Applicant {
    files: Files,
    key: Key,
    name: String,
    token: Token,
}

impl Applicant {
    /// Begins to enrol the node of that data folder.
    pub fn new(data: &Path, name: &str, token: Token) -> Result<Self, Error> {
        let files = Files::open(data)?;
        Key::provide(&files, files::NODE_KEY)?;
        Ok(Self { key: Key::read(&files, files::NODE_KEY)?, files, name: name.into(), token })
    }

    /// The application to send to a parent, signed with the node's key and with the join token.
    pub fn application(&self) -> Application {
        let application = statement::signed_application(&self.name, &self.key);
        let signature = self
            .token
            .signer()
            .sign(&Purpose::Application.of(&statement::application(&application)));
        Application {
            token_key: self.token.digest().into(),
            token_signature: signature.as_ref().into(),
            ..application
        }
    }

    /// Checks the answer, and stores it.
    pub fn accept(self, grant: Grant) -> Result<Identity, Error> {
        let anchor = Anchor::pinned(&grant.authority, self.token.pin)?;
        let certificate = anchor.verify(&grant.certificate)?;
        certificate.expect_name(&self.name)?;
        Identity::create(
            self.files,
            self.key,
            anchor,
            certificate,
            grant.bulletin.ok_or(Refusal::OldCoordinator)?,
        )
    }
}
