//! Conditions, gaps and absences, as the language defines them.
//!
//! Each test answers for a whole candidate or for a part of one. For a part, it reports a breach
//! only if no way of going on could heal it.

use std::sync::Arc;

use fogcep_model::Time;

use super::{Context, Missing, Scene, Seen, Trial};
use crate::pattern::model::{Formula, Model, Term};
use crate::pattern::store::{Buffer, Cut, Found, Head, KeyHash, Lookup, Span};
use crate::state::Position;

/// What a part of a candidate can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::pattern) enum Truth {
    No,
    Maybe,
    Yes,
}

/// The way to those events of a variable's buffer that meet some equalities.
pub(in crate::pattern) struct Access {
    index: Lookup,
    probes: Vec<Arc<Formula>>,
}

impl Access {
    /// Each equality is a term of the variable, and a formula that the skeleton decides.
    pub(in crate::pattern) fn new(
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

    /// What the scene looks for. With a null in it, no event can qualify.
    #[inline]
    pub(in crate::pattern) fn key(
        &self,
        cx: &Context<'_>,
        partition: KeyHash,
        scene: &impl Scene,
    ) -> Option<KeyHash> {
        cx.count_work(1);
        self.probes.iter().try_fold(partition, |key, probe| {
            probe.with_value(cx, scene, None, |value| value.extend(key)).ok()?
        })
    }

    #[inline]
    pub(in crate::pattern) fn rows<'a>(
        &self,
        buffer: &'a Buffer,
        key: KeyHash,
        span: &Span,
    ) -> &'a [Position] {
        buffer.rows(&self.index, key, span)
    }
}

/// Tests a candidate of one partition, or a part of one.
pub(in crate::pattern) struct Gaps<'a, S> {
    pub(in crate::pattern) cx: &'a Context<'a>,
    pub(in crate::pattern) partition: KeyHash,
    pub(in crate::pattern) scene: &'a S,
}

impl<S: Scene> Gaps<'_, S> {
    /// Whether `test` holds for one of the variable's events in a span that could qualify.
    #[inline]
    fn any(
        &self,
        variable: usize,
        access: &Access,
        span: &Span,
        test: impl FnMut(&Position) -> bool,
    ) -> bool {
        access.key(self.cx, self.partition, self.scene).is_some_and(|key| {
            self.cx
                .buffer(variable)
                .find(&access.index, key, span, &mut Found::new())
                .iter()
                .any(test)
        })
    }

    /// Whether an event of the variable's buffer qualifies, with `previous` as the element before.
    #[inline]
    pub(in crate::pattern) fn qualifies(
        &self,
        variable: usize,
        position: Position,
        previous: Seen<Position>,
    ) -> Truth {
        self.cx.count_work(1);
        let mut truth = Truth::Yes;
        for condition in &self.cx.model.variables[variable].conditions {
            let trial = self.cx.trial(variable, position, previous);
            match condition.formula.test(self.cx, self.scene, &trial) {
                Ok(false) => return Truth::No,
                Ok(true) | Err(Missing::Unbound) => {}
                Err(Missing::Unknown) => truth = Truth::Maybe,
            }
        }
        truth
    }

    /// Whether one of the variable's rivals holds the event.
    #[inline]
    pub(in crate::pattern) fn is_taken(&self, variable: usize, head: &Head) -> Truth {
        let model = self.cx.model;
        let rivals = (model.standing(variable).rivals - model.negated).iter();
        let mut truth = Truth::No;
        for rival in rivals.filter(|&rival| model.variables[rival].stream == head.stream) {
            let id = |&own: &Position| self.cx.head(rival, own).id();
            match self.scene.elements(rival) {
                Ok(held) if held.binary_search_by_key(&head.id(), id).is_ok() => return Truth::Yes,
                Ok(_) | Err(Missing::Unbound) => {}
                Err(Missing::Unknown) => truth = Truth::Maybe,
            }
        }
        truth
    }

    /// Whether an event that qualifies for the variable follows all of `from` and precedes `step`.
    pub(in crate::pattern) fn breaks_next(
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
    pub(in crate::pattern) fn breaks_strict(
        &self,
        variable: usize,
        from: &[&Head],
        step: &Head,
    ) -> bool {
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
    pub(in crate::pattern) fn breaks_until(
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
                .is_none_or(|own| own.test(self.cx, self.scene, &trial) == Ok(true))
        })
    }

    /// Whether an event vetoes the candidate for a negated variable. `from` are the latest events
    /// bound before the `NOT` and `to` the earliest after it; what `fits` the window lies between
    /// those two times. If it is strict, only the first event in the gap counts.
    pub(in crate::pattern) fn breaks_absence(
        &self,
        variable: usize,
        access: &Access,
        (from, to): (&[&Head], &[&Head]),
        fits: [Time; 2],
        is_strict: bool,
    ) -> bool {
        let gap = |stream| {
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
        let mut span = gap(buffer.stream());
        if is_strict {
            let firsts = self.cx.model.timelines.iter().filter_map(|timeline| {
                let all = &self.cx.store.buffers[timeline.buffer];
                let events = all.rows(&timeline.index, self.partition, &gap(all.stream())).iter();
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
