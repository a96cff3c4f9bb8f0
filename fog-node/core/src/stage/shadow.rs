//! A disposable copy of a stage that goes on without the absent inputs.

use std::collections::BTreeSet;

use fogcep_engine::Engine;
use fogcep_formats::Status;
use fogcep_model::columns::Batch;
use fogcep_model::{Duration, Name, Time};
use fogcep_store::Error;

use super::estimate::Estimator;
use super::input::{admit, opening};
use super::outlet::Outlet;
use super::state::{Marks, State};
use super::watch::Watch;
use super::{own_inputs, wanted};
use crate::context::{Context, Preview};
use crate::flow::{Opening, Tap};
use crate::ledger::Verdict;

/// The real stage has caught up once it reaches where the copy stood this long ago.
const CAUGHT_UP: Duration = Duration::from_seconds(1);

/// Nothing of it is stored but the ids of its results, in the ledger.
pub(super) struct Shadow {
    engine: Engine,
    marks: Marks,
    tap: Tap,
    estimator: Estimator,
    /// Every node that it has gone without.
    missing: BTreeSet<Name>,
    /// Once all inputs are back: a position that it had, and the steady time of that.
    finish_line: Option<(Time, Time)>,
}

impl Shadow {
    pub(super) fn fork(state: &State, outlet: &Outlet, cx: &mut Context) -> Result<Self, Error> {
        let (stage, mut marks) = (&outlet.assignment.stage, state.marks.clone());
        tracing::warn!(position = %marks.position, "going on provisionally");
        for (_, stream) in outlet.streams() {
            let preview = Preview {
                results: Batch::empty(cx.journal.watermark(&stream)),
                missing: BTreeSet::new(),
            };
            cx.previews.insert(stream, preview);
        }
        cx.local_revision += 1;
        Ok(Self {
            engine: state.copy_engine(&stage.program, cx)?,
            tap: Tap::idle(marks.position),
            estimator: Estimator::new(std::mem::take(&mut marks.sensors)),
            marks,
            missing: BTreeSet::new(),
            finish_line: None,
        })
    }

    /// Reads all that is not skipped. An input that returns is read from here on.
    pub(super) fn review(
        &mut self,
        is_needed: bool,
        watch: &Watch,
        outlet: &Outlet,
        cx: &mut Context,
    ) {
        let stage = &outlet.assignment.stage;
        let cover = watch.read_provisionally(&stage.cover);
        let opening = Opening { previews: true, ..opening(stage, &self.marks) };
        self.tap.read((&stage.input, &cover), self.marks.position, &opening, cx);

        let upstream = own_inputs(stage).filter_map(|stream| cx.previews.get(&stream));
        let missing = self.missing.len();
        self.missing.extend(upstream.flat_map(|preview| preview.missing.clone()));
        self.missing.extend(watch.skipped_nodes());
        if self.missing.len() > missing {
            for (_, stream) in outlet.streams() {
                cx.previews
                    .entry(stream)
                    .and_modify(|preview| preview.missing.clone_from(&self.missing));
            }
            cx.local_revision += 1;
        }
        let here = (self.marks.position, cx.clock.steady());
        self.finish_line = (!is_needed).then(|| self.finish_line.unwrap_or(here));
    }

    /// The position that the real stage should head for.
    pub(super) fn finish_line(&self) -> Option<Time> {
        self.finish_line.map(|(position, _)| position)
    }

    pub(super) fn is_behind(&self, position: Time) -> bool {
        self.marks.position < position
    }

    /// Whether the real stage, at that position, is as prompt as this copy. Until it is, the copy
    /// keeps alerts timely, however long the backlog.
    pub(super) fn is_superseded(&mut self, position: Time, now: Time) -> bool {
        match self.finish_line {
            _ if self.is_behind(position) => true,
            Some((line, drawn)) if position >= line => {
                self.finish_line = Some((self.marks.position, now));
                position == self.marks.position || now <= drawn + CAUGHT_UP
            }
            _ => false,
        }
    }

    pub(super) fn work(
        &mut self,
        real: &Engine,
        watch: &Watch,
        outlet: &Outlet,
        cx: &mut Context,
    ) -> Result<(), Error> {
        let stage = &outlet.assignment.stage;
        let slice = if cx.ledger.unsettled().is_full() { None } else { self.tap.poll(cx)? };
        let Some(mut batch) = slice.map(|slice| slice.batch) else { return Ok(()) };
        let owed = admit(&mut batch, stage, &self.marks);
        self.estimator.fill(&mut batch, &stage.program, &watch.skipped_nodes());
        self.engine.feed(&batch);
        self.marks.advance(batch.until, owed);

        for results in Vec::from_iter(self.engine.drain_batches()) {
            // What the real stage has just decided is not in the journal yet.
            let decided = real.results_until(&results.events.stream);
            let Some((rule, stream, emission)) = outlet.prepare(results, decided, cx) else {
                continue;
            };
            let judged = emission.judged(|row| {
                let keys: Vec<_> =
                    (0..rule.key_count()).map(|key| emission.events.value(row, key)).collect();
                let (missing, estimated) =
                    (self.missing.iter().cloned().collect(), self.estimator.behind(&keys));
                Some(Verdict { status: Status::Provisional, settles: false, missing, estimated })
            });
            judged.iter().for_each(|emission| cx.ledger.emit(&mut cx.journal, emission));
            cx.previews.entry(stream).and_modify(|preview| preview.results.add(emission.events));
        }
        for (rule, stream) in outlet.streams() {
            let final_until = cx.journal.watermark(&stream);
            if let Some(Preview { results, .. }) = cx.previews.get_mut(&stream) {
                results.take_before(final_until);
                results.until = results.until.max(self.engine.results_until(&rule.name));
            }
        }
        Ok(())
    }

    pub(super) fn want(&mut self, outlet: &Outlet, cx: &mut Context) {
        if !cx.ledger.unsettled().is_full() {
            self.tap.set_wanted(wanted(&self.engine, self.marks.position, outlet, None, cx));
            self.tap.want(cx);
        }
    }

    pub(super) fn discard(self, outlet: &Outlet, cx: &mut Context) {
        tracing::info!("dropped the provisional copy");
        outlet.streams().for_each(|(_, stream)| drop(cx.previews.remove(&stream)));
        cx.local_revision += 1;
        cx.moved = true;
        self.tap.close(cx);
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.tap.memory_bytes()
            + self.engine.status().iter().map(|rule| rule.memory_bytes).sum::<usize>()
    }
}
