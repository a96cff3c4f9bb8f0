//! `fogcep completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

/// Print a shell's completions
#[derive(clap::Args)]
pub(crate) struct Completions {
    /// Whose script to print
    shell: Shell,
    /// Those of fog-node, not of fogcep
    #[arg(long)]
    fog_node: bool,
}

impl Completions {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let node = fogcep_node::command();
        let mut command = if self.fog_node {
            node
        } else {
            // These two parse their own flags.
            crate::Cli::command()
                .mut_subcommand("node", |_| node.name("node"))
                .mut_subcommand("coordinator", |_| {
                    fogcep_coordinator::shell::command().name("coordinator")
                })
        };
        // clap_complete panics if it cannot write.
        let (name, mut script) = (command.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
