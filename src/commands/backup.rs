//! `fogcep backup` and `fogcep restore`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use fogcep_coordinator::shell::backup;
use fogcep_model::Duration;
use fogcep_node::duration;
use tempfile::NamedTempFile;

use crate::failure::{bad_usage, note};
use crate::listing::size;

/// Copy a coordinator's data folder to one file, also while it runs
#[derive(clap::Args)]
pub(crate) struct Backup {
    /// The file, or - for standard output. It will hold the fleet's keys
    file: PathBuf,
    /// The coordinator's data folder
    #[arg(long, env = "FOGCEP_DATA", value_name = "DIR")]
    data: PathBuf,
    /// Replace the file if it exists, once the new backup is whole
    #[arg(long)]
    force: bool,
}

impl Backup {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let Self { file, data, force } = self;
        let of_folder = || format!("cannot back up {}", data.display());
        if file == Path::new("-") {
            if io::stdout().is_terminal() {
                return Err(bad_usage("a backup is not text; name a file, or use a pipe"));
            }
            // The error becomes plain text, since a closed pipe would otherwise count as success.
            let written = backup::write(&data, io::stdout().lock());
            written.map_err(|error| anyhow::anyhow!("{error:#}")).with_context(of_folder)?;
            return Ok(ExitCode::SUCCESS);
        }
        let of_file = || format!("cannot write {}", file.display());
        let folder = std::path::absolute(&file)?.with_file_name("");
        let folder = folder.canonicalize().with_context(of_file)?;
        if folder.starts_with(data.canonicalize().with_context(of_folder)?) {
            return Err(bad_usage("a backup cannot lie in the data folder"));
        }
        if file.exists() && !file.is_file() {
            return Err(bad_usage(format!("{} is not a file; name one, or -", file.display())));
        } else if file.exists() && !force {
            return Err(bad_usage(format!("{} exists; --force replaces it", file.display())));
        }
        // Only its owner can read the draft, and an earlier backup stays until the new one is
        // whole.
        let draft = NamedTempFile::new_in(&folder).with_context(of_file)?;
        backup::write(&data, draft.as_file()).with_context(of_folder)?;
        draft.as_file().sync_all().with_context(of_file)?;
        let written = draft.persist(&file).with_context(of_file)?;
        File::open(folder)?.sync_all().with_context(of_file)?;
        let size = size(written.metadata()?.len());
        note(format_args!("wrote {}, {size}; it holds the fleet's keys", file.display()));
        Ok(ExitCode::SUCCESS)
    }
}

/// Fill an empty data folder from a backup, for a coordinator to start on
#[derive(clap::Args)]
pub(crate) struct Restore {
    /// The backup, or - for standard input
    file: PathBuf,
    /// The new data folder; created if need be
    #[arg(long, env = "FOGCEP_DATA", value_name = "DIR")]
    data: PathBuf,
    /// How long the rules then stand still, so that nodes which joined after the backup can return
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    wait: Duration,
}

impl Restore {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let Self { file, data, wait } = self;
        let input: Box<dyn Read> = if file == Path::new("-") {
            Box::new(io::stdin())
        } else {
            let unreadable = |error| bad_usage(format!("cannot read {}: {error}", file.display()));
            Box::new(File::open(&file).map_err(unreadable)?)
        };
        let cursor = backup::restore(input, &data, wait)
            .with_context(|| format!("cannot restore into {}", data.display()))?;
        note(format_args!(
            "Restored, with the results up to cursor {cursor}; readers must go on from there.\n\
             Start the coordinator, then repeat what was applied, retired or revoked after the backup."
        ));
        Ok(ExitCode::SUCCESS)
    }
}
