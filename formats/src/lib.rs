//! Bytes to events, and results to bytes.
//!
//! A [`Decoder`] reads live messages, and a [`recording::Recording`] reads files. A [`ResultRow`]
//! writes a result as JSON, as CSV or through a rule's templates.

mod json;
mod message;
mod record;
pub mod recording;
mod shape;
mod topic;
mod write;

pub use message::{Decoder, MAX_MESSAGE_BYTES, Message, Outcome, Reject};
pub use shape::NodeInfo;
pub use topic::topic_matches;
pub use write::{CsvLayout, ResultRow, Status, write_event, write_value};
