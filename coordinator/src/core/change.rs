//! Rules as an operator hands them in.

use fogcep_language::SourceFile;
use fogcep_model::Duration;

/// What `apply` is asked to do.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// Their statements are added, each in place of any of its name.
    pub files: Vec<SourceFile>,
    /// The files that their tables name.
    pub tables: Vec<TableFile>,
    /// Whether to remove all that the files lack.
    pub prune: bool,
    /// New rules begin this much earlier, on what the journals still hold.
    pub since: Option<Duration>,
    /// Whether only to say what would change.
    pub dry_run: bool,
}

/// The file behind a `TABLE … FROM 'path'`.
#[derive(Clone, Debug)]
pub struct TableFile {
    /// The name of the rule file that names it.
    pub source: String,
    /// The path as written there.
    pub path: String,
    /// Its contents.
    pub bytes: Vec<u8>,
}

impl Change {
    /// The file that came along for that path in that rule file.
    pub(super) fn table(&self, rules: &SourceFile, path: &str) -> Option<&[u8]> {
        let table = self.tables.iter().find(|own| own.source == rules.name && own.path == path)?;
        Some(&table.bytes)
    }
}
