//! The encodings in which people save text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use fogcep_model::eval::Misfit;

use fogcep_formats::record::utf8;

/// What a file's start shows about its bytes beyond ASCII.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Charset {
    /// They are UTF-8, and any others are damage.
    Utf8,
    /// A text that is not UTF-8 is Latin-1, as Windows extends it. Deciding that for each text
    /// spares a pass over the file.
    MaybeLatin1,
}

impl Charset {
    pub(crate) fn of(head: &[u8]) -> Self {
        let shows_utf8 = head.utf8_chunks().next().is_some_and(|chunk| !chunk.valid().is_ascii());
        if shows_utf8 { Self::Utf8 } else { Self::MaybeLatin1 }
    }

    #[inline]
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, Misfit> {
        match str::from_utf8(bytes) {
            Ok(text) => Ok(text.into()),
            Err(_) if self == Self::Utf8 => utf8(bytes).map(Cow::Borrowed),
            Err(_) => Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0),
        }
    }

    /// For a name, which at worst matches none.
    pub(crate) fn decode_lossy(self, bytes: &[u8]) -> Cow<'_, str> {
        self.decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes))
    }
}

/// The kind of UTF-16 that those first bytes are: a byte order mark, or two ASCII characters.
pub(crate) fn utf16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [0xff, 0xfe, 0, 0] => None,
        [0xff, 0xfe, ..] | [1..0x80, 0, 1..0x80, 0] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..0x80, 0, 1..0x80] => Some(UTF_16BE),
        _ => None,
    }
}
