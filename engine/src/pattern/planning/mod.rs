//! Chooses the mechanism and the order for each goal, and chooses again as the input changes.

mod cost;
mod optimise;
mod statistics;

use fogcep_model::rules::Pattern;

use self::cost::Costs;
use self::optimise::MAX_OPTIMISED;
use self::statistics::Statistics;
use super::model::{Goal, Model, Side};
use super::search::Context;
use super::set::Set;
use super::tree::{Joins, Subtree, signature};
use crate::{Mechanism, Options};

/// Plans are reviewed after so many events and steps of work, times the size of the search.
const FIRST_REVIEW: u64 = 128;
const BETWEEN_REVIEWS: u64 = 4096;
/// A switch must rebuild what the new plan stores, so it is made only for a clear gain.
const CLEAR_GAIN: f64 = 0.8;
/// After its plans first outgrow their memory, `auto` stores nothing for this many reviews.
const FIRST_PENALTY: u32 = 16;

/// How the skeletons of one goal are found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    /// The variables other than the pin, in order.
    Join(Vec<usize>),
    /// The variables that runs gather before the goal is set off, and those fetched after.
    Nfa { eager: Vec<usize>, lazy: Vec<usize> },
    /// The subtrees that the pin meets on its way to the root.
    Tree(Vec<Subtree>),
}

impl Plan {
    /// Makes a plan that binds the skeleton in that order. A mechanism that stores anything stores
    /// the variables before the last event, or all of them if the goal waits for a deadline.
    fn in_order(mechanism: Mechanism, goal: &Goal, order: &[usize]) -> Self {
        let others: Vec<usize> = order.iter().copied().filter(|&own| own != goal.pin).collect();
        let pin_at =
            order.iter().position(|&own| own == goal.pin).filter(|_| goal.side == Side::Last);
        let (stored, fetched) = others.split_at(pin_at.unwrap_or(others.len()));
        match mechanism {
            Mechanism::Join => Self::Join(others),
            Mechanism::Tree => {
                let join = |left, right| Subtree::Join(Box::new([left, right]));
                let below = stored.iter().copied().map(Subtree::Leaf).reduce(join);
                Self::Tree(
                    below.into_iter().chain(fetched.iter().copied().map(Subtree::Leaf)).collect(),
                )
            }
            _ => Self::Nfa {
                eager: if pin_at.is_some() { stored } else { order }.into(),
                lazy: fetched.into(),
            },
        }
    }

    /// Whether the plan keeps runs or tuples, which backfill makes stale.
    pub(super) fn stores(&self) -> bool {
        match self {
            Self::Join(_) => false,
            Self::Nfa { eager, .. } => !eager.is_empty(),
            Self::Tree(path) => path.iter().any(|part| matches!(part, Subtree::Join(_))),
        }
    }
}

/// Plans one rule.
pub(crate) struct Planner {
    mechanism: Mechanism,
    /// The variables in the order that the options fix, if they do.
    fixed_order: Option<Vec<usize>>,
    statistics: Statistics,
    /// About what a review costs. This is zero if there is nothing to choose.
    size: u64,
    until_review: u64,
    /// The reviews for which nothing may be stored, and how many the next failure will cost.
    barred: u32,
    penalty: u32,
}

impl Planner {
    pub(super) fn new(
        pattern: &Pattern,
        options: &Options,
        model: &Model,
        goals: &[Goal],
        joins: &mut Joins,
    ) -> Self {
        let fixed_order = (!options.order.is_empty()).then(|| {
            let mut order: Vec<usize> = (0..pattern.variables.len()).collect();
            let place = |&own: &usize| {
                options.order.iter().position(|name| *name == pattern.variables[own].name)
            };
            order.sort_by_key(|own| place(own).unwrap_or(usize::MAX));
            order
        });
        let mut size = 0;
        for goal in goals.iter().filter(|goal| goal.skeleton.len() > 1 && fixed_order.is_none()) {
            let others = goal.skeleton - Set::of(goal.pin);
            size += 1 << others.len().clamp(2, MAX_OPTIMISED + 2);
            if goal.skeleton.len() <= MAX_OPTIMISED {
                let parts = others.subsets().filter(|part| part.len() > 1);
                parts.for_each(|part| joins.note_demand(signature(goal, model, part)));
            }
        }
        Self {
            mechanism: options.mechanism,
            fixed_order,
            statistics: Statistics::new(model),
            size,
            until_review: if size == 0 { u64::MAX } else { FIRST_REVIEW * size },
            barred: 0,
            penalty: FIRST_PENALTY,
        }
    }

    /// Whether the planner may turn to `join` when another mechanism runs into a limit.
    pub(super) fn may_fall_back(&self) -> bool {
        self.mechanism == Mechanism::Auto && self.fixed_order.is_none()
    }

    /// The most that a plan may store in one place.
    pub(super) fn limit_bytes(&self, rule_memory_bytes: usize) -> usize {
        if self.may_fall_back() { rule_memory_bytes / 4 } else { rule_memory_bytes }
    }

    /// Plans a goal before anything is measured: in the text's order, or outwards from the pin.
    pub(super) fn first_plan(&self, goal: &Goal) -> Plan {
        if let Some(order) = &self.fixed_order {
            let order: Vec<_> =
                order.iter().copied().filter(|&own| goal.skeleton.contains(own)).collect();
            return Plan::in_order(self.mechanism, goal, &order);
        }
        let mut order: Vec<usize> = goal.skeleton.iter().collect();
        if matches!(self.mechanism, Mechanism::Nfa | Mechanism::Tree) {
            order.sort_by_key(|&own| own == goal.pin && goal.side == Side::Last);
            return Plan::in_order(self.mechanism, goal, &order);
        }
        order.sort_by_key(|own| own.abs_diff(goal.pin));
        Plan::in_order(Mechanism::Join, goal, &order)
    }

    /// Counts events and work, and says whether a review is due.
    #[inline]
    pub(super) fn count(&mut self, activity: u64) -> bool {
        self.until_review = self.until_review.saturating_sub(activity);
        self.until_review == 0
    }

    /// Makes `auto` store nothing until the review after next, since backfill forces a rebuild.
    pub(super) fn note_backfill(&mut self) {
        self.barred = self.barred.max(2);
    }

    /// Makes `auto` store nothing for a while, which is longer each time.
    pub(super) fn note_failure(&mut self) {
        self.barred = self.penalty;
        self.penalty = self.penalty.saturating_mul(4);
    }

    pub(super) fn begin_review(&mut self, cx: &Context<'_>) {
        self.statistics.measure(cx);
        self.until_review = BETWEEN_REVIEWS * self.size;
        self.barred = self.barred.saturating_sub(1);
    }

    /// Returns a plan that is clearly better than the current one, or any if that one is barred.
    pub(super) fn better_plan(
        &self,
        goal: &Goal,
        current: &Plan,
        cx: &Context<'_>,
        joins: &Joins,
    ) -> Option<Plan> {
        let may_store = !self.may_fall_back() || self.barred == 0;
        let mechanisms = match &self.mechanism {
            _ if self.fixed_order.is_some() => return None,
            Mechanism::Auto if may_store => &[Mechanism::Join, Mechanism::Tree, Mechanism::Nfa][..],
            Mechanism::Auto => &[Mechanism::Join],
            chosen => std::slice::from_ref(chosen),
        };
        let limit_bytes = self.limit_bytes(cx.memory_limit_bytes) / 2;
        let costs = Costs {
            goal,
            model: cx.model,
            store: cx.store,
            joins,
            statistics: &self.statistics,
            limit_bytes,
        };
        let plans = mechanisms.iter().map(|&mechanism| costs.best_plan(mechanism));
        // A tree or an automaton that stores nothing is a join.
        let plans = plans
            .filter(|plan| mechanisms.len() == 1 || plan.stores() || matches!(plan, Plan::Join(_)));
        let (cost, plan) =
            plans.map(|plan| (costs.of(&plan), plan)).min_by(|a, b| a.0.total_cmp(&b.0))?;
        (current.stores() && !may_store || cost < CLEAR_GAIN * costs.of(current)).then_some(plan)
    }
}
