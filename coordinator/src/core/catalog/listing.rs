//! The catalog as a rule editor sees it: statement by statement, and with a change previewed.

use std::collections::BTreeSet;

use fogcep_language::{Declaration, DeclarationKind, Errors, SourceFile, declarations};
use fogcep_model::Name;
use fogcep_model::rules::Program;
use fogcep_node_core::Settings;
use fogcep_store::{Error, Journal};
use serde::Serialize;
use utoipa::ToSchema;

use super::change::{Change, Difference};
use super::{Catalog, draft, read_version};

/// A statement as its author wrote it.
#[derive(Serialize, ToSchema)]
pub(crate) struct Statement {
    /// `const`, `stream`, `table` or `rule`.
    kind: &'static str,
    name: String,
    text: String,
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

    fn parse_all(stored: &[draft::Statement]) -> impl Iterator<Item = Self> {
        let files =
            stored.iter().map(|it| SourceFile { name: String::new(), text: it.text.clone() });
        files.filter_map(|file| declarations(&file).ok()).flatten().map(Self::new)
    }

    /// The statements of a version, unless that version is no longer kept.
    pub(crate) fn of_version(
        number: u64,
        journal: &mut Journal,
    ) -> Result<Option<Vec<Self>>, Error> {
        Ok(read_version(number, journal)?.map(|stored| Self::parse_all(&stored).collect()))
    }
}

/// The current version, with what each statement depends on.
#[derive(Serialize, ToSchema)]
#[schema(as = Catalog)]
pub(crate) struct Listing {
    version: u64,
    statements: Vec<CatalogEntry>,
}

#[derive(Serialize, ToSchema)]
struct CatalogEntry {
    #[serde(flatten)]
    statement: Statement,
    /// For a rule: `pattern`, `query` or `alarm`.
    form: Option<&'static str>,
    /// What a rule reads, or the rules that write a table.
    reads: Vec<String>,
}

impl Listing {
    pub(crate) fn new(catalog: &Catalog) -> Self {
        let program = catalog.program();
        let entry = |statement: Statement| {
            let rule = program.rule(&statement.name).filter(|_| statement.kind == "rule");
            let table = program.table(&statement.name).filter(|_| statement.kind == "table");
            let inputs = rule.into_iter().flat_map(|rule| [rule.streams(), rule.tables()].concat());
            let writers = table.into_iter().flat_map(|table| &table.writers);
            let reads = inputs.chain(writers.map(|writer| writer.rule.clone()));
            let reads = reads.map(|name| name.to_string()).collect();
            CatalogEntry { form: rule.map(|rule| rule.body.form()), reads, statement }
        };
        let statements = Statement::parse_all(&catalog.statements).map(entry).collect();
        Self { version: catalog.version(), statements }
    }
}

/// What a change would do, given that it compiles.
pub(crate) struct Preview {
    pub(crate) difference: Difference,
    /// Why `apply` would refuse the change all the same.
    pub(crate) refusal: Option<String>,
    /// The statements of the change's own files.
    pub(crate) statements: Vec<Statement>,
    /// The change's own streams and rules, and everything that they depend on.
    pub(crate) program: Program,
}

impl Preview {
    pub(crate) fn new(
        change: &Change,
        catalog: &Catalog,
        cloud: &Settings,
    ) -> Result<Self, Errors> {
        let draft = catalog.draft_change(change)?;
        let own = change.files.iter().map(declarations).collect::<Result<Vec<_>, _>>()?.concat();
        let names = own.iter().filter(|it| it.kind != DeclarationKind::Const);
        Ok(Self {
            refusal: draft
                .check_sends(catalog.program(), cloud)
                .err()
                .map(|refusal| refusal.to_string()),
            program: closure(&draft.program, names.map(|it| it.name.clone()).collect()),
            statements: own.into_iter().map(Statement::new).collect(),
            difference: draft.difference,
        })
    }

    /// Whether the change's own files declare `rule`.
    pub(crate) fn declares(&self, rule: &str) -> bool {
        self.statements.iter().any(|own| own.kind == "rule" && own.name == rule)
    }
}

/// The named streams and rules, and everything that they depend on, however indirectly.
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
