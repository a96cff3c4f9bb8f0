//! Rules as an operator hands them to the coordinator.

use fogcep_coordinator::core::{self as coordinator, Coordinator, Refused, TableFile};
use fogcep_language::{Errors, SourceFile, table_files};
use fogcep_model::Time;
use fogcep_model::rules::Program;
use fogcep_store::{MemoryDisk, MemoryIndex};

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
    /// Those files, with the files on disk that their tables name.
    pub(crate) fn with_their_tables(files: Vec<SourceFile>) -> Result<Self, Errors> {
        let mut tables = Vec::new();
        for file in &files {
            let table = |(path, bytes)| TableFile { source: file.name.clone(), path, bytes };
            tables.extend(table_files(file)?.into_iter().map(table));
        }
        Ok(Self(coordinator::Change { files, tables, ..Default::default() }))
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
        Ok(coordinator.catalog().program().clone())
    }
}
