//! Enrolment: at its first start a node trades a join token for a certificate.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use fogcep_model::Name;
use fogcep_proto::Grant;
use fogcep_trust::{Applicant, Identity, Refusal, Role, Token, tls};
use tokio::runtime::Handle;
use tonic::{Code, Status};

use super::certify::apply;
use super::dial::{Dialler, reason};
use super::wire::Wire;

/// The first and the longest pause between rounds of trying every parent.
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(8));

// Not a doc comment, which clap would take for the program's description.
#[allow(missing_docs)]
#[derive(clap::Args, Default)]
pub struct TokenOptions {
    /// A token from `fogcep token`; a node needs one only on its first start
    #[arg(long, global = true, env = "FOGCEP_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the token, which keeps it out of the list of processes
    #[arg(long, global = true, env = "FOGCEP_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl TokenOptions {
    /// The token that was given. No error quotes it.
    pub fn read(&self) -> anyhow::Result<Option<Token>> {
        let is_inherited = |variable, value| std::env::var_os(variable).as_deref() == value;
        let text = self.token.as_deref().filter(|text| !text.is_empty());
        // Either flag overrules the other's variable.
        let prefers_file = text.is_none()
            || is_inherited("FOGCEP_TOKEN", text.map(AsRef::as_ref))
                && !is_inherited("FOGCEP_TOKEN_FILE", self.token_file.as_ref().map(AsRef::as_ref));
        match self.token_file.as_ref().filter(|_| prefers_file) {
            Some(path) => Self::read_file(path).map(Some),
            None => text.map(str::parse).transpose().context("--token"),
        }
    }

    /// Reads the token from a file.
    pub fn read_file(path: &Path) -> anyhow::Result<Token> {
        let is_token = path.to_str().is_some_and(|path| path.parse::<Token>().is_ok());
        ensure!(!is_token, "--token-file was given a token in place of a path; use --token");
        let read = || anyhow::Ok(fogcep_text::read_file(path)?.parse()?);
        read().with_context(|| format!("the token file {}", path.display()))
    }
}

/// A node that needs its certificate.
pub(super) struct Enrolment<'a> {
    pub(super) data: &'a Path,
    pub(super) name: &'a str,
    pub(super) uplinks: &'a [Name],
    pub(super) dialler: &'a Dialler,
}

impl Enrolment<'_> {
    /// Tries the node's parents until the coordinator answers. `stops_within` waits between rounds,
    /// and returns true if the node was told to stop, which gives `None`.
    pub(super) fn run(
        &self,
        token: &TokenOptions,
        stops_within: impl Fn(Duration) -> bool,
    ) -> anyhow::Result<Option<Identity>> {
        let token = token.read()?.context(
            "this node has not enrolled yet: give it --token, which `fogcep token` makes",
        )?;
        let (role, pin) = (token.role(), token.pin());
        ensure!(
            role == Role::Join,
            "the token's role is {role}; `fogcep token` makes a join token"
        );
        let applicant = Applicant::new(self.data, self.name, token)?;
        let ask = async |address: &str| -> anyhow::Result<Grant> {
            let (channel, _) =
                self.dialler.secure(address, tls::for_link(pin, None), &Wire::default()).await?;
            Ok(apply(channel, applicant.application()).await?)
        };
        let (mut pause, mut told) = (PAUSES.0, vec![String::new(); self.uplinks.len()]);
        loop {
            let mut refusals = Vec::new();
            for (address, told) in self.uplinks.iter().zip(&mut told) {
                let error = match Handle::current().block_on(ask(address)) {
                    Ok(grant) => {
                        let identity = applicant.accept(grant)?;
                        tracing::info!(%address, "enrolled");
                        return Ok(Some(identity));
                    }
                    Err(error) => error,
                };
                let code = error.downcast_ref().map(Status::code);
                if error.is::<Refusal>() || code == Some(Code::PermissionDenied) {
                    refusals.push(format!("at {address}: {}", reason(&error)));
                }
                if refusals.len() == self.uplinks.len() {
                    bail!("cannot enrol {}", refusals.join("; "));
                } else if std::mem::replace(told, reason(&error)) != *told {
                    tracing::warn!(%address, reason = *told, "cannot enrol yet");
                }
            }
            // The jitter keeps a fleet that was switched on at once from dialling in step.
            if stops_within(pause.mul_f64(0.5 + fastrand::f64() / 2.0)) {
                return Ok(None);
            }
            pause = PAUSES.1.min(2 * pause);
        }
    }
}
