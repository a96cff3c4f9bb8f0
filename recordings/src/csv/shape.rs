//! Tells a table's data from the other rows that exports put among it, by its first rows.

use super::grid::{Dialect, Grid};
use crate::buffer::LineBuffer;
use crate::report::Skip;
use fogcep_formats::json::alike;
use fogcep_formats::record::TIME_NAMES;
use fogcep_text::csv::{Cells, Reader, SPACES};

const SAMPLE_ROWS: usize = 32;
/// Loggers write up to so many rows of units and the like below the header.
const MAX_UNIT_ROWS: usize = 3;
/// A date has at least so many digits, and a row's number has fewer.
const DATE_DIGITS: usize = 8;
#[rustfmt::skip]
const TOTALS: [&str; 25] = [
    "total", "totals", "subtotal", "grand total", "sum", "average", "avg", "mean", "min", "minimum",
    "max", "maximum", "count", "summe", "gesamt", "mittelwert", "totaal", "totale", "somme", "suma",
    "итого", "合计", "总计", "合計", "합계",
];

/// Whether a cell is mostly digits or has those of a year, as numbers and times do and units do not.
pub(super) fn is_figure(cell: &[u8]) -> bool {
    let letters =
        || cell.iter().filter(|byte| byte.is_ascii_alphabetic() || **byte >= 0xc0).count();
    digits(cell) >= 4 || digits(cell) > letters()
}

/// Whether a cell looks like a date, or like a count since the epoch.
fn is_time(cell: &[u8]) -> bool {
    let is_marked = || {
        cell[1..].iter().any(|byte| b"-/:".contains(byte))
            || matches!(cell, [_, _, b'.', _, _, b'.', ..])
    };
    digits(cell) >= DATE_DIGITS - 2 && is_marked()
        || cell.iter().take_while(|byte| byte.is_ascii_digit()).count() >= DATE_DIGITS
}

/// Whether a cell gives its column's width and type, as `15s` does below the header of an RDB file.
fn is_width(cell: &[u8]) -> bool {
    matches!(cell, [width @ .., b's' | b'd' | b'n'] if digits(width) == width.len())
}

fn digits(cell: &[u8]) -> usize {
    cell.iter().filter(|byte| byte.is_ascii_digit()).count()
}

/// Whether a cell is the label of a row of totals.
pub(crate) fn is_total(cell: &str) -> bool {
    TOTALS.contains(&&*cell.trim_end_matches(':').to_lowercase())
}

/// Whether the cells hold at least two of the names, and at least half of them.
pub(super) fn shares_names<'a>(names: &[String], cells: impl Iterator<Item = &'a [u8]>) -> bool {
    let shared = cells.filter(|cell| is_among(names, cell)).count();
    shared >= 2 && 2 * shared >= names.iter().filter(|name| !name.is_empty()).count()
}

fn is_number(cell: &[u8]) -> bool {
    !cell.is_empty() && cell.iter().all(|byte| byte.is_ascii_digit() || b"+-.,".contains(byte))
}

fn is_among(names: &[String], cell: &[u8]) -> bool {
    !cell.is_empty() && !is_number(cell) && names.iter().any(|name| is_name(name, cell))
}

/// Each of several files that were joined may begin with a byte order mark.
fn is_name(name: &str, cell: &[u8]) -> bool {
    alike(name, String::from_utf8_lossy(cell).trim_start_matches('\u{feff}'))
}

/// Spaces also part a date from its clock. This joins them, while the row that starts at the cell
/// `first` has more than `width` cells.
pub(super) fn join_times(cells: &mut Cells, first: usize, width: usize) {
    let mut at = first;
    while cells.count() - first > width && at + 1 < cells.count() {
        let (date, clock) = (cells.get(at), cells.get(at + 1));
        let marks = date.iter().filter(|byte| b"-/.".contains(byte)).count();
        if marks == 2 && is_figure(date) && clock.contains(&b':') && is_figure(clock) {
            cells.join(at);
        }
        at += 1;
    }
}

/// The first rows below a header, without blank ones and comments.
pub(super) struct Sample {
    /// Where each leading row of units starts and ends in the buffer's lines.
    pub(super) units: Vec<(usize, usize)>,
    rows: Vec<Vec<Vec<u8>>>,
    /// Whether each row begins with a quote.
    is_quoted: bool,
}

impl Sample {
    pub(super) fn take(buffer: &LineBuffer, dialect: Dialect, width: usize) -> Self {
        let (text, mut reader) = (buffer.lines(), Reader::new(dialect.separator, dialect.newline));
        let mut sample = Self { units: Vec::new(), rows: Vec::new(), is_quoted: true };
        let (mut cells, mut end, mut has_figures) = (Cells::default(), 0, false);
        while end < text.len() && sample.rows.len() < SAMPLE_ROWS {
            let (start, rest) = (end, &text[end..]);
            cells.resize(0);
            let read = (rest[0] != b'#').then(|| reader.read_row(rest, &mut cells).ok()).flatten();
            let line = || memchr::memchr(dialect.newline, rest).map_or(rest.len(), |at| at + 1);
            end += read.map_or_else(line, |(length, _)| length);
            if dialect.separator == SPACES {
                join_times(&mut cells, 0, width);
            }
            let row = Vec::from_iter((0..cells.count()).map(|cell| cells.get(cell).to_vec()));
            if read.is_none() || row.iter().all(Vec::is_empty) {
                continue;
            }
            match row.iter().any(|cell| is_figure(cell)) && !row.iter().all(|cell| is_width(cell)) {
                true => has_figures = true,
                // This may be the header of another table.
                false if has_figures => break,
                false => sample.units.push((start, end)),
            }
            sample.is_quoted &= rest[0] == b'"';
            sample.rows.push(row);
        }
        if !has_figures || sample.units.len() > MAX_UNIT_ROWS {
            sample.units.clear();
        }
        sample.rows.drain(..sample.units.len());
        sample
    }

    fn column(&self, column: usize) -> impl Iterator<Item = &[u8]> {
        self.rows.iter().map(move |row| row.get(column).map_or(&[][..], Vec::as_slice))
    }

    pub(super) fn is_empty(&self, column: usize) -> bool {
        self.column(column).all(<[u8]>::is_empty)
    }

    /// The numbers in the first column, if they rise as those of rows do.
    fn row_numbers(&self) -> Option<Vec<u32>> {
        let number =
            |cell| str::from_utf8(cell).ok().filter(|it| it.len() < DATE_DIGITS)?.parse().ok();
        let numbers: Vec<u32> = self.column(0).map(number).collect::<Option<_>>()?;
        (!numbers.is_empty() && numbers.is_sorted_by(|a, b| a < b)).then_some(numbers)
    }

    /// Whether the first column counts the rows from 0 or 1.
    pub(super) fn is_numbered(&self) -> bool {
        self.row_numbers()
            .is_some_and(|all| all[0] <= 1 && all[all.len() - 1] - all[0] < all.len() as u32)
    }

    /// Whether each row begins with a name for which the header has no cell, as R writes it.
    ///
    /// A decimal comma in each row would also make a cell too many, so the names must be numbers
    /// that are quoted, or that count the rows.
    pub(super) fn has_row_names(&self, separator: u8, width: usize) -> bool {
        self.rows.iter().all(|row| row.len() == width + 1)
            && !self.is_empty(width)
            && match self.is_quoted {
                true => self.row_numbers().is_some(),
                false => separator != b',' && self.is_numbered(),
            }
    }

    /// The column that most surely holds a figure in each row, and whether that is a time.
    fn probe(&self, names: &[String]) -> Option<(usize, bool)> {
        let rank = |column: usize| {
            let figures = || self.column(column).filter(|cell| is_figure(cell));
            let cell = figures().next().filter(|_| 2 * figures().count() > self.rows.len())?;
            let is_named = TIME_NAMES.iter().any(|name| alike(name, &names[column]));
            Some((is_named, is_time(cell), digits(cell), column))
        };
        let (is_named, is_time, _, column) = (0..names.len()).filter_map(rank).max()?;
        Some((column, is_named || is_time))
    }
}

/// What a row is, if it is not data.
#[derive(PartialEq)]
pub(super) enum Aside {
    Skipped(Skip),
    /// The header of a table with other columns, or with the same in another order.
    NewHeader,
}

/// What the rows of data below one header look like.
#[derive(Clone)]
pub(super) struct Shape {
    /// The header's cells as they were written.
    names: Vec<String>,
    /// A column that has a figure in rows of data, and not in headers.
    pub(super) probe: Option<usize>,
    /// Whether a row without a figure in the probe has no time, and so may be one of totals.
    pub(super) skips_totals: bool,
    /// Whether a line with a cell for each name is never a comment.
    pub(super) keeps_full_rows: bool,
    /// Whether the first column holds only times or nothing, so that no cell of it begins with `#`.
    has_no_hashes: bool,
}

impl Shape {
    pub(super) fn new(names: &[String], sample: &Sample) -> Self {
        let probe = sample.probe(names);
        Self {
            names: names.into(),
            probe: probe.map(|(column, _)| column),
            skips_totals: probe.is_some_and(|(_, is_time)| is_time),
            keeps_full_rows: false,
            has_no_hashes: probe == Some((0, true)) || names[0].is_empty() && sample.is_empty(0),
        }
    }

    /// Whether every row of the grid is data. A glance at two bytes settles nearly every row.
    #[inline]
    pub(super) fn is_all_data(&self, grid: &Grid, rows: u32) -> bool {
        let (firsts, probes) = (grid.column(0), grid.column(self.probe.unwrap_or(0)));
        let is_plain = |row| match self.probe {
            Some(0) => probes.first_byte(row).is_ascii_digit(),
            Some(_) => probes.first_byte(row).is_ascii_digit() && firsts.first_byte(row) != b'#',
            None => false,
        };
        let is_data = |row| {
            self.aside(self.names.len(), |column| grid.column(column).get(row).trim_ascii())
                .is_none()
        };
        (0..rows).all(|row| is_plain(row) || is_data(row))
    }

    /// Judges a row of `count` cells.
    #[inline(never)]
    pub(super) fn aside<'a>(
        &self,
        count: usize,
        cell: impl Fn(usize) -> &'a [u8],
    ) -> Option<Aside> {
        let cells = || (0..count).map(&cell);
        // Below a header that is a comment, the units may be one too.
        let is_marked = matches!(cell(0), [b'#', b'a'..=b'z', ..]) && self.probe.is_some();
        let is_full = || {
            self.names.iter().skip(count).all(String::is_empty)
                && cells().skip(self.names.len()).all(<[u8]>::is_empty)
        };
        let is_comment = self.is_comment(cell(0), count) || is_marked && !cells().any(is_figure);
        if is_comment && !(self.keeps_full_rows && is_full()) {
            return Some(Aside::Skipped(Skip::Comment));
        }
        let probe = self.probe.map(|probe| if probe < count { cell(probe) } else { &[] });
        let is_header = match probe {
            Some(probe) if is_number(probe) || is_time(probe) => return None,
            Some(_) => shares_names(&self.names, cells()),
            // Among rows of words, only the very same words are a header.
            None => {
                count > 1
                    && cells().all(|cell| is_among(&self.names, cell))
                    && shares_names(&self.names, cells())
            }
        };
        let is_same = count == self.names.len()
            && cells().zip(&self.names).all(|(cell, name)| is_name(name, cell));
        if is_same && (is_header || self.probe.is_some()) {
            return Some(Aside::Skipped(Skip::Header));
        }
        if is_header {
            return Some(Aside::NewHeader);
        }
        let is_label = |cell| is_total(&String::from_utf8_lossy(cell));
        let has_no_time = || !probe.is_some_and(is_figure) && !cells().any(is_time);
        (self.skips_totals && has_no_time() && cells().any(is_label))
            .then_some(Aside::Skipped(Skip::Total))
    }

    /// A name such as `#12`, or a spreadsheet's `#N/A`, may begin a row of data too.
    fn is_comment(&self, first: &[u8], count: usize) -> bool {
        match first {
            b"#" => count != self.names.len() || self.names[0] != "#",
            [b'#', b' ', ..] => true,
            [b'#', ..] if count != self.names.len() => true,
            b"#N/A" | [b'#', b'A'..=b'Z', .., b'!' | b'?'] => false,
            [b'#', ..] => self.has_no_hashes,
            _ => false,
        }
    }
}
