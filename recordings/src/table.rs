//! Reads the file of a `TABLE … FROM 'path'` as a recording is read, but refuses it for any bad row.

use std::collections::HashMap;
use std::io;

use fogcep_formats::json::{Json, Kind, Parser, alike};
use fogcep_formats::record::json_value;
use fogcep_formats::refusal::Refusal;
use fogcep_formats::unpack::batch;
use fogcep_language::{Errors, SourceFile, compile_with_rows};
use fogcep_model::eval::Misfit;
use fogcep_model::rules::{Program, Table};
use fogcep_model::{Field, Value, Zone};

use crate::buffer::LineBuffer;
use crate::content::Form;
use crate::csv::{CellReader, Cells, is_total};
use crate::input::{File, listing};
use crate::jsonl::NO_OBJECT;
use crate::layout::Layout;
use crate::report::Skip;

/// The limit for a file, and for its text once it is unpacked.
const MAX_TABLE_BYTES: usize = 64 << 20;
const TOO_LARGE: &str = "a table's file is limited to 64 MiB, also once it is unpacked";
/// So many skipped lines of a file are named, which is enough for all titles. The rest are counted.
const MAX_NAMED_SKIPS: usize = 40;

/// Checks the statements of several files as one program, and reads the files of its tables.
///
/// For each `TABLE … FROM 'path'`, `read_file` is given the file that says so, and the path.
pub fn compile_sources(
    files: &[SourceFile],
    read_file: &mut dyn FnMut(&SourceFile, &str) -> io::Result<Vec<u8>>,
) -> Result<Program, Errors> {
    compile_noting_skips(files, read_file, &mut Vec::new())
}

/// As [`compile_sources`], and adds to `skipped` a message for each line of a table's file that was
/// taken for a title, a comment or the like.
pub fn compile_noting_skips(
    files: &[SourceFile],
    read_file: &mut dyn FnMut(&SourceFile, &str) -> io::Result<Vec<u8>>,
    skipped: &mut Vec<String>,
) -> Result<Program, Errors> {
    compile_with_rows(files, &mut |file, path, table| {
        let bytes =
            read_file(file, path).map_err(|cause| format!("cannot read `{path}`: {cause}"))?;
        table_rows(path, &bytes, table, skipped)
    })
}

/// The rows that a file gives to a table. Its other lines are named in `skipped`. The error is a
/// message for the user.
pub fn table_rows(
    path: &str,
    bytes: &[u8],
    table: &Table,
    skipped: &mut Vec<String>,
) -> Result<Vec<Vec<Value>>, String> {
    let mut rows = Collected::new(table);
    match rows.read(path, bytes) {
        Ok(None) => {
            skipped.extend(
                rows.skips.iter().map(|(line, skip)| {
                    format!("{path}:{line}: skipped as {}", skip.description())
                }),
            );
            let more = rows.unnamed_skips;
            skipped.extend((more > 0).then(|| format!("{path}: and {more} more skipped")));
            Ok(rows.rows)
        }
        Ok(Some((line, refusal))) => Err(format!("{path}:{line}: {}", refusal.reason)),
        Err(problem) => Err(format!("{path}: {problem}")),
    }
}

/// The rows so far.
struct Collected<'a> {
    table: &'a Table,
    zone: Zone,
    rows: Vec<Vec<Value>>,
    lines_by_key: HashMap<Vec<Value>, u64>,
    /// For each field, whether any row has had such a column or member.
    is_found: Vec<bool>,
    /// The line of the latest row, if that row is labelled as a total.
    total_line: Option<u64>,
    skips: Vec<(u64, Skip)>,
    unnamed_skips: usize,
}

impl<'a> Collected<'a> {
    fn new(table: &'a Table) -> Self {
        let (rows, lines_by_key, total_line, skips, unnamed_skips) = Default::default();
        let (mut zone, is_found) = (Zone::utc().clone(), vec![false; table.fields.len()]);
        Zone::begin_file([&mut zone], None);
        Self { table, zone, rows, lines_by_key, is_found, total_line, skips, unnamed_skips }
    }

    /// Reads the whole file, or up to its first bad row, which it returns.
    fn read(&mut self, path: &str, bytes: &[u8]) -> Result<Option<(u64, Refusal)>, String> {
        if bytes.len() > MAX_TABLE_BYTES {
            return Err(TOO_LARGE.into());
        }
        let buffer = LineBuffer::new(&File::in_memory(path, bytes), &Default::default());
        let buffer = &mut buffer.map_err(|error| error.to_string())?;
        let names = Vec::from_iter(self.table.fields.iter().map(|field| field.name.to_string()));
        if let Form::Parquet { columns, .. } = &buffer.form
            && let Some(name) =
                names.iter().find(|name| !columns.iter().any(|own| alike(own, name)))
        {
            let columns = listing(columns.iter().map(String::as_str));
            return Err(format!("no column `{name}`; the file has: {columns}"));
        }
        let mut objects = Layout::detect_json(buffer)?;
        let mut cells = objects.is_none().then(|| CellReader::open(buffer, names)).transpose()?;
        let (mut parser, mut has_more) = (Parser::default(), true);
        while has_more {
            let mut refusals = Vec::new();
            if let Some(reader) = &mut cells {
                refusals = reader.read(buffer, |cells, line| self.take_cells(&cells, line))?;
            } else if let Some(framing) = &mut objects {
                refusals = framing.rows(buffer, |text, line| {
                    let json = parser.parse(text.trim()).map_err(|error| error.to_string())?;
                    batch(json).try_for_each(|object| self.take_object(object, line))
                })?;
            }
            self.skips.append(&mut buffer.skips);
            self.skips.sort_by_key(|(line, _)| *line);
            self.unnamed_skips += self.skips.len().saturating_sub(MAX_NAMED_SKIPS);
            self.skips.truncate(MAX_NAMED_SKIPS);
            has_more = buffer.advance(&mut refusals).map_err(|error| error.to_string())?;
            if buffer.read_bytes > MAX_TABLE_BYTES {
                return Err(TOO_LARGE.into());
            }
            if let Some(first) = refusals.into_iter().min_by_key(|(line, _)| *line) {
                return Ok(Some(first));
            }
        }
        match self.is_found.iter().position(|is_found| !is_found && !self.rows.is_empty()) {
            Some(field) => Err(format!("no row has a member `{}`", self.table.fields[field].name)),
            None => Ok(self.doubtful_total()),
        }
    }

    fn take_cells(&mut self, cells: &Cells, line: u64) -> Result<(), Refusal> {
        self.is_found.fill(true);
        let Table { key, fields, .. } = self.table;
        let value = |field: usize| cells.value(field, &fields[field].ty, &self.zone);
        let has_value = |field: usize| value(field).is_ok_and(|value| !value.is_null());
        let is_total = is_total(&cells.label());
        if is_total && !key.iter().all(|&field| has_value(field)) {
            self.skips.push((line, Skip::Total));
            return Ok(());
        }
        if self.rows.is_empty() && self.is_units(cells) {
            self.skips.push((line, Skip::Units));
            return Ok(());
        }
        let values = self.values(|field, _| value(field))?;
        self.total_line = is_total.then_some(line);
        self.push(values, line)
    }

    /// A row of units has `-`, `[id]` or nothing for a key, and words where numbers belong,
    /// or else dashes throughout.
    fn is_units(&self, cells: &Cells) -> bool {
        let text = |field| cells.text(field).unwrap_or_default();
        let is_filler = |&field: &usize| {
            text(field).starts_with(['(', '[']) || !text(field).contains(char::is_alphanumeric)
        };
        let is_keyless = self.table.key.iter().all(|&field| text(field).is_empty());
        let is_unit =
            |(number, field): (usize, &Field)| match cells.value(number, &field.ty, &self.zone) {
                Ok(value) => is_keyless && value.is_null() && !text(number).is_empty(),
                Err(_) => true,
            };
        let is_dash = |field: usize| matches!(&*text(field), "" | "-" | "--" | "–" | "—");
        let fields = 0..self.table.fields.len();
        let has_only_dashes = !is_keyless && fields.len() > 1 && fields.into_iter().all(is_dash);
        !cells.has_figure()
            && self.table.key.iter().all(is_filler)
            && (has_only_dashes || self.table.fields.iter().enumerate().any(is_unit))
    }

    fn take_object(&mut self, object: Json, line: u64) -> Result<(), Refusal> {
        if object.kind() != Kind::Object {
            return Err(NO_OBJECT.into());
        }
        for (is_found, field) in self.is_found.iter_mut().zip(&*self.table.fields) {
            *is_found = *is_found || object.member(&field.name).is_some();
        }
        let values = self.values(|_, field| match object.member(&field.name) {
            Some(member) => json_value(member, &field.ty, &self.zone),
            None => Ok(Value::Null),
        });
        self.push(values?, line)
    }

    fn values(
        &self,
        read: impl Fn(usize, &Field) -> Result<Value, Misfit>,
    ) -> Result<Vec<Value>, Refusal> {
        let value = |(number, field): (usize, &Field)| {
            read(number, field)
                .map_err(|misfit| Refusal::misfit(&format!("column `{}`", field.name), &misfit))
        };
        self.table.fields.iter().enumerate().map(value).collect()
    }

    fn push(&mut self, row: Vec<Value>, line: u64) -> Result<(), Refusal> {
        let Table { key, fields, .. } = self.table;
        if let Some(&field) = key.iter().find(|&&field| row[field].is_null()) {
            return Err(format!("the key `{}` is empty", fields[field].name).into());
        }
        let key = key.iter().map(|&field| row[field].clone()).collect();
        if let Some(earlier) = self.lines_by_key.insert(key, line) {
            return Err(format!("a duplicate key: line {earlier} has the same").into());
        }
        self.rows.push(row);
        Ok(())
    }

    /// Refuses a last row that is labelled as a total and holds a sum, but could be a row too.
    fn doubtful_total(&self) -> Option<(u64, Refusal)> {
        let (line, (last, others)) = (self.total_line?, self.rows.split_last()?);
        let number = |value: &Value| match *value {
            Value::Int(int) => Some(int as f64),
            Value::Float(float) => Some(float),
            _ => None,
        };
        let is_sum = |field: usize| {
            let sum: f64 = others.iter().filter_map(|row| number(&row[field])).sum();
            // A sheet may show the sum rounded.
            number(&last[field])
                .is_some_and(|own| sum != 0.0 && (own - sum).abs() <= sum.abs() * 1e-3)
        };
        let reason = "this may be a total or a row; delete it, or move it up among the rows";
        (0..last.len()).any(is_sum).then(|| (line, reason.into()))
    }
}
