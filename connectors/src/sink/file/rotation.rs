//! Rotates a sink's files: a full `hot.csv` is renamed `hot~000001.csv`, and so on upward.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub(super) struct Rotation {
    pub(super) max_bytes: u64,
    /// How many rotated files of one name stay.
    pub(super) keep: usize,
}

/// The file is opened anew for each delivery, so other programs may move or delete it at any time.
pub(super) struct Rotated {
    path: PathBuf,
    rotation: Rotation,
    file: File,
    size_bytes: u64,
    /// The header that the file is known to begin with.
    header: Option<Vec<u8>>,
}

impl Rotated {
    pub(super) fn open(path: &Path, rotation: Rotation) -> io::Result<Self> {
        make_folder(folder_of(path))?;
        let file = File::options().read(true).append(true).create(true).open(path)?;
        let size_bytes = file.metadata()?.len();
        if size_bytes == 0 {
            File::open(folder_of(path))?.sync_all()?;
        }
        Ok(Self { path: path.into(), rotation, file, size_bytes, header: None })
    }

    /// Writes all of the line or none of it.
    pub(super) fn append(&mut self, header: &[u8], line: &[u8]) -> io::Result<()> {
        let is_full = self.size_bytes + line.len() as u64 > self.rotation.max_bytes;
        if self.size_bytes > 0 && (is_full || !self.suits(header)?) {
            self.rotate()?;
        }
        let bytes = [if self.size_bytes == 0 { header } else { &[] }, line].concat();
        self.file.write_all(&bytes).inspect_err(|_| _ = self.file.set_len(self.size_bytes))?;
        self.size_bytes += bytes.len() as u64;
        self.header = Some(header.into());
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Whether lines can be appended. They cannot if the columns have changed, or a power cut has
    /// torn the last line.
    fn suits(&mut self, header: &[u8]) -> io::Result<bool> {
        if let Some(known) = &self.header {
            return Ok(known == header);
        }
        let (mut start, mut end) = (Vec::new(), [0]);
        self.file.rewind()?;
        (&self.file).take(header.len() as u64).read_to_end(&mut start)?;
        self.file.seek(SeekFrom::End(-1))?;
        self.file.read_exact(&mut end)?;
        Ok(start == header && end == *b"\n")
    }

    fn rotate(&mut self) -> io::Result<()> {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let ending = self.path.extension().map(|ending| format!(".{}", ending.display()));
        let (stem, ending) = (format!("{stem}~"), ending.unwrap_or_default());
        let mut older = Vec::new();
        for entry in fs::read_dir(folder_of(&self.path))? {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|it| it.strip_prefix(&stem)?.strip_suffix(&ending));
            older.extend(number.and_then(|it| it.parse::<u32>().ok()).map(|it| (it, name.clone())));
        }
        older.sort();
        let next = older.last().map_or(0, |(last, _)| u64::from(*last)) + 1;
        for (_, name) in older.iter().rev().skip(self.rotation.keep - 1) {
            fs::remove_file(self.path.with_file_name(name))?;
        }
        self.sync()?;
        fs::rename(&self.path, self.path.with_file_name(format!("{stem}{next:06}{ending}")))?;
        *self = Self::open(&self.path, self.rotation)?;
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// Creates a folder and its parents, and syncs each so that it outlasts a power cut.
fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.try_exists()? || folder == folder_of(folder) {
        return Ok(());
    }
    make_folder(folder_of(folder))?;
    fs::create_dir_all(folder)?;
    File::open(folder_of(folder))?.sync_all()
}
