//! A syntax tree to checked rules: names resolved, types fixed, constants folded.
//!
//! Statements are checked in rounds: names, constants, streams and tables, rules. A round reports
//! the first mistake of each statement, and the next begins only if there was none. So no error
//! is the mere echo of another.

mod aggregate;
mod alarm;
mod call;
mod clauses;
mod columns;
mod constant;
mod cron;
mod expr;
mod fleet;
mod format;
mod order;
mod owner;
mod pattern;
mod query;
mod rows;
mod rule;
mod steps;
mod stream;
mod table;
mod table_file;
mod version;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io;
use std::sync::Arc;

pub(crate) use self::table::unreadable;
use crate::errors::{Problem, Result};
use crate::limits;
use crate::syntax::ast::{Tree, Word};
use fogcep_model::rules::{At, Program, Rule, Source, Stream, Table};
use fogcep_model::{Field, Name};

type ReadTable<'a> = dyn FnMut(&Word) -> io::Result<Vec<u8>> + 'a;

/// All that has been checked so far.
#[derive(Default)]
struct Checker {
    constants: BTreeMap<Name, constant::Constant>,
    streams: BTreeMap<Name, Arc<Stream>>,
    tables: BTreeMap<Name, Table>,
    /// The fields of each stream, and the columns of each rule.
    fields: BTreeMap<Name, Arc<[Field]>>,
    /// The `AT` of each rule.
    scopes: BTreeMap<Name, Option<At>>,
    copied_terms: Cell<usize>,
}

pub(crate) fn program(tree: &Tree, read_table: &mut ReadTable) -> Result<Program, Vec<Problem>> {
    let streams = tree.streams.iter().map(|stream| &stream.name);
    let tables = tree.tables.iter().map(|table| &table.name);
    let rules = tree.rules.iter().map(|rule| &rule.name);
    round([
        distinct(streams.chain(tables).chain(rules), "stream, table or rule"),
        distinct(tree.constants.iter().map(|constant| &constant.name), "constant"),
    ])?;

    let mut checker = Checker::default();
    checker.constants(&tree.constants)?;
    let streams = tree.streams.len();
    round((0..streams + tree.tables.len()).map(|index| match index.checked_sub(streams) {
        None => checker.declare_stream(&tree.streams[index]),
        Some(index) => checker.declare_table(&tree.tables[index], read_table),
    }))?;
    let mut rules = checker.rules(tree)?;

    for table in checker.tables.values_mut() {
        table.writers.sort_by(|a, b| a.rule.cmp(&b.rule));
    }
    round(rules.iter_mut().map(|rule| checker.written_tables(rule, tree)))?;
    let on_cycle = version::assign(&mut rules, &checker);
    let on_cycle: BTreeSet<_> = on_cycle.into_iter().map(|rule| &rule.name).collect();
    round(
        tree.rules.iter().filter(|r| on_cycle.contains(&r.name.text)).map(rule::may_lie_on_cycle),
    )?;
    Ok(Program {
        streams: checker.streams.into_values().collect(),
        tables: checker.tables.into_values().map(Arc::new).collect(),
        rules: rules.into_iter().map(Arc::new).collect(),
    })
}

/// Runs checks until they are done, or have found as many mistakes as are reported.
fn round(checks: impl IntoIterator<Item = Result<()>>) -> Result<(), Vec<Problem>> {
    let problems = checks.into_iter().filter_map(Result::err);
    let problems: Vec<_> = problems.take(limits::ERRORS).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// Refuses the second of two equal names.
fn distinct<'a>(names: impl IntoIterator<Item = &'a Word>, what: &str) -> Result<()> {
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_by_key(|name| name.span);
    let mut seen = BTreeSet::new();
    match names.into_iter().find(|name| !seen.insert(&name.text)) {
        Some(name) => {
            let message = format!("there is already a {what} called `{name}`");
            Err(name.span.error(message).help("rename one of them"))
        }
        None => Ok(()),
    }
}

fn position(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| &*field.name == name)
}

fn names(fields: &[Field]) -> impl Iterator<Item = &str> {
    fields.iter().map(|field| &*field.name)
}

/// The number of the field that `owner` has by that name.
fn field_of(owner: impl Display, fields: &[Field], name: &Word) -> Result<usize> {
    position(fields, &name.text).ok_or_else(|| {
        let problem = name.span.error(format!("{owner} has no field `{name}`"));
        problem.suggest(&name.text, names(fields))
    })
}

impl Checker {
    /// Checks each rule after those that it reads. One that reads a refused rule is passed over.
    fn rules(&mut self, tree: &Tree) -> Result<Vec<Rule>, Vec<Problem>> {
        let needs = tree.rules.iter().map(|rule| (&rule.name, rule.inputs())).collect();
        let order = order::by_need(needs, "rules").map_err(|cycle| {
            vec![cycle.help("break it with a table: one rule writes it, the other looks rows up")]
        })?;
        let declared: BTreeSet<&str> = tree.rules.iter().map(|rule| &*rule.name.text).collect();
        let mut rules = Vec::new();
        round(order.into_iter().map(|index| {
            let rule = &tree.rules[index];
            for input in rule.inputs() {
                if self.fields.contains_key(&input.text) || self.tables.contains_key(&input.text) {
                    continue;
                }
                if declared.contains(&*input.text) {
                    return Ok(());
                }
                let known = self.streams.keys().chain(self.tables.keys()).map(|name| &**name);
                let problem = input.span.error(format!("no stream or rule `{input}`"));
                return Err(problem.suggest(&input.text, known.chain(declared.iter().copied())));
            }
            rules.push(self.declare_rule(rule)?);
            Ok(())
        }))?;
        Ok(rules)
    }

    /// The fields of a rule's input, which is known to be a stream, a rule or a table.
    fn stream_fields(&self, name: &Word) -> Result<&Arc<[Field]>> {
        self.fields.get(&name.text).ok_or_else(|| {
            let help = format!("JOIN it to a stream, or look a row up: `{name}[key].column`");
            name.span.error(format!("`{name}` is a table, and has no events")).help(help)
        })
    }

    fn table(&self, name: &Word) -> Result<&Table> {
        self.tables.get(&name.text).ok_or_else(|| {
            let problem = name.span.error(format!("no table `{name}`"));
            problem.suggest(&name.text, self.tables.keys().map(|name| &**name))
        })
    }

    fn is_schedule(&self, name: &str) -> bool {
        self.streams.get(name).is_some_and(|s| matches!(s.source, Source::Schedule { .. }))
    }
}
