//! `TABLE`, and the clauses that write to one.

use std::io;
use std::sync::Arc;

use super::columns::Columns;
use super::names::{distinct, position};
use super::symbols::Symbols;
use super::table_file;
use crate::errors::{Problem, Result};
use crate::syntax::ast::{self, Word};
use fogcep_model::rules::{Table, Write, Writer};
use fogcep_model::{Field, Name};

pub(crate) type ReadTable<'a> = dyn FnMut(&Word) -> io::Result<Vec<u8>> + 'a;

pub(crate) fn unreadable(path: &Word, cause: io::Error) -> Problem {
    path.span.error(format!("cannot read `{path}`: {cause}"))
}

pub(super) fn declare_table(
    symbols: &mut Symbols,
    table: &ast::Table,
    read: &mut ReadTable,
) -> Result<()> {
    distinct(table.fields.iter().map(|field| &field.name), "column")?;
    if let Some(from) = table.fields.iter().find_map(|field| field.from.as_ref()) {
        let problem = from.span.error("a table's column takes no FROM");
        return Err(problem.help("name it as its file's header does"));
    }
    let key: Vec<_> = (0..table.fields.len()).filter(|at| table.fields[*at].key).collect();
    if key.is_empty() {
        let problem = table.name.span.error(format!("table `{}` needs a KEY", table.name));
        return Err(problem.help("mark one or more columns: `id TEXT KEY`"));
    }
    let field = |f: &ast::Field| Field { name: f.name.text.clone(), ty: f.ty.clone() };
    let fields: Arc<[Field]> = table.fields.iter().map(field).collect();
    let rows = match &table.file {
        Some(path) => {
            let bytes = read(path).map_err(|cause| unreadable(path, cause))?;
            table_file::rows(path, &bytes, &fields, &key)?
        }
        None => Vec::new(),
    };
    let name = table.name.text.clone();
    symbols.tables.insert(name.clone(), Table { name, fields, key, rows, writers: Vec::new() });
    Ok(())
}

/// `UPSERT INTO` or `DELETE FROM`. An INT column that fills a FLOAT one becomes a FLOAT.
pub(super) fn check_writer(
    symbols: &Symbols,
    rule: &Name,
    (write, name): &(Write, Word),
    result: &mut Columns,
) -> Result<Writer> {
    let table = symbols.table(name)?;
    let mut columns = Vec::new();
    for (number, Field { name: column, ty }) in table.fields.iter().enumerate() {
        let is_key = table.key.contains(&number);
        let found = position(&result.fields, column);
        let found = found.filter(|_| is_key || *write == Write::Upsert);
        match found {
            Some(found) if !result.widen(found, ty) => {
                let has = &result.fields[found].ty;
                let message = format!("`{column}` is {ty} in `{name}`, but {has} in the result");
                return Err(name.span.error(message).help(format!("CAST it AS {ty}")));
            }
            None if is_key => {
                let message = format!("the result lacks `{column}`, the key of `{name}`");
                return Err(name.span.error(message).help(format!("add `… AS {column}`")));
            }
            _ => columns.push(found),
        }
    }
    Ok(Writer { rule: rule.clone(), write: *write, columns })
}
