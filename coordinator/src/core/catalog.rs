//! The fleet's statements one by one, and what a draft would make of them.

use std::collections::BTreeSet;

use fogcep_language::{Declaration, DeclarationKind, Errors, SourceFile, declarations};
use fogcep_model::Name;
use fogcep_model::rules::Program;
use fogcep_node_core::Settings;
use serde::Serialize;
use utoipa::ToSchema;

use super::rulebook::Rulebook;
use super::{Change, Coordinator, Difference, Error};

/// A statement as its author wrote it.
#[derive(Serialize, ToSchema)]
pub(crate) struct Statement {
    /// `const`, `stream`, `table` or `rule`.
    kind: &'static str,
    name: String,
    text: String,
}

/// The current version.
#[derive(Serialize, ToSchema)]
pub(crate) struct Catalog {
    version: u64,
    statements: Vec<CatalogEntry>,
}

#[derive(Serialize, ToSchema)]
struct CatalogEntry {
    #[serde(flatten)]
    statement: Statement,
    /// Of a rule: `pattern`, `query` or `alarm`.
    form: Option<&'static str>,
    /// What a rule reads, or the rules that write a table.
    reads: Vec<String>,
}

/// A change that checks.
pub(crate) struct Checked {
    pub(crate) difference: Difference,
    /// Why it could not be applied all the same.
    pub(crate) refusal: Option<String>,
    /// Those of its own files.
    pub(crate) statements: Vec<Statement>,
    /// Its own streams and rules, and all that those need.
    pub(crate) program: Program,
}

impl Statement {
    fn new(Declaration { kind, name, text, .. }: Declaration) -> Self {
        let kind = match kind {
            DeclarationKind::Const => "const",
            DeclarationKind::Stream => "stream",
            DeclarationKind::Table => "table",
            DeclarationKind::Rule => "rule",
        };
        Self { kind, name: name.to_string(), text }
    }
}

impl Coordinator {
    /// The statements of that version; none if it is not kept.
    pub(crate) fn statements(&mut self, version: u64) -> Result<Option<Vec<Statement>>, Error> {
        let parse = |text| declarations(&SourceFile { name: String::new(), text }).ok();
        let each = |texts: Vec<String>| texts.into_iter().filter_map(parse).flatten();
        let texts = Rulebook::texts(version, self.node.journal())?;
        Ok(texts.map(|texts| each(texts).map(Statement::new).collect()))
    }

    /// The number of the current version; 0 before the first.
    pub(crate) fn version(&self) -> u64 {
        self.rulebook.version()
    }

    pub(crate) fn catalog(&mut self) -> Result<Catalog, Error> {
        let statements = self.statements(self.version())?.unwrap_or_default();
        let program = self.program();
        let entry = |statement: Statement| {
            let rule = program.rule(&statement.name).filter(|_| statement.kind == "rule");
            let table = program.table(&statement.name).filter(|_| statement.kind == "table");
            let inputs = rule.into_iter().flat_map(|rule| [rule.streams(), rule.tables()].concat());
            let writers = table.into_iter().flat_map(|table| &table.writers);
            let reads = inputs.chain(writers.map(|writer| writer.rule.clone()));
            let reads = reads.map(|name| name.to_string()).collect();
            CatalogEntry { form: rule.map(|rule| rule.body.form()), reads, statement }
        };
        let statements = statements.into_iter().map(entry).collect();
        Ok(Catalog { version: self.version(), statements })
    }

    /// What checks a change against the rules as they are now, on any thread.
    pub(crate) fn checker(&self) -> impl FnOnce(&Change) -> Result<Checked, Errors> + use<> {
        let (rulebook, settings) = (self.rulebook.clone(), self.node.settings().clone());
        move |change| Checked::new(change, &rulebook, &settings)
    }
}

impl Checked {
    fn new(change: &Change, rulebook: &Rulebook, settings: &Settings) -> Result<Self, Errors> {
        let draft = rulebook.with_change(change)?;
        let own = change.files.iter().map(declarations).collect::<Result<Vec<_>, _>>()?.concat();
        let names = own.iter().filter(|it| it.kind != DeclarationKind::Const);
        Ok(Self {
            refusal: draft.check_sinks(settings).err().map(|refusal| refusal.to_string()),
            program: closure(&draft.program, names.map(|it| it.name.clone()).collect()),
            statements: own.into_iter().map(Statement::new).collect(),
            difference: draft.difference,
        })
    }

    /// Whether its own files hold that rule.
    pub(crate) fn declares(&self, rule: &str) -> bool {
        self.statements.iter().any(|own| own.kind == "rule" && own.name == rule)
    }
}

/// The streams and rules of those names, and all that they depend on, however indirectly.
fn closure(program: &Program, mut pending: Vec<Name>) -> Program {
    let mut needed = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if let Some(rule) = program.rule(&name).filter(|_| !needed.contains(&name)) {
            pending.extend(program.dependencies(rule));
        }
        needed.insert(name);
    }
    let streams = program.streams.iter().filter(|stream| needed.contains(&stream.name));
    let streams = streams.cloned().collect();
    Program { streams, ..program.part(&Vec::from_iter(needed)) }
}
