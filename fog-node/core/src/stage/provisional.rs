//! The provisional copy of a stage, which goes on without the absent inputs.

use std::collections::BTreeSet;

use fogcep_engine::Engine;
use fogcep_formats::Status;
use fogcep_model::columns::Batch;
use fogcep_model::rules::{Body, Program};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::Gap;
use fogcep_store::Error;

use super::absences::Absences;
use super::estimate::Estimator;
use super::input::{admit, local_inputs, opening};
use super::outages;
use super::output::Output;
use super::state::{InputState, State};
use crate::clock::earliest;
use crate::codec::{BUFFER_ROWS, FlowBatch};
use crate::flow::{FlowContext, Opening, RunningFlow};
use crate::result_log::{ResultLog, Verdict};
use crate::streams::{Preview, Streams, gap};

/// The real stage has caught up once it reaches where the copy stood this long ago.
const CAUGHT_UP: Duration = Duration::from_seconds(1);

/// The copy is disposable. Only its results are stored, in the result log.
pub(super) struct ProvisionalCopy {
    engine: Engine,
    input: InputState,
    flow: RunningFlow,
    estimator: Estimator,
    /// The late events that the copy has yet to be fed.
    late: Batch,
    /// Every node whose input the copy has gone without.
    missing: BTreeSet<Name>,
    /// The spans in which it has, since those are not silence.
    unread: Vec<Gap>,
    /// Once all inputs are back, this holds a recent position of the copy and its steady time.
    finish_line: Option<(Time, Time)>,
}

impl ProvisionalCopy {
    pub(super) fn fork(
        state: &State,
        output: &Output,
        streams: &mut Streams,
    ) -> Result<Self, Error> {
        let (stage, mut input) = (&output.assignment.stage, state.input.clone());
        tracing::warn!(position = %input.position, "going on provisionally");
        for (_, stream) in output.streams() {
            let results = Batch::empty(streams.journal.watermark(&stream));
            streams
                .outputs
                .set_preview(stream, Some(Preview { results, missing: BTreeSet::new() }));
        }
        Ok(Self {
            engine: state.copy_engine(&stage.program)?,
            flow: RunningFlow::idle(input.position),
            estimator: Estimator::new(std::mem::take(&mut input.sensors)),
            input,
            late: Batch::empty(Time::MAX),
            missing: BTreeSet::new(),
            unread: Vec::new(),
            finish_line: None,
        })
    }

    /// Subscribes to every input that is not skipped. An input that returns is read from the copy's
    /// current position.
    pub(super) fn review(
        &mut self,
        is_needed: bool,
        absences: &Absences,
        output: &Output,
        cx: &mut FlowContext,
    ) {
        let stage = &output.assignment.stage;
        let cover = absences.read_provisionally(&stage.cover);
        let opening = Opening { previews: true, ..opening(stage, &self.input) };
        self.flow.read((&stage.input, &cover), self.input.position, &opening, cx);

        let outputs = &mut cx.streams.outputs;
        let upstream = local_inputs(stage).filter_map(|stream| outputs.preview(&stream));
        let missing = self.missing.len();
        self.missing.extend(upstream.flat_map(|preview| preview.missing.clone()));
        self.missing.extend(absences.skipped_nodes());
        if self.missing.len() > missing {
            output.streams().for_each(|(_, stream)| outputs.set_missing(stream, &self.missing));
        }
        let here = (self.input.position, cx.clock.steady());
        self.finish_line = (!is_needed).then(|| self.finish_line.unwrap_or(here));
    }

    /// No key can be replayed while an input is absent. So that a slow device still raises its
    /// alerts, the copy of an alarm or a pattern takes late events as if they had just happened.
    pub(super) fn hear(&mut self, changes: Batch, program: &Program) {
        let alerts = program.rules.iter().all(|rule| !matches!(rule.body, Body::Query(_)));
        for changes in changes.streams.into_iter().filter(|_| alerts) {
            let stream = program.stream(&changes.stream).filter(|own| own.intake().is_some());
            if let Some(stream) = stream.filter(|_| self.late.len() < BUFFER_ROWS) {
                let mut events = changes.conform(&stream.fields);
                events.times.fill(self.input.position);
                self.late.add(events);
            }
        }
    }

    /// The position that the real stage should head for.
    pub(super) fn finish_line(&self) -> Option<Time> {
        self.finish_line.map(|(position, _)| position)
    }

    pub(super) fn is_behind(&self, position: Time) -> bool {
        self.input.position < position
    }

    /// Whether the real stage, at `position`, has caught up with the copy. Until then the copy
    /// keeps alerts timely, however long the backlog is.
    pub(super) fn is_superseded(&mut self, position: Time, now: Time) -> bool {
        match self.finish_line {
            _ if self.is_behind(position) => true,
            Some((line, drawn)) if position >= line => {
                self.finish_line = Some((self.input.position, now));
                position == self.input.position || now <= drawn + CAUGHT_UP
            }
            _ => false,
        }
    }

    pub(super) fn work(
        &mut self,
        real: &State,
        absences: &Absences,
        output: &Output,
        log: &mut ResultLog,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let stage = &output.assignment.stage;
        let next =
            if log.unsettled().is_full(&output.stage_id()) { None } else { self.flow.poll(cx)? };
        let Some(FlowBatch { mut batch, mut gaps, .. }) = next else { return Ok(()) };
        gaps.retain(|gap| gap.is_outage);
        outages::add(&mut self.input.outages, gaps, self.input.position);
        let (span, skipped) = (self.input.position..batch.until, absences.skipped_nodes());
        let unread = skipped.iter().map(|node| gap(node, &stage.name, span.clone()));
        let unread = unread.map(|own| Gap { is_outage: true, ..own });
        outages::add(&mut self.unread, unread, self.input.position);
        self.engine.set_outages(&outages::for_engine(&self.input.outages, &self.unread, stage));
        real.share.drop_evaluated(&mut batch);
        let owed = admit(&mut batch, stage, &self.input);
        for mut events in self.late.take_before(batch.until).streams {
            if let Some(timely) = batch.take_stream(&events.stream) {
                events.extend(&timely, 0..timely.len());
            }
            events.sort();
            batch.add(events);
        }
        self.estimator.fill(&mut batch, &stage.program, &skipped);
        self.engine.feed(&batch);
        self.input.advance(batch.until, owed);

        let Streams { journal, outputs, .. } = &mut *cx.streams;
        for results in Vec::from_iter(self.engine.drain_batches()) {
            let results = real.share.mask_provisional(results, &real.late, &real.rules);
            // What the real stage has just decided is not in the journal yet.
            let decided = match real.late.has_detached() {
                true => real.input.position,
                false => real.engine.results_until(&results.events.stream),
            };
            let Some((rule, stream, rows)) = output.prepare(results, decided, journal) else {
                continue;
            };
            let judged = rows.judged(|row| {
                let keys: Vec<_> =
                    (0..rule.key_count()).map(|key| rows.events.value(row, key)).collect();
                let (missing, estimated) =
                    (self.missing.iter().cloned().collect(), self.estimator.behind(&keys));
                Some(Verdict { status: Status::Provisional, missing, estimated, ..Verdict::PLAIN })
            });
            judged.iter().for_each(|part| log.emit(journal, part));
            if let Some(results) = outputs.provisional_results(&stream) {
                results.add(rows.events);
            }
        }
        for (rule, stream) in output.streams() {
            if let Some(results) = outputs.provisional_results(&stream) {
                results.take_before(journal.watermark(&stream));
                results.until = results.until.max(self.engine.results_until(&rule.name));
            }
        }
        Ok(())
    }

    pub(super) fn want(&mut self, output: &Output, log: &ResultLog, cx: &mut FlowContext) {
        if !log.unsettled().is_full(&output.stage_id()) {
            let need = output.next_need(&self.engine, self.input.position, &cx.streams.demand);
            let late = self.late.first_time().map(Time::next);
            self.flow.set_wanted(earliest([need, late.filter(|&late| late > self.input.position)]));
            self.flow.want(cx);
        }
    }

    pub(super) fn discard(self, output: &Output, cx: &mut FlowContext) {
        tracing::info!("dropped the provisional copy");
        output.streams().for_each(|(_, stream)| cx.streams.outputs.set_preview(stream, None));
        *cx.moved = true;
        self.flow.close(cx);
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.flow.memory_bytes()
            + self.engine.status().iter().map(|rule| rule.memory_bytes).sum::<usize>()
    }
}
