//! Internal to fogcep: the one way to turn bytes into text, and the one [CSV reader](csv).

pub mod csv;

use std::borrow::Cow;
use std::io;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

/// Bytes that are not valid in their encoding.
#[derive(Debug, thiserror::Error)]
#[error("this is not {} text", encoding.name())]
pub struct NotText {
    /// The encoding in which the bytes were read.
    pub encoding: &'static Encoding,
    /// The text, with U+FFFD in place of each fault.
    pub lossy: String,
}

impl NotText {
    /// The line of the first fault, from 1.
    pub fn line(&self) -> usize {
        let before = self.lossy.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER);
        1 + before.filter(|&c| c == '\n').count()
    }
}

/// Reads UTF-8, or the encoding that a byte order mark names. The mark is dropped.
#[inline]
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    decode_as(UTF_8, bytes)
}

/// Reads the given encoding, or the one that a byte order mark names. The mark is dropped.
#[inline]
pub fn decode_as<'a>(
    encoding: &'static Encoding,
    bytes: &'a [u8],
) -> Result<Cow<'a, str>, NotText> {
    match encoding.decode(bytes) {
        (text, _, false) => Ok(text),
        (lossy, encoding, true) => Err(NotText { encoding, lossy: lossy.into_owned() }),
    }
}

/// Reads the given encoding from the middle of a text, where no byte order mark can stand.
pub fn decode_piece<'a>(
    encoding: &'static Encoding,
    bytes: &'a [u8],
) -> Result<Cow<'a, str>, NotText> {
    match encoding.decode_without_bom_handling(bytes) {
        (text, false) => Ok(text),
        (lossy, true) => Err(NotText { encoding, lossy: lossy.into_owned() }),
    }
}

/// Reads a whole file and [decodes](decode) it.
pub fn read_file(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(decode(&std::fs::read(path)?)?.into_owned())
}

impl From<NotText> for io::Error {
    fn from(error: NotText) -> Self {
        Self::new(io::ErrorKind::InvalidData, format!("line {}: {error}", error.line()))
    }
}

#[test]
fn a_mark_names_the_encoding_and_a_fault_names_its_line() {
    for bytes in [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"] {
        assert_eq!(decode(bytes).unwrap(), "é");
    }
    for (bytes, message) in [
        (&b"a\nK\xfcche\n\xfc"[..], "line 2: this is not UTF-8 text"),
        (b"\xff\xfea\0\n\0\0\xd8", "line 2: this is not UTF-16LE text"),
    ] {
        assert_eq!(io::Error::from(decode(bytes).unwrap_err()).to_string(), message);
    }
}
