//! Internal to fogcep: bytes to events, and results to bytes.
//!
//! A [`Decoder`] reads live messages, and a [`recording::Recording`] reads files. A [`ResultRow`]
//! writes a result as JSON or as CSV, and a [`Parcel`] through templates.

mod broker;
mod cells;
mod infer;
mod json;
mod message;
mod plain;
mod record;
pub mod recording;
mod refusal;
mod shape;
mod spelling;
mod topic;
mod unpack;
mod write;

pub use broker::{Cursors, LogRecord, MAX_IN_DOUBT};
pub use infer::Inference;
pub use message::{Decoder, MAX_MESSAGE_BYTES, Message, Outcome, Reject};
pub use refusal::Untimely;
pub use shape::NodeInfo;
pub use topic::topic_matches;
pub use unpack::{Births, SavedBirths, subscriptions};
pub use write::{
    CsvLayout, Filled, Parcel, ResultRow, Status, Syntax, Template, write_event, write_value,
};
