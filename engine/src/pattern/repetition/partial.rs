//! A candidate whose repetitions are being filled in.

use fogcep_model::rules::Pick;

use crate::pattern::model::Model;
use crate::pattern::search::{Bindings, Missing, Seen};
use crate::pattern::set::Set;
use crate::state::Position;

/// What is settled about a variable before the walk begins.
#[derive(Clone, Copy)]
pub(crate) struct Fixed {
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

/// What is known of the path so far.
#[derive(Clone, Copy)]
pub(crate) enum Past<'a> {
    /// All the elements of each variable are known.
    Whole(&'a [Vec<Position>]),
    /// At most the last event is known, and that some variables have none. A verdict then holds for
    /// every path that leads there.
    LastEvent { last: Option<(usize, Position)>, untouched: Set },
}

#[derive(Clone, Copy)]
pub(crate) struct Partial<'a> {
    pub(super) model: &'a Model,
    pub(super) fixed: &'a [Fixed],
    pub(super) past: Past<'a>,
    /// The variables that get no more events.
    pub(super) finished: Set,
    /// The event that is about to be bound.
    pub(super) taking: Option<(usize, Position)>,
}

impl<'a> Partial<'a> {
    /// A candidate of which only the fixed events are known.
    pub(super) fn bare(model: &'a Model, fixed: &'a [Fixed]) -> Self {
        let past = Past::LastEvent { last: None, untouched: Set::EMPTY };
        Self { model, fixed, past, finished: Set::EMPTY, taking: None }
    }

    /// The variable's newest element so far.
    #[inline]
    pub(super) fn newest(&self, variable: usize) -> Seen<Position> {
        match self.past {
            Past::Whole(all) => all[variable].last().copied().ok_or(Missing::Unbound),
            Past::LastEvent { last: Some((own, event)), .. } if own == variable => Ok(event),
            Past::LastEvent { untouched, .. } if untouched.contains(variable) => {
                Err(Missing::Unbound)
            }
            Past::LastEvent { .. } => Err(Missing::Unknown),
        }
    }
}

impl Bindings for Partial<'_> {
    fn elements(&self, variable: usize) -> Seen<&[Position]> {
        let is_single = !self.model.variables[variable].is_repeated;
        let is_finished = self.finished.contains(variable);
        match (&self.fixed[variable].first, &self.taking, &self.past) {
            (Err(Missing::Unbound), ..) => Err(Missing::Unbound),
            (Ok(event), ..) if is_single => Ok(std::slice::from_ref(event)),
            (_, Some((own, event)), _) | (.., Past::LastEvent { last: Some((own, event)), .. })
                if is_single && *own == variable =>
            {
                Ok(std::slice::from_ref(event))
            }
            (.., Past::Whole(all)) if is_finished && !all[variable].is_empty() => {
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
            (_, Past::Whole(all), _) if !all[variable].is_empty() => Ok(all[variable][0]),
            (.., Some((own, event)))
                if own == variable && self.newest(own) == Err(Missing::Unbound) =>
            {
                Ok(event)
            }
            _ => self.elements(variable).map(|elements| elements[0]),
        }
    }
}
