//! Rules as an operator hands them to the coordinator.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use fogcep_coordinator::core::{self as coordinator, Coordinator, Refused, TableFile};
use fogcep_language::rules::Program;
use fogcep_language::{SourceFile, Time, compile_sources};
use fogcep_store::{MemoryDisk, MemoryIndex};

/// More than the compiler takes of any file, so that it can refuse one by its own limits.
const MAX_READ_BYTES: u64 = 128 << 20;
/// What errors call rules that came from no file.
const UNNAMED: &str = "rules";

/// Rule files, and the files of their tables.
#[derive(Clone, Debug)]
pub struct Rules(pub(crate) coordinator::Change);

impl From<&str> for Rules {
    fn from(text: &str) -> Self {
        let files = vec![SourceFile { name: UNNAMED.into(), text: text.into() }];
        Self(coordinator::Change { files, ..Default::default() })
    }
}

impl From<coordinator::Change> for Rules {
    fn from(change: coordinator::Change) -> Self {
        Self(change)
    }
}

impl Rules {
    /// A file, or the `.cep` files of a folder.
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        let mut paths = vec![path.to_owned()];
        if path.is_dir() {
            paths = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
            paths
                .retain(|path| path.extension().is_some_and(|own| own.eq_ignore_ascii_case("cep")));
            paths.sort();
        }
        let source = |path: &std::path::PathBuf| {
            Ok(SourceFile { name: path.display().to_string(), text: read_text(path)? })
        };
        let files: Vec<_> = paths.iter().map(source).collect::<io::Result<_>>()?;
        if files.is_empty() {
            return Err(io::Error::other("this folder has no .cep files"));
        }
        let (mut tables, mut failure) = (Vec::new(), Ok(()));
        // They may need the fleet's other rules to check, so this only finds out which tables they name.
        _ = compile_sources(&files, &mut |file, path| {
            let bytes = read(&Path::new(&file.name).with_file_name(path)).inspect_err(|error| {
                failure = Err(io::Error::other(format!("cannot read its table `{path}`: {error}")));
            })?;
            let (source, path) = (file.name.clone(), path.into());
            tables.push(TableFile { source, path, bytes: bytes.clone() });
            Ok(bytes)
        });
        failure.map(|()| Self(coordinator::Change { files, tables, ..Default::default() }))
    }

    /// For rules made from text: with the file that `TABLE … FROM 'path'` names.
    pub fn with_table(mut self, path: &str, bytes: &[u8]) -> Self {
        let table = TableFile { source: UNNAMED.into(), path: path.into(), bytes: bytes.into() };
        self.0.tables.push(table);
        self
    }

    /// What a fleet has after the earlier rules and then these were applied.
    pub fn compile_after(&self, earlier: &[&Self]) -> Result<Program, Refused> {
        let (mut settings, now) = (coordinator::Settings::default(), Time::from_seconds(0));
        settings.node.recording = Some(now..=now);
        let (disk, index) = (Box::new(MemoryDisk::default()), Box::new(MemoryIndex::default()));
        let mut coordinator = Coordinator::open(settings, disk, index, 0, now.into())?;
        for rules in earlier.iter().chain([&self]) {
            coordinator.apply(&rules.0)?;
        }
        Ok(coordinator.program().clone())
    }
}

/// Without a byte order mark.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let text = String::from_utf8(read(path)?).map_err(|_| io::Error::other("this is not UTF-8"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_READ_BYTES).read_to_end(&mut bytes)? as u64 == MAX_READ_BYTES {
        return Err(io::Error::other("the file is over the limit, 128 MiB"));
    }
    Ok(bytes)
}
