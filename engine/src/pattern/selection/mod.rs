//! Chooses results from the candidates that complete together: steps 6 to 8 of the language.

mod candidate;
mod sink;
mod skips;

use std::cmp::Ordering;

use fogcep_model::Time;
use fogcep_model::rules::{Keep, Pattern, Rule};

pub(super) use self::candidate::{Candidate, Draft};
pub(super) use self::sink::Sink;
use self::skips::Skips;
use super::matcher::Matcher;
use super::model::{Compiler, Formula, Inputs, Side};
use super::search::{Context, Floor, Flow, Stop};
use super::store::{Head, KeyHash};
use crate::Overload;
use crate::expr::Compiled;
use crate::output::{Identity, Output};
use crate::state::{Position, vec_bytes};
use crate::status::MAX_RESULTS_PER_EVENT;

/// A rule's choice among its candidates.
pub(crate) struct Selection {
    pub(super) skips: Option<Skips>,
    /// Whether `KEEP LONGEST` may still have to choose among what is offered.
    groups: bool,
    /// Whether one binding may be offered twice, in different readings of the pattern.
    may_repeat: bool,
    having: Option<Formula>,
    values: Vec<Compiled>,
    inputs: Inputs,
    /// The time of the current completion.
    time: Time,
    /// Whether at most one candidate of this completion can become a result.
    is_exclusive: bool,
    offered: Candidates,
    entries: Vec<Entry>,
}

/// The events of many candidates.
#[derive(Default)]
struct Candidates {
    positions: Vec<Position>,
    ends: Vec<u32>,
    variable_count: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    alternative: usize,
    positions_at: usize,
    ends_at: usize,
}

impl Candidates {
    #[inline]
    fn get(&self, entry: &Entry) -> Candidate<'_> {
        let ends = &self.ends[entry.ends_at..][..self.variable_count];
        Candidate {
            positions: &self.positions[entry.positions_at..][..ends[ends.len() - 1] as usize],
            ends,
        }
    }
}

impl Selection {
    pub(super) fn new(
        rule: &Rule,
        pattern: &Pattern,
        matcher: &Matcher,
        compiler: &mut Compiler<'_>,
    ) -> Self {
        let (mut inputs, model) = (Inputs::default(), &matcher.model);
        let variable_count = model.variables.len();
        Self {
            skips: pattern.skip.map(|skip| Skips::new(skip, model.window)),
            groups: pattern.keep == Keep::Longest && matcher.splits_skeletons(),
            may_repeat: (model.anchors | model.negated).len() < variable_count
                || !model.negated.is_empty(),
            having: pattern.having.as_ref().map(|having| compiler.formula(having)),
            values: rule.values.iter().map(|value| compiler.compile(value, &mut inputs)).collect(),
            inputs,
            time: Time::MIN,
            is_exclusive: false,
            offered: Candidates { variable_count, ..Candidates::default() },
            entries: Vec::new(),
        }
    }

    /// Between steps, drops what no candidate that completes from `now` on needs.
    #[inline]
    pub(super) fn tidy(&mut self, now: Time) {
        self.skips.iter_mut().for_each(|skips| skips.sweep(now));
        if self.offered.positions.capacity() > 1 << 14 {
            (self.offered.positions, self.offered.ends, self.entries) = Default::default();
        }
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.skips.as_ref().map_or(0, Skips::memory_bytes)
    }

    fn clear(&mut self) {
        self.offered.positions.clear();
        self.offered.ends.clear();
        self.entries.clear();
    }

    fn passes_having(&self, cx: &Context<'_>, candidate: Candidate<'_>) -> bool {
        self.having.as_ref().is_none_or(|having| having.holds(cx, &candidate, self.time))
    }

    /// Does step 7. A mechanism gives only the longest candidate of each skeleton, but several
    /// goals may share a skeleton.
    fn keep_longest(&mut self, cx: &Context<'_>) {
        let offered = &self.offered;
        let by_skeleton = |a: &Entry, b: &Entry| {
            let anchors = |entry| {
                cx.model.anchors.iter().map(move |anchor| offered.get(entry).events(anchor))
            };
            a.alternative.cmp(&b.alternative).then_with(|| anchors(a).cmp(anchors(b)))
        };
        self.entries.sort_unstable_by(|a, b| {
            by_skeleton(a, b).then_with(|| offered.get(a).cmp_length(&offered.get(b), cx))
        });
        self.entries.dedup_by(|a, b| by_skeleton(a, b).is_eq());
    }
}

/// Orders candidates as step 8 does.
#[inline]
fn in_order(cx: &Context<'_>, a: (usize, Candidate<'_>), b: (usize, Candidate<'_>)) -> Ordering {
    a.1.first(cx)
        .cmp_listed(b.1.first(cx))
        .then(a.0.cmp(&b.0))
        .then_with(|| a.1.cmp_length(&b.1, cx))
}

/// A selection, and where its results go.
pub(crate) struct Selecting<'a> {
    pub(super) selection: &'a mut Selection,
    pub(super) output: &'a mut Output,
}

impl Sink for Selecting<'_> {
    #[inline]
    fn floor(&self, partition: KeyHash) -> Option<Floor> {
        self.selection.skips.as_ref()?.floor(partition)
    }

    #[inline]
    fn refuses_start(&self, first: &Head) -> bool {
        self.selection.skips.as_ref().is_some_and(|skips| skips.refuses_start(first))
    }

    #[inline]
    fn begin(&mut self, time: Time, side: Side) {
        let own = &mut *self.selection;
        own.time = time;
        // Candidates that share their last event overlap.
        own.is_exclusive =
            side == Side::Last && own.skips.as_ref().is_some_and(Skips::is_past_last);
    }

    fn offer(&mut self, cx: &Context<'_>, alternative: usize, candidate: Candidate<'_>) -> Flow {
        if self.selection.skips.is_some() && self.refuses_start(candidate.first(cx)) {
            return Ok(());
        }
        let own = &mut *self.selection;
        if !own.groups {
            let rival = own.entries.first().filter(|_| own.is_exclusive);
            let rival = rival.map(|entry| (entry.alternative, own.offered.get(entry)));
            if rival.is_some_and(|rival| in_order(cx, rival, (alternative, candidate)).is_le())
                || !own.passes_having(cx, candidate)
            {
                return Ok(());
            }
            if own.is_exclusive {
                own.clear();
                cx.lower_ceiling(candidate.first(cx));
            }
        }
        let Candidates { positions, ends, .. } = &mut own.offered;
        own.entries.push(Entry { alternative, positions_at: positions.len(), ends_at: ends.len() });
        positions.extend_from_slice(candidate.positions);
        ends.extend_from_slice(candidate.ends);
        let all_count = own.skips.is_none() && (!own.groups || own.having.is_none());
        if all_count && own.entries.len() > MAX_RESULTS_PER_EVENT {
            return Err(Stop::Results);
        }
        let bytes = vec_bytes(positions) + vec_bytes(ends) + vec_bytes(&own.entries);
        if bytes > cx.memory_limit_bytes { Err(Stop::Candidates) } else { Ok(()) }
    }

    #[inline]
    fn finish(&mut self, cx: &Context<'_>) -> Result<(), Overload> {
        if self.selection.entries.is_empty() { Ok(()) } else { self.select(cx) }
    }
}

impl Selecting<'_> {
    fn select(&mut self, cx: &Context<'_>) -> Result<(), Overload> {
        let own = &mut *self.selection;
        if own.groups {
            own.keep_longest(cx);
        }
        let offered = &own.offered;
        if own.may_repeat {
            own.entries.sort_unstable_by_key(|entry| (offered.get(entry), entry.alternative));
            own.entries.dedup_by_key(|entry| offered.get(entry));
        }
        own.entries.sort_by(|a, b| {
            in_order(cx, (a.alternative, offered.get(a)), (b.alternative, offered.get(b)))
        });

        let mut count = 0;
        for candidate in own.entries.iter().map(|entry| own.offered.get(entry)) {
            if own.skips.as_ref().is_some_and(|skips| skips.removes(candidate, cx))
                || own.groups && !own.passes_having(cx, candidate)
            {
                continue;
            }
            count += 1;
            if count > MAX_RESULTS_PER_EVENT {
                return Err(Overload::results(own.time));
            }
            let identity =
                candidate.all().fold(Identity::default(), |identity, (variable, event)| {
                    identity.event(variable, cx.head(variable, event).id())
                });
            own.inputs.with_nulls(cx, &candidate, None, own.time, |env| {
                self.output.push(identity, &own.values, env)
            })?;
            own.skips.iter_mut().for_each(|skips| skips.record(candidate, cx));
        }
        own.clear();
        Ok(())
    }
}
