//! A result's place in a node's result log.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// A result's place in a node's result log, which counts its results from 1.
///
/// A reader's place is the cursor of the last result that it has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor(pub u64);

impl Cursor {
    /// The place of a reader that has seen no result.
    pub const START: Self = Self(0);

    /// The cursor after this one.
    pub fn next(self) -> Self {
        self + 1
    }

    /// The cursor before this one.
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// The cursor so many results later.
impl Add<usize> for Cursor {
    type Output = Self;

    fn add(self, results: usize) -> Self {
        Self(self.0.saturating_add(results as u64))
    }
}

/// How many results follow `earlier`, up to and including this cursor.
impl Sub for Cursor {
    type Output = u64;

    fn sub(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
