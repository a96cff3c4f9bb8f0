//! Errors, and the exit codes that they lead to.

use std::fmt;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use fogcep_language::Errors;
use fogcep_language::files::Unreadable;
use miette::{MietteHandlerOpts, ReportHandler};

/// A mistake in the arguments or in a file that they name, found before any work: exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadUsage(String);

/// A coordinator's refusal of rules, with each mistake marked in its text: exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.lines().map(crate::words::printable).collect::<Vec<_>>().join("\n"))]
pub(crate) struct Marked(pub(crate) String);

/// An error that exits with code 2.
pub(crate) fn bad_usage(message: impl fmt::Display) -> anyhow::Error {
    BadUsage(message.to_string()).into()
}

/// Prints an error, and gives its exit code.
pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    // Whoever reads our output, such as `head`, has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    note(describe(error).trim_end());
    let is_usage = error.is::<BadUsage>()
        || error.is::<Errors>()
        || error.is::<Unreadable>()
        || error.is::<Marked>()
        || matches!(error.downcast_ref(), Some(fogcep_recordings::Error::Usage(_)));
    ExitCode::from(if is_usage { 2 } else { 1 })
}

/// The error with its causes; for bad rules, with each mistake marked in its text.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    if error.is::<Marked>() {
        return error.to_string();
    }
    let Some(errors) = error.downcast_ref::<Errors>() else { return format!("error: {error:#}") };
    let handler = MietteHandlerOpts::new().wrap_lines(false).build();
    fmt::from_fn(|f| handler.debug(errors, f)).to_string()
}

/// Prints a line on standard error. Unlike `eprintln!` it survives a closed pipe.
pub(crate) fn note(line: impl fmt::Display) {
    crate::progress::suspend(|| _ = writeln!(io::stderr(), "{line}"));
}
