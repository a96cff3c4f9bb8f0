//! Tests conditions, contiguity and absences, as the language defines them.
//!
//! Each test answers for a whole candidate or for a part of one. For a part, it reports a breach
//! only if no way of going on could heal it.

use std::sync::Arc;

use fogcep_model::Time;

use super::{Bindings, Context, Missing, Seen, Trial};
use crate::pattern::model::{Formula, Model, Term};
use crate::pattern::store::{Buffer, Cut, Found, Head, KeyHash, Lookup, Span};
use crate::state::Position;

/// The outcome of a test on a partial candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Truth {
    No,
    Maybe,
    Yes,
}

/// Looks up the events of a variable's buffer that meet some equalities.
pub(crate) struct Access {
    index: Lookup,
    probes: Vec<Arc<Formula>>,
}

impl Access {
    /// Each equality is a term of the variable, and a formula that the skeleton decides.
    pub(crate) fn new(
        variable: usize,
        equalities: Vec<(Arc<Term>, Arc<Formula>)>,
        model: &Model,
        buffers: &mut [Buffer],
    ) -> Self {
        let (terms, probes) =
            equalities.into_iter().map(|(term, probe)| ((0, term), probe)).unzip();
        let buffer = &mut buffers[model.variables[variable].buffer];
        buffer.keep_for(model.window);
        Self { index: buffer.hold_index(terms), probes }
    }

    /// The key to look up. Returns None if it holds a null, because then no event can qualify.
    #[inline]
    pub(crate) fn key(
        &self,
        cx: &Context<'_>,
        partition: KeyHash,
        known: &impl Bindings,
    ) -> Option<KeyHash> {
        cx.count_work(1);
        self.probes.iter().try_fold(partition, |key, probe| {
            probe.with_value(cx, known, None, |value| value.extend(key)).ok()?
        })
    }

    #[inline]
    pub(crate) fn rows<'a>(&self, buffer: &'a Buffer, key: KeyHash, span: &Span) -> &'a [Position] {
        buffer.rows(&self.index, key, span)
    }
}

/// Tests a candidate of one partition, or a part of one.
pub(crate) struct Constraints<'a, S> {
    pub(crate) cx: &'a Context<'a>,
    pub(crate) partition: KeyHash,
    pub(crate) known: &'a S,
}

impl<S: Bindings> Constraints<'_, S> {
    /// Whether `test` holds for one of the variable's events in a span that could qualify.
    #[inline]
    fn any(
        &self,
        variable: usize,
        access: &Access,
        span: &Span,
        test: impl FnMut(&Position) -> bool,
    ) -> bool {
        access.key(self.cx, self.partition, self.known).is_some_and(|key| {
            self.cx
                .buffer(variable)
                .find(&access.index, key, span, &mut Found::new())
                .iter()
                .any(test)
        })
    }

    /// Whether an event of the variable's buffer qualifies, with `previous` as the element before.
    #[inline]
    pub(crate) fn qualifies(
        &self,
        variable: usize,
        position: Position,
        previous: Seen<Position>,
    ) -> Truth {
        self.cx.count_work(1);
        let mut truth = Truth::Yes;
        for condition in &self.cx.model.variables[variable].conditions {
            let trial = self.cx.trial(variable, position, previous);
            match condition.formula.test(self.cx, self.known, &trial) {
                Ok(false) => return Truth::No,
                Ok(true) | Err(Missing::Unbound) => {}
                Err(Missing::Unknown) => truth = Truth::Maybe,
            }
        }
        truth
    }

    /// Whether one of the variable's rivals holds the event.
    #[inline]
    pub(crate) fn is_taken(&self, variable: usize, head: &Head) -> Truth {
        let model = self.cx.model;
        let rivals = (model.relations(variable).rivals - model.negated).iter();
        let mut truth = Truth::No;
        for rival in rivals.filter(|&rival| model.variables[rival].stream == head.stream) {
            let id = |&own: &Position| self.cx.head(rival, own).id();
            match self.known.elements(rival) {
                Ok(held) if held.binary_search_by_key(&head.id(), id).is_ok() => return Truth::Yes,
                Ok(_) | Err(Missing::Unbound) => {}
                Err(Missing::Unknown) => truth = Truth::Maybe,
            }
        }
        truth
    }

    /// Whether an event that qualifies for the variable follows all of `from` and precedes `step`.
    pub(crate) fn breaks_next(
        &self,
        variable: usize,
        access: &Access,
        (from, step): (&[&Head], &Head),
        previous: Seen<Position>,
    ) -> bool {
        let buffer = self.cx.buffer(variable);
        self.any(variable, access, &between(from, step, buffer.stream()), |&event| {
            self.qualifies(variable, event, previous) == Truth::Yes
                && self.is_taken(variable, buffer.head(event)) == Truth::No
        })
    }

    /// Whether any event follows all of `from` and precedes `step`.
    pub(crate) fn breaks_strict(&self, variable: usize, from: &[&Head], step: &Head) -> bool {
        self.cx.model.timelines.iter().any(|timeline| {
            let buffer = &self.cx.store.buffers[timeline.buffer];
            let span = between(from, step, buffer.stream());
            buffer.rows(&timeline.index, self.partition, &span).iter().any(|&event| {
                self.cx.count_work(1);
                self.is_taken(variable, buffer.head(event)) == Truth::No
            })
        })
    }

    /// Whether `UNTIL` is true of the element, or of an event between it and the one it repeats.
    pub(crate) fn breaks_until(
        &self,
        variable: usize,
        (repeats, element): (Option<&Head>, &Head),
        previous: Seen<Position>,
    ) -> bool {
        let Some(until) = &self.cx.model.variables[variable].until else { return false };
        let stream = element.stream;
        let from = repeats.map_or(Cut::before(element, stream), |head| Cut::after(head, stream));
        let span = Span { from, to: Cut::after(element, stream) };
        let buffer = &self.cx.store.buffers[until.source.buffer];
        buffer.rows(&until.source.index, self.partition, &span).iter().any(|&event| {
            self.cx.count_work(1);
            let (cells, time) = (buffer.log().cells(event), buffer.head(event).time);
            let trial = Trial { variable, cells, time, previous, outer: None };
            until
                .formula
                .as_ref()
                .is_none_or(|own| own.test(self.cx, self.known, &trial) == Ok(true))
        })
    }

    /// Whether an event vetoes the candidate for a negated variable. `from` are the latest events
    /// bound before the `NOT`, and `to` the earliest after it. Only events between the two times of
    /// `fits` count, and under `STRICT` only the first of them.
    pub(crate) fn breaks_absence(
        &self,
        variable: usize,
        access: &Access,
        (from, to): (&[&Head], &[&Head]),
        fits: [Time; 2],
        is_strict: bool,
    ) -> bool {
        let interval = |stream| {
            let mut span = Span::during(fits[0].max(self.cx.begins), fits[1]);
            from.iter().for_each(|head| span.start_by(Cut::before(head, stream)));
            to.iter().for_each(|head| span.end_by(Cut::after(head, stream)));
            span
        };
        let is_inside = |head: &Head| match from.iter().chain(to).any(|end| end.is(head)) {
            true => Truth::Yes,
            false => self.is_taken(variable, head),
        };
        let buffer = self.cx.buffer(variable);
        let mut span = interval(buffer.stream());
        if is_strict {
            let firsts = self.cx.model.timelines.iter().filter_map(|timeline| {
                let all = &self.cx.store.buffers[timeline.buffer];
                let events =
                    all.rows(&timeline.index, self.partition, &interval(all.stream())).iter();
                let mut heads =
                    events.map(|&event| all.head(event)).inspect(|_| self.cx.count_work(1));
                heads.find(|head| is_inside(head) != Truth::Yes)
            });
            match firsts.min_by(|a, b| a.cmp_listed(b)) {
                Some(first) if first.stream == buffer.stream() => {
                    span.end_by(Cut::after(first, first.stream));
                }
                _ => return false,
            }
        }
        self.any(variable, access, &span, |&event| {
            self.qualifies(variable, event, Err(Missing::Unbound)) == Truth::Yes
                && is_inside(buffer.head(event)) == Truth::No
        })
    }
}

#[inline]
fn between(from: &[&Head], step: &Head, stream: u32) -> Span {
    let to = Cut::before(step, stream);
    Span { from: from.iter().map(|head| Cut::after(head, stream)).max().unwrap_or(to), to }
}
