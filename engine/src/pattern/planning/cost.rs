//! Estimates what a plan would cost for the events of one window.

use super::Plan;
use super::statistics::Statistics;
use crate::pattern::model::{Goal, Model, Side, Term};
use crate::pattern::search::{Check, Direction, Test};
use crate::pattern::set::Set;
use crate::pattern::store::Store;
use crate::pattern::tree::{Joins, Subtree, signature};

// Roughly nanoseconds. Only their ratios matter.
/// Finding a key's list, and a span in it.
const LOOKUP: f64 = 30.0;
/// Trying one event or tuple, and again for each condition.
const TRY: f64 = 10.0;
/// Filing one event in an index.
const FILE: f64 = 6.0;
/// Storing one run or tuple, and dropping it later.
const STORE: f64 = 25.0;
/// Handing one event to an automaton or to a stored join.
const DELIVER: f64 = 25.0;

/// About what one event of a run or a tuple takes, with its share of the index.
const STORED_EVENT_BYTES: f64 = 32.0;

/// Estimates the costs of one goal. It assumes independent conditions and evenly spread events.
pub(crate) struct Costs<'a> {
    pub(super) goal: &'a Goal,
    pub(super) model: &'a Model,
    pub(super) store: &'a Store,
    pub(super) joins: &'a Joins,
    pub(super) statistics: &'a Statistics,
    /// A plan must not store more than this in one place.
    pub(super) limit_bytes: usize,
}

impl Costs<'_> {
    pub(super) fn of(&self, plan: &Plan) -> f64 {
        let pin = Set::of(self.goal.pin);
        let fetching = |mut bound: Set, order: &[usize]| -> f64 {
            let meet = |&variable: &usize| {
                let cost = self.meet(bound, Set::of(variable));
                bound |= Set::of(variable);
                cost
            };
            order.iter().map(meet).sum()
        };
        match plan {
            Plan::Join(order) => fetching(pin, order),
            Plan::Nfa { eager, lazy } => {
                let before = |count| eager[..count].iter().copied().collect::<Set>();
                let runner: f64 =
                    (0..eager.len()).map(|place| self.gather(before(place), eager[place])).sum();
                runner
                    + self.set_off(before(eager.len()))
                    + fetching(before(eager.len()) | pin, lazy)
            }
            Plan::Tree(path) => {
                let below = |count| pin | path[..count].iter().map(Subtree::variables).collect();
                let meeting = path
                    .iter()
                    .enumerate()
                    .map(|(place, part)| self.meet(below(place), part.variables()));
                meeting.sum::<f64>() + path.iter().map(|part| self.upkeep(part)).sum::<f64>()
            }
        }
    }

    fn upkeep(&self, subtree: &Subtree) -> f64 {
        let Subtree::Join(sides) = subtree else { return 0.0 };
        let [left, right] = &**sides;
        self.stored_join(left.variables(), right.variables())
            + self.upkeep(left)
            + self.upkeep(right)
    }

    /// The cost of joining a buffer or a stored join to each binding of some variables.
    pub(super) fn meet(&self, bound: Set, new: Set) -> f64 {
        let readers = new.sole().map_or(self.sharers(new), |variable| {
            self.store.buffers[self.model.variables[variable].buffer].readers as f64
        });
        self.count(bound) * LOOKUP + self.tries(bound, new, None) + self.count(new) * FILE / readers
    }

    /// This rule's share of one join of a tree, without its sides.
    pub(super) fn stored_join(&self, left: Set, right: Set) -> f64 {
        let all = left | right;
        let may_end = |side: Set| self.model.latest(all, all).meets(side);
        let ways = [(left, right), (right, left)].into_iter().filter(|&(from, _)| may_end(from));
        let probing: f64 =
            ways.map(|(from, into)| self.count(from) * DELIVER + self.meet(from, into)).sum();
        (probing + self.storing(all)) / self.sharers(all)
    }

    /// The cost of moving the runs of some variables on by one more variable.
    pub(super) fn gather(&self, bound: Set, variable: usize) -> f64 {
        let (relations, new) = (self.model.relations(variable), Set::of(variable));
        if bound.is_empty() {
            return self.count(new) * DELIVER;
        }
        let fetching = if bound.is_within(relations.before) { 0.0 } else { self.meet(bound, new) };
        let waiting = if relations.after.meets(bound) {
            0.0
        } else {
            self.count(new) * DELIVER + self.wait(bound, new)
        };
        fetching + waiting
    }

    /// The cost of handing the runs of some variables to the pin, or to its deadline.
    pub(super) fn set_off(&self, eager: Set) -> f64 {
        match self.goal.side {
            _ if eager.is_empty() => 0.0,
            Side::First => self.storing(eager) + self.count(eager) * TRY,
            Side::Last => self.wait(eager, Set::of(self.goal.pin)),
        }
    }

    fn wait(&self, bound: Set, new: Set) -> f64 {
        self.storing(bound)
            + self.count(new) * LOOKUP
            + self.tries(bound, new, Some(Direction::Forward))
    }

    fn storing(&self, variables: Set) -> f64 {
        let count = self.count(variables);
        let fits = count * variables.len() as f64 * STORED_EVENT_BYTES <= self.limit_bytes as f64;
        if fits { count * STORE } else { f64::INFINITY }
    }

    fn sharers(&self, variables: Set) -> f64 {
        let is_shared = variables
            .iter()
            .all(|own| self.store.buffers[self.model.variables[own].buffer].readers > 1);
        if is_shared {
            self.joins.demand(signature(self.goal, self.model, variables)).into()
        } else {
            1.0
        }
    }

    /// The cost of testing the pairs that reach a link. A check that ends a scan sees few failures.
    fn tries(&self, bound: Set, new: Set, only: Option<Direction>) -> f64 {
        let (mut pairs, mut each) = (self.count(bound | new), TRY);
        let mover = self.model.latest(new, new).sole();
        for check in
            self.checks(bound | new).filter(|own| own.needs.meets(bound) && own.needs.meets(new))
        {
            let onward =
                mover.and_then(|mover| check.fails_onward(mover, bound, self.goal, self.model));
            if onward.is_none() || only.is_some_and(|only| onward != Some(only)) {
                pairs /= self.selectivity(check);
            }
            each += if matches!(check.test, Test::Holds(_)) { TRY } else { LOOKUP };
        }
        pairs * each
    }

    /// How many bindings of those variables pass all the checks that they decide.
    fn count(&self, variables: Set) -> f64 {
        let Statistics { events, same_partition, .. } = self.statistics;
        let in_order = |own: usize| {
            events[own] / (1 + (self.model.relations(own).before & variables).len()) as f64
        };
        let mut count = variables.len() as f64 * variables.iter().map(in_order).product::<f64>();
        count *= same_partition.powi(variables.len() as i32 - 1);
        for class in &self.goal.classes {
            let members = class.iter().map(|term| term.variable).collect::<Set>() & variables;
            let share = class.iter().map(|term| self.equal_share(term)).fold(1.0, f64::min);
            count *= share.powi(members.len().saturating_sub(1) as i32);
        }
        count * self.checks(variables).map(|check| self.selectivity(check)).product::<f64>()
    }

    fn checks(&self, variables: Set) -> impl Iterator<Item = &Check> {
        self.goal
            .checks
            .iter()
            .map(|check| &**check)
            .filter(move |check| check.needs.is_within(variables))
    }

    /// The selectivity of the equality that the term's variable owns, if it owns one.
    fn equal_share(&self, term: &Term) -> f64 {
        let conditions = self.model.variables[term.variable].conditions.iter();
        let mut shares = conditions.zip(&self.statistics.selectivities[term.variable]);
        let own =
            shares.find(|(own, _)| own.equality().is_some_and(|sides| sides.own.expr == term.expr));
        own.map_or(1.0, |(_, &share)| share)
    }

    fn selectivity(&self, check: &Check) -> f64 {
        let Statistics { events, same_partition, selectivities, .. } = self.statistics;
        let own = &selectivities[check.variable];
        let breakers = match check.test {
            Test::Holds(condition) => return own[condition],
            Test::Contiguity { access: None, .. } => events.iter().sum(),
            Test::Contiguity { .. } | Test::Absence { .. } => {
                events[check.variable] * own.iter().product::<f64>()
            }
        };
        1.0 / (1.0 + breakers * same_partition / 2.0)
    }
}
