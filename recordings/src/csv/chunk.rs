//! Splits a chunk of lines into a table of cells.
//!
//! Most chunks have plain quotes or none, and the same number of cells on every line, and a [`Grid`] indexes
//! those directly. The general [`Reader`] copies any other chunk into that regular form.

use super::grid::{Dialect, Grid, Spans};
use crate::buffer::{LineBuffer, TOO_LONG};
use fogcep_formats::MAX_MESSAGE_BYTES;
use fogcep_formats::refusal::Refusal;
use fogcep_text::csv::{BadQuote, Cells, Reader};

/// Rows of equally many cells.
#[derive(Clone, Copy)]
pub(super) struct Chunk<'a> {
    grid: &'a Grid,
    rows: usize,
    width: usize,
    first_line: u64,
    /// The cells and each row's line, if the general reader has unquoted and trimmed them.
    copy: Option<(&'a Cells, &'a [u64])>,
}

impl<'a> Chunk<'a> {
    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn line(&self, row: u32) -> u64 {
        self.copy.map_or(self.first_line + u64::from(row), |(_, lines)| lines[row as usize])
    }

    /// A column for the fast parsers. If the rows are too long for the grid, every cell is empty
    /// here.
    #[inline]
    pub(super) fn column(&self, column: usize) -> Spans<'a> {
        self.grid.column(column)
    }

    /// A cell, without its quotes or the spaces outside them.
    #[inline(always)]
    pub(super) fn cell(&self, row: u32, column: usize) -> &'a [u8] {
        match self.copy {
            Some((cells, _)) => cells.get(row as usize * self.width + column),
            None => self.column(column).get(row).trim_ascii(),
        }
    }

    pub(super) fn is_blank(&self, row: u32) -> bool {
        (0..self.width).all(|column| self.cell(row, column).is_empty())
    }
}

/// Splits chunks, and reuses its buffers from one to the next.
pub(super) struct Splitter {
    dialect: Dialect,
    /// How many cells the header has.
    width: usize,
    /// How many cells the header has up to its last name. A row may leave out the rest.
    named_width: usize,
    grid: Grid,
    reader: Reader,
    copy: Cells,
    lines: Vec<u64>,
}

impl Splitter {
    pub(super) fn new(dialect: Dialect, width: usize, named_width: usize) -> Self {
        Self {
            dialect,
            width,
            named_width,
            grid: Grid::new(),
            reader: Reader::strict(dialect.separator, dialect.newline),
            copy: Cells::default(),
            lines: vec![],
        }
    }

    /// Splits the buffer's whole rows, and also returns how many bytes and lines they take.
    pub(super) fn split(
        &mut self,
        buffer: &LineBuffer,
        refusals: &mut Vec<(u64, Refusal)>,
    ) -> (Chunk<'_>, usize, u64) {
        let (width, first_line) = (self.width, buffer.line);
        if let Some(rows) = self.grid.index(buffer.lines(), self.dialect, width) {
            let chunk = Chunk { grid: &self.grid, rows, width, first_line, copy: None };
            return (chunk, buffer.lines().len(), rows as u64);
        }
        let (bytes, lines) = self.copy_rows(buffer, refusals);
        self.grid.adopt(&self.copy, width);
        let (rows, copy) = (self.lines.len(), Some((&self.copy, &self.lines[..])));
        (Chunk { grid: &self.grid, rows, width, first_line, copy }, bytes, lines)
    }

    fn copy_rows(
        &mut self,
        buffer: &LineBuffer,
        refusals: &mut Vec<(u64, Refusal)>,
    ) -> (usize, u64) {
        let (text, newline) = (buffer.lines(), self.dialect.newline);
        self.copy.resize(0);
        self.lines.clear();
        let (mut at, mut line) = (0, buffer.line);
        while at < text.len() {
            let (rest, first) = (&text[at..], self.lines.len() * self.width);
            let first_line =
                || (memchr::memchr(newline, rest).map_or(rest.len(), |end| end + 1), 1);
            let ((length, lines), verdict) = match self.reader.read_row(rest, &mut self.copy) {
                Ok((length, lines)) if length > MAX_MESSAGE_BYTES => {
                    ((length, lines), Err(TOO_LONG.into()))
                }
                Ok(extent) => (extent, self.fit(first)),
                Err(BadQuote { is_open: true })
                    if !buffer.is_last && buffer.held_bytes() - at <= MAX_MESSAGE_BYTES =>
                {
                    self.copy.resize(first);
                    break;
                }
                // Only this line is lost, so that a stray quote cannot swallow the rows after it.
                Err(error) => (first_line(), Err(error.to_string().into())),
            };
            match verdict {
                Ok(true) => self.lines.push(line),
                Ok(false) => {}
                Err(refusal) => refusals.push((line, refusal)),
            }
            self.copy.resize(self.lines.len() * self.width);
            (at, line) = (at + length, line + lines);
        }
        (at, line - buffer.line)
    }

    /// Checks the width of the row that starts at the cell `first`. A blank row gives false.
    fn fit(&self, first: usize) -> Result<bool, Refusal> {
        let count = self.copy.count() - first;
        let filled = (0..count).rfind(|cell| !self.copy.get(first + cell).is_empty());
        match filled {
            None => Ok(false),
            Some(last) if last >= self.width || count < self.named_width => {
                Err(format!("the header has {} cells, and this row {count}", self.named_width)
                    .into())
            }
            Some(_) => Ok(true),
        }
    }
}
