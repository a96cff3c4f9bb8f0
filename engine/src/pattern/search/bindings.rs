//! What is known of a candidate at some point of a search.

use fogcep_model::Time;
use fogcep_model::rules::Pick;

use crate::pattern::set::Set;
use crate::state::{Cell, Position};

/// Why a variable has no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Missing {
    /// The candidate does not bind the variable, so a condition that names it is skipped.
    Unbound,
    /// The search has not reached the variable, so a condition that names it may go either way.
    Unknown,
}

pub(crate) type Seen<T> = Result<T, Missing>;

/// A candidate, or a part of one. Events are positions in the buffers of their variables.
pub(crate) trait Bindings {
    /// All of the variable's events, of which there is at least one.
    fn elements(&self, variable: usize) -> Seen<&[Position]>;

    /// The variable's last event for [`Pick::Last`], and otherwise its first.
    #[inline]
    fn pick(&self, variable: usize, pick: Pick) -> Seen<Position> {
        let elements = self.elements(variable)?;
        Ok(elements[if pick == Pick::Last { elements.len() - 1 } else { 0 }])
    }
}

/// One event for each variable. The caller knows which of the variables are bound so far.
pub(crate) struct Skeleton<'a> {
    pub(crate) binding: &'a [Position],
    pub(crate) present: Set,
}

impl Bindings for Skeleton<'_> {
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
pub(crate) struct Trial<'a> {
    pub(crate) variable: usize,
    pub(crate) cells: &'a [Cell],
    pub(crate) time: Time,
    /// The variable's element before that place.
    pub(crate) previous: Seen<Position>,
    /// Within an aggregate, the trial of the condition around it.
    pub(crate) outer: Option<&'a Trial<'a>>,
}
