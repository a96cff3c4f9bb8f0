//! One goal, with the mechanism that finds its skeletons.

use std::sync::Arc;

use fogcep_model::Time;

use crate::pattern::join::Join;
use crate::pattern::model::{Goal, Model};
use crate::pattern::nfa::Automaton;
use crate::pattern::planning::Plan;
use crate::pattern::repetition::{self, Filler};
use crate::pattern::search::{Context, Flow, Link, Window};
use crate::pattern::selection::{Draft, Sink};
use crate::pattern::set::Set;
use crate::pattern::shared::Patterns;
use crate::pattern::tree::{Joins, Tree};
use crate::state::Position;

pub(crate) enum Runner {
    Join(Join),
    Nfa(Automaton),
    Tree(Tree),
}

impl Runner {
    pub(super) fn new(
        plan: &Plan,
        goal: &Goal,
        model: &Arc<Model>,
        patterns: &mut Patterns,
        limit_bytes: usize,
    ) -> Self {
        match plan {
            Plan::Join(order) => Self::Join(Join::new(
                goal,
                model,
                Set::of(goal.pin),
                order,
                &mut patterns.store.buffers,
            )),
            Plan::Nfa { eager, lazy } => Self::Nfa(Automaton::new(
                goal,
                model,
                (eager, lazy),
                &mut patterns.store.buffers,
                limit_bytes,
            )),
            Plan::Tree(path) => Self::Tree(Tree::new(goal, model, path, patterns)),
        }
    }
}

pub(crate) struct Finder {
    pub(super) goal: Goal,
    /// The checks that read nothing but the pin.
    pub(super) pin_checks: Link,
    /// This is None if the goal is rigid.
    pub(super) filler: Option<Filler>,
    pub(super) plan: Plan,
    pub(super) runner: Runner,
}

/// The memory of a search, which the next search reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// An event for each variable.
    pub(super) binding: Vec<Position>,
    pub(super) walk: repetition::Scratch,
    reach: Vec<Time>,
    candidate: Draft,
}

impl Finder {
    /// Offers the sink the candidates of the window's pin. `pin` is that event's position.
    #[inline]
    pub(super) fn complete(
        &mut self,
        cx: &Context<'_>,
        joins: &Joins,
        (window, pin): (&Window<'_>, Position),
        sink: &mut impl Sink,
        scratch: &mut Scratch,
    ) -> Flow {
        let Self { goal, pin_checks, filler, runner, .. } = self;
        let Scratch { binding, walk, reach, candidate } = scratch;
        binding[goal.pin] = pin;
        if window.has_left(goal.pin, window.pin)
            || !pin_checks.admits(cx, window.partition(), binding)
        {
            return Ok(());
        }
        let mut window = *window;
        if let Some(measure) = filler.as_ref().and_then(|filler| filler.reach.as_ref()) {
            measure.measure(cx, &window, reach);
            window.reach = reach;
        }
        let found = &mut |skeleton: &mut [Position]| match filler {
            _ if goal.opener.is_some_and(|first| cx.is_above_ceiling(first, skeleton[first])) => {
                Ok(())
            }
            Some(filler) => filler.fill(cx, (goal, &window), skeleton, sink, walk),
            None => {
                let bound = |(variable, event)| match goal.skeleton.contains(variable) {
                    true => std::slice::from_ref(event),
                    false => &[],
                };
                candidate.set(skeleton.iter().enumerate().map(bound));
                sink.offer(cx, goal.alternative, candidate.view())
            }
        };
        match runner {
            Runner::Join(join) => join.run(cx, &window, binding, found),
            Runner::Nfa(automaton) => automaton.complete(cx, &window, binding, found),
            Runner::Tree(tree) => tree.complete(cx, joins, &window, binding, found),
        }
    }

    /// The buffer in which a pin's partition must have an event for the search to go any further.
    pub(super) fn first_searched(&self, model: &Model) -> Option<usize> {
        let Runner::Join(join) = &self.runner else { return None };
        Some(model.variables[join.first_by_partition()?].buffer)
    }

    /// The memory that the mechanism's runs or tuples take.
    pub(super) fn stored_bytes(&self, joins: &Joins) -> usize {
        match &self.runner {
            Runner::Join(_) => 0,
            Runner::Nfa(automaton) => automaton.memory_bytes(),
            Runner::Tree(tree) => tree.memory_bytes(joins),
        }
    }
}
