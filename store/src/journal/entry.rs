//! What the log records.

use fogcep_model::columns::Events;
use fogcep_model::{Name, Time};
use serde::{Deserialize, Serialize};

/// One change to a journal. Replaying the log's entries in order rebuilds all but its segments.
#[derive(Serialize, Deserialize)]
pub(super) enum Entry {
    /// Ends a group. The entries since the last one hold together, or not at all.
    Commit,
    /// Events in the order of their arrival, none before their stream's progress.
    Events(Events),
    /// The stream's events before `until` are released.
    Progress { stream: Name, until: Time, distinct: bool },
    /// All events released so far are in the segments before `next_segment`.
    Sealed { next_segment: u64 },
    /// One more part of a note.
    Note {
        key: Name,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// A note is gone, with all its parts.
    Forget { key: Name },
    /// This log has held events since that time of day.
    Dated(Time),
}
