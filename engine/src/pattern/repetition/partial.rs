//! A candidate whose repetitions are being filled in.

use fogcep_model::rules::Pick;

use crate::pattern::model::Model;
use crate::pattern::search::{Missing, Scene, Seen};
use crate::pattern::set::Set;
use crate::state::Position;

/// What is settled about a variable before the walk begins.
#[derive(Clone, Copy)]
pub(super) struct Fixed {
    pub(super) first: Seen<Position>,
    pub(super) last: Seen<Position>,
}

impl Fixed {
    pub(super) const OPEN: Self = Self::both(Err(Missing::Unknown));
    pub(super) const UNBOUND: Self = Self::both(Err(Missing::Unbound));

    pub(super) const fn both(event: Seen<Position>) -> Self {
        Self { first: event, last: event }
    }
}

/// What is known of the way so far.
#[derive(Clone, Copy)]
pub(super) enum Past<'a> {
    /// All of it: each variable's elements.
    Trail(&'a [Vec<Position>]),
    /// Only its last event, if that; and that some variables have none. What holds then holds for
    /// every way that leads there.
    JournalPage { last: Option<(usize, Position)>, untouched: Set },
}

#[derive(Clone, Copy)]
pub(super) struct Partial<'a> {
    pub(super) model: &'a Model,
    pub(super) fixed: &'a [Fixed],
    pub(super) past: Past<'a>,
    /// The variables that get no more events.
    pub(super) finished: Set,
    /// The event that is about to be bound.
    pub(super) taking: Option<(usize, Position)>,
}

impl<'a> Partial<'a> {
    /// Only what is fixed.
    pub(super) fn bare(model: &'a Model, fixed: &'a [Fixed]) -> Self {
        let past = Past::JournalPage { last: None, untouched: Set::EMPTY };
        Self { model, fixed, past, finished: Set::EMPTY, taking: None }
    }

    /// The variable's newest element so far.
    #[inline]
    pub(super) fn newest(&self, variable: usize) -> Seen<Position> {
        match self.past {
            Past::Trail(all) => all[variable].last().copied().ok_or(Missing::Unbound),
            Past::JournalPage { last: Some((own, event)), .. } if own == variable => Ok(event),
            Past::JournalPage { untouched, .. } if untouched.contains(variable) => {
                Err(Missing::Unbound)
            }
            Past::JournalPage { .. } => Err(Missing::Unknown),
        }
    }
}

impl Scene for Partial<'_> {
    fn elements(&self, variable: usize) -> Seen<&[Position]> {
        let is_single = !self.model.variables[variable].is_repeated;
        let is_finished = self.finished.contains(variable);
        match (&self.fixed[variable].first, &self.taking, &self.past) {
            (Err(Missing::Unbound), ..) => Err(Missing::Unbound),
            (Ok(event), ..) if is_single => Ok(std::slice::from_ref(event)),
            (_, Some((own, event)), _)
            | (.., Past::JournalPage { last: Some((own, event)), .. })
                if is_single && *own == variable =>
            {
                Ok(std::slice::from_ref(event))
            }
            (.., Past::Trail(all)) if is_finished && !all[variable].is_empty() => {
                Ok(&all[variable])
            }
            _ if is_finished && self.newest(variable) == Err(Missing::Unbound) => {
                Err(Missing::Unbound)
            }
            _ => Err(Missing::Unknown),
        }
    }

    fn pick(&self, variable: usize, pick: Pick) -> Seen<Position> {
        let Fixed { first, last } = self.fixed[variable];
        match (pick, self.past, self.taking) {
            (Pick::Last, ..) if last != Err(Missing::Unknown) => last,
            (Pick::Last, ..) if self.finished.contains(variable) => self.newest(variable),
            (Pick::Last, ..) => Err(Missing::Unknown),
            _ if first != Err(Missing::Unknown) => first,
            (_, Past::Trail(all), _) if !all[variable].is_empty() => Ok(all[variable][0]),
            (.., Some((own, event)))
                if own == variable && self.newest(own) == Err(Missing::Unbound) =>
            {
                Ok(event)
            }
            _ => self.elements(variable).map(|elements| elements[0]),
        }
    }
}
