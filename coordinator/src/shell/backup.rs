//! A coordinator's data folder as one file, and back.
//!
//! A backup is a tar archive under zstd, with a checksum. It needs no help from a running
//! coordinator, because a journal's files only ever grow or are replaced whole: the log up to any
//! length, with the segments that exist after that, is what a crash would have left.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail, ensure};
use fogcep_model::columns::Cursor;
use fogcep_model::{Duration, Time};
use fogcep_plan::DiskId;
use fogcep_store::{Folder, Journal, Limits};
use tar::{Archive, Builder, Header};

use super::INDEX_FOLDER;
use crate::core::mark_restored;

const VERSION: u32 = 1;
/// The archive's first entry, which holds the version. In a folder it marks an unfinished restore.
const LABEL: &str = "fogcep-backup";
const LOG: &str = "log";
/// These files can be made again, or mean nothing once their process has gone.
const LEFT_OUT: &[&str] = &[INDEX_FOLDER, "lock", "draft", "lost+found"];
/// The segments are compressed already.
const COMPRESSION_LEVEL: i32 = 1;

/// Writes a backup of the coordinator whose folder is `data`, running or not.
pub fn write(data: &Path, output: impl Write) -> anyhow::Result<()> {
    refuse_unfinished(data)?;
    ensure!(
        Folder::version(data)?.is_some() && data.join(INDEX_FOLDER).exists(),
        "no coordinator has run on it"
    );
    let mut packed = zstd::Encoder::new(output, COMPRESSION_LEVEL)?;
    packed.include_checksum(true)?;
    let mut archive = Builder::new(packed);
    let log = File::open(data.join(LOG)).context(LOG)?;
    let (label, metadata) = (format!("{VERSION}\n"), log.metadata()?);
    archive.append_data(&mut header(&metadata, label.len() as u64), LABEL, label.as_bytes())?;

    // The files are listed after the log's length is fixed, so they hold every segment that it names.
    let others = files(data, Path::new(""))?;
    append(&mut archive, Path::new(LOG), log, &metadata).context(LOG)?;
    for name in others.iter().filter(|name| *name != LOG) {
        let copied = match File::open(data.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            file => file.and_then(|file| append(&mut archive, name, &file, &file.metadata()?)),
        };
        copied.with_context(|| name.display().to_string())?;
    }
    Ok(archive.into_inner()?.finish()?.flush()?)
}

/// Lists files by name, so that the segments which will expire first are read first.
fn files(data: &Path, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(data.join(folder))? {
        let name = folder.join(entry?.file_name());
        match data.join(&name) {
            _ if LEFT_OUT.iter().any(|other| name == Path::new(other)) => {}
            path if path.is_dir() => found.extend(files(data, &name)?),
            path => found.extend(path.is_file().then_some(name)),
        }
    }
    found.sort();
    Ok(found)
}

fn header(like: &Metadata, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_metadata(like);
    header.set_size(size);
    header
}

fn append(
    archive: &mut Builder<impl Write>,
    name: &Path,
    file: impl Read,
    metadata: &Metadata,
) -> io::Result<()> {
    let mut contents = file.take(metadata.len());
    archive.append_data(&mut header(metadata, metadata.len()), name, &mut contents)?;
    match contents.limit() {
        0 => Ok(()),
        _ => Err(io::Error::other("it shrank as the coordinator started; try again")),
    }
}

/// Fills the empty folder `data` from a backup, and tells the cursor of its last result. At the next
/// start the cloud's rules will stand still for `wait`. A failure leaves the folder empty.
pub fn restore(input: impl Read, data: &Path, wait: Duration) -> anyhow::Result<Cursor> {
    ensure!(!data.exists() || contents(data)?.is_empty(), "it is not empty");
    let folder = Folder::open(data)?;
    let restored = unpack(input, data).and_then(|()| adopt(folder, data, wait));
    if restored.is_err() {
        for path in contents(data)? {
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
        }
    }
    restored
}

/// The entries of a folder, without the `lost+found` that even an empty volume has.
fn contents(data: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(data)?.map(|entry| Ok(entry?.path()));
    paths.filter(|path| !path.as_ref().is_ok_and(|path| path.ends_with("lost+found"))).collect()
}

fn unpack(input: impl Read, data: &Path) -> anyhow::Result<()> {
    const DAMAGED: &str = "cannot unpack the backup, which may be damaged or cut short";
    let mut archive = Archive::new(zstd::Decoder::new(input)?);
    let mut entries = archive.entries()?;
    let label = entries.next().and_then(Result::ok);
    let label = label.filter(|entry| *entry.path_bytes() == *LABEL.as_bytes());
    let version = label.and_then(|label| io::read_to_string(label.take(16)).ok());
    match version.and_then(|text| text.trim().parse::<u32>().ok()) {
        Some(VERSION) => fs::write(data.join(LABEL), "")?,
        Some(version @ VERSION..) => bail!(
            "the backup has format version {version}, and this release reads up to {VERSION}: \
             upgrade fogcep"
        ),
        _ => bail!("the file is not a backup of fogcep's"),
    }
    for entry in entries {
        let mut entry = entry.context(DAMAGED)?;
        let is_file = entry.header().entry_type().is_file();
        ensure!(is_file && entry.unpack_in(data).context(DAMAGED)?, DAMAGED);
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context(DAMAGED)?;
    Ok(())
}

/// Makes the unpacked files a folder that a coordinator can start on.
fn adopt(mut folder: Folder, data: &Path, wait: Duration) -> anyhow::Result<Cursor> {
    Folder::version(data).context("the backup")?;
    ensure!(data.join(LOG).exists(), "the backup has no journal");
    fogcep_migration::folder::upgrade(&mut folder)?;
    let keep_all = Limits { size_bytes: u64::MAX, age: None, ..Limits::default() };
    let mut journal = Journal::open(Box::new(folder), keep_all, DiskId(0))?;
    let now = Time::from_micros(SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros() as i64);
    mark_restored(&mut journal, now, wait);
    journal.commit(now)?;
    fs::create_dir(data.join(INDEX_FOLDER))?;
    settle(data, &data.metadata()?)?;
    fs::remove_file(data.join(LABEL))?;
    File::open(data)?.sync_all()?;
    Ok(journal.last_cursor())
}

/// Syncs all that is in a folder. Files that root has restored are given to the folder's owner.
fn settle(folder: &Path, owner: &Metadata) -> io::Result<()> {
    for path in contents(folder)? {
        if path.is_dir() {
            settle(&path, owner)?;
        }
        let file = File::open(path)?;
        if file.metadata()?.uid() == 0 {
            std::os::unix::fs::fchown(&file, Some(owner.uid()), Some(owner.gid()))?;
        }
        file.sync_all()?;
    }
    Ok(())
}

pub(super) fn refuse_unfinished(data: &Path) -> anyhow::Result<()> {
    ensure!(
        !data.join(LABEL).exists(),
        "it holds a backup that `fogcep restore` has not finished with; empty it, and run that"
    );
    Ok(())
}
