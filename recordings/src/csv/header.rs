//! Finds a file's header and its separator.

use std::cmp::Reverse;

use super::chunk::Splitter;
use super::grid::{Dialect, MAX_COLUMNS};
use crate::buffer::LineBuffer;
use crate::encoding::Charset;
use crate::input::listing;
use fogcep_formats::json::alike;
use fogcep_formats::spelling::NumberStyle;
use fogcep_text::csv::{Cells, Reader, SEPARATORS};

/// How many lines of titles and comments may stand above the header.
const MAX_PREAMBLE_LINES: usize = 32;

pub(super) struct Header {
    pub(super) names: Vec<String>,
    dialect: Dialect,
    pub(super) charset: Charset,
    pub(super) style: NumberStyle,
}

/// One of a file's first lines, cut at one separator.
struct Candidate {
    names: Vec<String>,
    dialect: Dialect,
    lines_above: usize,
    /// The bytes and lines from the file's start to this candidate's end.
    extent: (usize, u64),
}

impl Candidate {
    /// Cuts each of the first lines that is not blank at each separator.
    fn all(buffer: &LineBuffer) -> Vec<Self> {
        let (text, newline) = (buffer.lines(), buffer.newline);
        let line_starts =
            std::iter::once(0).chain(memchr::memchr_iter(newline, text).map(|end| end + 1));
        let mut readers = SEPARATORS.map(|own| (own, Reader::strict(own, newline)));
        let (mut all, mut cells) = (Vec::new(), Cells::default());
        for (lines_above, start) in line_starts.enumerate().take(MAX_PREAMBLE_LINES + 1) {
            for &mut (separator, ref mut reader) in &mut readers {
                cells.resize(0);
                let Ok((length, lines)) = reader.read_row(&text[start..], &mut cells) else {
                    continue;
                };
                let names = (0..cells.count()).map(|cell| cells.get(cell));
                if cells.count() <= MAX_COLUMNS && !names.clone().all(<[u8]>::is_empty) {
                    all.push(Self {
                        names: names.map(|name| buffer.charset.decode_lossy(name).into()).collect(),
                        dialect: Dialect { separator, newline },
                        lines_above,
                        extent: (start + length, lines_above as u64 + lines),
                    });
                }
            }
        }
        all
    }

    /// Makes this candidate the header, and consumes the file up to its end.
    fn adopt(&self, buffer: &mut LineBuffer) -> Header {
        buffer.consume(self.extent.0, self.extent.1);
        let style = NumberStyle::of(buffer.lines(), self.dialect.separator);
        Header { names: self.names.clone(), dialect: self.dialect, charset: buffer.charset, style }
    }

    fn may_be_header(&self) -> bool {
        let is_number = |name: &String| {
            name.bytes().any(|byte| byte.is_ascii_digit()) && !name.contains(char::is_alphabetic)
        };
        !self.names.iter().any(is_number)
    }
}

impl Header {
    /// Consumes the file up to the end of its header: the first line and separator that give most
    /// of the `wanted` names.
    pub(super) fn find(buffer: &mut LineBuffer, wanted: &[String]) -> Result<Self, String> {
        let rank = |Candidate { names, lines_above, .. }: &Candidate| {
            let known = wanted.iter().filter(|wanted| names.iter().any(|name| alike(name, wanted)));
            (known.count(), Reverse(*lines_above), names.len())
        };
        let best = Candidate::all(buffer).into_iter().min_by_key(|own| Reverse(rank(own)));
        Ok(best.ok_or("its first lines hold no header of at most 4096 columns")?.adopt(buffer))
    }

    /// Finds a header when no name is known. It takes the commonest separator and width, and of
    /// those lines the fullest one without numbers.
    pub(super) fn guess(buffer: &mut LineBuffer) -> Option<Self> {
        let all = Candidate::all(buffer);
        let form = |own: &Candidate| (own.dialect.separator, own.names.len());
        let peers = |own: &Candidate| all.iter().filter(|other| form(other) == form(own)).count();
        let tables = all.iter().filter(|own| own.names.len() > 1);
        // A decimal comma in each row looks like a separator too.
        let table = tables.max_by_key(|own| (peers(own), own.dialect.separator != b','))?;
        let headers = all.iter().filter(|own| form(own) == form(table) && own.may_be_header());
        let filled = |own: &Candidate| own.names.iter().filter(|name| !name.is_empty()).count();
        Some(headers.max_by_key(|own| (filled(own), Reverse(own.lines_above)))?.adopt(buffer))
    }

    pub(super) fn splitter(&self) -> Splitter {
        let last_name = self.names.iter().rposition(|name| !name.is_empty());
        Splitter::new(self.dialect, self.names.len(), last_name.map_or(0, |at| at + 1))
    }

    /// Finds the column of that name, or else one whose name differs only in case and surrounding
    /// spaces.
    pub(super) fn column(&self, name: &str) -> Result<Option<usize>, String> {
        let all = |same: fn(&str, &str) -> bool| -> Vec<usize> {
            (0..self.names.len()).filter(|&column| same(&self.names[column], name)).collect()
        };
        let exact = all(|a, b| a == b);
        match if exact.is_empty() { all(alike) } else { exact }[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            [one, other, ..] => {
                Err(format!("columns {} and {} are both `{name}`", one + 1, other + 1))
            }
        }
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
