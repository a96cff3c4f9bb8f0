//! The tests that a skeleton must pass.

use fogcep_model::Time;
use smallvec::SmallVec;

use super::{Access, Gaps, Missing, Skeleton};
use crate::pattern::model::{Condition, Goal, Model, Side};
use crate::pattern::set::Set;
use crate::pattern::store::Head;

/// A test that can be made as soon as some variables are bound. Mechanisms make it then.
pub(in crate::pattern) struct Check {
    /// Whose condition, gap or absence it is.
    pub(in crate::pattern) variable: usize,
    pub(in crate::pattern) needs: Set,
    pub(in crate::pattern) test: Test,
}

pub(in crate::pattern) enum Test {
    /// The variable's condition of that number.
    Holds(usize),
    /// The gap from those variables is clear: of what qualifies if there is an access, else of all.
    Contiguity { from: Set, access: Option<Access> },
    /// Nothing between those variables vetoes.
    Absence { from: Set, to: Set, access: Access, is_strict: bool },
}

/// The order in which a variable's events are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::pattern) enum Direction {
    Forward,
    Backward,
}

impl Check {
    #[inline]
    pub(in crate::pattern) fn passes(&self, gaps: &Gaps<'_, Skeleton<'_>>) -> bool {
        let Test::Holds(condition) = self.test else { return !self.is_broken(gaps) };
        let Gaps { cx, scene, .. } = *gaps;
        let trial = cx.trial(self.variable, scene.binding[self.variable], Err(Missing::Unbound));
        cx.model.variables[self.variable].conditions[condition].formula.test(cx, scene, &trial)
            != Ok(false)
    }

    fn is_broken(&self, gaps: &Gaps<'_, Skeleton<'_>>) -> bool {
        let head = |variable: usize| gaps.cx.head(variable, gaps.scene.binding[variable]);
        let heads = |variables: &Set| {
            let mut heads = SmallVec::<[&Head; 4]>::new();
            variables.iter().for_each(|variable| heads.push(head(variable)));
            heads
        };
        match &self.test {
            Test::Holds(_) => false,
            Test::Contiguity { from, access: None } => {
                gaps.breaks_strict(self.variable, &heads(from), head(self.variable))
            }
            Test::Contiguity { from, access: Some(access) } => {
                let gap = (&heads(from)[..], head(self.variable));
                gaps.breaks_next(self.variable, access, gap, Err(Missing::Unbound))
            }
            Test::Absence { from, to, access, is_strict } => {
                let times = self.needs.iter().map(|variable| head(variable).time);
                let (first, last) =
                    times.fold((Time::MAX, Time::MIN), |(a, b), t| (a.min(t), b.max(t)));
                let fits = [last - gaps.cx.model.window, first + gaps.cx.model.window];
                gaps.breaks_absence(
                    self.variable,
                    access,
                    (&heads(from), &heads(to)),
                    fits,
                    *is_strict,
                )
            }
        }
    }

    /// Whether it must wait for the candidate's deadline.
    pub(in crate::pattern) fn looks_ahead(&self) -> bool {
        matches!(self.test, Test::Absence { to, .. } if to.is_empty())
    }

    /// The conditions that it tests, on the variable's own event or on those in its gap.
    pub(in crate::pattern) fn conditions<'a>(
        &self,
        goal: &Goal,
        model: &'a Model,
    ) -> Vec<&'a Condition> {
        let all = goal.conditions(self.variable, model);
        let tested = all.filter(|&(number, _)| match self.test {
            Test::Holds(own) => number == own,
            Test::Contiguity { ref access, .. } => access.is_some(),
            Test::Absence { .. } => true,
        });
        tested.map(|(_, condition)| condition).collect()
    }

    /// The direction in which, once it fails for an event of `mover`, it fails for all further
    /// ones, because its gap only grows. The variables of `bound` stay as they are.
    pub(in crate::pattern) fn fails_onward(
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
