//! The two encodings that a recording may have without saying so: Latin-1, and UTF-16 without a
//! byte order mark.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use fogcep_formats::record::not_text;
use fogcep_model::eval::Misfit;
use fogcep_text::decode_piece;

/// The encoding of a file's texts that are not valid UTF-8.
#[derive(Clone, Copy)]
pub(crate) struct Charset(&'static Encoding);

impl Charset {
    /// In a file whose start shows UTF-8, other bytes are damage and not Latin-1.
    pub(crate) fn of(head: &[u8]) -> Self {
        let shows_utf8 = !head[..Encoding::utf8_valid_up_to(head)].is_ascii();
        Self(if shows_utf8 { UTF_8 } else { WINDOWS_1252 })
    }

    /// Decodes a piece of a file, in which the bytes of a byte order mark are only text.
    #[inline]
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, Misfit> {
        str::from_utf8(bytes)
            .map(Cow::from)
            .or_else(|_| decode_piece(self.0, bytes))
            .map_err(not_text)
    }

    /// Decodes a name. A damaged name does no harm, because it matches nothing.
    pub(crate) fn decode_lossy(self, bytes: &[u8]) -> Cow<'_, str> {
        self.decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes))
    }
}

/// Recognises UTF-16 by a byte order mark, or by two ASCII characters.
pub(crate) fn utf16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [0xff, 0xfe, 0, 0] => None,
        [0xff, 0xfe, ..] | [1..0x80, 0, 1..0x80, 0] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..0x80, 0, 1..0x80] => Some(UTF_16BE),
        _ => None,
    }
}

#[test]
fn a_cell_that_begins_like_a_byte_order_mark_is_read_as_any_other() {
    let latin1 = Charset::of(b"id");
    assert_eq!(latin1.decode(b"\xff\xfeab").unwrap(), "ÿþab");
    assert_eq!(latin1.decode("\u{feff}a".as_bytes()).unwrap(), "\u{feff}a");
}
