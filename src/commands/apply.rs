//! `fogcep apply`.

use std::path::PathBuf;
use std::process::ExitCode;

use base64::prelude::{BASE64_STANDARD, Engine};
use fogcep_coordinator::shell::api::{self, MAX_APPLY_BYTES, RuleFile};
use fogcep_language::{Errors, SourceFile, files, table_files};
use fogcep_model::Duration;
use fogcep_node::duration;

use crate::client::Target;
use crate::failure::bad_usage;
use crate::listing;

/// Add or change a fleet's streams, tables and rules, as one version
#[derive(clap::Args)]
pub(crate) struct Apply {
    /// Files, or folders of .cep files. They may use what the fleet already has
    #[arg(required = true)]
    rules: Vec<PathBuf>,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    /// Remove all that the files lack
    #[arg(long)]
    prune: bool,
    /// Start new rules this much earlier, on what the journals still hold: 90s, 2h, 3d
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

impl Apply {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let Self { rules, dry_run, prune, since, target } = self;
        let files =
            files::read_rules(&rules)?.into_iter().map(with_tables).collect::<Result<_, _>>()?;
        let since_seconds = since.map(|since| since.seconds() as u32);
        let request = api::Apply { files, prune, since_seconds, dry_run };
        if serde_json::to_vec(&request)?.len() > MAX_APPLY_BYTES {
            let limit = MAX_APPLY_BYTES >> 20;
            return Err(bad_usage(format!("with their tables these rules are over {limit} MiB")));
        }
        let client = target.client()?;
        let exit_code = listing::changed(&client.post("/v1/apply", &request)?, dry_run)?;
        super::sinks::warn_of_missing(&client);
        Ok(exit_code)
    }
}

fn with_tables(source: SourceFile) -> Result<RuleFile, Errors> {
    let tables = table_files(&source)?.into_iter();
    let tables = tables.map(|(path, bytes)| (path, BASE64_STANDARD.encode(bytes))).collect();
    Ok(RuleFile { name: source.name, text: source.text, tables })
}
