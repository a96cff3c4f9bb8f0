//! Computes aggregates from partial aggregates.

use fogcep_model::rules::{Expr, Partial, Slicing};

use super::state::States;
use crate::aggregate::{Accumulator, Moments, Side};
use crate::state::Cell;

/// For each of some aggregates, the places of its partials among those of a slicing.
pub(crate) struct Totals(Vec<Vec<usize>>);

impl Totals {
    /// Returns None if the slicing lacks a partial that one of the aggregates needs.
    pub(crate) fn new<'a>(
        aggregates: impl Iterator<Item = &'a Expr>,
        keys: &[Expr],
        slicing: &Slicing,
    ) -> Option<Self> {
        let place = |partial: &Partial| slicing.partials.iter().position(|own| own == partial);
        let places = |aggregate| Partial::all_of(aggregate, keys).ok()?.iter().map(place).collect();
        aggregates.map(places).collect::<Option<_>>().map(Self)
    }

    /// Gives each aggregate's accumulator as if it had taken the group's events.
    pub(crate) fn of<'a>(&'a self, group: &super::Group<'a>) -> impl Iterator<Item = Accumulator> {
        self.of_states(group.states, group.slot)
    }

    pub(super) fn of_states(
        &self,
        states: &[States],
        group: usize,
    ) -> impl Iterator<Item = Accumulator> {
        self.0
            .iter()
            .map(move |places| accumulator(|part| places.get(part).map(|&own| &states[own]), group))
    }
}

/// `part` gives the aggregate's partials, in the order of [`Partial::all_of`].
fn accumulator<'a>(part: impl Fn(usize) -> Option<&'a States>, group: usize) -> Accumulator {
    use States::{Count, Extreme, Floats, Ints, Pick, Squares};
    // A plain sum only has to know whether it has any value.
    let count = |has_any: bool| match part(1) {
        Some(Count(counts)) => counts[group],
        _ => has_any.into(),
    };
    match (part(0), part(1), part(2)) {
        (Some(Floats(sums)), Some(Squares(squares)), Some(Count(counts))) => {
            let [sum, squares] = [sums, squares].map(|own| own[group].clone().unwrap_or_default());
            Accumulator::Moments(Box::new(Moments { count: counts[group], sum, squares }))
        }
        (Some(Count(counts)), ..) => Accumulator::Count(counts[group]),
        (Some(Ints(sums)), ..) => {
            Accumulator::Ints(sums[group].unwrap_or(0), count(sums[group].is_some()))
        }
        (Some(Floats(sums)), ..) => {
            let sum = &sums[group];
            Accumulator::Floats(count(sum.is_some()), sum.clone().unwrap_or_default())
        }
        (Some(Extreme(side, best)), ..) => Accumulator::Extreme(*side, best[group].clone()),
        (Some(Pick(side, picked)), ..) => {
            let value = picked[group].as_ref().map_or(Cell::Null, |(_, value)| value.clone());
            match side {
                Side::Least => Accumulator::First(value),
                Side::Greatest => Accumulator::Last(value, picked[group].is_some().into()),
            }
        }
        (Some(Squares(_)) | None, ..) => unreachable!("no aggregate is made so"),
    }
}
