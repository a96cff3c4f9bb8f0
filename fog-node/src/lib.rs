//! A fog node: a core without IO, and a thin tokio shell.

pub mod core;
pub mod shell;
