//! Verifies a whole candidate against steps 1 to 5 of the language's definition, in one pass.

use fogcep_model::Time;
use fogcep_model::rules::Contiguity;
use smallvec::{SmallVec, smallvec};

use super::graph::Mark;
use super::space::SearchSpace;
use crate::pattern::model::Side;
use crate::pattern::search::{Missing, Stop, Truth};
use crate::pattern::selection::Candidate;
use crate::pattern::store::Head;
use crate::state::Position;

/// A piece of a candidate, in the order of the pattern's text.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    /// `is_repeat` says that the same step took the element before.
    Element {
        variable: usize,
        event: Position,
        is_repeat: bool,
    },
    Mark(Mark),
}

type Heads<'a> = SmallVec<[&'a Head; 2]>;

/// The nearest events that the enclosing `SEQ`s have bound on one side.
#[derive(Default)]
struct Frontier<'a> {
    events: Heads<'a>,
    /// Whether the events were bound within the innermost `AND`'s member. Only then does contiguity
    /// apply.
    is_own: bool,
    /// For each enclosing `AND`, the frontier before it and the ends of its members so far.
    groups: Vec<(Heads<'a>, bool, Heads<'a>)>,
}

impl<'a> Frontier<'a> {
    fn bind(&mut self, head: &'a Head) {
        (self.events, self.is_own) = (smallvec![head], true);
    }

    /// Passes a mark. `opening` is the one that leads into an `AND` in this direction.
    fn pass(&mut self, mark: Mark, opening: Mark) {
        if matches!(mark, Mark::Not(_)) {
            return;
        }
        let is_own = std::mem::take(&mut self.is_own);
        if mark == opening {
            return self.groups.push((self.events.clone(), is_own, Heads::new()));
        }
        let Some((before, was_own, mut ends)) = self.groups.pop() else { return };
        ends.extend(self.events.drain(..).filter(|_| is_own));
        if mark == Mark::NextMember {
            self.events = before.clone();
            self.groups.push((before, was_own, ends));
        } else {
            (self.events, self.is_own) =
                if ends.is_empty() { (before, was_own) } else { (ends, true) };
        }
    }
}

/// Whether the items, whose events are `bound`, are a candidate that completes as the goal does.
pub(super) fn is_candidate(
    space: &SearchSpace<'_>,
    items: &[Item],
    bound: Candidate<'_>,
) -> Result<bool, Stop> {
    let (cx, constraints) = (space.cx, space.constraints(&bound));
    let mut after_absences = after_absences(space, items);
    if after_absences.iter().any(Heads::is_empty) != (space.goal.side == Side::First) {
        return Ok(false);
    }
    let last = bound
        .ends()
        .map(|(variable, _, last)| cx.head(variable, last).time)
        .fold(Time::MIN, Time::max);
    let fits = [last - cx.model.window, bound.first(cx).time + cx.model.window];
    let mut newest: SmallVec<[_; 8]> = smallvec![Err(Missing::Unbound); space.fixed.len()];
    let mut frontier = Frontier::default();
    for &item in items {
        cx.spend(1)?;
        let from = &frontier.events[..];
        let is_broken = match item {
            Item::Element { variable, event, is_repeat } => {
                let (own, head) = (&cx.model.variables[variable], cx.head(variable, event));
                let previous = std::mem::replace(&mut newest[variable], Ok(event));
                let repeats = from.first().copied().filter(|_| is_repeat);
                let is_broken = !from.iter().all(|earlier| earlier.precedes(head))
                    || constraints.is_taken(variable, head) == Truth::Yes
                    || constraints.qualifies(variable, event, previous) == Truth::No
                    || constraints.breaks_until(variable, (repeats, head), previous)
                    || match if is_repeat { own.between } else { own.contiguity } {
                        _ if !frontier.is_own => false,
                        Contiguity::Any => false,
                        Contiguity::Next => constraints.breaks_next(
                            variable,
                            space.filler.access(variable),
                            (from, head),
                            previous,
                        ),
                        Contiguity::Strict => constraints.breaks_strict(variable, from, head),
                    };
                frontier.bind(head);
                is_broken
            }
            Item::Mark(Mark::Not(negated)) => {
                let to = after_absences.pop().unwrap_or_default();
                let is_strict =
                    frontier.is_own && cx.model.variables[negated].contiguity == Contiguity::Strict;
                constraints.breaks_absence(
                    negated,
                    space.filler.access(negated),
                    (from, &to),
                    fits,
                    is_strict,
                )
            }
            Item::Mark(mark) => {
                frontier.pass(mark, Mark::Open);
                false
            }
        };
        if is_broken {
            return Ok(false);
        }
    }
    Ok(true)
}

/// For each `NOT` from the last to the first, the earliest events that are bound after it.
fn after_absences<'a>(space: &SearchSpace<'a>, items: &[Item]) -> SmallVec<[Heads<'a>; 2]> {
    let (mut frontier, mut all) = (Frontier::default(), SmallVec::new());
    for &item in items.iter().rev().filter(|_| !space.goal.negated.is_empty()) {
        match item {
            Item::Element { variable, event, .. } => frontier.bind(space.cx.head(variable, event)),
            Item::Mark(Mark::Not(_)) => all.push(frontier.events.clone()),
            Item::Mark(mark) => frontier.pass(mark, Mark::Close),
        }
    }
    all
}
