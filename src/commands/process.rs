//! `fogcep node` and `fogcep coordinator`.

use std::ffi::OsString;

/// The arguments of a program that parses them itself, along with its settings file.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Process {
    /// See --help
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

impl Process {
    pub(crate) fn arguments(self, program: &str) -> Vec<OsString> {
        std::iter::once(program.into()).chain(self.flags).collect()
    }
}
