//! One module for each command.

mod check;
mod run;
mod test;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Check(check::Check),
    Run(run::Run),
    Test(test::Test),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Test(command) => command.run(),
        }
    }
}
