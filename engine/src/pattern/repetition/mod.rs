//! Fills a skeleton with the events of its quantified variables.
//!
//! Repetitions are never stored as partial matches, of which there may be exponentially many. Their
//! events wait in the buffers until some mechanism finds a skeleton. Then one search over those
//! events, linear in them for the usual conditions, gives the longest candidate or all of them.

mod bounds;
mod filler;
mod graph;
mod memo;
mod partial;
mod reach;
mod space;
mod verify;
mod walk;
mod zones;

use fogcep_model::rules::Pick;
use smallvec::SmallVec;

pub(super) use self::filler::Filler;
pub(super) use self::graph::{Graph, MAX_PATHS};
use self::partial::Fixed;
use self::space::SearchSpace;
#[cfg(test)]
pub(super) use self::walk::ALWAYS_BOUND;
pub(super) use self::walk::Scratch;
use self::walk::Walk;
use super::model::{Goal, Side};
use super::search::{Context, Flow, Missing, Window};
use super::selection::Sink;
use crate::state::Position;

impl Filler {
    /// Offers the sink the candidates of one skeleton.
    pub(super) fn fill(
        &self,
        cx: &Context<'_>,
        (goal, window): (&Goal, &Window<'_>),
        skeleton: &[Position],
        sink: &mut impl Sink,
        scratch: &mut Scratch,
    ) -> Flow {
        let fixed = skeleton.iter().enumerate().map(|(variable, &event)| match goal.side {
            _ if goal.single.contains(variable) => Fixed::both(Ok(event)),
            _ if !goal.present.contains(variable) => Fixed::UNBOUND,
            _ if variable != goal.pin => Fixed::OPEN,
            Side::First => Fixed { first: Ok(event), ..Fixed::OPEN },
            Side::Last => Fixed { last: Ok(event), ..Fixed::OPEN },
        });
        let fixed: SmallVec<[Fixed; 8]> = fixed.collect();
        self.guess(&self.guesses, cx, (goal, window), &fixed, &mut |space| {
            Walk::run(space, sink, scratch)
        })
    }

    /// Runs the walk once for each combination of those guesses.
    fn guess(
        &self,
        guesses: &[(usize, Pick)],
        cx: &Context<'_>,
        (goal, window): (&Goal, &Window<'_>),
        fixed: &[Fixed],
        walk: &mut dyn FnMut(&SearchSpace<'_>) -> Flow,
    ) -> Flow {
        cx.spend(fixed.len())?;
        let Some(space) = SearchSpace::new(cx, self, goal, window, fixed) else { return Ok(()) };
        let [(variable, pick), ref others @ ..] = *guesses else { return walk(&space) };
        let (known, mut guessed) = (fixed[variable], fixed.to_vec());
        let may_be_unbound = known.first.is_err() && known.last.is_err();
        let events = space.range_of(variable).iter().map(|&event| Ok(event));
        for event in events.chain(may_be_unbound.then_some(Err(Missing::Unbound))) {
            guessed[variable] = match pick {
                Pick::First if event.is_ok() => Fixed { first: event, ..known },
                Pick::Last if event.is_ok() => Fixed { last: event, ..known },
                _ => Fixed::both(event),
            };
            self.guess(others, cx, (goal, window), &guessed, walk)?;
        }
        Ok(())
    }
}
