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
pub(crate) enum Side {
    /// The first event does, one window later, because the candidate waits for an absence.
    First,
    /// The last event does, when it arrives.
    Last,
}

/// A goal covers the candidates of one alternative whose first or last event, the *pin*, is of one
/// variable.
///
/// A mechanism finds the goal's *skeletons*: the pin, and an event for each anchor. `KEEP LONGEST`
/// groups by skeleton. Unless the goal is rigid, its repetitions are filled in afterwards.
pub(crate) struct Goal {
    pub(crate) alternative: usize,
    pub(crate) pin: usize,
    pub(crate) side: Side,
    /// The variables that may be bound.
    pub(crate) present: Set,
    /// The variables of the skeleton.
    pub(crate) skeleton: Set,
    /// The variables of the skeleton that hold just one event.
    pub(crate) single: Set,
    pub(crate) negated: Set,
    /// The single variable that has each candidate's first event, if there is one.
    pub(crate) opener: Option<usize>,
    /// Whether a skeleton that passes the checks is a candidate as it stands.
    pub(crate) is_rigid: bool,
    /// Each class holds terms of the skeleton that must be equal.
    pub(crate) classes: Vec<Vec<Arc<Term>>>,
    /// Everything else that the skeleton decides, except the order of its events.
    pub(crate) checks: Vec<Arc<Check>>,
}

impl Goal {
    pub(crate) fn all_of(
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
            goal.add_contiguity(model, buffers);
            goal.add_absences(model, buffers);
        }
        goals
    }

    fn new(alternative: usize, pin: usize, side: Side, named: Set, model: &Model) -> Option<Self> {
        let beyond = match side {
            Side::First => model.relations(pin).before,
            Side::Last => model.relations(pin).after,
        };
        let (present, negated) = (named - model.negated - beyond, named & model.negated);
        let skeleton = (named & model.anchors) | Set::of(pin);
        let single = skeleton.filter(|variable| !model.variables[variable].is_repeated);
        let certain = negated.filter(|x| !model.relations(x).is_quantified);
        let is_open = certain.iter().any(|x| !model.relations(x).after.meets(present));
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

    /// Makes the buffers keep their events for as long as the goal may look back.
    fn keep_events(&self, model: &Model, buffers: &mut [Buffer]) {
        for variable in (self.present | self.negated).iter() {
            let own = &model.variables[variable];
            let is_leading =
                self.negated.contains(variable) && !own.relations.before.meets(self.single);
            if is_leading && self.side == Side::First {
                buffers[own.buffer].keep_for(model.window + model.window);
            } else if variable != self.pin || self.side == Side::First {
                buffers[own.buffer].keep_for(model.window);
            }
        }
    }

    /// Whether the skeleton holds the event that is read.
    pub(crate) fn knows(&self, (variable, pick): Read) -> bool {
        let pinned = if self.side == Side::First { Pick::First } else { Pick::Last };
        self.single.contains(variable) || variable == self.pin && pick == Some(pinned)
    }

    /// The variable's conditions, without those that name a variable which the goal never binds.
    pub(crate) fn conditions<'a>(
        &self,
        owner: usize,
        model: &'a Model,
    ) -> impl Iterator<Item = (usize, &'a Condition)> + use<'a> {
        let there = self.present | Set::of(owner);
        let all = model.variables[owner].conditions.iter().enumerate();
        all.filter(move |(_, condition)| condition.formula.names().is_within(there))
    }

    /// Whether the skeleton holds all that a condition reads besides the event on trial.
    pub(crate) fn decides(&self, owner: usize, condition: &Condition) -> bool {
        let is_known = |&read: &Read| read == (owner, Some(Pick::Current)) || self.knows(read);
        condition.formula.reads().iter().all(is_known)
    }

    /// The variable's equalities whose other side can be computed from the skeleton.
    pub(crate) fn equalities(&self, owner: usize, model: &Model) -> Vec<(Arc<Term>, Arc<Formula>)> {
        let all = self.conditions(owner, model).filter_map(|(_, condition)| condition.equality());
        let known = all.filter(|sides| {
            sides.other.reads().iter().all(|&read| read.0 != owner && self.knows(read))
        });
        known.map(|sides| (sides.own.clone(), sides.other.clone())).collect()
    }

    /// Prepares the lookup of the events that could qualify for the variable.
    pub(crate) fn access(&self, owner: usize, model: &Model, buffers: &mut [Buffer]) -> Access {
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

    fn add_contiguity(&mut self, model: &Model, buffers: &mut [Buffer]) {
        for variable in self.single.iter() {
            let own = &model.variables[variable];
            let from = model.latest(own.relations.follows & self.present, self.single);
            let Some(others) = self.involved(variable, model) else { continue };
            if own.contiguity != Contiguity::Any && !from.is_empty() && from.is_within(self.single)
            {
                let access = (own.contiguity == Contiguity::Next)
                    .then(|| self.access(variable, model, buffers));
                self.add(
                    variable,
                    from | others | Set::of(variable),
                    Test::Contiguity { from, access },
                );
            }
        }
    }

    fn add_absences(&mut self, model: &Model, buffers: &mut [Buffer]) {
        for variable in self.negated.filter(|x| !model.relations(x).is_quantified).iter() {
            let relations = model.relations(variable);
            let from = model.latest(relations.before & self.present, self.single);
            let to = model.earliest(relations.after & self.present, self.single);
            let Some(others) = self.involved(variable, model) else { continue };
            // An open end of the interval lies one window from the candidate's other end.
            let (whole, pin) = match (from.is_empty(), to.is_empty(), self.side) {
                (false, false, _) => (Set::EMPTY, Set::EMPTY),
                (true, _, Side::First) => (self.present, Set::EMPTY),
                _ => (Set::EMPTY, Set::of(self.pin)),
            };
            if (from | to | whole).is_within(self.single) {
                let access = self.access(variable, model, buffers);
                let needs = from | to | whole | pin | others;
                let is_strict = model.variables[variable].contiguity == Contiguity::Strict
                    && relations.follows.meets(self.present);
                self.add(variable, needs, Test::Absence { from, to, access, is_strict });
            }
        }
    }

    /// The other variables that decide which events break the interval before the variable. Returns
    /// None if the skeleton lacks something that is needed of them.
    fn involved(&self, variable: usize, model: &Model) -> Option<Set> {
        let is_strict = model.variables[variable].contiguity == Contiguity::Strict;
        let rivals =
            if is_strict { model.relations(variable).rivals } else { model.contenders(variable) };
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
