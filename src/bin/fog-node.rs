//! The agent for gateways and relays.

fn main() -> std::process::ExitCode {
    fogcep_node::shell::main(std::env::args_os())
}
