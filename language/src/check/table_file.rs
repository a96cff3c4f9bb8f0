//! A table's CSV file, as a spreadsheet or a person may have written it.
//!
//! Rule versions hash a table's rows, and stored files are compiled again. A file that was accepted
//! once must therefore give the same rows for good, which is why its reader is lenient.

use std::borrow::Cow;
use std::collections::BTreeMap;

use fogcep_text::csv::{Cells, Reader, SEPARATORS};

use crate::errors::{Problem, Result};
use crate::limits;
use crate::syntax::ast::Word;
use fogcep_model::{Field, Type, Value, Zone};

pub(super) fn rows(
    path: &Word,
    bytes: &[u8],
    fields: &[Field],
    key: &[usize],
) -> Result<Vec<Vec<Value>>> {
    let at = |line: usize, message: String| path.span.error(format!("{path}:{line}: {message}"));
    if bytes.len() > limits::TABLE_FILE_BYTES {
        let limit = limits::TABLE_FILE_BYTES >> 20;
        return Err(path.span.error(format!("a table's file is limited to {limit} MiB")));
    }
    // A line feed that a shell appended to a file in UTF-16 is half a character.
    let is_utf16 = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let bytes = if is_utf16 { &bytes[..bytes.len() & !1] } else { bytes };
    let text = fogcep_text::decode(bytes).map_err(|error| at(error.line(), error.to_string()))?;
    let text = text.trim_start_matches('\u{feff}');
    let separator = separator(text, fields);
    let mut records = records(text, separator);
    let (header_line, header) = records.next().unwrap_or((1, Vec::new()));
    let columns =
        fields.iter().map(|field| column(&header, field, |message| at(header_line, message)));
    let columns: Vec<usize> = columns.collect::<Result<_>>()?;

    let mut lines_by_key = BTreeMap::new();
    let mut rows = Vec::new();
    for (line, record) in records {
        if record.len() != header.len() {
            let (cells, names) = (record.len(), header.len());
            return Err(at(line, format!("this row has {cells} cells, and the header {names}")));
        }
        let cell = |(field, column): (&Field, &usize)| {
            let misfit = |cause| at(line, format!("column `{}`: {cause}", field.name));
            value(&record[*column], &field.ty, separator).map_err(misfit)
        };
        let row: Vec<Value> = fields.iter().zip(&columns).map(cell).collect::<Result<_>>()?;
        if let Some(column) = key.iter().find(|column| row[**column].is_null()) {
            return Err(at(line, format!("the key `{}` is empty", fields[*column].name)));
        }
        let row_key: Vec<Value> = key.iter().map(|column| row[*column].clone()).collect();
        if let Some(earlier) = lines_by_key.insert(row_key, line) {
            return Err(at(line, format!("a duplicate key: line {earlier} has the same")));
        }
        rows.push(row);
    }
    Ok(rows)
}

/// Each row that is not blank, with its line and its trimmed cells.
fn records(mut text: &str, separator: u8) -> impl Iterator<Item = (usize, Vec<String>)> {
    let (mut reader, mut cells, mut next_line) = (Reader::lenient(separator), Cells::default(), 1);
    let all = std::iter::from_fn(move || {
        cells.resize(0);
        let rest = Some(text.as_bytes()).filter(|rest| !rest.is_empty())?;
        let (length, lines) = reader.read_row(rest, &mut cells).expect("the reader is lenient");
        let line = next_line;
        (text, next_line) = (&text[length..], line + lines as usize);
        Some((line, Vec::from_iter(cells.texts().map(|cell| cell.trim().to_owned()))))
    });
    all.filter(|(_, record)| !record.iter().all(String::is_empty))
}

/// The separator under which the header names most of the fields.
fn separator(text: &str, fields: &[Field]) -> u8 {
    let fit = |separator: &u8| {
        let (_, header) = records(text, *separator).next().unwrap_or_default();
        let named = |field: &&Field| header.iter().any(|name| alike(name, &field.name));
        (fields.iter().filter(named).count(), header.len())
    };
    // The last of equal maxima wins.
    SEPARATORS.into_iter().rev().max_by_key(fit).unwrap_or(b',')
}

fn alike(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

fn column(header: &[String], field: &Field, error: impl Fn(String) -> Problem) -> Result<usize> {
    let name = &*field.name;
    let exact = header.iter().any(|cell| cell == name);
    let fits = |at: &usize| if exact { header[*at] == name } else { alike(&header[*at], name) };
    match (0..header.len()).filter(fits).collect::<Vec<_>>()[..] {
        [column] => Ok(column),
        [] => Err(error(format!("the header has no column `{name}`"))
            .suggest(name, header.iter().map(String::as_str))),
        _ => Err(error(format!("the header has more than one column `{name}`"))),
    }
}

fn value(cell: &str, ty: &Type, separator: u8) -> Result<Value, String> {
    let mut cell = Cow::from(cell);
    if let (Type::Float | Type::Int, Some((whole, fraction))) = (ty, cell.split_once(',')) {
        // Files with semicolons come from places where the comma is the decimal mark.
        if separator != b';' && fraction.len() == 3 {
            return Err(format!("`{cell}` is ambiguous: write it without a comma"));
        }
        cell = format!("{whole}.{fraction}").into();
    }
    Value::parse(&cell, ty, Zone::utc()).map_err(|cause| cause.to_string())
}
