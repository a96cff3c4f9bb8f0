//! One running stage.

mod homes;

use fogcep_model::columns::Batch;
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{self as plan, Assignment, Gap, Op, Stage};
use fogcep_proto::RuleReport;
use fogcep_store::Error;

use super::absences::{self, Absences};
use super::away::{self, AwayAlarms};
use super::correction::{Corrector, Parts};
use super::forgotten::{self, Forgotten};
use super::healed::{self, Healed};
use super::input::{admit, local_inputs, opening, owed_from, written_streams};
use super::output::{Output, step_after};
use super::presence::{self, PresenceCache, Revision};
use super::provisional::ProvisionalCopy;
use super::setup::EngineSetup;
use super::state::{self, State};
use crate::clock::earliest;
use crate::codec::{FlowBatch, IDLE_STEP};
use crate::flow::{FlowContext, RunningFlow};
use crate::result_log::{ResultLog, StageId};
use crate::streams::{StageOutputs, Streams, gap};

/// An origin's clock may trail this node's by this much, and its watermark still count as current.
const CLOCK_SKEW: Duration = Duration::from_millis(100);

pub(crate) struct StageRunner {
    output: Output,
    state: State,
    flow: RunningFlow,
    absences: Absences,
    away: AwayAlarms,
    corrector: Corrector,
    copy: Option<ProvisionalCopy>,
    /// The revision at which the inputs were last reviewed.
    reviewed: Option<Revision>,
    routes_seen: u64,
    /// A watermark to ask for once, although no result needs it yet.
    refresh_to: Option<Time>,
    /// A stalled stage that pulls could advance as long as it pulls nothing from the absent input.
    /// It is stopped instead, because it would overtake its provisional copy again and again.
    stands_still: bool,
}

impl StageRunner {
    pub(super) fn open(assignment: Assignment, cx: &mut FlowContext) -> Result<Self, Error> {
        let mut output = Output::new(assignment);
        let setup =
            EngineSetup::new(&output.assignment.stage, cx.settings, cx.clock.bounds().last_event);
        let recovered = State::recover(&output.assignment, &setup, cx)?;
        let (now, journal) = (cx.clock.steady(), &mut cx.streams.journal);
        let (name, is_new) = (&output.assignment.stage.name, recovered.is_none());
        let absences = Absences::open(name, is_new, now, journal)?;
        let away = AwayAlarms::open(name, is_new, now, journal)?;
        output.forgotten = Forgotten::open(name, is_new, journal)?;
        output.healed = Healed::open(name, is_new, cx.settings.memory_bytes, journal)?;
        let mut state = if let Some(state) = recovered {
            state
        } else {
            // An earlier rule of this name has given the results before the stream's watermark.
            let start = output.streams().map(|(_, stream)| journal.watermark(&stream));
            let start = start.min().unwrap_or(Time::MIN).max(output.assignment.start);
            output.streams().for_each(|(_, stream)| output.advance(&stream, start, journal));
            State::begin(&output.assignment, start, setup, cx)?
        };
        state.share.keys = homes::granted_keys(&output.assignment);
        let (flow, mut corrector) = (RunningFlow::idle(state.input.position), Corrector::default());
        corrector.follow(&output.assignment);
        output.set_outages(&state.input.outages);
        Ok(Self {
            output,
            state,
            flow,
            absences,
            away,
            corrector,
            copy: None,
            reviewed: None,
            routes_seen: 0,
            refresh_to: None,
            stands_still: false,
        })
    }

    pub(super) fn id(&self) -> StageId {
        self.output.stage_id()
    }

    pub(crate) fn stage(&self) -> &Stage {
        &self.output.assignment.stage
    }

    pub(crate) fn program(&self) -> &Program {
        &self.output.assignment.stage.program
    }

    /// Whether the stage has any supplier.
    pub(super) fn has_input(&self) -> bool {
        self.output.assignment.stage.has_input()
    }

    pub(crate) fn position(&self) -> Time {
        self.state.input.position
    }

    /// Switches to another assignment of the same incarnation.
    pub(super) fn follow(
        &mut self,
        assignment: Assignment,
        log: &mut ResultLog,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let is_same_flow = self.output.assignment.stage.input == assignment.stage.input;
        if !is_same_flow || self.output.assignment.stage.program != assignment.stage.program {
            self.catch_up(log, cx)?;
        }
        let (old, new) = (&self.output.assignment.stage.program, &assignment.stage.program);
        let versions = |program: &Program| {
            Vec::from_iter(program.rules.iter().map(|r| (r.name.clone(), r.version)))
        };
        if versions(old) != versions(new) {
            let (engine, position) = (&self.state.engine, self.position());
            self.output.hand_over(engine, new, position, &cx.settings.name, cx.streams);
            if let Some(first) = self.state.change(&assignment.stage, cx)? {
                let uncorrected = gap(&cx.settings.name, &assignment.stage.name, first..position);
                self.add_gaps(uncorrected.clipped(Time::MIN, position), cx.streams);
            }
            self.stop_reading(cx);
        } else if old.tables != new.tables {
            self.state.change_rows(&assignment.stage)?;
        }
        self.corrector.follow(&assignment);
        let granted = self.output.assignment.granted.take();
        self.output.follow(assignment);
        self.follow_grants(granted, cx);
        self.reviewed = None;
        self.output.set_outages(&self.state.input.outages);
        Ok(())
    }

    /// Takes the buffered watermark, so that a new subscription replays as little as possible.
    /// Detached keys would miss their events in that span, so a stage that has any stays where it is.
    fn catch_up(&mut self, log: &mut ResultLog, cx: &mut FlowContext) -> Result<(), Error> {
        if !self.corrector.watch.is_active() && !self.state.late.has_detached() {
            let next = self.flow.take();
            if next.batch.until > self.position() {
                self.feed(next, Batch::empty(Time::MAX), log, cx)?;
            }
        }
        Ok(())
    }

    fn is_stopped(&self) -> bool {
        self.output.assignment.paused || self.has_ended()
    }

    fn close_flow(&mut self, cx: &mut FlowContext) {
        let idle = RunningFlow::idle(self.position());
        std::mem::replace(&mut self.flow, idle).close(cx);
    }

    fn stop_reading(&mut self, cx: &mut FlowContext) {
        self.close_flow(cx);
        self.corrector.stop(cx);
        self.drop_copy(cx);
        self.set_stalled(None, &mut cx.streams.outputs);
    }

    /// Ends the stage for good and deletes its state. Its results stay.
    pub(super) fn remove(mut self, cx: &mut FlowContext) {
        self.stop_reading(cx);
        self.state.history.clear(false, &mut cx.streams.journal);
        let name = &self.output.assignment.stage.name;
        for note in [state::note, absences::note, away::note, forgotten::note, healed::note] {
            cx.streams.journal.forget_note(&note(name));
        }
    }

    pub(super) fn work(
        &mut self,
        presence: &mut PresenceCache,
        log: &mut ResultLog,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let _span =
            tracing::info_span!("stage", name = %self.output.assignment.stage.name).entered();
        let (position, now) = (self.position(), cx.clock.steady());
        if self.copy.as_mut().is_some_and(|copy| copy.is_superseded(position, now)) {
            self.drop_copy(cx);
        }
        if self.is_stopped() {
            if self.reviewed.replace(presence::revision(cx)).is_none() {
                self.stop_reading(cx);
            }
            return Ok(());
        }
        self.correct(log, cx)?;
        if self.reviewed != Some(presence::revision(cx))
            || self.review_deadline().is_some_and(|due| due <= now)
        {
            self.reviewed = Some(presence::revision(cx));
            self.review(presence, log, cx)?;
        }
        if !self.stands_still
            && let Some((next, watched)) = self.corrector.watch.poll(&mut self.flow, cx)?
        {
            self.feed(next, watched, log, cx)?;
            self.reviewed.take_if(|_| self.output.assignment.ends.is_some());
        }
        // A copy that has just been overtaken would call provisional what is already final.
        if self.copy.as_ref().is_some_and(|copy| copy.is_behind(self.position())) {
            self.drop_copy(cx);
        }
        match &mut self.copy {
            Some(copy) => copy.work(&self.state, &self.absences, &self.output, log, cx),
            None => Ok(()),
        }
    }

    /// Takes late events, and corrects the results that they change.
    fn correct(&mut self, log: &mut ResultLog, cx: &mut FlowContext) -> Result<(), Error> {
        let Self { state, output, absences, corrector, .. } = self;
        let (changes, has_replayed) = corrector.work(Parts { state, output, absences, log }, cx)?;
        if let Some(copy) = &mut self.copy {
            copy.hear(changes, &self.state.rules.program);
            // The copy was forked from a state that is now known to be wrong.
            if has_replayed {
                self.drop_copy(cx);
                self.reviewed = None;
            }
        }
        Ok(())
    }

    /// A supplier has lost the changes that it filed for that stream within the gap.
    pub(super) fn handle_lost_changes(&mut self, stream: &Name, gap: &Gap, streams: &mut Streams) {
        let is_read = self
            .stage()
            .late_suppliers()
            .of(stream)
            .is_some_and(|all| !all.on(&gap.node).is_empty());
        let unknown = Gap { stream: stream.clone(), from: Time::MIN, ..gap.clone() };
        self.add_gaps(
            unknown.clipped(self.state.input.began, Time::MAX).filter(|_| is_read),
            streams,
        );
    }

    fn add_gaps(&mut self, gaps: impl IntoIterator<Item = Gap>, streams: &mut Streams) {
        let gaps = Vec::from_iter(gaps);
        if !gaps.is_empty() {
            self.absences.add_gaps(gaps, &mut streams.journal);
            self.output.mark_doubtful(self.absences.gaps(), streams);
        }
    }

    /// Reviews which inputs are reachable, subscribes accordingly, and forks a copy if needed.
    fn review(
        &mut self,
        presence: &mut PresenceCache,
        log: &mut ResultLog,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        if !self.absences.awaited_nodes().is_empty() {
            self.catch_up(log, cx)?;
        }
        let (assignment, input) = (&self.output.assignment, &self.state.input);
        let stage = &assignment.stage;
        let presence = presence.of(&stage.cover, cx);
        let (expiring, owed) = (presence.expiring, (owed_from(stage, input), input.position));
        let now = cx.clock.steady();
        self.absences.review(assignment, owed, presence, now, &mut cx.streams.journal);
        self.output.mark_doubtful(self.absences.gaps(), cx.streams);
        // The cloud speaks for a home that is away, and nothing that a home gives is provisional.
        let is_at_home = self.stage().is_at_home();
        if !is_at_home {
            let mut away = self.absences.away(self.stage());
            away.extend(self.state.share.away.clone());
            self.away.review(&away, (&self.output, log), (cx.clock, &mut cx.streams.journal));
        }
        let cover = self.absences.read(&self.stage().cover);
        if !self.flow.reads(&self.stage().input, &cover) {
            // A flow can switch only where its last batch ended, and the stage has not taken that.
            if self.corrector.watch.drop_waiting() {
                self.close_flow(cx);
            }
            self.corrector.review_again();
        }
        let (stage, input) = (&self.output.assignment.stage, &self.state.input);
        let tree = std::mem::replace(&mut self.routes_seen, cx.children.tree.routes_revision());
        // Events that the change held up would otherwise wait another round trip for a watermark.
        if !self.flow.reads(&stage.input, &cover) || tree != self.routes_seen {
            self.refresh_to = self.present(cx.clock.watermark()).or(self.refresh_to);
        }
        self.refresh_to = self.refresh_to.max(expiring.filter(|&before| input.position < before));
        self.flow.read((&stage.input, &cover), input.position, &opening(stage, input), cx);

        let is_previewed =
            local_inputs(stage).any(|stream| cx.streams.outputs.preview(&stream).is_some());
        let is_held_up = self.absences.is_stalled() || is_previewed;
        let pulls = |flow: &&plan::Flow| matches!(flow.op(), Op::Pull(..));
        self.stands_still = self.absences.is_stalled() && stage.input.parts().iter().any(pulls);
        if is_held_up && !is_at_home && !self.absences.reaches_no_input() && self.copy.is_none() {
            self.copy = Some(ProvisionalCopy::fork(&self.state, &self.output, cx.streams)?);
        }
        if let Some(copy) = &mut self.copy {
            copy.review(is_held_up, &self.absences, &self.output, cx);
        }
        self.set_stalled(Some(is_held_up), &mut cx.streams.outputs);
        Ok(())
    }

    /// `is_held_up` is `None` for a stage that does not run. Its readers simply wait.
    fn set_stalled(&self, is_held_up: Option<bool>, outputs: &mut StageOutputs) {
        for (rule, stream) in self.output.streams() {
            let is_overloaded = self.state.engine.is_overloaded(&rule.name);
            let is_stalled = is_held_up.is_some_and(|is_held_up| is_held_up || is_overloaded);
            outputs.set_stalled(stream, is_stalled);
        }
    }

    fn drop_copy(&mut self, cx: &mut FlowContext) {
        if let Some(copy) = self.copy.take() {
            copy.discard(&self.output, cx);
        }
    }

    /// `watched` holds the events of the detached keys in the same span.
    fn feed(
        &mut self,
        FlowBatch { mut batch, gaps, .. }: FlowBatch,
        mut watched: Batch,
        log: &mut ResultLog,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let (stage, input) = (&self.output.assignment.stage, &self.state.input);
        // A table keeps its writers' results, so their gaps matter however old they are.
        let earliest =
            if written_streams(stage, input).is_empty() { input.began } else { Time::MIN };
        let matters = |gap: &Gap| Gap { lacks: None, ..gap.clone() }.clipped(earliest, Time::MAX);
        // A detached key can go back into the engine only between two slices.
        let between = stage.input.slices().map(|slices| slices.floor(batch.until));
        let between = between.filter(|&end| input.position < end && end < batch.until);
        let between = between.filter(|_| self.state.late.has_detached());
        let (outages, lost): (Vec<_>, _) =
            gaps.iter().filter_map(matters).partition(|gap| gap.is_outage);
        if !outages.is_empty() {
            self.state.take_outages(outages, stage, &mut cx.streams.journal);
            self.output.set_outages(&self.state.input.outages);
            self.output.mark_doubtful(self.absences.gaps(), cx.streams);
        }
        self.add_gaps(lost, cx.streams);
        self.state.has_gaps = self.output.last_gap_end.is_some();
        self.corrector.take_events(&watched, &self.state.rules);

        let first = between.map(|end| (batch.take_before(end), watched.take_before(end)));
        for (mut batch, watched) in first.into_iter().chain([(batch, watched)]) {
            let (stage, detached) = (&self.output.assignment.stage, self.state.late.len());
            self.state.share.drop_evaluated(&mut batch);
            let owed = admit(&mut batch, stage, &self.state.input);
            let fed =
                self.state.feed((&batch, &watched), owed, (stage, self.corrector.shadow()), cx)?;
            let node = (&cx.settings.name, &mut *cx.streams);
            self.output.publish(fed, &self.state.engine, &mut self.absences, log, node);
            if self.state.late.len() != detached {
                self.corrector.review_again();
            }
        }
        if self.state.is_overloaded() {
            self.reviewed = None;
        }
        self.refresh_to.take_if(|refresh_to| *refresh_to <= self.state.input.position);
        Ok(())
    }

    /// Asks for the watermark that the stage, or a reader of its results, waits for.
    pub(super) fn want(&mut self, log: &ResultLog, cx: &mut FlowContext) {
        let (position, id, rules) = (self.position(), self.id(), self.program().rules.iter());
        let unsettled = rules.map(|rule| log.unsettled().of(&id, &rule.name).1.map(Time::next));
        let finish_line = self.copy.as_ref().and_then(ProvisionalCopy::finish_line);
        let need = self.output.next_need(&self.state.engine, position, &cx.streams.demand);
        let detached = self.state.late.need(&self.state.rules);
        let all =
            unsettled.chain([finish_line, self.refresh_to, need, detached, self.need_for_homes()]);
        let wanted = earliest(all.map(|time| time.filter(|&time| time > position)));
        if !(self.stands_still && self.corrector.watch.is_active()) {
            self.corrector.watch.want(wanted, &mut self.flow, cx);
        }
        self.corrector.want(cx);
        if let Some(copy) = &mut self.copy {
            copy.want(&self.output, log, cx);
        }
    }

    /// An idle stage trails by up to [`IDLE_STEP`], which a status should not show as lag.
    pub(super) fn refresh(&mut self, now: Option<Time>) {
        self.refresh_to = Some(self.present(now).unwrap_or(step_after(self.position())));
    }

    /// The watermark that the inputs should have reached by `now`. It is unknown for a stage that
    /// is far behind, as under a clock of events.
    fn present(&self, now: Option<Time>) -> Option<Time> {
        let late = self.program().longest_late();
        let is_near = |present: &Time| *present < self.position() + IDLE_STEP + IDLE_STEP;
        now.map(|time| time - late - CLOCK_SKEW).filter(is_near)
    }

    fn review_deadline(&self) -> Option<Time> {
        earliest([self.absences.deadline, self.away.deadline])
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        earliest([self.review_deadline(), self.corrector.next_deadline()])
            .filter(|_| !self.is_stopped())
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let rules: usize = self.state.engine.status().iter().map(|rule| rule.memory_bytes).sum();
        rules
            + self.state.late.memory_bytes()
            + self.corrector.memory_bytes()
            + self.output.healed.memory_bytes()
            + self.flow.memory_bytes()
            + self.copy.as_ref().map_or(0, ProvisionalCopy::memory_bytes)
    }

    pub(super) fn gaps(&self) -> Vec<Gap> {
        let forgotten = self.output.forgotten.all().map(|(gap, _)| gap.clone());
        let (stage, mut joined) = (self.stage(), Vec::new());
        for mut gap in self
            .absences
            .gaps()
            .into_iter()
            .chain(forgotten)
            .chain(self.state.share.overdue.clone())
        {
            // A user knows the stage at a home only by its rule.
            if stage.is_at_home() && gap.stream == stage.name {
                gap.stream = stage.program.rules[0].name.clone();
            }
            gap.add_to(&mut joined);
        }
        joined
    }

    pub(crate) fn report(&self, log: &ResultLog) -> impl Iterator<Item = RuleReport> {
        let (stage, (correcting, own_clocks)) = (self.stage(), self.state.late.counts());
        self.state.engine.status().into_iter().map(move |status| RuleReport {
            rule: status.rule.to_string(),
            scope: stage.scope.as_deref().unwrap_or_default().into(),
            position: self.position().micros(),
            events: status.events,
            results: status.results,
            faults: status.faults,
            memory_bytes: status.memory_bytes as u64,
            unsettled: log.unsettled().of(&self.id(), &status.rule).0 as u64,
            absent: self.absences.awaited_nodes().iter().map(ToString::to_string).collect(),
            provisional: self.copy.is_some(),
            blind: self.absences.reaches_no_input() || !self.has_input(),
            overloaded: status.overloaded.map(|overload| overload.to_string()),
            correcting: correcting as u64,
            own_clocks: own_clocks as u64,
            as_of: None,
            gaps: self.gaps().iter().map(ToString::to_string).collect(),
        })
    }
}
