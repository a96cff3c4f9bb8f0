//! Whole candidates.

use std::cmp::Ordering;

use crate::pattern::search::{Bindings, Context, Missing, Seen};
use crate::pattern::store::Head;
use crate::state::Position;

/// The events of each variable. A candidate has at least one event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Candidate<'a> {
    /// The events by variable, and then in order.
    pub(super) positions: &'a [Position],
    /// For each variable, where its events end.
    pub(super) ends: &'a [u32],
}

impl<'a> Candidate<'a> {
    #[inline]
    pub(crate) fn events(&self, variable: usize) -> &'a [Position] {
        let start = variable.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.positions[start as usize..self.ends[variable] as usize]
    }

    #[inline]
    pub(crate) fn all(&self) -> impl Iterator<Item = (usize, Position)> {
        (0..self.ends.len())
            .flat_map(|variable| self.events(variable).iter().map(move |&event| (variable, event)))
    }

    /// Each bound variable with its first and its last event.
    #[inline]
    pub(crate) fn ends(&self) -> impl Iterator<Item = (usize, Position, Position)> {
        (0..self.ends.len()).filter_map(|variable| {
            let events = self.events(variable);
            Some((variable, *events.first()?, *events.last()?))
        })
    }

    /// The variable of the n-th event in `positions`.
    pub(crate) fn variable_at(&self, place: usize) -> Option<usize> {
        self.ends.iter().position(|&end| place < end as usize)
    }

    /// The event that is listed first.
    #[inline]
    pub(crate) fn first<'c>(&self, cx: &Context<'c>) -> &'c Head {
        let firsts = self.ends().map(|(variable, first, _)| cx.head(variable, first));
        firsts.min_by(|a, b| a.cmp_listed(b)).expect("a candidate binds an event")
    }

    /// Orders the candidate that `KEEP LONGEST` prefers first. More events win. On a tie, more or
    /// else earlier events win in the first variable where the two differ.
    pub(crate) fn cmp_length(&self, other: &Self, cx: &Context<'_>) -> Ordering {
        let by_variable = |variable: usize| {
            let (own, theirs) = (self.events(variable), other.events(variable));
            theirs.len().cmp(&own.len()).then_with(|| {
                match own.iter().zip(theirs).find(|(a, b)| a != b) {
                    Some((&a, &b)) => cx.head(variable, a).cmp_listed(cx.head(variable, b)),
                    None => Ordering::Equal,
                }
            })
        };
        other.positions.len().cmp(&self.positions.len()).then_with(|| {
            (0..self.ends.len())
                .map(by_variable)
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        })
    }
}

impl Bindings for Candidate<'_> {
    #[inline]
    fn elements(&self, variable: usize) -> Seen<&[Position]> {
        Some(self.events(variable)).filter(|events| !events.is_empty()).ok_or(Missing::Unbound)
    }
}

/// The memory of one candidate.
#[derive(Default)]
pub(crate) struct Draft {
    positions: Vec<Position>,
    ends: Vec<u32>,
}

impl Draft {
    /// Takes the events of each variable in turn.
    #[inline]
    pub(crate) fn set<'a>(&mut self, variables: impl Iterator<Item = &'a [Position]>) {
        self.positions.clear();
        self.ends.clear();
        for events in variables {
            self.positions.extend(events.iter().copied());
            self.ends.push(self.positions.len() as u32);
        }
    }

    #[inline]
    pub(crate) fn view(&self) -> Candidate<'_> {
        Candidate { positions: &self.positions, ends: &self.ends }
    }
}
