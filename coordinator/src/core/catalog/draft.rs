//! A set of statements that compiles, but is not yet the fleet's.

use fogcep_language::{Errors, SourceFile, compile_with_kept};
use fogcep_model::rules::Program;
use fogcep_model::{Name, Value};
use fogcep_node_core::{Settings, how_to_add_sink};
use fogcep_proto::{catalog, message};
use fogcep_recordings::table_rows;

use super::change::{Change, Difference};
use crate::core::refusal::Refused;
use crate::core::scheduler::loops::open_loops;

/// A statement as its author wrote it, so that it can be compiled again together with later ones.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Statement {
    pub(super) name: Name,
    /// Constants have a namespace of their own.
    pub(super) is_constant: bool,
    pub(super) text: String,
    /// A table's file, if the statement was stored without its rows.
    pub(super) table_file: Option<Vec<u8>>,
    /// Rule versions hash these, so a stored table's file is not read a second time.
    pub(super) table_rows: Option<TableRows>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct TableRows {
    rows: Vec<Vec<Value>>,
}

message! {
    Statement as catalog::Statement { name, is_constant, text, table_file, table_rows }
    TableRows as catalog::TableRows { rows }
}

impl Statement {
    /// Keeps the rows that this statement's table has in `program`.
    pub(super) fn keep_rows(&mut self, program: &Program) {
        self.table_rows =
            program.table(&self.name).map(|table| TableRows { rows: table.rows.clone() });
    }

    pub(super) fn lacks_rows(&self) -> bool {
        self.table_file.is_some() && self.table_rows.is_none()
    }
}

pub(in crate::core) struct Draft {
    pub(super) statements: Vec<Statement>,
    pub(super) program: Program,
    /// How `program` differs from the current version.
    pub(in crate::core) difference: Difference,
    /// The lines of tables' files that gave no row.
    pub(in crate::core) skipped: Vec<String>,
}

impl Draft {
    /// Compiles the `kept` statements together with the change's files. The files stay whole, so
    /// that errors give the lines that their author sees.
    pub(super) fn compile(
        mut kept: Vec<Statement>,
        change: &Change,
        current: &Program,
    ) -> Result<Self, Errors> {
        let source_name = |statement: &Statement| format!("the fleet's `{}`", statement.name);
        let as_file =
            |own: &Statement| SourceFile { name: source_name(own), text: own.text.clone() };
        let files: Vec<_> = kept.iter().map(as_file).chain(change.files.iter().cloned()).collect();
        let mut skipped = Vec::new();
        let program = compile_with_kept(&files, kept.len(), &mut |file, path, table| {
            let stored = kept.iter().find(|own| !own.is_constant && source_name(own) == file.name);
            if let Some(TableRows { rows }) = stored.and_then(|own| own.table_rows.as_ref()) {
                return Ok(rows.clone());
            }
            let bytes = change.table(file, path).or_else(|| stored?.table_file.as_deref());
            let unsent = || format!("cannot read `{path}`: it was not sent along with the rules");
            table_rows(path, bytes.ok_or_else(unsent)?, table, &mut skipped)
        })?;
        kept.iter_mut().filter(|own| own.lacks_rows()).for_each(|own| own.keep_rows(&program));
        let difference = Difference::between(current, &program);
        Ok(Self { statements: kept, program, difference, skipped })
    }

    /// Refuses rules whose results could not be delivered, or could come back without end. Of the
    /// latter, those that are in the `current` program already do not hold up other changes.
    pub(in crate::core) fn check_sends(
        &self,
        current: &Program,
        cloud: &Settings,
    ) -> Result<(), Refused> {
        self.check_sinks(cloud)?;
        let [old, new] = [current, &self.program].map(|it| open_loops(it, &cloud.mqtt_sinks));
        let added = new.into_iter().find(|reason| !old.contains(reason));
        added.map(Refused::Impossible).map_or(Ok(()), Err)
    }

    /// Refuses a rule of the cloud that sends to a sink which the cloud lacks. An `AT` rule uses
    /// the sinks of its home, and the home reports a missing one in its status.
    fn check_sinks(&self, cloud: &Settings) -> Result<(), Refused> {
        let rules = self.program.rules.iter();
        for rule in rules.filter(|rule| rule.at.is_none()) {
            if let Some(send) = rule.sends.iter().find(|send| !cloud.sinks.contains(&send.sink)) {
                let remedy = how_to_add_sink(&send.sink, &cloud.sinks);
                let (rule, sink) = (&rule.name, &send.sink);
                return Err(Refused::Impossible(format!(
                    "`{rule}` sends to `{sink}`, and the coordinator has no such sink: {remedy}, \
                     or let an AT clause run the rule on a node that has it"
                )));
            }
        }
        Ok(())
    }
}
