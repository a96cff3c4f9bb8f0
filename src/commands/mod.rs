//! One module for each command.

mod check;
mod explain;
mod run;
mod simulate;
mod test;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Check(check::Check),
    Run(run::Run),
    Test(test::Test),
    Explain(explain::Explain),
    Simulate(simulate::Simulate),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Test(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Simulate(command) => command.run(),
        }
    }
}
