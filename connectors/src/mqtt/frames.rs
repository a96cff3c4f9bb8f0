//! Cuts a byte stream into MQTT packets, in bounded memory.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use fogcep_formats::MAX_MESSAGE_BYTES;

/// The largest message, with room for the longest topic and some properties.
const MAX_BODY_BYTES: usize = MAX_MESSAGE_BYTES + (128 << 10);

/// One packet.
pub(super) struct Frame {
    /// The whole packet, or only its beginning if `is_cut` is set.
    pub(super) bytes: Bytes,
    pub(super) header_bytes: usize,
    pub(super) is_cut: bool,
}

#[derive(Default)]
pub(super) struct Frames {
    pub(super) unread: BytesMut,
    /// An oversized frame, and how many of its bytes are still to be skipped.
    skipping: Option<(Frame, usize)>,
}

impl Frames {
    /// The next packet, once its last byte has come.
    pub(super) fn next(&mut self) -> io::Result<Option<Frame>> {
        if self.skipping.is_none() {
            let Some((body_bytes, length_bytes)) = length(self.unread.get(1..).unwrap_or(&[]))?
            else {
                return Ok(None);
            };
            let (header_bytes, kept) = (1 + length_bytes, body_bytes.min(MAX_BODY_BYTES));
            if self.unread.len() < header_bytes + kept {
                return Ok(None);
            }
            let bytes = self.unread.split_to(header_bytes + kept).freeze();
            let frame = Frame { bytes, header_bytes, is_cut: kept < body_bytes };
            self.skipping = Some((frame, body_bytes - kept));
        }
        let finished = self.skipping.take_if(|(_, left)| {
            let skipped = self.unread.len().min(*left);
            self.unread.advance(skipped);
            *left -= skipped;
            *left == 0
        });
        Ok(finished.map(|(frame, _)| frame))
    }
}

/// Reads a variable byte integer, and gives its value and size once all of its bytes have come.
pub(super) fn length(bytes: &[u8]) -> io::Result<Option<(usize, usize)>> {
    let mut value = 0;
    for (place, &byte) in bytes.iter().take(4).enumerate() {
        value |= usize::from(byte & 0x7f) << (7 * place);
        if byte < 0x80 {
            return Ok(Some((value, place + 1)));
        }
    }
    if bytes.len() < 4 { Ok(None) } else { Err(malformed("a length has no end")) }
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it does not speak MQTT: {cause}"))
}

#[test]
fn an_oversized_packet_is_cut_and_the_next_one_is_whole() {
    let mut stream = vec![0x30, 0x80, 0x80, 0x80, 0x02];
    stream.resize(5 + (4 << 20), b'x');
    stream.extend([0xd0, 0]);
    let (mut frames, mut seen) = (Frames::default(), Vec::new());
    for piece in stream.chunks(60_001) {
        frames.unread.extend_from_slice(piece);
        assert!(frames.unread.len() < MAX_BODY_BYTES + 70_000);
        while let Some(frame) = frames.next().unwrap() {
            seen.push((frame.bytes[0], frame.bytes.len(), frame.is_cut));
        }
    }
    assert_eq!(seen, [(0x30, 5 + MAX_BODY_BYTES, true), (0xd0, 2, false)]);
}
