//! A change of the rules: what an operator hands in, and what it adds, changes and removes.

use std::collections::BTreeMap;

use fogcep_language::SourceFile;
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name};
use fogcep_proto::{catalog, message};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What `apply` is asked to do.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// Each statement of these files is added, and replaces any statement of the same name.
    pub files: Vec<SourceFile>,
    /// The data files that the tables of those files name.
    pub tables: Vec<TableFile>,
    /// Whether to remove every statement that the files lack.
    pub prune: bool,
    /// New rules begin this much earlier, on the events that the journals still hold.
    pub since: Option<Duration>,
    /// Whether only to say what would change.
    pub dry_run: bool,
}

/// The file behind a `TABLE … FROM 'path'`.
#[derive(Clone, Debug)]
pub struct TableFile {
    /// The name of the rule file that declares the table.
    pub source: String,
    /// The path as that rule file writes it.
    pub path: String,
    /// The contents of the file.
    pub bytes: Vec<u8>,
}

impl Change {
    /// The contents of the file that `rules` calls `path`, if it was sent along.
    pub(super) fn table(&self, rules: &SourceFile, path: &str) -> Option<&[u8]> {
        let table = self.tables.iter().find(|own| own.source == rules.name && own.path == path)?;
        Some(&table.bytes)
    }
}

/// What a change of the rules did, or would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// The current version. A change without effect makes no new version.
    pub version: u64,
    /// What changed.
    #[serde(flatten)]
    pub difference: Difference,
    /// The lines of tables' files that were taken for titles, comments and the like.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
}

/// How one version differs from the one before. Each entry reads like `rule too_hot`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// What is new.
    pub added: Vec<String>,
    /// What has another meaning now. Rewording a statement does not change it.
    pub changed: Vec<String>,
    /// What is gone.
    pub removed: Vec<String>,
}

message!(Difference as catalog::Difference { added, changed, removed });

impl Difference {
    /// Whether the two versions mean the same.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn between(old: &Program, new: &Program) -> Self {
        let mut difference = Self::default();
        difference.add("stream", &old.streams, &new.streams, |stream| &stream.name);
        difference.add("table", &old.tables, &new.tables, |table| &table.name);
        difference.add("rule", &old.rules, &new.rules, |rule| &rule.name);
        difference
    }

    fn add<T: PartialEq>(&mut self, kind: &str, old: &[T], new: &[T], name: impl Fn(&T) -> &Name) {
        let mut old: BTreeMap<_, _> = old.iter().map(|item| (name(item), item)).collect();
        for item in new {
            match old.remove(name(item)) {
                None => self.added.push(format!("{kind} {}", name(item))),
                Some(before) if before != item => {
                    self.changed.push(format!("{kind} {}", name(item)))
                }
                Some(_) => {}
            }
        }
        self.removed.extend(old.keys().map(|name| format!("{kind} {name}")));
    }
}
