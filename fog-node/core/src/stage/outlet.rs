//! Writes a stage's results: to its rules' streams, and to the ledger.

use std::collections::BTreeMap;

use fogcep_engine::Engine;
use fogcep_model::columns::{Origin, Results};
use fogcep_model::rules::{Program, Rule};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Assignment, Gap, scoped};

use crate::context::Context;
use crate::ledger::{ResultBatch, StageId, Verdict};

pub(super) struct Outlet {
    pub(super) assignment: Assignment,
}

impl Outlet {
    pub(super) fn stage_id(&self) -> StageId {
        (self.assignment.stage.name.clone(), self.assignment.incarnation)
    }

    /// Each rule, with the name of its stream in the journal.
    pub(super) fn streams(&self) -> impl Iterator<Item = (&Rule, Name)> {
        let stage = &self.assignment.stage;
        stage.program.rules.iter().map(|rule| (&**rule, scoped(&rule.name, stage.scope.as_ref())))
    }

    /// Those of the results from `from` on that lie beyond what is already final.
    pub(super) fn prepare(
        &self,
        results: Results,
        from: Time,
        cx: &Context,
    ) -> Option<(&Rule, Name, ResultBatch)> {
        let Results { mut events, mut ids } = results;
        let (rule, stream) = self.streams().find(|(rule, _)| rule.name == events.stream)?;
        let progress = cx.journal.watermark(&stream).max(from);
        if events.count_before(progress) > 0 {
            ids.drain(..events.take_before(progress).len());
        }
        // Copies of a rule give results of equal time in the order of their scopes.
        events
            .origins
            .fill(self.assignment.stage.scope.as_deref().map(Origin::new).unwrap_or_default());
        let (stage, sends) = (self.stage_id(), rule.sends.clone());
        Some((
            rule,
            stream,
            ResultBatch { cursor: 0, stage, events, ids, verdict: Verdict::PLAIN, sends },
        ))
    }

    /// Stages what the engine gave on its way from `from`, and settles the provisional results that
    /// it has passed. `doubtful` is from [`Outlet::cast`].
    pub(super) fn publish(
        &self,
        engine: &mut Engine,
        from: Time,
        doubtful: &[Gap],
        cx: &mut Context,
    ) {
        let mut ends = BTreeMap::new();
        for results in Vec::from_iter(engine.drain_batches()) {
            let Some((_, stream, mut emission)) = self.prepare(results, Time::MIN, cx) else {
                continue;
            };
            if doubtful.is_empty() {
                cx.ledger.emit(&mut cx.journal, &emission);
            } else {
                let verdict = |row: usize| Verdict {
                    missing: missing(doubtful, emission.events.times[row], from),
                    ..Verdict::PLAIN
                };
                emission
                    .judged(|row| Some(verdict(row)))
                    .iter()
                    .for_each(|part| cx.ledger.emit(&mut cx.journal, part));
            }
            ends.extend(emission.events.times.last().map(|last| (stream.clone(), last.next())));
            emission.events.stream = stream;
            cx.journal.append(emission.events);
        }
        for (rule, stream) in self.streams() {
            let until = engine.results_until(&rule.name);
            // To its readers a stopped rule must look absent, and not silent.
            if !engine.is_overloaded(&rule.name) {
                cx.journal.advance(&stream, until, false);
            } else if let Some(last) = ends.get(&stream) {
                cx.journal.advance(&stream, *last, false);
            }
            cx.ledger.retract_before(&mut cx.journal, &self.stage_id(), &rule.name, until);
        }
    }

    /// New versions of its rules take over at `position`. Their readers must learn what the streams
    /// lack: the columns that are new, and all since a rule was stopped.
    pub(super) fn hand_over(
        &self,
        engine: &Engine,
        new: &Program,
        position: Time,
        cx: &mut Context,
    ) {
        for ((old, stream), status) in self.streams().zip(engine.status()) {
            let fields = new.rule(&old.name).into_iter().flat_map(|rule| rule.fields.iter());
            for field in fields.filter(|field| !old.fields.contains(field)) {
                cx.holes.add_field(&mut cx.journal, &stream, field, position);
            }
            if status.overloaded.is_some() {
                let (node, from) = (cx.settings.name.clone(), cx.journal.watermark(&stream));
                let gap = Gap { node, stream: stream.clone(), from, until: position, lacks: None };
                cx.holes.add(&mut cx.journal, &stream, gap);
            }
        }
    }

    /// The spans in which the stage's gaps may have changed its results. The rules that read those
    /// results get these as gaps of their own.
    pub(super) fn cast(&self, mut gaps: Vec<Gap>, cx: &mut Context) -> Vec<Gap> {
        let reach: Option<Duration> = match &self.assignment.stage.program.rules[..] {
            [rule] => rule.reach(),
            _ => None,
        };
        gaps.iter_mut()
            .for_each(|gap| gap.until = reach.map_or(Time::MAX, |reach| gap.until + reach));
        self.streams()
            .for_each(|(_, stream)| cx.holes.set_doubtful(&mut cx.journal, &stream, gaps.clone()));
        gaps
    }
}

/// A result older than `from` was decided by what came after it, so any gap that has begun counts.
fn missing(doubtful: &[Gap], time: Time, from: Time) -> Vec<Name> {
    let touches = |gap: &&Gap| time < gap.until && (gap.from <= time || time < from);
    let mut nodes: Vec<Name> =
        doubtful.iter().filter(touches).map(|gap| gap.node.clone()).collect();
    nodes.sort();
    nodes.dedup();
    nodes
}
