//! One row of CSV, cut into cells.
#![allow(missing_docs, clippy::len_without_is_empty)]

#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    pub newline: u8,
}

pub const BAD_QUOTE: &str = "a quote is not closed at its cell's end";

pub enum Quote {
    /// The text ends before the closing quote.
    Open,
    /// Something follows the closing quote.
    Stray,
}

/// Cells copied out of their quotes.
pub struct Cells {
    /// Each cell, and one byte after it.
    pub text: Vec<u8>,
    /// Where each cell starts, and where one more would.
    pub starts: Vec<u32>,
}

impl Default for Cells {
    fn default() -> Self {
        Self { text: Vec::new(), starts: vec![0] }
    }
}

impl Cells {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn get(&self, cell: usize) -> &[u8] {
        &self.text[self.starts[cell] as usize..self.starts[cell + 1] as usize - 1]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|cell| self.get(cell))
    }

    pub fn truncate(&mut self, cells: usize) {
        self.starts.truncate(cells + 1);
        self.text.truncate(self.starts[cells] as usize);
    }

    pub fn end_cell(&mut self) {
        self.text.push(b'\n');
        self.starts.push(self.text.len() as u32);
    }

    /// Appends the first row of some whole lines, and gives how many bytes and lines it takes.
    pub fn push_row(&mut self, text: &[u8], dialect: Dialect) -> Result<(usize, u64), Quote> {
        let ends_cell = |byte: &u8| *byte == dialect.separator || *byte == dialect.newline;
        let (mut rest, mut lines) = (text, 1);
        loop {
            let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
            let is_quoted = rest.get(spaces) == Some(&b'"');
            if is_quoted {
                let start = self.text.len();
                rest = self.push_quoted(&rest[spaces + 1..])?;
                lines += self.text[start..].iter().filter(|&&byte| byte == dialect.newline).count()
                    as u64;
            }
            let end = rest.iter().position(ends_cell).ok_or(Quote::Open)?;
            match rest[..end].trim_ascii() {
                [_, ..] if is_quoted => return Err(Quote::Stray),
                bare => self.text.extend_from_slice(bare),
            }
            self.end_cell();
            if rest[end] == dialect.newline {
                return Ok((text.len() - rest.len() + end + 1, lines));
            }
            rest = &rest[end + 1..];
        }
    }

    /// Copies up to the closing quote, and gives what follows that.
    fn push_quoted<'a>(&mut self, mut rest: &'a [u8]) -> Result<&'a [u8], Quote> {
        loop {
            let quote = memchr::memchr(b'"', rest).ok_or(Quote::Open)?;
            let is_doubled = rest.get(quote + 1) == Some(&b'"');
            self.text.extend_from_slice(&rest[..quote + usize::from(is_doubled)]);
            rest = &rest[quote + 1 + usize::from(is_doubled)..];
            if !is_doubled {
                return Ok(rest);
            }
        }
    }
}
