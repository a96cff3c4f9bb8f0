//! A real folder.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Disk;

const LOCK_FILE: &str = "lock";
/// Holds [`VERSION_PREFIX`], the number, and a line break.
const VERSION_FILE: &str = "version";
const VERSION_PREFIX: &str = "fogcep data ";

/// A folder that this process has to itself for as long as the value lives.
pub struct Folder {
    path: PathBuf,
    /// The file last written, which is nearly always the log.
    writing: Option<(String, File)>,
    _lock: Arc<File>,
}

impl Folder {
    /// The format of the folder as a whole. It grows with the version of anything in it, so that an
    /// older release refuses the folder before it has touched a file.
    pub const VERSION: u32 = 2;

    /// Creates the folder if need be, for its owner alone, and locks it. A folder of an earlier
    /// version keeps that version until it is migrated.
    pub fn open(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let lock = File::create(path.join(LOCK_FILE))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(io::ErrorKind::ResourceBusy, "another process is using it")
            }
            TryLockError::Error(error) => error,
        })?;
        let is_new = Self::version(&path)?.is_none();
        let mut folder = Self { path, writing: None, _lock: lock.into() };
        if is_new {
            let draft = format!("{VERSION_FILE}.new");
            folder.truncate(&draft, 0)?;
            folder.append(&draft, format!("{VERSION_PREFIX}{}\n", Self::VERSION).as_bytes())?;
            folder.sync(&draft)?;
            folder.rename(&draft, VERSION_FILE)?;
        }
        Ok(folder)
    }

    /// The version of the data folder there, if there is one. A later version is an error.
    pub fn version(path: &Path) -> io::Result<Option<u32>> {
        let bytes = match fs::read(path.join(VERSION_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let text = String::from_utf8_lossy(&bytes);
        match text.strip_prefix(VERSION_PREFIX).and_then(|number| number.trim().parse().ok()) {
            Some(version) if version <= Self::VERSION => Ok(Some(version)),
            Some(version) => Err(io::Error::other(format!(
                "it has format version {version}, and this release reads up to {}: upgrade fogcep",
                Self::VERSION
            ))),
            None => Err(io::Error::other(format!("its file `{VERSION_FILE}` is not fogcep's"))),
        }
    }

    /// The folder of that name in this one, if there is one. It shares this folder's lock.
    pub fn inner(&self, name: &str) -> Option<Self> {
        let path = self.path.join(name);
        path.is_dir().then(|| Self { path, writing: None, _lock: self._lock.clone() })
    }

    fn writer(&mut self, name: &str) -> io::Result<&mut File> {
        let file = match self.writing.take() {
            Some((open, file)) if open == name => file,
            _ => OpenOptions::new()
                .create(true)
                .append(true)
                .mode(0o600)
                .open(self.path.join(name))?,
        };
        Ok(&mut self.writing.insert((name.into(), file)).1)
    }
}

impl Disk for Folder {
    fn list(&mut self) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), entry.metadata()?.len()))
        };
        fs::read_dir(&self.path)?.map(describe).collect()
    }

    fn read(&mut self, file: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut file = File::open(self.path.join(file))?;
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(buffer)
    }

    fn append(&mut self, file: &str, bytes: &[u8]) -> io::Result<()> {
        self.writer(file)?.write_all(bytes)
    }

    fn sync(&mut self, file: &str) -> io::Result<()> {
        self.writer(file)?.sync_data()
    }

    fn truncate(&mut self, file: &str, length: u64) -> io::Result<()> {
        let file = self.writer(file)?;
        file.set_len(length)?;
        file.sync_all()
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.writing = None;
        fs::rename(self.path.join(from), self.path.join(to))?;
        File::open(&self.path)?.sync_all()
    }

    fn remove(&mut self, file: &str) -> io::Result<()> {
        self.writing = None;
        fs::remove_file(self.path.join(file))
    }
}
