//! Filling a skeleton with the events of its quantified variables.
//!
//! Repetitions are never stored as partial matches, of which there may be exponentially many. Their
//! events wait in the buffers until some mechanism finds a skeleton. Then one search over those
//! events, linear in them for the usual conditions, gives the longest candidate or all of them.

mod bounds;
mod graph;
mod ground;
mod memo;
mod partial;
mod reach;
mod verify;
mod walk;
mod zones;

use std::sync::Arc;

use fogcep_model::rules::{Contiguity, Keep, Pick, Shape};
use smallvec::SmallVec;

pub(super) use self::graph::{Graph, MAX_PATHS};
use self::ground::Ground;
use self::memo::Memo;
use self::partial::Fixed;
use self::reach::Reach;
pub(super) use self::walk::Scratch;
use self::walk::Walk;
use super::model::{Condition, Formula, Goal, Model, Side, Term, shape};
use super::search::{Access, Context, Flow, Missing, Window};
use super::selection::Sink;
use super::set::Set;
use super::store::Buffer;
use crate::state::Position;

/// Turns the skeletons of a goal that is not rigid into candidates.
pub(super) struct Filler {
    pub(super) reach: Option<Reach>,
    graph: Arc<Graph>,
    keep: Keep,
    /// By variable, the events that could qualify.
    accesses: Vec<Option<Access>>,
    /// By variable, if other variables' equalities leave it still fewer.
    narrower: Vec<Option<Access>>,
    /// The conditions of the skeleton's single variables that wait for quantified ones.
    deferred: Vec<(usize, usize)>,
    /// Events that are chosen before the walk, because a repetition before them needs them to tell
    /// which events it must take.
    guesses: Vec<(usize, Pick)>,
    required: Set,
    /// The negated variables that every candidate waits for, and that any event in the gap can veto.
    trailing: Set,
    /// Set if each move can be judged when it is made: see [`Memo::remembered`].
    remembered: Option<Set>,
    /// See [`Graph`]'s methods of these names.
    is_sequence: bool,
    is_straight: bool,
    loops_forward: bool,
}

impl Filler {
    pub(super) fn new(
        goal: &Goal,
        (shape, graph): (&Shape, Arc<Graph>),
        keep: Keep,
        model: &Model,
        buffers: &mut [Buffer],
    ) -> Self {
        let (mut accesses, mut narrower) = (Vec::new(), Vec::new());
        for (variable, own) in model.variables.iter().enumerate() {
            let is_sought = (goal.present - goal.single).contains(variable);
            let is_tested = goal.negated.contains(variable)
                || goal.present.contains(variable) && own.gap == Contiguity::Next;
            accesses.push((is_sought || is_tested).then(|| goal.access(variable, model, buffers)));
            let implied =
                if is_sought { implied_equalities(variable, goal, model) } else { Vec::new() };
            narrower.push((!implied.is_empty()).then(|| {
                Access::new(
                    variable,
                    [goal.equalities(variable, model), implied].concat(),
                    model,
                    buffers,
                )
            }));
        }
        let deferred = goal.single.iter().flat_map(|anchor| {
            let waiting =
                goal.conditions(anchor, model).filter(move |(_, own)| !goal.decides(anchor, own));
            waiting.map(move |(number, _)| (anchor, number))
        });
        let trailing = goal.negated.filter(|negated| {
            let own = &model.variables[negated];
            !own.standing.is_quantified
                && !own.standing.after.meets(goal.present)
                && own.gap != Contiguity::Strict
        });
        Self {
            reach: Reach::new(goal, shape, model, buffers),
            keep,
            accesses,
            narrower,
            deferred: deferred.collect(),
            guesses: guesses(goal, model),
            required: (shape::required(shape) - model.negated) | goal.skeleton,
            trailing,
            remembered: Memo::remembered(goal, &graph, model),
            is_sequence: graph.is_sequence(),
            is_straight: graph.is_straight(),
            loops_forward: graph.loops_forward(),
            graph,
        }
    }

    pub(super) fn guesses(&self) -> bool {
        !self.guesses.is_empty()
    }

    fn access(&self, variable: usize) -> &Access {
        self.accesses[variable].as_ref().expect("each variable that is sought or tested has one")
    }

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
        self.guess(&self.guesses, cx, (goal, window), &fixed, &mut |ground| {
            Walk::run(ground, sink, scratch)
        })
    }

    /// Walks with each way to make those guesses.
    fn guess(
        &self,
        guesses: &[(usize, Pick)],
        cx: &Context<'_>,
        (goal, window): (&Goal, &Window<'_>),
        fixed: &[Fixed],
        walk: &mut dyn FnMut(&Ground<'_>) -> Flow,
    ) -> Flow {
        cx.spend(fixed.len())?;
        let Some(ground) = Ground::new(cx, self, goal, window, fixed) else { return Ok(()) };
        let [(variable, pick), ref others @ ..] = *guesses else { return walk(&ground) };
        let (known, mut guessed) = (fixed[variable], fixed.to_vec());
        let may_be_unbound = known.first.is_err() && known.last.is_err();
        let events = ground.range_of(variable).iter().map(|&event| Ok(event));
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

/// What the repetitions under `NEXT` read of quantified variables that the walk meets later.
fn guesses(goal: &Goal, model: &Model) -> Vec<(usize, Pick)> {
    let mut guesses = Vec::new();
    for owner in goal.present.iter() {
        let own = &model.variables[owner];
        let reads =
            goal.conditions(owner, model).flat_map(|(_, condition)| condition.formula.reads());
        for &(variable, pick) in
            reads.filter(|_| own.is_repeated && own.between == Contiguity::Next)
        {
            let is_late = variable > owner && !goal.knows((variable, pick));
            guesses.extend(
                pick.map(|pick| (variable, pick))
                    .filter(|guess| is_late && !guesses.contains(guess)),
            );
        }
    }
    guesses
}

/// Equalities that all of a quantified variable's events meet because of an anchor's conditions:
/// `b.id = last(a).id`, if `a.id = prev(a).id`.
fn implied_equalities(
    variable: usize,
    goal: &Goal,
    model: &Model,
) -> Vec<(Arc<Term>, Arc<Formula>)> {
    let terms = |(_, condition): (usize, &Condition)| {
        let sides = condition.equality()?;
        Some((
            sides.own.clone(),
            sides.other_term.clone().filter(|term| term.variable == variable)?,
        ))
    };
    let is_constant = |term: &Term| {
        let mut own = goal.conditions(variable, model).filter_map(terms);
        !model.variables[variable].is_repeated
            || own.any(|(a, b)| a.expr == term.expr && b.expr == term.expr)
    };
    let all =
        goal.single.iter().flat_map(|anchor| goal.conditions(anchor, model).filter_map(terms));
    all.filter(|(_, term)| is_constant(term))
        .map(|(anchor, term)| (term, anchor.formula.clone()))
        .collect()
}
