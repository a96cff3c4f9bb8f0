//! What can go wrong. No message holds a secret.

use std::path::{Path, PathBuf};

use fogcep_model::Time;

/// A failure of this node's own files, or a refusal.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file cannot be read, written or understood.
    #[error("{}: {cause}", .path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A peer's token, certificate or claim was refused.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// Turns a cause into the [`Error`] of that file.
pub(crate) fn in_file<E: ToString>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::File { path: path.into(), cause: cause.to_string() }
}

/// Why a token, a certificate or a claim is not accepted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "each is its message")]
pub enum Refusal {
    #[error("that is no token of fogcep's, or only part of one")]
    NoToken,
    #[error("the token comes from a later release: upgrade fogcep")]
    TokenTooNew,
    #[error("the token is of another fleet")]
    ForeignToken,
    #[error("the token is unknown or was revoked")]
    UnknownToken,
    #[error("the token expired at {0}")]
    ExpiredToken(Time),
    #[error("the token was revoked")]
    RevokedToken,
    #[error("the token is used up; `fogcep token --uses N` makes one for several nodes")]
    UsedToken,
    #[error("the token was made for a node called `{0}`")]
    TokenForAnother(String),
    #[error("a join token only enrols nodes; `fogcep token --role ROLE` makes one for the API")]
    JoinToken,
    #[error("the fleet has {0} valid tokens, which is the most; revoke some")]
    TooManyTokens(usize),
    #[error("`{0}` is no host name or IP address")]
    BadHost(String),
    #[error("the name `{0}` is taken; `fogcep token --name {0}` makes a token that gives it anew")]
    NameTaken(String),
    #[error("its certificate is not from this fleet's authority")]
    ForeignAuthority,
    #[error(
        "`{0}` was retired or replaced; to enrol it again, remove `trust` from its data folder and \
         start it with a token from `fogcep token --name {0}`"
    )]
    Revoked(String),
    #[error("the certificate of `{0}` has expired")]
    Expired(String),
    #[error("`{is}` may not speak as `{claims}`")]
    Impostor { is: String, claims: String },
    #[error("it has no proof that `{0}` attached where it says")]
    Unproven(String),
    #[error("a signature does not hold")]
    BadSignature,
    #[error("the bulletin is malformed")]
    BadBulletin,
    #[error("the coordinator runs an earlier release: upgrade it first")]
    OldCoordinator,
}
