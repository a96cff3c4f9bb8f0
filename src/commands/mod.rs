//! One module for each command.

mod apply;
mod backup;
mod check;
mod completions;
mod demo;
mod explain;
mod infer;
mod nodes;
mod process;
mod rejects;
mod replay;
mod results;
mod rules;
mod run;
mod simulate;
mod sinks;
mod tail;
mod test;
mod token;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Demo(demo::Demo),
    Infer(infer::Infer),
    Check(check::Check),
    Run(run::Run),
    Test(test::Test),
    Explain(explain::Explain),
    Simulate(simulate::Simulate),
    /// Run the root of a fleet, which holds the rules and the results
    Coordinator(process::Process),
    /// Run a gateway or a relay, as fog-node does
    Node(process::Process),
    Token(token::Token),
    Apply(apply::Apply),
    Replay(replay::Replay),
    Rules(rules::Rules),
    Nodes(nodes::Nodes),
    Sinks(sinks::Sinks),
    Results(results::Results),
    Tail(tail::Tail),
    Rejects(rejects::Rejects),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Completions(completions::Completions),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Demo(command) => command.run(),
            Self::Infer(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Test(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Simulate(command) => command.run(),
            Self::Coordinator(process) => {
                Ok(fogcep_coordinator::shell::main(process.arguments("fogcep coordinator")))
            }
            Self::Node(process) => Ok(fogcep_node::main(process.arguments("fogcep node"))),
            Self::Token(command) => command.run(),
            Self::Apply(command) => command.run(),
            Self::Replay(command) => command.run(),
            Self::Rules(command) => command.run(),
            Self::Nodes(command) => command.run(),
            Self::Sinks(command) => command.run(),
            Self::Results(command) => command.run(),
            Self::Tail(command) => command.run(),
            Self::Rejects(command) => command.run(),
            Self::Backup(command) => command.run(),
            Self::Restore(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}
