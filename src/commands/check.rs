//! `fogcep check`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::failure::note;
use crate::rules;
use crate::words::counted;

/// Check rules, and mark each mistake
#[derive(clap::Args)]
pub(crate) struct Check {
    /// Files, or folders of .cep files, that together are one program
    #[arg(required = true)]
    rules: Vec<PathBuf>,
}

impl Check {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let program = rules::load(&self.rules)?;
        note(format_args!(
            "ok: {}, {}, {}",
            counted(program.streams.len() as u64, "stream"),
            counted(program.tables.len() as u64, "table"),
            counted(program.rules.len() as u64, "rule"),
        ));
        Ok(ExitCode::SUCCESS)
    }
}
