//! Rules as an operator hands them to the coordinator.

use fogcep_coordinator::core::{self as coordinator, Catalog, TableFile};
use fogcep_language::{Errors, SourceFile, table_files};
use fogcep_model::rules::Program;

/// Error messages use this name for rules that came from no file.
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
    /// These rule files, together with the files on disk that their tables name.
    pub(crate) fn with_their_tables(files: Vec<SourceFile>) -> Result<Self, Errors> {
        let mut tables = Vec::new();
        for file in &files {
            let table = |(path, bytes)| TableFile { source: file.name.clone(), path, bytes };
            tables.extend(table_files(file)?.into_iter().map(table));
        }
        Ok(Self(coordinator::Change { files, tables, ..Default::default() }))
    }

    /// Adds the file that `TABLE … FROM 'path'` names, for rules that were made from text.
    pub fn with_table(mut self, path: &str, bytes: &[u8]) -> Self {
        let table = TableFile { source: UNNAMED.into(), path: path.into(), bytes: bytes.into() };
        self.0.tables.push(table);
        self
    }

    /// The program that a fleet has after the `earlier` rules and then these were applied.
    pub fn compile_after(&self, earlier: &[&Self]) -> Result<Program, Errors> {
        let changes = earlier.iter().chain([&self]).map(|rules| &rules.0);
        Catalog::compile(&Vec::from_iter(changes))
    }
}
