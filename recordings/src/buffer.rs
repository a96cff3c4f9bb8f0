//! A buffer of whole lines that slides over a file.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::encoding::{Charset, utf16};
use crate::input::File;
use crate::options::Progress;
use crate::report::Error;
use fogcep_formats::MAX_MESSAGE_BYTES;
use fogcep_formats::refusal::Refusal;
use fogcep_formats::unpack::GZIP_MAGIC;

/// A chunk is small enough to stay in the processor's cache together with its events.
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) const TOO_LONG: &str = "the row is over the limit, 1 MiB";

type Reader = Box<dyn Read + Send>;

pub(crate) struct LineBuffer {
    source: Reader,
    pub(crate) charset: Charset,
    bytes: Vec<u8>,
    start: usize,
    /// Where the last whole line ends.
    lines_end: usize,
    end: usize,
    /// The byte that ends a line.
    pub(crate) newline: u8,
    /// Whether the buffer holds the rest of the file.
    pub(crate) is_last: bool,
    /// The number of the buffer's first line.
    pub(crate) line: u64,
}

impl LineBuffer {
    /// Opens a file at its first chunk, without its gzip, and with UTF-16 turned into UTF-8.
    pub(crate) fn open(file: &File, progress: &Arc<Progress>) -> Result<Self, Error> {
        let buffer = file.open().and_then(|source| Self::new(source, progress.clone()));
        buffer.map_err(|error| Error::in_file(&file.name, error))
    }

    fn new(source: Reader, progress: Arc<Progress>) -> io::Result<Self> {
        let (mut start, mut source) = peek(Box::new(Counted { source, progress }))?;
        if start.starts_with(&GZIP_MAGIC) {
            (start, source) = peek(Box::new(MultiGzDecoder::new(source)))?;
        }
        if let encoding @ Some(_) = utf16(&start) {
            source = Box::new(DecodeReaderBytesBuilder::new().encoding(encoding).build(source));
        }
        let mut buffer = Self {
            source,
            charset: Charset::of(&[]),
            bytes: Vec::new(),
            start: 0,
            lines_end: 0,
            end: 0,
            newline: b'\n',
            is_last: false,
            line: 1,
        };
        buffer.read_chunk()?;
        let head = &buffer.bytes[..buffer.end];
        if head.starts_with(b"PK\x03\x04") {
            return Err(io::Error::other("this is a workbook or a zip archive; save it as CSV"));
        }
        if head.iter().take(32).any(|&byte| byte < b'\t') {
            return Err(io::Error::other("this is not text in UTF-8, UTF-16 or Latin-1, nor gzip"));
        }
        buffer.charset = Charset::of(head);
        if head.starts_with("\u{feff}".as_bytes()) {
            buffer.start = 3;
        }
        let first_end = memchr::memchr2(b'\r', b'\n', head).unwrap_or(head.len());
        if matches!(head[first_end..], [b'\r', next, ..] if next != b'\n' && next != b'\r') {
            buffer.newline = b'\r';
        }
        buffer.find_lines_end();
        Ok(buffer)
    }

    /// The whole lines in the buffer.
    pub(crate) fn lines(&self) -> &[u8] {
        &self.bytes[self.start..self.lines_end]
    }

    /// How many bytes the buffer holds, including an incomplete last line.
    pub(crate) fn held_bytes(&self) -> usize {
        self.end - self.start
    }

    /// Moves past some bytes, which hold the given number of lines.
    pub(crate) fn consume(&mut self, bytes: usize, lines: u64) {
        self.start += bytes;
        self.line += lines;
    }

    /// Reads more of the file, and keeps what has not been consumed.
    pub(crate) fn fill(&mut self) -> io::Result<()> {
        if !self.is_last {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            self.read_chunk()?;
            self.find_lines_end();
        }
        Ok(())
    }

    /// Moves on to the next chunk, and says whether there is one. A line that has outgrown the
    /// limit is refused and skipped.
    pub(crate) fn advance(&mut self, refusals: &mut Vec<(u64, Refusal)>) -> io::Result<bool> {
        if self.is_last {
            return Ok(false);
        }
        if self.held_bytes() > MAX_MESSAGE_BYTES {
            refusals.push((self.line, TOO_LONG.into()));
            while self.lines().is_empty() && !self.is_last {
                self.start = self.end;
                self.fill()?;
            }
            self.consume(memchr::memchr(self.newline, self.lines()).map_or(0, |at| at + 1), 1);
        }
        self.fill().map(|()| true)
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        // Only a long row makes the buffer hold more than one chunk.
        let goal = CHUNK_BYTES + if self.end < CHUNK_BYTES / 2 { 0 } else { self.end };
        self.bytes.resize(self.bytes.len().max(goal), 0);
        while self.end < goal && !self.is_last {
            match self.source.read(&mut self.bytes[self.end..goal]) {
                Ok(0) => self.is_last = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn find_lines_end(&mut self) {
        if self.is_last && self.end > self.start && self.bytes[self.end - 1] != self.newline {
            self.bytes[self.end] = self.newline;
            self.end += 1;
        }
        let last = memchr::memrchr(self.newline, &self.bytes[self.start..self.end]);
        self.lines_end = self.start + last.map_or(0, |at| at + 1);
    }
}

/// Returns a reader's first four bytes, and a reader that starts with them again.
fn peek(mut source: Reader) -> io::Result<(Vec<u8>, Reader)> {
    let mut start = Vec::new();
    source.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(io::Cursor::new(start).chain(source))))
}

struct Counted {
    source: Reader,
    progress: Arc<Progress>,
}

impl Read for Counted {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(bytes)?;
        self.progress.read_bytes.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
