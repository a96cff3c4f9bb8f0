//! What nodes say to each other. `proto/fleet.proto` describes each message.

mod codec;

#[allow(missing_docs, clippy::all, reason = "generated from the documented .proto file")]
mod generated {
    tonic::include_proto!("fogcep.v1");
}

pub use codec::{BadData, Decoder, Encoder, Slice};
pub use generated::*;
pub use prost::Message;

/// The protocol that this release speaks, as [`Hello`] names it.
pub const PROTOCOL: u32 = 1;

/// The largest message that a link takes. Only definitions come near it; data is cut into parts.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

impl From<up::Body> for Up {
    fn from(body: up::Body) -> Self {
        Self { body: Some(body) }
    }
}

impl From<down::Body> for Down {
    fn from(body: down::Body) -> Self {
        Self { body: Some(body) }
    }
}
