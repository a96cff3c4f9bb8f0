//! Remembers where a walk has been.
//!
//! Repeated `SEQ`s can reach one event by exponentially many paths. If what may follow depends only
//! on that event, `KEEP LONGEST` needs to go on from there only with the best path.

use std::cmp::Reverse;

use fogcep_model::rules::Pick;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::graph::Graph;
use super::space::SearchSpace;
use crate::pattern::model::{Goal, Model, Side};
use crate::pattern::set::Set;
use crate::state::Position;

/// Everything that the rest of a walk depends on.
#[derive(PartialEq, Eq, Hash)]
struct State {
    node: usize,
    place: usize,
    count: usize,
    has_pin: bool,
    /// The newest event of each variable that `prev` reads.
    previous: SmallVec<[Option<Position>; 2]>,
}

/// The last event of a path. The earlier events are those of its parent.
#[derive(Clone, Copy, Default)]
struct Way {
    parent: usize,
    length: usize,
    variable: usize,
    place: usize,
}

pub(crate) struct Memo {
    remembered: Set,
    /// The first entry is the empty path.
    ways: Vec<Way>,
    best: HashMap<State, usize>,
}

impl Memo {
    /// The variables that `prev` reads, if the goal's conditions read nothing else of the past.
    pub(super) fn remembered(goal: &Goal, graph: &Graph, model: &Model) -> Option<Set> {
        // How far back an absence at the start reaches depends on the candidate's end.
        let has_leading_absence = graph.starts.iter().any(|edge| !edge.marks.is_empty());
        if !graph.is_sequence() || goal.side == Side::First && has_leading_absence {
            return None;
        }
        let mut remembered = Set::EMPTY;
        for owner in (goal.present | goal.negated).iter() {
            let until = model.variables[owner].until.iter().filter_map(|own| own.formula.as_ref());
            let formulas = goal.conditions(owner, model).map(|(_, own)| &own.formula).chain(until);
            for &read in formulas.flat_map(|formula| formula.reads()) {
                match read {
                    (variable, Some(Pick::Current)) if variable == owner => {}
                    (variable, Some(Pick::Previous)) => remembered |= Set::of(variable),
                    _ if goal.knows(read) => {}
                    _ => return None,
                }
            }
        }
        Some(remembered)
    }

    pub(super) fn new(remembered: Set) -> Self {
        Self { remembered, ways: vec![Way::default()], best: HashMap::default() }
    }

    /// Extends a path by a node's `count`-th element, which is the last of `elements`. Returns the
    /// new path, unless an equally good one has reached the same state.
    pub(super) fn extend(
        &mut self,
        space: &SearchSpace<'_>,
        parent: usize,
        (node, place, count): (usize, usize, usize),
        elements: &[Vec<Position>],
    ) -> Option<usize> {
        let own = space.node(node);
        let state = State {
            node,
            place,
            count: if own.max == usize::MAX { count.min(own.min) } else { count },
            has_pin: !elements[space.goal.pin].is_empty(),
            previous: self.remembered.iter().map(|own| elements[own].last().copied()).collect(),
        };
        let way =
            Way { parent, length: self.ways[parent].length + 1, variable: own.variable, place };
        if self.best.get(&state).is_some_and(|&best| !self.is_better(space, way, self.ways[best])) {
            return None;
        }
        // Each stored word counts as a step of work, which also bounds the memo's memory.
        space.cx.count_work((size_of::<Way>() + 2 * size_of::<State>()) / size_of::<u64>());
        self.ways.push(way);
        self.best.insert(state, self.ways.len() - 1);
        Some(self.ways.len() - 1)
    }

    /// Compares two paths as `KEEP LONGEST` does. Their common prefix makes no difference.
    fn is_better(&self, space: &SearchSpace<'_>, mut way: Way, mut other: Way) -> bool {
        if way.length != other.length {
            return way.length > other.length;
        }
        let mut parts = [(); 2].map(|()| vec![Vec::new(); space.fixed.len()]);
        loop {
            space.cx.count_work(1);
            parts[0][way.variable].push(way.place);
            parts[1][other.variable].push(other.place);
            if way.parent == other.parent {
                break;
            }
            (way, other) = (self.ways[way.parent], self.ways[other.parent]);
        }
        let [own, theirs] = parts.map(|part| {
            part.into_iter().map(|mut places| {
                places.reverse();
                (Reverse(places.len()), places)
            })
        });
        own.lt(theirs)
    }
}
