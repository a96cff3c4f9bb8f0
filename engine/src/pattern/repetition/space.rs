//! The events among which one skeleton's repetitions are sought, and the single moves over them.

use fogcep_model::Time;
use fogcep_model::rules::Contiguity;
use smallvec::SmallVec;

use super::Filler;
use super::graph::{Edge, Mark, Node};
use super::partial::{Fixed, Partial, Past};
use crate::pattern::model::{Goal, Side};
use crate::pattern::search::{Bindings, Constraints, Context, Missing, Truth, Window};
use crate::pattern::set::{MAX_VARIABLES, Set};
use crate::pattern::store::{Cut, Head, Span};
use crate::state::Position;

pub(crate) struct SearchSpace<'a> {
    pub(super) cx: &'a Context<'a>,
    pub(super) filler: &'a Filler,
    pub(super) goal: &'a Goal,
    pub(super) window: &'a Window<'a>,
    pub(super) fixed: &'a [Fixed],
    /// For each variable, the events that it could take, in order.
    ranges: [&'a [Position]; MAX_VARIABLES],
    /// No candidate ends later.
    latest: Time,
}

/// A move from one element to the next.
#[derive(Clone, Copy)]
pub(crate) struct Move<'a> {
    /// A node and a place in its range. This is None at the start.
    pub(super) from: Option<(usize, usize)>,
    /// This is None if the step repeats.
    pub(super) edge: Option<&'a Edge>,
    pub(super) to: usize,
}

/// Whether a move can lead to an event.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub(super) is_possible: bool,
    /// Whether the move could lead to a later event instead.
    pub(super) may_go_on: bool,
}

impl Answer {
    fn no(may_go_on: bool) -> Self {
        Self { is_possible: false, may_go_on }
    }
}

impl<'a> SearchSpace<'a> {
    /// Returns None if there is plainly no candidate.
    pub(super) fn new(
        cx: &'a Context<'a>,
        filler: &'a Filler,
        goal: &'a Goal,
        window: &'a Window<'a>,
        fixed: &'a [Fixed],
    ) -> Option<Self> {
        let mut space =
            Self { cx, filler, goal, window, fixed, ranges: [&[]; _], latest: Time::MIN };
        for variable in 0..fixed.len() {
            let range = space.find_range(variable);
            match range.last() {
                Some(&last) => space.latest = space.latest.max(cx.head(variable, last).time),
                None if filler.required.contains(variable) => return None,
                None => {}
            }
            space.ranges[variable] = range;
        }
        (!space.is_vetoed()).then_some(space)
    }

    #[inline]
    pub(super) fn constraints<'s, S>(&'s self, known: &'s S) -> Constraints<'s, S> {
        Constraints { cx: self.cx, partition: self.window.partition(), known }
    }

    fn find_range(&self, variable: usize) -> &'a [Position] {
        let (cx, own) = (self.cx, &self.cx.model.variables[variable]);
        let mut span = self.window.span(variable, own.stream, variable == self.goal.pin);
        match &self.fixed[variable].first {
            Err(Missing::Unbound) => return &[],
            Ok(event) if !own.is_repeated => {
                return span.narrow(std::slice::from_ref(event), cx.buffer(variable).log());
            }
            _ => {}
        }
        for (other, Fixed { first, last }) in self.fixed.iter().enumerate() {
            let [first, last] = [first, last].map(|event| event.map(|event| cx.head(other, event)));
            if other == variable {
                first.into_iter().for_each(|head| span.start_by(Cut::before(head, own.stream)));
                last.into_iter().for_each(|head| span.end_by(Cut::after(head, own.stream)));
            } else if own.relations.before.contains(other) {
                last.or(first)
                    .into_iter()
                    .for_each(|head| span.start_by(Cut::after(head, own.stream)));
            } else if own.relations.after.contains(other) {
                first
                    .or(last)
                    .into_iter()
                    .for_each(|head| span.end_by(Cut::before(head, own.stream)));
            }
        }
        let bare = Partial::bare(cx.model, self.fixed);
        let access =
            self.filler.narrower[variable].as_ref().unwrap_or(self.filler.access(variable));
        let key = access.key(cx, self.window.partition(), &bare);
        let range = key.map_or(&[][..], |key| access.rows(cx.buffer(variable), key, &span));
        let is_one_run = own.between == Contiguity::Strict
            && !own.relations.is_copied
            && own.relations.rivals.is_empty();
        if is_one_run && self.fixed[variable].first.is_ok() {
            self.unbroken(variable, range)
        } else {
            range
        }
    }

    /// Cuts the run where another event first comes between two of its elements.
    fn unbroken(&self, variable: usize, mut run: &'a [Position]) -> &'a [Position] {
        let own = self.cx.buffer(variable);
        let Some(first) = run.first().map(|&first| own.head(first)) else { return run };
        for timeline in &self.cx.model.timelines {
            let all = &self.cx.store.buffers[timeline.buffer];
            let span =
                Span { from: Cut::after(first, all.stream()), to: Cut::end_of(self.window.latest) };
            let later = all.rows(&timeline.index, first.partition, &span);
            let length = if all.stream() == own.stream() {
                let (mut kept, mut broken) = (1, run.len().min(later.len() + 1) + 1);
                while kept + 1 < broken {
                    let tried = kept.midpoint(broken);
                    let is_whole = own.head(run[tried - 1]).is(all.head(later[tried - 2]));
                    *(if is_whole { &mut kept } else { &mut broken }) = tried;
                }
                kept
            } else {
                // An event at the same time as an element does not lie between two elements.
                let mut times = later.iter().map(|&other| all.head(other).time);
                let place =
                    |time| run.binary_search_by_key(&time, |&event| own.head(event).time).err();
                times.find_map(place).unwrap_or(run.len())
            };
            run = &run[..length];
        }
        run
    }

    /// Whether an absence at the end fails even for the latest events that could come before it.
    fn is_vetoed(&self) -> bool {
        let bare = Partial::bare(self.cx.model, self.fixed);
        self.filler.trailing.iter().any(|negated| {
            let before = self.cx.model.relations(negated).before.iter();
            let from: SmallVec<[&Head; 4]> = before
                .filter_map(|own| Some(self.cx.head(own, *self.ranges[own].last()?)))
                .collect();
            let fits = [self.window.earliest, self.window.latest];
            self.constraints(&bare).breaks_absence(
                negated,
                self.filler.access(negated),
                (&from, &[]),
                fits,
                false,
            )
        })
    }

    #[inline]
    pub(super) fn node(&self, node: usize) -> &'a Node {
        &self.filler.graph.nodes[node]
    }

    #[inline]
    pub(super) fn range_of(&self, variable: usize) -> &'a [Position] {
        self.ranges[variable]
    }

    #[inline]
    pub(super) fn range(&self, node: usize) -> &'a [Position] {
        self.ranges[self.node(node).variable]
    }

    #[inline]
    pub(super) fn head(&self, (node, place): (usize, usize)) -> &'a Head {
        self.cx.head(self.node(node).variable, self.range(node)[place])
    }

    /// What is known on the way to a node, or to the end.
    #[inline]
    pub(super) fn known<'s>(&'s self, past: Past<'s>, to: Option<usize>) -> Partial<'s> {
        let finished = to.map_or(self.filler.graph.variables, |to| self.node(to).finished);
        Partial { model: self.cx.model, fixed: self.fixed, past, finished, taking: None }
    }

    /// The first place in the target's range that the move could lead to, if there is any.
    pub(super) fn first_place(&self, step: Move<'_>, known: &Partial<'_>) -> Option<usize> {
        let Some(edge) = step.edge else { return step.from.map(|(_, place)| place + 1) };
        if !self.ends_as_fixed(step.from, known) {
            return None;
        }
        let variable = self.node(step.to).variable;
        let (buffer, relations) = (self.cx.buffer(variable), self.cx.model.relations(variable));
        let earlier =
            if edge.is_plain() { Set::EMPTY } else { relations.before | Set::of(variable) };
        let earlier =
            earlier.iter().filter_map(|own| Some(self.cx.head(own, known.newest(own).ok()?)));
        let earlier =
            earlier.chain(step.from.filter(|_| edge.is_ordered()).map(|from| self.head(from)));
        let cut = earlier.map(|head| Cut::after(head, buffer.stream())).max();
        Some(cut.map_or(0, |cut| {
            self.range(step.to).partition_point(|&event| cut.is_past(buffer.head(event)))
        }))
    }

    /// Whether the variables that a move finishes have the events that were fixed for them.
    fn ends_as_fixed(&self, from: Option<(usize, usize)>, known: &Partial<'_>) -> bool {
        let before = from.map_or(Set::EMPTY, |(node, _)| self.node(node).finished);
        (known.finished - before).iter().all(|variable| {
            match (self.fixed[variable], known.newest(variable)) {
                (Fixed { first, last }, Err(Missing::Unbound)) => first.is_err() && last.is_err(),
                (Fixed { last: Ok(last), .. }, Ok(newest)) => last == newest,
                _ => true,
            }
        })
    }

    /// Whether the move can lead to the event at that place, as far as is known.
    pub(super) fn admit(&self, step: Move<'_>, place: usize, known: &Partial<'_>) -> Answer {
        let (variable, constraints) = (self.node(step.to).variable, self.constraints(known));
        let (own, event) = (&self.cx.model.variables[variable], self.range(step.to)[place]);
        let (head, from) = (self.cx.head(variable, event), step.from.map(|from| self.head(from)));
        let (previous, taken) = (known.newest(variable), constraints.is_taken(variable, head));
        let must_be_first = previous == Err(Missing::Unbound) && self.fixed[variable].first.is_ok();
        if must_be_first && self.fixed[variable].first != Ok(event) || taken == Truth::Yes {
            return Answer::no(!must_be_first);
        }
        let policy = match step.edge {
            None => own.between,
            Some(edge) if edge.is_plain() && from.is_some() => own.contiguity,
            Some(_) => Contiguity::Any,
        };
        // If no rival can take the event, it would lie between this element and any later one.
        let is_outside = taken == Truth::No;
        if policy == Contiguity::Strict
            && constraints.breaks_strict(variable, from.as_slice(), head)
        {
            return Answer::no(false);
        }
        let may_go_on = !(must_be_first || policy == Contiguity::Strict && is_outside);
        let truth = constraints.qualifies(variable, event, previous);
        if truth == Truth::No {
            return Answer::no(may_go_on);
        }
        let may_go_on =
            may_go_on && !(policy == Contiguity::Next && is_outside && truth == Truth::Yes);
        let Some(edge) = step.edge else {
            let is_ended = constraints.breaks_until(variable, (from, head), previous);
            return Answer { is_possible: !is_ended, may_go_on: may_go_on && !is_ended };
        };
        let interval = (from.as_slice(), head);
        if policy == Contiguity::Next
            && constraints.breaks_next(variable, self.filler.access(variable), interval, previous)
        {
            return Answer::no(false);
        }
        if constraints.breaks_until(variable, (None, head), previous) {
            return Answer::no(may_go_on);
        }
        let known = Partial { taking: Some((variable, event)), ..*known };
        match self.obstacle(step.from, edge, Some(head), &known) {
            Some(names) => Answer::no(may_go_on && names.contains(variable)),
            None => Answer { is_possible: true, may_go_on },
        }
    }

    /// Whether a candidate can end along that edge, as far as is known.
    pub(super) fn admit_end(&self, from: (usize, usize), edge: &Edge, known: &Partial<'_>) -> bool {
        let completes_as_goal = match self.goal.side {
            Side::Last => edge.marks.is_empty() || !edge.is_plain(),
            Side::First => !edge.marks.is_empty() || !self.filler.is_sequence,
        };
        completes_as_goal
            && self.ends_as_fixed(Some(from), known)
            && self.obstacle(Some(from), edge, None, known).is_none()
    }

    /// Looks for a failing absence on the edge, or a failing anchor's condition on either of its
    /// ends. Returns the variables whose events could change that verdict.
    fn obstacle(
        &self,
        from: Option<(usize, usize)>,
        edge: &Edge,
        to: Option<&Head>,
        known: &Partial<'_>,
    ) -> Option<Set> {
        let (model, constraints) = (self.cx.model, self.constraints(known));
        let before = from.map(|from| self.head(from));
        let fits = [self.latest - model.window, self.window.latest];
        for mark in edge.marks.iter().filter(|_| edge.is_plain()) {
            let &Mark::Not(negated) = mark else { continue };
            let own = &model.variables[negated];
            let is_strict = own.contiguity == Contiguity::Strict && from.is_some();
            let (access, interval) =
                (self.filler.access(negated), (before.as_slice(), to.as_slice()));
            if constraints.breaks_absence(negated, access, interval, fits, is_strict) {
                let names = own.conditions.iter().map(|condition| condition.formula.names());
                return Some(if is_strict { self.goal.present } else { names.collect() });
            }
        }
        let ends = from.map(|(node, _)| node).into_iter().chain(edge.to);
        let ends: Set = ends.map(|node| self.node(node).variable).collect();
        self.filler.deferred.iter().find_map(|&(anchor, number)| {
            let formula = &model.variables[anchor].conditions[number].formula;
            let names = formula.names() - Set::of(anchor);
            let trial =
                self.cx.trial(anchor, known.elements(anchor).ok()?[0], Err(Missing::Unbound));
            (names.meets(ends) && formula.test(self.cx, known, &trial) == Ok(false))
                .then_some(names)
        })
    }
}
