//! A table's CSV file, as a spreadsheet or a person may have written it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::errors::{Problem, Result};
use crate::limits;
use crate::syntax::ast::Word;
use fogcep_model::{Field, Type, Value, Zone};

/// The likeliest last, which is the one that wins a tie.
const SEPARATORS: [u8; 4] = *b"|\t;,";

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
    let text = decode(bytes).map_err(|line| at(line, "this is not UTF-8 text".into()))?;
    let (separator, header) = header(&text, fields);
    let columns = fields.iter().map(|field| column(&header, field, |message| at(1, message)));
    let columns: Vec<usize> = columns.collect::<Result<_>>()?;

    let mut lines = Lines { text: &text, counted: 0, line: 1 };
    let mut lines_by_key = BTreeMap::new();
    let mut rows = Vec::new();
    for record in reader(&text, separator).into_records() {
        let record = record.map_err(|cause| at(lines.line, cause.to_string()))?;
        let line = lines.of(&record);
        if record.iter().all(str::is_empty) {
            continue;
        }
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

/// UTF-8, or UTF-16 with a byte order mark. The error is the line of the first bad byte.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match bytes {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        _ => {
            let line = |end| 1 + bytes[..end].iter().filter(|byte| **byte == b'\n').count();
            let text = str::from_utf8(bytes).map_err(|error| line(error.valid_up_to()))?;
            return Ok(text.trim_start_matches('\u{feff}').into());
        }
    };
    let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16(&units).map(Cow::from).map_err(|_| 1)
}

fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes())
}

/// The separator under which the header names most of the fields, and that header.
fn header(text: &str, fields: &[Field]) -> (u8, StringRecord) {
    let read = |separator| reader(text, separator).headers().cloned().unwrap_or_default();
    let fit = |separator: &u8| {
        let header = read(*separator);
        let named = |field: &&Field| header.iter().any(|name| alike(name, &field.name));
        (fields.iter().filter(named).count(), header.len())
    };
    let separator = SEPARATORS.into_iter().max_by_key(fit).unwrap_or(b',');
    (separator, read(separator))
}

fn alike(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

fn column(
    header: &StringRecord,
    field: &Field,
    error: impl Fn(String) -> Problem,
) -> Result<usize> {
    let name = &*field.name;
    let exact = header.iter().any(|cell| cell == name);
    let fits = |at: &usize| if exact { &header[*at] == name } else { alike(&header[*at], name) };
    match (0..header.len()).filter(fits).collect::<Vec<_>>()[..] {
        [column] => Ok(column),
        [] => Err(error(format!("the header has no column `{name}`")).suggest(name, header)),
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

/// Counts lines up to each record. The reader's own count is off after a blank line or a CRLF.
struct Lines<'a> {
    text: &'a str,
    counted: usize,
    line: usize,
}

impl Lines<'_> {
    fn of(&mut self, record: &StringRecord) -> usize {
        let bytes = self.text.as_bytes();
        let start = record.position().map_or(self.counted, |position| position.byte() as usize);
        let start = start + bytes[start..].iter().take_while(|b| b"\r\n".contains(b)).count();
        self.line += bytes[self.counted..start].iter().filter(|byte| **byte == b'\n').count();
        self.counted = start;
        self.line
    }
}
