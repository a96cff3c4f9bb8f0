//! The changes that the log records.

use fogcep_model::columns::{Cursor, Events};
use fogcep_model::{Malformed, Name, Time};
use fogcep_proto::journal::entry::Kind;
use fogcep_proto::results::ResultBatch;
use fogcep_proto::{Message, Wire, journal as pb};
use prost::bytes::Bytes;

/// One change to a journal. `journal.proto` says what each kind means.
pub(super) enum Entry {
    Commit,
    Events(Events),
    Watermark { stream: Name, until: Time, distinct: bool },
    Sealed { next_segment: u64, last_cursor: Cursor },
    Note { key: Name, message: Vec<u8> },
    Forget { key: Name },
    Dated(Time),
    Results(Box<ResultBatch>),
}

impl Entry {
    /// The message to write. A note may be large, so its bytes are moved out and not copied.
    pub(super) fn take_message(&mut self) -> pb::Entry {
        let kind = match self {
            Self::Commit => Kind::Commit(pb::Commit {}),
            Self::Events(events) => Kind::Events(events.to_wire()),
            &mut Self::Watermark { ref stream, until, distinct } => {
                let (stream, until) = (stream.to_wire(), until.to_wire());
                Kind::Watermark(pb::Watermark { stream, until, distinct })
            }
            &mut Self::Sealed { next_segment, last_cursor } => {
                Kind::Sealed(pb::Sealed { next_segment, last_cursor: last_cursor.0 })
            }
            Self::Note { key, message } => {
                Kind::Note(pb::NotePart { key: key.to_wire(), message: std::mem::take(message) })
            }
            Self::Forget { key } => Kind::Forget(key.to_wire()),
            Self::Dated(time) => Kind::Dated(time.to_wire()),
            Self::Results(batch) => Kind::Results(ResultBatch::clone(batch)),
        };
        pb::Entry { kind: Some(kind) }
    }

    pub(super) fn decode(payload: Vec<u8>) -> Result<Self, Malformed> {
        // From a slice, prost would copy a note twice.
        let entry = pb::Entry::decode(Bytes::from(payload)).map_err(|_| Malformed)?;
        Ok(match entry.kind.ok_or(Malformed)? {
            Kind::Commit(_) => Self::Commit,
            Kind::Events(events) => Self::Events(Events::from_wire(events)?),
            Kind::Watermark(pb::Watermark { stream, until, distinct }) => {
                Self::Watermark { stream: stream.into(), until: Time::from_micros(until), distinct }
            }
            Kind::Sealed(pb::Sealed { next_segment, last_cursor }) => {
                Self::Sealed { next_segment, last_cursor: Cursor(last_cursor) }
            }
            Kind::Note(pb::NotePart { key, message }) => Self::Note { key: key.into(), message },
            Kind::Forget(key) => Self::Forget { key: key.into() },
            Kind::Dated(time) => Self::Dated(Time::from_micros(time)),
            Kind::Results(batch) => Self::Results(batch.into()),
        })
    }
}
