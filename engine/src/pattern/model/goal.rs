//! The ways in which a pattern can complete.

use std::sync::Arc;

use fogcep_model::rules::{Contiguity, Pick, Shape};

use super::shape::{self, Ends};
use super::{Condition, Formula, Model, Read, Term};
use crate::pattern::search::{Access, Check, Test};
use crate::pattern::set::Set;
use crate::pattern::store::Buffer;

/// Which of a candidate's events sets off the search for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::pattern) enum Side {
    /// The first, one window later: the candidate waits for an absence.
    First,
    /// The last, when it comes.
    Last,
}

/// The candidates of one alternative whose first or last event, the *pin*, is of one variable.
///
/// A mechanism finds their *skeletons*: the pin, and an event for each anchor. A skeleton is thus
/// what `KEEP LONGEST` groups by. If the goal is not rigid, its repetitions are filled in after.
pub(in crate::pattern) struct Goal {
    pub(in crate::pattern) alternative: usize,
    pub(in crate::pattern) pin: usize,
    pub(in crate::pattern) side: Side,
    /// The variables that may be bound.
    pub(in crate::pattern) present: Set,
    /// Those of the skeleton.
    pub(in crate::pattern) skeleton: Set,
    /// Those of the skeleton that hold just one event.
    pub(in crate::pattern) single: Set,
    pub(in crate::pattern) negated: Set,
    /// The single variable that has each candidate's first event, if there is one.
    pub(in crate::pattern) opener: Option<usize>,
    /// Whether a skeleton that passes the checks is a candidate as it stands.
    pub(in crate::pattern) is_rigid: bool,
    /// Terms of the skeleton that must be equal.
    pub(in crate::pattern) classes: Vec<Vec<Arc<Term>>>,
    /// All else that the skeleton decides, but the order of its events.
    pub(in crate::pattern) checks: Vec<Arc<Check>>,
}

impl Goal {
    /// The goals of one alternative.
    pub(in crate::pattern) fn all_of(
        alternative: usize,
        shape: &Shape,
        model: &Model,
        buffers: &mut [Buffer],
    ) -> Vec<Self> {
        let (named, ends) = (shape::variables(shape), Ends::of(shape, model.negated));
        let firsts = if ends.may_stay_open { ends.firsts } else { Set::EMPTY };
        let pins = ends.lasts.iter().map(|pin| (pin, Side::Last));
        let pins = pins.chain(firsts.iter().map(|pin| (pin, Side::First)));
        let mut goals: Vec<Self> = pins
            .filter_map(|(pin, side)| Self::new(alternative, pin, side, named, model))
            .collect();
        for goal in &mut goals {
            goal.keep_events(model, buffers);
            goal.add_conditions(model);
            goal.add_gaps(model, buffers);
            goal.add_absences(model, buffers);
        }
        goals
    }

    fn new(alternative: usize, pin: usize, side: Side, named: Set, model: &Model) -> Option<Self> {
        let beyond = match side {
            Side::First => model.standing(pin).before,
            Side::Last => model.standing(pin).after,
        };
        let (present, negated) = (named - model.negated - beyond, named & model.negated);
        let skeleton = (named & model.anchors) | Set::of(pin);
        let single = skeleton.filter(|variable| !model.variables[variable].is_repeated);
        let certain = negated.filter(|x| !model.standing(x).is_quantified);
        let is_open = certain.iter().any(|x| !model.standing(x).after.meets(present));
        let is_rigid = present == single && certain == negated;
        let can_complete = if side == Side::Last { !is_open } else { is_open || !is_rigid };
        let (classes, checks) = (Vec::new(), Vec::new());
        can_complete.then_some(Self {
            alternative,
            pin,
            side,
            present,
            skeleton,
            single,
            negated,
            opener: model.earliest(present, single).sole().filter(|&first| single.contains(first)),
            is_rigid,
            classes,
            checks,
        })
    }

    /// Makes the buffers keep what it may look back for.
    fn keep_events(&self, model: &Model, buffers: &mut [Buffer]) {
        for variable in (self.present | self.negated).iter() {
            let own = &model.variables[variable];
            let is_leading =
                self.negated.contains(variable) && !own.standing.before.meets(self.single);
            if is_leading && self.side == Side::First {
                buffers[own.buffer].keep_for(model.window + model.window);
            } else if variable != self.pin || self.side == Side::First {
                buffers[own.buffer].keep_for(model.window);
            }
        }
    }

    /// Whether the skeleton holds what is read.
    pub(in crate::pattern) fn knows(&self, (variable, pick): Read) -> bool {
        let pinned = if self.side == Side::First { Pick::First } else { Pick::Last };
        self.single.contains(variable) || variable == self.pin && pick == Some(pinned)
    }

    /// The variable's conditions, less those that name something that is never bound.
    pub(in crate::pattern) fn conditions<'a>(
        &self,
        owner: usize,
        model: &'a Model,
    ) -> impl Iterator<Item = (usize, &'a Condition)> + use<'a> {
        let there = self.present | Set::of(owner);
        let all = model.variables[owner].conditions.iter().enumerate();
        all.filter(move |(_, condition)| condition.formula.names().is_within(there))
    }

    /// Whether the skeleton holds all that a condition reads besides the event on trial.
    pub(in crate::pattern) fn decides(&self, owner: usize, condition: &Condition) -> bool {
        let is_known = |&read: &Read| read == (owner, Some(Pick::Current)) || self.knows(read);
        condition.formula.reads().iter().all(is_known)
    }

    /// Those of the variable's equalities whose other side the skeleton gives.
    pub(in crate::pattern) fn equalities(
        &self,
        owner: usize,
        model: &Model,
    ) -> Vec<(Arc<Term>, Arc<Formula>)> {
        let all = self.conditions(owner, model).filter_map(|(_, condition)| condition.equality());
        let known = all.filter(|sides| {
            sides.other.reads().iter().all(|&read| read.0 != owner && self.knows(read))
        });
        known.map(|sides| (sides.own.clone(), sides.other.clone())).collect()
    }

    /// Finds the events that could qualify for the variable.
    pub(in crate::pattern) fn access(
        &self,
        owner: usize,
        model: &Model,
        buffers: &mut [Buffer],
    ) -> Access {
        Access::new(owner, self.equalities(owner, model), model, buffers)
    }

    fn add_conditions(&mut self, model: &Model) {
        for variable in self.skeleton.iter() {
            for (number, condition) in self.conditions(variable, model) {
                if !self.decides(variable, condition) {
                    continue;
                }
                let sides = condition.equality();
                match sides.and_then(|sides| Some((&sides.own, sides.other_term.as_ref()?))) {
                    Some((own, other)) if other.variable != variable => self.equate([own, other]),
                    _ => {
                        let needs = condition.formula.names() | Set::of(variable);
                        self.add(variable, needs, Test::Holds(number));
                    }
                }
            }
        }
    }

    /// Merges the classes of two terms. So `a.x = b.x AND b.x = c.x` also finds `a` from `c`.
    fn equate(&mut self, terms: [&Arc<Term>; 2]) {
        let mut merged = Vec::new();
        for term in terms {
            let is_it = |own: &Arc<Term>| own.variable == term.variable && own.expr == term.expr;
            match self.classes.iter().position(|class| class.iter().any(is_it)) {
                Some(class) => merged.extend(self.classes.remove(class)),
                None if merged.iter().any(is_it) => {}
                None => merged.push(term.clone()),
            }
        }
        merged.sort_by_key(|term| term.variable);
        self.classes.push(merged);
    }

    fn add_gaps(&mut self, model: &Model, buffers: &mut [Buffer]) {
        for variable in self.single.iter() {
            let own = &model.variables[variable];
            let from = model.latest(own.standing.gap_from & self.present, self.single);
            let Some(others) = self.involved(variable, model) else { continue };
            if own.gap != Contiguity::Any && !from.is_empty() && from.is_within(self.single) {
                let access =
                    (own.gap == Contiguity::Next).then(|| self.access(variable, model, buffers));
                self.add(
                    variable,
                    from | others | Set::of(variable),
                    Test::Contiguity { from, access },
                );
            }
        }
    }

    fn add_absences(&mut self, model: &Model, buffers: &mut [Buffer]) {
        for variable in self.negated.filter(|x| !model.standing(x).is_quantified).iter() {
            let standing = model.standing(variable);
            let from = model.latest(standing.before & self.present, self.single);
            let to = model.earliest(standing.after & self.present, self.single);
            let Some(others) = self.involved(variable, model) else { continue };
            // An open end of the gap lies one window from the candidate's other end.
            let (whole, pin) = match (from.is_empty(), to.is_empty(), self.side) {
                (false, false, _) => (Set::EMPTY, Set::EMPTY),
                (true, _, Side::First) => (self.present, Set::EMPTY),
                _ => (Set::EMPTY, Set::of(self.pin)),
            };
            if (from | to | whole).is_within(self.single) {
                let access = self.access(variable, model, buffers);
                let needs = from | to | whole | pin | others;
                let is_strict = model.variables[variable].gap == Contiguity::Strict
                    && standing.gap_from.meets(self.present);
                self.add(variable, needs, Test::Absence { from, to, access, is_strict });
            }
        }
    }

    /// The other variables that decide which events break the variable's gap, if the skeleton has
    /// all that is needed of them.
    fn involved(&self, variable: usize, model: &Model) -> Option<Set> {
        let is_strict = model.variables[variable].gap == Contiguity::Strict;
        let rivals =
            if is_strict { model.standing(variable).rivals } else { model.contenders(variable) };
        let mut involved = rivals & self.present;
        if !involved.is_within(self.single) {
            return None;
        }
        if !is_strict || self.negated.contains(variable) {
            for (_, condition) in self.conditions(variable, model) {
                involved |= self.decides(variable, condition).then(|| condition.formula.names())?;
            }
        }
        Some(involved - Set::of(variable))
    }

    fn add(&mut self, variable: usize, needs: Set, test: Test) {
        self.checks.push(Arc::new(Check { variable, needs, test }));
    }
}
