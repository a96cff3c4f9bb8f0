//! The two messages that make up most of a link's traffic. Each is the number of its subscription
//! as a varint, and then a body that only that subscription's ends can read.

use fogcep_model::Malformed;
use fogcep_proto::{Down, Up, down, up};
use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

/// A flag in the first byte of a [`Data`] body. Without it, the body holds rows and not columns.
pub(super) const COLUMNS: u8 = 1;
/// This flag says that the body holds events. In a body of rows, it is their first bit.
pub(super) const EVENTS: u8 = 2;
pub(super) const COMPRESSED: u8 = 4;
pub(super) const MORE: u8 = 8;

/// A flow's next batch, or a part of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    /// The subscription's number on its link.
    pub subscription: u64,
    /// The body is never empty.
    pub(super) body: Vec<u8>,
}

/// Asks for a watermark as soon as it reaches a position. Without a request, a watermark comes only
/// with events.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    /// The subscription's number on its link.
    pub subscription: u64,
    pub(super) body: Vec<u8>,
}

impl Data {
    /// Whether the batch continues in the next message.
    pub fn has_more(&self) -> bool {
        self.body[0] & (COLUMNS | MORE) == COLUMNS | MORE
    }

    /// The credit that the message uses up.
    pub fn encoded_len(&self) -> usize {
        encoded_len_varint(self.subscription) + self.body.len()
    }
}

/// Whether the message is [`Data`] with more than a watermark.
pub fn has_events(message: &Up) -> bool {
    let Some(up::Body::Data(bytes)) = &message.body else { return false };
    split(bytes).is_ok_and(|(_, body)| body[0] & EVENTS != 0)
}

fn split(mut bytes: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let subscription = decode_varint(&mut bytes).map_err(|_| Malformed)?;
    if bytes.is_empty() { Err(Malformed) } else { Ok((subscription, bytes)) }
}

macro_rules! as_bytes {
    ($message:ident in $envelope:ident, $module:ident) => {
        impl From<$message> for $envelope {
            fn from($message { subscription, body }: $message) -> Self {
                let mut bytes = Vec::with_capacity(encoded_len_varint(subscription) + body.len());
                encode_varint(subscription, &mut bytes);
                bytes.extend(body);
                Self { body: Some($module::Body::$message(bytes)) }
            }
        }

        impl $message {
            /// Parses the bytes of the link message's field.
            pub fn parse(bytes: &[u8]) -> Result<Self, super::BadData> {
                let (subscription, body) = split(bytes)?;
                Ok(Self { subscription, body: body.into() })
            }
        }
    };
}

as_bytes!(Data in Up, up);
as_bytes!(Want in Down, down);
