//! The fleet's streams, tables and rules, and their earlier versions.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use fogcep_language::{
    Declaration, DeclarationKind, Errors, SourceFile, compile_sources, declarations,
};
use fogcep_model::rules::Program;
use fogcep_model::{Name, Time};
use fogcep_store::{Error, Journal};
use serde::{Deserialize, Serialize};

use super::{Change, Difference};

/// How many versions can be rolled back to.
const KEPT_VERSIONS: u64 = 100;
const NOTE: &str = "catalog/rulebook";

/// One entry of the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Counted from 1.
    pub number: u64,
    /// When it was made.
    pub time: Time,
    /// `apply`, `remove` or `rollback to N`.
    pub cause: String,
    /// What it did.
    pub difference: Difference,
}

/// A statement as its author wrote it, so that it can be checked again beside later ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Statement {
    name: Name,
    /// Constants have names of their own.
    is_constant: bool,
    text: String,
    table_file: Option<Vec<u8>>,
}

/// Checked statements that are not yet the fleet's.
pub(super) struct Draft {
    statements: Vec<Statement>,
    pub(super) program: Program,
    pub(super) difference: Difference,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Rulebook {
    statements: Vec<Statement>,
    pub(super) program: Program,
    /// When each stream was first declared.
    pub(super) declared: BTreeMap<Name, Time>,
    pub(super) paused: BTreeSet<Name>,
    pub(super) history: Vec<Version>,
}

fn version_note(number: u64) -> String {
    format!("catalog/version/{number}")
}

impl Rulebook {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        Ok(journal.note(NOTE)?.pop().unwrap_or_default())
    }

    pub(super) fn save(&self, journal: &mut Journal) {
        journal.set_note(NOTE, self);
    }

    /// The number of the current version; 0 before the first.
    pub(super) fn version(&self) -> u64 {
        self.history.last().map_or(0, |version| version.number)
    }

    /// The whole current version as one rule file.
    pub(super) fn text(&self) -> String {
        Vec::from_iter(self.statements.iter().map(|own| format!("{}\n", own.text))).join("\n")
    }

    pub(super) fn with_change(&self, change: &Change) -> Result<Draft, Errors> {
        let mut given = Vec::new();
        for file in &change.files {
            for Declaration { kind, name, text, table_path } in declarations(file)? {
                let table_file =
                    table_path.and_then(|path| change.table(file, &path)).map(Vec::from);
                let is_constant = kind == DeclarationKind::Const;
                given.push(Statement { name, is_constant, text, table_file });
            }
        }
        let replaced: BTreeSet<_> = given.iter().map(|new| (&new.name, new.is_constant)).collect();
        let stays =
            |old: &&Statement| !change.prune && !replaced.contains(&(&old.name, old.is_constant));
        let kept = self.statements.iter().filter(stays).cloned().collect();
        let mut draft = self.check(kept, change)?;
        draft.statements.append(&mut given);
        Ok(draft)
    }

    /// Whether it has a stream, table, rule or constant of that name.
    pub(super) fn has(&self, name: &str) -> bool {
        self.statements.iter().any(|statement| &*statement.name == name)
    }

    pub(super) fn without(&self, names: &[Name]) -> Result<Draft, Errors> {
        let kept = self.statements.iter().filter(|statement| !names.contains(&statement.name));
        self.check(kept.cloned().collect(), &Change::default())
    }

    /// The text of each statement of that version; none if it is not kept.
    pub(super) fn texts(number: u64, journal: &mut Journal) -> Result<Option<Vec<String>>, Error> {
        let statements: Option<Vec<Statement>> = journal.note(&version_note(number))?.pop();
        Ok(statements.map(|all| all.into_iter().map(|statement| statement.text).collect()))
    }

    /// None if that version is not kept.
    pub(super) fn as_of(
        &self,
        number: u64,
        journal: &mut Journal,
    ) -> Result<Option<Result<Draft, Errors>>, Error> {
        let statements = journal.note(&version_note(number))?.pop();
        Ok(statements.map(|statements| self.check(statements, &Change::default())))
    }

    /// Compiles the change's files, as their author sees them, together with those statements.
    fn check(&self, statements: Vec<Statement>, change: &Change) -> Result<Draft, Errors> {
        let source_name = |statement: &Statement| format!("the fleet's `{}`", statement.name);
        let as_file = |statement: &Statement| SourceFile {
            name: source_name(statement),
            text: statement.text.clone(),
        };
        let files: Vec<_> =
            statements.iter().map(as_file).chain(change.files.iter().cloned()).collect();
        let program = compile_sources(&files, &mut |file, path| {
            let kept = || {
                let mut own = statements.iter().filter(|own| source_name(own) == file.name);
                own.find_map(|own| own.table_file.as_deref())
            };
            let bytes = change.table(file, path).or_else(kept).map(Vec::from);
            bytes.ok_or_else(|| {
                io::Error::new(io::ErrorKind::NotFound, "it was not sent along with the rules")
            })
        })?;
        Ok(Draft { statements, difference: Difference::between(&self.program, &program), program })
    }

    /// Makes the draft the current version, and stages all of that for one commit.
    pub(super) fn adopt(&mut self, draft: Draft, cause: String, time: Time, journal: &mut Journal) {
        let Draft { statements, program, difference } = draft;
        if !difference.is_empty() {
            let number = self.version() + 1;
            self.history.push(Version { number, time, cause, difference });
            if number > KEPT_VERSIONS {
                journal.forget_note(&version_note(self.history.remove(0).number));
            }
        }
        let since = |name: &Name| (name.clone(), self.declared.get(name).copied().unwrap_or(time));
        self.declared = program.streams.iter().map(|stream| since(&stream.name)).collect();
        self.paused.retain(|rule| program.rule(rule).is_some());
        (self.statements, self.program) = (statements, program);
        journal.set_note(&version_note(self.version()), &self.statements);
        self.save(journal);
    }
}
