//! What is worked out once about a goal's repetitions.

use std::sync::Arc;

use fogcep_model::rules::{Contiguity, Keep, Pick, Shape};

use super::graph::Graph;
use super::memo::Memo;
use super::reach::Reach;
use crate::pattern::model::{Condition, Formula, Goal, Model, Term, shape};
use crate::pattern::search::Access;
use crate::pattern::set::Set;
use crate::pattern::store::Buffer;

/// Turns the skeletons of a goal that is not rigid into candidates.
pub(crate) struct Filler {
    pub(crate) reach: Option<Reach>,
    pub(super) graph: Arc<Graph>,
    pub(super) keep: Keep,
    /// For each variable, the lookup of the events that could qualify.
    pub(super) accesses: Vec<Option<Access>>,
    /// For each variable, a narrower lookup, if the equalities of other variables allow one.
    pub(super) narrower: Vec<Option<Access>>,
    /// The conditions of the skeleton's single variables that wait for quantified ones.
    pub(super) deferred: Vec<(usize, usize)>,
    /// These events are guessed before the walk, because an earlier repetition's conditions read
    /// them.
    pub(super) guesses: Vec<(usize, Pick)>,
    pub(super) required: Set,
    /// The negated variables that every candidate waits for, and that any event after the last step
    /// can veto.
    pub(super) trailing: Set,
    /// This is set if each move can be judged when it is made: see [`Memo::remembered`].
    pub(super) remembered: Option<Set>,
    /// See [`Graph`]'s methods of these names.
    pub(super) is_sequence: bool,
    pub(super) is_straight: bool,
    pub(super) loops_forward: bool,
}

impl Filler {
    pub(crate) fn new(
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
                || goal.present.contains(variable) && own.contiguity == Contiguity::Next;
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
            !own.relations.is_quantified
                && !own.relations.after.meets(goal.present)
                && own.contiguity != Contiguity::Strict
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

    pub(crate) fn guesses(&self) -> bool {
        !self.guesses.is_empty()
    }

    pub(super) fn access(&self, variable: usize) -> &Access {
        self.accesses[variable].as_ref().expect("each variable that is sought or tested has one")
    }
}

/// Lists what the repetitions under `NEXT` read of quantified variables that the walk meets later.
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
fn implied_equalities<'a>(
    variable: usize,
    goal: &Goal,
    model: &'a Model,
) -> Vec<(Arc<Term>, Arc<Formula>)> {
    let terms = |(_, condition): (usize, &'a Condition)| {
        let sides = condition.equality()?;
        Some((sides, sides.other_term.clone().filter(|term| term.variable == variable)?))
    };
    let is_constant = |term: &Term| {
        let mut own = goal.conditions(variable, model).filter_map(terms);
        !model.variables[variable].is_repeated
            || own.any(|(sides, b)| sides.own.expr == term.expr && b.expr == term.expr)
    };
    let all =
        goal.single.iter().flat_map(|anchor| goal.conditions(anchor, model).filter_map(terms));
    all.filter(|(_, term)| is_constant(term))
        .map(|(anchor, term)| (term, anchor.own_formula.clone()))
        .collect()
}
