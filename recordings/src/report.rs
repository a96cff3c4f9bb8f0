//! The errors that end a recording, and the counts of what became of its rows.

use std::{fmt, io};

use fogcep_formats::Sightings;
use fogcep_model::{Name, Time};

/// How many rejected rows, and how many skipped ones, are kept with their reasons.
const MAX_KEPT_REJECTS: usize = 5;

/// Why a recording cannot be read further.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input names no file, or no stream.
    #[error("{0}")]
    Usage(String),
    /// A file cannot be read, or is not what its stream declares.
    #[error("{file}: {problem}")]
    File {
        /// The file's name.
        file: String,
        /// What is wrong with the file.
        problem: String,
    },
    /// A row was rejected under [`Options::strict`](crate::Options::strict), or has two readings.
    #[error("{0}")]
    Row(RejectedRow),
    /// The events of one instant do not fit in memory.
    #[error("the events near {0} are over the limit for one instant, 256 MiB")]
    Crowded(Time),
    /// The temporary file failed.
    #[error("cannot sort in the temporary folder; TMPDIR chooses another: {0}")]
    Spill(io::Error),
    /// The input was assumed to be sorted and is not. The caller must discard all batches, and open
    /// the recording again without that assumption.
    #[error("the input is not sorted by time")]
    Disorder,
}

impl Error {
    pub(crate) fn in_file(file: &str, problem: impl ToString) -> Self {
        Self::File { file: file.into(), problem: problem.to_string() }
    }
}

/// Counts of a recording's rows and events.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The events returned so far.
    pub events: u64,
    /// Events that `DISTINCT` dropped.
    pub repeats: u64,
    /// Rows, or elements of messages, that were rejected.
    pub rejected: u64,
    /// The first few rejected rows.
    pub first_rejects: Vec<RejectedRow>,
    /// Lines that are neither blank nor data, such as titles, comments, units and totals.
    pub skipped: u64,
    /// The first few skipped lines, and the first of each kind.
    pub first_skips: Vec<RejectedRow>,
    /// Recorded messages that no stream subscribes to.
    pub unsubscribed: u64,
    /// Events of recorded messages that a node would have refused as late or too far ahead.
    pub untimely: u64,
    /// Divisions by zero and overflows in `FROM` expressions, which gave null.
    pub faults: u64,
    /// Which of the paths that the streams read were found in messages and rows of JSON.
    pub sightings: Sightings,
    /// The time of the first event returned.
    pub first_time: Option<Time>,
    /// The time of the latest event returned.
    pub last_time: Option<Time>,
}

impl Report {
    /// Counts a rejected row, and keeps it if it is among the first.
    pub fn reject(&mut self, row: impl FnOnce() -> RejectedRow) {
        self.rejected += 1;
        if self.first_rejects.len() < MAX_KEPT_REJECTS {
            self.first_rejects.push(row());
        }
    }

    /// Counts the lines that a file's reader has skipped, and keeps some.
    pub(crate) fn skip(&mut self, file: &Name, skips: &mut Vec<(u64, Skip)>) {
        self.skipped += skips.len() as u64;
        for (line, skip) in skips.drain(..) {
            let reason = skip.description();
            let is_new = !self.first_skips.iter().any(|kept| kept.reason == reason);
            if is_new || self.first_skips.len() < MAX_KEPT_REJECTS {
                self.first_skips.push(RejectedRow {
                    file: file.clone(),
                    line,
                    reason: reason.into(),
                });
            }
        }
    }
}

/// Why a line is not data.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Skip {
    Title,
    Comment,
    Units,
    Header,
    Total,
}

impl Skip {
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Title => "a line above the header",
            Self::Comment => "a comment",
            Self::Units => "a row of units",
            Self::Header => "the header again",
            Self::Total => "a row of totals",
        }
    }
}

/// A row that gave no event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RejectedRow {
    /// The row's file, as the user named it.
    pub file: Name,
    /// The line on which the row starts, from 1.
    pub line: u64,
    /// The explanation for the user.
    pub reason: String,
}

impl fmt::Display for RejectedRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.reason)
    }
}
