//! The node's log, which goes to standard error.

use std::io::{self, IsTerminal};

use tracing::metadata::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

// Not a doc comment, which clap would take for the program's description.
#[derive(clap::Args)]
pub(super) struct Logs {
    /// What to log: error, warn, info or debug, and after commas MODULE=LEVEL
    #[arg(long, env = "FOGCEP_LOG", value_name = "FILTER", default_value = "info")]
    #[arg(value_parser = filter)]
    log: Targets,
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

fn filter(text: &str) -> Result<Targets, String> {
    // `Targets` would take a mistyped level for a module's name, and log nothing at all.
    for level in text.split(',').filter(|part| !part.contains('=')) {
        level.parse::<LevelFilter>().map_err(|error| error.to_string())?;
    }
    // rskafka logs every retry, and the connectors already log each cause once.
    format!("rskafka=off,{text}").parse::<Targets>().map_err(|error| error.to_string())
}

impl Logs {
    pub(super) fn start(&self) {
        let filtered = tracing_subscriber::registry().with(self.log.clone());
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
        match self.log_format {
            Format::Text => filtered.with(lines.with_ansi(io::stderr().is_terminal())).init(),
            Format::Json => {
                filtered.with(lines.json().flatten_event(true).with_current_span(false)).init();
            }
        }
        // A panic in any task ends the process. A node recovers from a crash, but cannot go on
        // without one of its tasks.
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
