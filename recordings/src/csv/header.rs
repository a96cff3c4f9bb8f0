//! A table's header: the names of its columns, and how the rows below it are written.

use super::candidate::Candidate;
use super::chunk::Splitter;
use super::grid::{Dialect, MAX_COLUMNS};
use super::shape::{Sample, Shape, is_figure};
use crate::buffer::LineBuffer;
use crate::content::Form;
use crate::encoding::Charset;
use crate::input::listing;
use crate::report::Skip;
use fogcep_formats::json::alike;
use fogcep_formats::spelling::NumberStyle;

/// With less text than this below the header, more is read before the rows are sampled.
const MIN_SAMPLE_BYTES: usize = 4 << 10;
const NO_HEADER: &str = "its first lines hold no header of at most 4096 columns";

/// What a file's rows become.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// A row without a time is no event, so rows of units and totals can be told from data.
    Events,
    /// Only the table's types can tell such rows from data, so they are passed on.
    Table,
}

pub(crate) struct Header {
    pub(super) names: Vec<String>,
    /// How many cells the header has up to its last name. A row may leave out the rest.
    named_width: usize,
    dialect: Dialect,
    pub(super) charset: Charset,
    pub(super) style: NumberStyle,
    shape: Shape,
    purpose: Purpose,
    /// What was assumed about the columns that have no name, in whole sentences.
    pub(super) remarks: Vec<String>,
}

impl Header {
    /// Consumes the file up to the end of its header: the first line and separator that give most
    /// of the `wanted` names.
    pub(super) fn find(
        buffer: &mut LineBuffer,
        wanted: &[String],
        purpose: Purpose,
    ) -> Result<Self, String> {
        Self::adopt(Candidate::find(buffer, wanted).ok_or(NO_HEADER)?, buffer, purpose)
    }

    /// Finds a header when no name is known.
    pub(super) fn guess(buffer: &mut LineBuffer) -> Result<Option<Self>, String> {
        Candidate::guess(buffer).map(|own| Self::adopt(own, buffer, Purpose::Events)).transpose()
    }

    /// Consumes the header at which the splitter has stopped.
    pub(super) fn next(&self, buffer: &mut LineBuffer) -> Result<Self, String> {
        Self::adopt(Candidate::first(buffer, self.dialect).ok_or(NO_HEADER)?, buffer, self.purpose)
    }

    fn adopt(
        candidate: Candidate,
        buffer: &mut LineBuffer,
        purpose: Purpose,
    ) -> Result<Self, String> {
        let Candidate { mut names, dialect, start, end, .. } = candidate;
        let above = buffer.lines()[..start].strip_suffix(&[dialect.newline]).unwrap_or_default();
        let above =
            above.rsplit(|&byte| byte == dialect.newline).next().unwrap_or_default().to_vec();
        buffer.skip(start, Skip::Title);
        let line = buffer.line;
        buffer.consume_bytes(end - start);
        if buffer.held_bytes() < MIN_SAMPLE_BYTES {
            buffer.fill().map_err(|error| error.to_string())?;
        }

        let sample = Sample::take(buffer, dialect, names.len());
        let mut remarks = Vec::new();
        if names.len() < MAX_COLUMNS && sample.has_row_names(dialect.separator, names.len()) {
            remarks.push(
                "Each row begins with a name or number that the header has no cell for.".into(),
            );
            names.insert(0, String::new());
        }
        let mut shape = Shape::new(&names, &sample);
        if purpose == Purpose::Table {
            (shape.skips_totals, shape.keeps_full_rows) = (false, true);
            // Sorting a sheet may move its header down, below its first rows.
            let cells = Vec::from_iter(above.split(|&byte| byte == dialect.separator));
            let is_title =
                above.starts_with(b"#") || cells[0].ends_with(b":") || cells.len() != names.len();
            if !is_title && shape.probe.is_some_and(|probe| is_figure(cells[probe])) {
                return Err(format!(
                    "line {}: this may be a title or a row; move it below the header, or put a blank line after it",
                    line - 1
                ));
            }
        } else {
            let mut consumed = 0;
            for &(start, end) in &sample.units {
                buffer.skip(start - consumed, Skip::Comment);
                buffer.skip(end - start, Skip::Units);
                consumed = end;
            }
        }
        let named_width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
        name_the_unnamed(&mut names, &sample, &mut remarks);
        let style = match NumberStyle::of(buffer.lines(), dialect.separator) {
            // A sheet's own numbers have points, which says nothing of those typed as text.
            NumberStyle::Unknown if matches!(buffer.form, Form::Sheet) => {
                NumberStyle::NoDecimalPoints
            }
            style => style,
        };
        let charset = buffer.charset;
        Ok(Self { names, named_width, dialect, charset, style, shape, purpose, remarks })
    }

    pub(super) fn splitter(&self) -> Splitter {
        Splitter::new(self.dialect, self.shape.clone(), self.names.len(), self.named_width)
    }

    /// Finds the column of that name, or else one whose name differs only in case and surrounding
    /// spaces. Columns that share a name are also found by their places, as in `column3`.
    pub(super) fn column(&self, name: &str) -> Result<Option<usize>, String> {
        let all = |same: fn(&str, &str) -> bool| -> Vec<usize> {
            (0..self.names.len()).filter(|&column| same(&self.names[column], name)).collect()
        };
        let exact = all(|a, b| a == b);
        match if exact.is_empty() { all(alike) } else { exact }[..] {
            [] => Ok(self.by_place(name)),
            [only] => Ok(Some(only)),
            [one, other, ..] => {
                let places = format!("read them as {} and {}", place(one), place(other));
                Err(format!("columns {} and {} are both `{name}`; {places}", one + 1, other + 1))
            }
        }
    }

    fn by_place(&self, name: &str) -> Option<usize> {
        let column = (0..self.names.len()).find(|&column| alike(&place(column), name))?;
        let namesakes = self.names.iter().filter(|other| alike(other, &self.names[column]));
        (!self.names[column].is_empty() && namesakes.count() > 1).then_some(column)
    }

    /// Calls the columns that share a name after their places.
    pub(super) fn with_distinct_names(mut self) -> Result<Self, String> {
        let mut names = self.names.clone();
        for (column, name) in self.names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Err(clash) = self.column(name) else { continue };
            let (number, own) = (column + 1, place(column));
            if self.column(&own) != Ok(Some(column)) {
                return Err(clash);
            }
            self.remarks
                .push(format!("Column {number} shares the name {name}, and is called {own}."));
            names[column] = own;
        }
        Ok(Self { names, ..self })
    }

    /// Finds the column of the first of those names that the header has.
    pub(super) fn any_column(&self, names: &[&str]) -> Result<Option<usize>, String> {
        names.iter().find_map(|name| self.column(name).transpose()).transpose()
    }

    /// A message that says what the header lacks, and what it has.
    pub(super) fn lacks(&self, what: &str) -> String {
        format!(
            "no column {what}; the header has: {}",
            listing(self.names.iter().map(String::as_str))
        )
    }
}

/// What a column is called that has no name of its own.
fn place(column: usize) -> String {
    format!("column{}", column + 1)
}

/// Calls each column that has values but no name after its place, as in `column1`.
fn name_the_unnamed(names: &mut [String], sample: &Sample, remarks: &mut Vec<String>) {
    for column in 0..names.len() {
        let name = place(column);
        if !names[column].is_empty() || sample.is_empty(column) {
            continue;
        }
        if column == 0 && sample.is_numbered() {
            remarks.push("The first column only numbers the rows, and is left out.".into());
        } else if !names.iter().any(|other| alike(other, &name)) {
            remarks.push(format!("Column {} has no name, and is called {name}.", column + 1));
            names[column] = name;
        }
    }
}
