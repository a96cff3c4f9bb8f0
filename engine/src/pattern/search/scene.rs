//! What is known of a candidate at some point of a search.

use fogcep_model::Time;
use fogcep_model::rules::Pick;

use crate::pattern::set::Set;
use crate::state::{Cell, Position};

/// Why an event cannot be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::pattern) enum Missing {
    /// The candidate has none, so a condition that names it is skipped.
    Unbound,
    /// The search has not come to it, so a condition that names it may go either way.
    Unknown,
}

pub(in crate::pattern) type Seen<T> = Result<T, Missing>;

/// A candidate, or a part of one. Events are positions in the buffers of their variables.
pub(in crate::pattern) trait Scene {
    /// All of the variable's events, of which there is at least one.
    fn elements(&self, variable: usize) -> Seen<&[Position]>;

    /// Its last event for [`Pick::Last`], and else its first.
    #[inline]
    fn pick(&self, variable: usize, pick: Pick) -> Seen<Position> {
        let elements = self.elements(variable)?;
        Ok(elements[if pick == Pick::Last { elements.len() - 1 } else { 0 }])
    }
}

/// One event for each variable. Whoever reads it knows which of them are bound so far.
pub(in crate::pattern) struct Skeleton<'a> {
    pub(in crate::pattern) binding: &'a [Position],
    pub(in crate::pattern) present: Set,
}

impl Scene for Skeleton<'_> {
    #[inline]
    fn elements(&self, variable: usize) -> Seen<&[Position]> {
        match self.present.contains(variable) {
            true => Ok(std::slice::from_ref(&self.binding[variable])),
            false => Err(Missing::Unbound),
        }
    }
}

/// An event that is tested in a variable's place.
#[derive(Clone, Copy)]
pub(in crate::pattern) struct Trial<'a> {
    pub(in crate::pattern) variable: usize,
    pub(in crate::pattern) cells: &'a [Cell],
    pub(in crate::pattern) time: Time,
    /// The variable's element before that place.
    pub(in crate::pattern) previous: Seen<Position>,
    /// Within an aggregate, the trial of the condition around it.
    pub(in crate::pattern) outer: Option<&'a Trial<'a>>,
}
