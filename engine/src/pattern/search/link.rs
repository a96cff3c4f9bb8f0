//! Joins more variables to those that are bound.

use std::sync::Arc;

use super::{Check, Constraints, Context, Direction, Flow, Skeleton, Test, Window};
use crate::pattern::model::{Goal, Model, Term};
use crate::pattern::set::Set;
use crate::pattern::store::{Buffer, Cut, Found, KeyHash, Lookup, Terms};
use crate::state::Position;

/// A visitor is given each binding that a search finds, and may overwrite its unbound variables.
pub(crate) type Visit<'a> = dyn FnMut(&mut [Position]) -> Flow + 'a;

/// The outcome of a [`Link`]'s tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Pass,
    Fail,
    /// All further events in this direction fail too.
    FailOnward,
}

/// The tests that become decidable when `new` variables join `bound` ones.
pub(crate) struct Link {
    pub(crate) new: Set,
    /// Each equality's term of a bound variable and of a new variable. Hashing enforces them.
    equalities: Vec<[Arc<Term>; 2]>,
    /// Pairs of variables whose first must precede its second.
    order: Vec<(usize, usize)>,
    /// Pairs that could otherwise take the same event.
    distinct: Vec<(usize, usize)>,
    /// Each check, with the direction in which its failure is final.
    checks: Vec<(Arc<Check>, Option<Direction>)>,
    present: Set,
    /// Whether the new variable has each candidate's first event.
    opens: bool,
}

impl Link {
    /// If `new` has several variables, they come from a stored join and have passed their own
    /// checks.
    pub(crate) fn new(goal: &Goal, model: &Model, bound: Set, new: Set) -> Self {
        let is_due = |check: &Check| {
            let is_passed =
                check.needs.is_within(bound) || check.needs.is_within(new) && new.len() > 1;
            check.needs.is_within(bound | new) && !is_passed
        };
        let mut link = Self::checking(goal, model, bound, new, is_due);
        for variable in new.iter() {
            let relations = model.relations(variable);
            let before = model.latest(relations.before & bound, bound).iter();
            link.order.extend(before.map(|earlier| (earlier, variable)));
            let after = model.earliest(relations.after & bound, bound).iter();
            link.order.extend(after.map(|later| (variable, later)));
            let contenders = (model.contenders(variable) & bound).iter();
            link.distinct.extend(contenders.map(|contender| (contender, variable)));
        }
        for class in &goal.classes {
            let [outer, inner] = [bound, new].map(|side| representatives(class, side));
            if let (Some(&first_outer), Some(&first_inner)) = (outer.first(), inner.first()) {
                let pairs = inner.iter().map(|&term| [first_outer, term]);
                let pairs = pairs.chain(outer[1..].iter().map(|&term| [term, first_inner]));
                link.equalities.extend(pairs.map(|pair| pair.map(Arc::clone)));
            }
        }
        link
    }

    /// Makes a link with only the checks that `is_due` accepts.
    pub(crate) fn checking(
        goal: &Goal,
        model: &Model,
        bound: Set,
        new: Set,
        is_due: impl Fn(&Check) -> bool,
    ) -> Self {
        // Stored tuples are in the order of this variable, if they all end with the same one.
        let mover = model.latest(new, new).sole();
        let due = goal.checks.iter().filter(|check| is_due(check));
        let mut checks: Vec<_> = due
            .map(|check| {
                (check.clone(), mover.and_then(|v| check.fails_onward(v, bound, goal, model)))
            })
            .collect();
        // Cheap checks that can end a scan go first, then conditions, and then the rest.
        checks.sort_by_cached_key(|(check, direction)| {
            let is_cheap = check.conditions(goal, model).iter().all(|c| c.equality().is_some());
            (!(direction.is_some() && is_cheap), !matches!(check.test, Test::Holds(_)))
        });
        let (equalities, order, distinct) = Default::default();
        Self {
            new,
            equalities,
            order,
            distinct,
            checks,
            present: goal.present,
            opens: goal.opener.is_some() && goal.opener == new.sole(),
        }
    }

    /// Leaves out the checks that must wait for the deadline.
    pub(crate) fn before_deadline(mut self) -> Self {
        self.checks.retain(|(check, _)| !check.looks_ahead());
        self
    }

    /// What the new side is indexed by.
    pub(crate) fn terms(&self) -> Terms {
        let terms = self.equalities.iter().map(|[_, term]| term);
        terms.map(|term| (self.new.rank(term.variable), term.clone())).collect()
    }

    /// The bound variables that precede a new one.
    pub(crate) fn earlier(&self) -> impl Iterator<Item = usize> {
        self.order.iter().map(|pair| pair.0).filter(|&variable| !self.new.contains(variable))
    }

    /// The direction in which a scan can end soonest.
    pub(crate) fn direction(&self) -> Direction {
        self.checks.iter().find_map(|&(_, direction)| direction).unwrap_or(Direction::Forward)
    }

    /// The key that the bound side looks for. Returns None if it holds a null, which joins nothing.
    #[inline]
    pub(crate) fn wanted(
        &self,
        cx: &Context<'_>,
        partition: KeyHash,
        binding: &[Position],
    ) -> Option<KeyHash> {
        self.key(0, cx, partition, binding)
    }

    /// The key that the new side has.
    #[inline]
    pub(crate) fn offered(
        &self,
        cx: &Context<'_>,
        partition: KeyHash,
        binding: &[Position],
    ) -> Option<KeyHash> {
        self.key(1, cx, partition, binding)
    }

    #[inline]
    fn key(
        &self,
        side: usize,
        cx: &Context<'_>,
        partition: KeyHash,
        binding: &[Position],
    ) -> Option<KeyHash> {
        self.equalities.iter().map(|pair| &pair[side]).try_fold(partition, |key, term| {
            term.extend(
                key,
                cx.buffer(term.variable).log().cells(binding[term.variable]),
                cx.faults,
            )
        })
    }

    #[inline]
    pub(crate) fn is_in_order(&self, cx: &Context<'_>, binding: &[Position]) -> bool {
        let head = |variable: usize| cx.head(variable, binding[variable]);
        self.order.iter().all(|&(earlier, later)| head(earlier).precedes(head(later)))
    }

    /// Tests a binding that has the right key and is in order.
    #[inline]
    pub(crate) fn test(
        &self,
        cx: &Context<'_>,
        partition: KeyHash,
        binding: &[Position],
        direction: Direction,
    ) -> Verdict {
        let head = |variable: usize| cx.head(variable, binding[variable]);
        if self.distinct.iter().any(|&(a, b)| head(a).is(head(b))) {
            return Verdict::Fail;
        }
        let constraints =
            Constraints { cx, partition, known: &Skeleton { binding, present: self.present } };
        match self.checks.iter().find(|(check, _)| !check.passes(&constraints)) {
            None => Verdict::Pass,
            Some(&(_, onward)) if onward == Some(direction) => Verdict::FailOnward,
            Some(_) => Verdict::Fail,
        }
    }

    /// Whether a binding passes a link that has no equalities and no order.
    #[inline]
    pub(crate) fn admits(
        &self,
        cx: &Context<'_>,
        partition: KeyHash,
        binding: &[Position],
    ) -> bool {
        self.checks.is_empty()
            || self.test(cx, partition, binding, Direction::Forward) == Verdict::Pass
    }
}

/// Picks the class's terms on one side of a link. If they are of several variables, an earlier link
/// has made them equal, and one stands for all.
fn representatives(class: &[Arc<Term>], side: Set) -> Vec<&Arc<Term>> {
    let mut terms: Vec<_> = class.iter().filter(|term| side.contains(term.variable)).collect();
    if terms.iter().any(|term| term.variable != terms[0].variable) {
        terms.truncate(1);
    }
    terms
}

/// Joins one variable by going through its buffer.
pub(crate) struct Scan {
    variable: usize,
    link: Link,
    direction: Direction,
    index: Lookup,
}

impl Scan {
    /// The link has one new variable.
    pub(crate) fn new(link: Link, model: &Model, buffers: &mut [Buffer]) -> Self {
        let variable = link.new.sole().expect("a scan binds one variable");
        let index = buffers[model.variables[variable].buffer].hold_index(link.terms());
        Self { variable, direction: link.direction(), link, index }
    }

    /// The scan's variable, if the scan looks up nothing but the partition.
    #[inline]
    pub(crate) fn by_partition(&self) -> Option<usize> {
        matches!(self.index, Lookup::Partition).then_some(self.variable)
    }

    /// Visits the binding with each event in the window that joins it.
    pub(crate) fn run(
        &self,
        cx: &Context<'_>,
        window: &Window<'_>,
        binding: &mut [Position],
        visit: &mut Visit<'_>,
    ) -> Flow {
        cx.spend(1)?;
        let (buffer, partition) = (cx.buffer(self.variable), window.partition());
        let wanted = self.link.wanted(cx, partition, binding);
        let Some(key) = wanted.filter(|&key| buffer.may_have(&self.index, key)) else {
            return Ok(());
        };
        let mut span = window.span(self.variable, buffer.stream(), false);
        for &(earlier, later) in &self.link.order {
            if later == self.variable {
                span.start_by(Cut::after(cx.head(earlier, binding[earlier]), buffer.stream()));
            } else {
                span.end_by(Cut::before(cx.head(later, binding[later]), buffer.stream()));
            }
        }
        let mut found = Found::new();
        let mut events = buffer.find(&self.index, key, &span, &mut found).iter();
        while let Some(&event) = self.direction.next(&mut events) {
            cx.spend(1)?;
            if self.link.opens
                && self.direction == Direction::Forward
                && cx.is_above_ceiling(self.variable, event)
            {
                break;
            }
            binding[self.variable] = event;
            match self.link.test(cx, partition, binding, self.direction) {
                Verdict::Pass => visit(binding)?,
                Verdict::Fail => {}
                Verdict::FailOnward => break,
            }
        }
        Ok(())
    }
}

impl Direction {
    #[inline]
    pub(crate) fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Forward => items.next(),
            Self::Backward => items.next_back(),
        }
    }
}
