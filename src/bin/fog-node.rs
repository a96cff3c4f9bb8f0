//! The agent for gateways and relays.

fn main() -> std::process::ExitCode {
    fogcep_node::main(std::env::args_os().collect())
}
