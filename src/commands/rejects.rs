//! `fogcep rejects`.

use std::process::ExitCode;

use fogcep_coordinator::core::Rejected;

use crate::client::{Target, with_query};
use crate::listing::{self, Listed};

/// Show the latest events that each node refused, and why
#[derive(clap::Args)]
pub(crate) struct Rejects {
    /// Only this node's
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only this stream's
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Rejects {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let query = [("node", self.node.as_deref()), ("stream", self.stream.as_deref())];
        let rejects: Vec<Rejected> =
            self.target.client()?.get(&with_query("/v1/rejects", &query))?;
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
