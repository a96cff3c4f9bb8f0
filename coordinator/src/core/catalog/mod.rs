//! The fleet's streams, tables and rules, and their earlier versions.
//!
//! Every change takes two steps. A `draft_*` method compiles the rules as they would be, and
//! changes nothing. `adopt` then makes the draft the current version, and cannot fail.

pub(super) mod change;
pub(super) mod draft;
pub(crate) mod listing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use fogcep_language::{Declaration, DeclarationKind, Errors, declarations};
use fogcep_model::rules::Program;
use fogcep_model::{Name, Time};
use fogcep_proto::{catalog, message};
use fogcep_store::{Error, Journal};

use self::change::{Applied, Change, Difference};
use self::draft::{Draft, Statement};
use super::refusal::Refused;

/// How many versions can be rolled back to.
const KEPT_VERSIONS: u64 = 100;
const NOTE: &str = "catalog/rules";

/// One entry of the history.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// Versions are counted from 1.
    pub number: u64,
    /// When the version was made.
    pub time: Time,
    /// `apply`, `remove` or `rollback to N`.
    pub cause: String,
    /// How the version differs from the one before.
    pub difference: Difference,
}

/// The current rules, and the history of their versions.
#[derive(Clone, Default)]
pub struct Catalog {
    statements: Vec<Statement>,
    program: Program,
    /// When each stream was first declared.
    declared: BTreeMap<Name, Time>,
    paused: BTreeSet<Name>,
    history: Vec<Version>,
}

/// The note from which a version can be rolled back to.
struct StoredVersion {
    statements: Vec<Statement>,
}

message! {
    Version as catalog::Version { number, time, cause, difference }
    Catalog as catalog::Catalog { statements, program, declared, paused, history }
    StoredVersion as catalog::Statements { statements }
}

fn version_note(number: u64) -> String {
    format!("catalog/version/{number}")
}

/// The statements of a version, unless that version is no longer kept.
fn read_version(number: u64, journal: &mut Journal) -> Result<Option<Vec<Statement>>, Error> {
    Ok(journal.read_note(&version_note(number))?.pop().map(|it: StoredVersion| it.statements))
}

impl Catalog {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        let mut catalog: Self = journal.read_note(NOTE)?.pop().unwrap_or_default();
        if catalog.statements.iter().any(Statement::lacks_rows) {
            let lacking = catalog.statements.iter_mut().filter(|own| own.lacks_rows());
            lacking.for_each(|own| own.keep_rows(&catalog.program));
            catalog.save_version(journal);
        }
        Ok(catalog)
    }

    fn save(&self, journal: &mut Journal) {
        journal.put_note(NOTE, self);
    }

    /// Saves the catalog, and its statements as those of the current version.
    fn save_version(&self, journal: &mut Journal) {
        let stored = StoredVersion { statements: self.statements.clone() };
        journal.put_note(&version_note(self.version()), &stored);
        self.save(journal);
    }

    /// The program that a fleet has after these changes, in turn. Sinks are not checked.
    pub fn compile(changes: &[&Change]) -> Result<Program, Errors> {
        let catalog = changes.iter().try_fold(Self::default(), |catalog, change| {
            let Draft { statements, program, .. } = catalog.draft_change(change)?;
            Ok::<_, Errors>(Self { statements, program, ..catalog })
        });
        Ok(catalog?.program)
    }

    /// The current streams, tables and rules.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The versions that can be rolled back to, oldest first.
    pub fn history(&self) -> &[Version] {
        &self.history
    }

    /// The current version as one rule file.
    pub fn text(&self) -> String {
        Vec::from_iter(self.statements.iter().map(|own| format!("{}\n", own.text))).join("\n")
    }

    /// The number of the current version, or 0 before the first.
    pub(crate) fn version(&self) -> u64 {
        self.history.last().map_or(0, |version| version.number)
    }

    pub(super) fn declared_at(&self, stream: &str) -> Time {
        self.declared[stream]
    }

    pub(super) fn is_paused(&self, rule: &str) -> bool {
        self.paused.contains(rule)
    }

    pub(super) fn set_paused(
        &mut self,
        rule: &str,
        is_paused: bool,
        journal: &mut Journal,
    ) -> Result<(), Refused> {
        self.program.rule(rule).ok_or_else(|| Refused::unknown("rule", rule))?;
        if if is_paused { self.paused.insert(rule.into()) } else { self.paused.remove(rule) } {
            self.save(journal);
        }
        Ok(())
    }

    pub(super) fn draft_change(&self, change: &Change) -> Result<Draft, Errors> {
        let mut given = Vec::new();
        for file in &change.files {
            for Declaration { kind, name, text, table_path } in declarations(file)? {
                let is_constant = kind == DeclarationKind::Const;
                let statement =
                    Statement { name, is_constant, text, table_file: None, table_rows: None };
                given.push((statement, table_path.is_some()));
            }
        }
        let replaced: BTreeSet<_> =
            given.iter().map(|(new, _)| (&new.name, new.is_constant)).collect();
        let stays =
            |old: &&Statement| !change.prune && !replaced.contains(&(&old.name, old.is_constant));
        let kept = self.statements.iter().filter(stays).cloned().collect();
        let mut draft = Draft::compile(kept, change, &self.program)?;
        for (mut statement, has_file) in given {
            if has_file {
                statement.keep_rows(&draft.program);
            }
            draft.statements.push(statement);
        }
        Ok(draft)
    }

    pub(super) fn draft_removal(&self, names: &[Name]) -> Result<Draft, Refused> {
        let is_known = |name: &&Name| self.statements.iter().any(|own| own.name == **name);
        if let Some(name) = names.iter().find(|name| !is_known(name)) {
            return Err(Refused::unknown("rule", name));
        }
        for rule in self.program.rules.iter().filter(|rule| !names.contains(&rule.name)) {
            let mut inputs = rule.streams().into_iter().chain(rule.tables());
            if let Some(input) = inputs.find(|input| names.contains(input)) {
                let why = format!("`{}` reads `{input}`; remove or change it first", rule.name);
                return Err(Refused::Impossible(why));
            }
        }
        let kept = self.statements.iter().filter(|statement| !names.contains(&statement.name));
        Ok(Draft::compile(kept.cloned().collect(), &Change::default(), &self.program)?)
    }

    pub(super) fn draft_rollback(&self, to: u64, journal: &mut Journal) -> Result<Draft, Refused> {
        let mut statements = read_version(to, journal)?.ok_or(Refused::unknown("version", to))?;
        // A table that was stored without its rows, and has not changed since, has today's.
        for old in statements.iter_mut().filter(|old| old.lacks_rows()) {
            if self
                .statements
                .iter()
                .any(|own| own.text == old.text && own.table_file == old.table_file)
            {
                old.keep_rows(&self.program);
            }
        }
        Ok(Draft::compile(statements, &Change::default(), &self.program)?)
    }

    /// Makes the draft the current version. All its notes are staged for the same commit.
    pub(super) fn adopt(
        &mut self,
        Draft { statements, program, difference, skipped }: Draft,
        cause: String,
        time: Time,
        journal: &mut Journal,
    ) -> Applied {
        if !difference.is_empty() {
            let number = self.version() + 1;
            self.history.push(Version { number, time, cause, difference: difference.clone() });
            if number > KEPT_VERSIONS {
                journal.forget_note(&version_note(self.history.remove(0).number));
            }
        }
        let since = |name: &Name| (name.clone(), self.declared.get(name).copied().unwrap_or(time));
        self.declared = program.streams.iter().map(|stream| since(&stream.name)).collect();
        self.paused.retain(|rule| program.rule(rule).is_some());
        (self.statements, self.program) = (statements, program);
        self.save_version(journal);
        Applied { version: self.version(), difference, skipped }
    }
}
