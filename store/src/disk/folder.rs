//! A real folder.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use super::Disk;

/// A folder that this process has to itself for as long as the value lives.
pub struct Folder {
    path: PathBuf,
    /// The file last written, which is nearly always the log.
    writing: Option<(String, File)>,
    _lock: File,
}

impl Folder {
    /// Creates the folder if need be, and locks it.
    pub fn open(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        fs::create_dir_all(&path)?;
        let lock = File::create(path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(io::ErrorKind::ResourceBusy, "another process is using it")
            }
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { path, writing: None, _lock: lock })
    }

    fn writer(&mut self, name: &str) -> io::Result<&mut File> {
        let file = match self.writing.take() {
            Some((open, file)) if open == name => file,
            _ => OpenOptions::new().create(true).append(true).open(self.path.join(name))?,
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
