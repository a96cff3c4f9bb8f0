//! The tests that a skeleton must pass.

use fogcep_model::Time;
use smallvec::SmallVec;

use super::{Access, Constraints, Missing, Skeleton};
use crate::pattern::model::{Condition, Goal, Model, Side};
use crate::pattern::set::Set;
use crate::pattern::store::Head;

/// A test that mechanisms make as soon as the variables in `needs` are bound.
pub(crate) struct Check {
    /// The variable whose condition, contiguity or absence is tested.
    pub(crate) variable: usize,
    pub(crate) needs: Set,
    pub(crate) test: Test,
}

pub(crate) enum Test {
    /// The variable's condition of that number.
    Holds(usize),
    /// No event lies between those variables and this one. With an access, only qualifying events
    /// count.
    Contiguity { from: Set, access: Option<Access> },
    /// No event between those variables vetoes the candidate.
    Absence { from: Set, to: Set, access: Access, is_strict: bool },
}

/// The order in which a variable's events are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Check {
    #[inline]
    pub(crate) fn passes(&self, constraints: &Constraints<'_, Skeleton<'_>>) -> bool {
        let Test::Holds(condition) = self.test else { return !self.is_broken(constraints) };
        let Constraints { cx, known, .. } = *constraints;
        let trial = cx.trial(self.variable, known.binding[self.variable], Err(Missing::Unbound));
        cx.model.variables[self.variable].conditions[condition].formula.test(cx, known, &trial)
            != Ok(false)
    }

    fn is_broken(&self, constraints: &Constraints<'_, Skeleton<'_>>) -> bool {
        let head =
            |variable: usize| constraints.cx.head(variable, constraints.known.binding[variable]);
        let heads = |variables: &Set| {
            let mut heads = SmallVec::<[&Head; 4]>::new();
            variables.iter().for_each(|variable| heads.push(head(variable)));
            heads
        };
        match &self.test {
            Test::Holds(_) => false,
            Test::Contiguity { from, access: None } => {
                constraints.breaks_strict(self.variable, &heads(from), head(self.variable))
            }
            Test::Contiguity { from, access: Some(access) } => {
                let interval = (&heads(from)[..], head(self.variable));
                constraints.breaks_next(self.variable, access, interval, Err(Missing::Unbound))
            }
            Test::Absence { from, to, access, is_strict } => {
                let times = self.needs.iter().map(|variable| head(variable).time);
                let (first, last) =
                    times.fold((Time::MAX, Time::MIN), |(a, b), t| (a.min(t), b.max(t)));
                let fits =
                    [last - constraints.cx.model.window, first + constraints.cx.model.window];
                constraints.breaks_absence(
                    self.variable,
                    access,
                    (&heads(from), &heads(to)),
                    fits,
                    *is_strict,
                )
            }
        }
    }

    /// Whether the check must wait for the candidate's deadline.
    pub(crate) fn looks_ahead(&self) -> bool {
        matches!(self.test, Test::Absence { to, .. } if to.is_empty())
    }

    /// The conditions that the check tests, on the variable's own event or on the events before it.
    pub(crate) fn conditions<'a>(&self, goal: &Goal, model: &'a Model) -> Vec<&'a Condition> {
        let all = goal.conditions(self.variable, model);
        let tested = all.filter(|&(number, _)| match self.test {
            Test::Holds(own) => number == own,
            Test::Contiguity { ref access, .. } => access.is_some(),
            Test::Absence { .. } => true,
        });
        tested.map(|(_, condition)| condition).collect()
    }

    /// Returns the direction in which a failure for one event of `mover` means failure for all
    /// further ones, because the tested interval only grows. The variables of `bound` stay as they
    /// are.
    pub(crate) fn fails_onward(
        &self,
        mover: usize,
        bound: Set,
        goal: &Goal,
        model: &Model,
    ) -> Option<Direction> {
        let (from, to) = match self.test {
            Test::Holds(_) => return None,
            Test::Contiguity { from, .. } => (from, Set::of(self.variable)),
            Test::Absence { from, to, is_strict, .. } => {
                let has_fixed_end =
                    bound.contains(goal.pin) && (goal.side == Side::Last || !from.is_empty());
                let is_open = from.is_empty() || to.is_empty();
                if is_open && !has_fixed_end || is_strict {
                    return None;
                }
                (from, to)
            }
        };
        // All the events that are tried have the same value of a term that they were looked up by.
        let is_steady = |condition: &&Condition| {
            let term = condition.equality().and_then(|sides| sides.other_term.as_ref());
            let is_hashed = goal.classes.iter().any(|class| {
                class.iter().any(|own| bound.contains(own.variable))
                    && class.iter().any(|own| {
                        own.variable == mover && term.is_some_and(|term| term.expr == own.expr)
                    })
            });
            mover == self.variable || !condition.formula.names().contains(mover) || is_hashed
        };
        let direction = match (from.contains(mover), to.contains(mover)) {
            (true, _) => Direction::Backward,
            (_, true) => Direction::Forward,
            _ => return None,
        };
        let is_alone = (self.needs - bound) == Set::of(mover);
        (is_alone && self.conditions(goal, model).iter().all(is_steady)).then_some(direction)
    }
}
