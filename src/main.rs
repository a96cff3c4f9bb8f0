//! The `fogcep` command.

fn main() {}
