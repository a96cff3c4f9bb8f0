//! `fogcep rejects`.

use std::process::ExitCode;

use fogcep_coordinator::core::Rejected;

use crate::client::Target;
use crate::listing::{self, Listed};

/// Show the latest events that each node refused, and why
#[derive(clap::Args)]
pub(crate) struct Rejects {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Rejects {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let rejects: Vec<Rejected> = self.target.client().get("/v1/rejects")?;
        listing::list(&rejects, self.json)
    }
}

impl Listed for Rejected {
    const HEADER: &[&str] = &["ARRIVAL", "NODE", "STREAM", "FROM", "REASON"];
    const NONE: &str = "no node has refused an event since it started";

    fn cells(&self) -> Vec<String> {
        [&self.arrival, &self.node, &self.stream, &self.place, &self.reason]
            .map(String::clone)
            .into()
    }
}
