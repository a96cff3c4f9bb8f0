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
use crate::pattern::store::Store;
use crate::pattern::tree::Tree;
use crate::state::Position;

pub(super) enum Running {
    Join(Join),
    Nfa(Automaton),
    Tree(Tree),
}

impl Running {
    pub(super) fn new(
        plan: &Plan,
        goal: &Goal,
        model: &Arc<Model>,
        store: &mut Store,
        limit_bytes: usize,
    ) -> Self {
        match plan {
            Plan::Join(order) => {
                Self::Join(Join::new(goal, model, Set::of(goal.pin), order, &mut store.buffers))
            }
            Plan::Nfa { eager, lazy } => Self::Nfa(Automaton::new(
                goal,
                model,
                (eager, lazy),
                &mut store.buffers,
                limit_bytes,
            )),
            Plan::Tree(path) => Self::Tree(Tree::new(goal, model, path, store)),
        }
    }
}

pub(super) struct Finder {
    pub(super) goal: Goal,
    /// The checks of the pin on its own.
    pub(super) pin_checks: Link,
    /// None if the goal is rigid.
    pub(super) filler: Option<Filler>,
    pub(super) plan: Plan,
    pub(super) running: Running,
}

/// The memory of a search, which the next one uses again.
#[derive(Default)]
pub(super) struct Scratch {
    /// An event for each variable.
    pub(super) binding: Vec<Position>,
    pub(super) walk: repetition::Scratch,
    reach: Vec<Time>,
    candidate: Draft,
}

impl Finder {
    /// Offers the sink the candidates that have the window's pin, which is at that position.
    #[inline]
    pub(super) fn complete(
        &mut self,
        cx: &Context<'_>,
        (window, pin): (&Window<'_>, Position),
        sink: &mut impl Sink,
        scratch: &mut Scratch,
    ) -> Flow {
        let Self { goal, pin_checks, filler, running, .. } = self;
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
        match running {
            Running::Join(join) => join.run(cx, &window, binding, found),
            Running::Nfa(automaton) => automaton.complete(cx, &window, binding, found),
            Running::Tree(tree) => tree.complete(cx, &window, binding, found),
        }
    }

    /// The buffer in which a pin's partition must have an event for the search to go any further.
    pub(super) fn first_searched(&self, model: &Model) -> Option<usize> {
        let Running::Join(join) = &self.running else { return None };
        Some(model.variables[join.first_by_partition()?].buffer)
    }

    /// What its runs or tuples take.
    pub(super) fn stored_bytes(&self, store: &Store) -> usize {
        match &self.running {
            Running::Join(_) => 0,
            Running::Nfa(automaton) => automaton.memory_bytes(),
            Running::Tree(tree) => tree.memory_bytes(store),
        }
    }
}
