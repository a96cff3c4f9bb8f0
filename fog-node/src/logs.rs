//! What a node writes to standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

// Not a doc comment, which clap would take for the program's description.
#[derive(clap::Args)]
pub(super) struct Logs {
    /// What to log: error, warn, info or debug, and after commas MODULE=LEVEL
    #[arg(long, env = "FOGCEP_LOG", value_name = "FILTER", default_value = "info")]
    #[arg(value_parser = filter)]
    log: String,
    /// How to log
    #[arg(long, env = "FOGCEP_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// Filled in from the environment, to be told once there is a log
    #[arg(long, hide = true)]
    unknown_variable: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Lines for people
    Text,
    /// One object a line
    Json,
}

/// `EnvFilter` would take a mistyped level for a module, and log nothing at all.
fn filter(text: &str) -> Result<String, String> {
    for level in text.split(',').filter(|part| !part.contains('=')) {
        level.parse::<tracing::metadata::LevelFilter>().map_err(|error| error.to_string())?;
    }
    EnvFilter::try_new(text).map(|_| text.into()).map_err(|error| error.to_string())
}

impl Logs {
    pub(super) fn start(&self) {
        let logs = tracing_subscriber::fmt()
            // rskafka tells of every retry, and the connectors of every cause.
            .with_env_filter(EnvFilter::new(format!("rskafka=off,{}", self.log)))
            .with_writer(io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
            Format::Json => logs.json().flatten_event(true).with_current_span(false).init(),
        }
        // A node recovers from any crash, but not from going on without one of its tasks.
        let (report, format) = (std::panic::take_hook(), self.log_format);
        std::panic::set_hook(Box::new(move |panic| {
            match format {
                Format::Text => report(panic),
                Format::Json => tracing::error!("{panic}"),
            }
            std::process::exit(101);
        }));
        for variable in &self.unknown_variable {
            tracing::warn!(variable, "no setting of this program reads the variable");
        }
    }

    /// Says why the process ends.
    pub(super) fn fatal(&self, error: &anyhow::Error) {
        match self.log_format {
            Format::Text => eprintln!("error: {error:#}"),
            Format::Json => tracing::error!("{error:#}"),
        }
    }
}
