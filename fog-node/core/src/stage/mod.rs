//! A stage as it runs: it reads a flow, feeds an engine, and writes a journal.
//!
//! It has one position, and nothing that it emits is visible until the results, the position and
//! what rebuilds its state are durable together. Restart, failover and a better plan are thus all
//! one act: subscribing again from that position.

mod estimate;
mod input;
mod outlet;
mod presence;
mod shadow;
mod state;
mod watch;

use crate::codec::FlowBatch;
use fogcep_engine::Engine;
use fogcep_model::columns::Batch;
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{self as plan, Assignment, Gap, Op};
use fogcep_proto::RuleReport;
use fogcep_store::Error;

use self::input::{admit, opening, owed_from, written_streams};
use self::outlet::Outlet;
pub(super) use self::presence::Roll;
use self::shadow::Shadow;
use self::state::State;
use self::watch::Watch;
use super::context::{Context, earliest};
use super::flow::{IDLE_STEP, Tap, next_idle_step};
use super::ledger::StageId;

/// How far an origin's clock may trail this node's for its progress to count as fresh.
const CLOCK_SKEW: Duration = Duration::from_millis(100);

pub(super) struct Stage {
    outlet: Outlet,
    state: State,
    tap: Tap,
    watch: Watch,
    /// The spans in which a result says `missing`.
    doubtful: Vec<Gap>,
    shadow: Option<Shadow>,
    reviewed: Option<u64>,
    routes_seen: u64,
    /// A position to ask for once, ahead of need.
    glance: Option<Time>,
    /// It could go on while it pulls nothing from an absent input, but would then overtake its
    /// provisional copy again and again.
    stands_still: bool,
}

impl Stage {
    pub(super) fn open(assignment: Assignment, cx: &mut Context) -> Result<Self, Error> {
        let outlet = Outlet { assignment };
        let recovered = State::recover(&outlet.assignment, cx)?;
        let watch = Watch::open(&outlet.assignment.stage.name, recovered.is_none(), cx)?;
        let state = recovered.unwrap_or_else(|| {
            // An earlier rule of the same name has spoken for the time before its stream's progress.
            let start = outlet.streams().map(|(_, stream)| cx.journal.watermark(&stream));
            let start = start.min().unwrap_or(Time::MIN).max(outlet.assignment.start);
            outlet.streams().for_each(|(_, stream)| cx.journal.advance(&stream, start, false));
            State::begin(&outlet.assignment, start, cx)
        });
        let position = state.marks.position;
        let tap = Tap::idle(position);
        Ok(Self {
            outlet,
            state,
            tap,
            watch,
            doubtful: Vec::new(),
            shadow: None,
            reviewed: None,
            routes_seen: 0,
            glance: None,
            stands_still: false,
        })
    }

    pub(super) fn id(&self) -> StageId {
        self.outlet.stage_id()
    }

    pub(super) fn program(&self) -> &Program {
        &self.outlet.assignment.stage.program
    }

    /// Whether anything can ever move it.
    pub(super) fn has_input(&self) -> bool {
        self.outlet.assignment.stage.has_input()
    }

    pub(super) fn position(&self) -> Time {
        self.state.marks.position
    }

    /// Takes another assignment of the same incarnation.
    pub(super) fn follow(&mut self, assignment: Assignment, cx: &mut Context) -> Result<(), Error> {
        let is_same_flow = self.outlet.assignment.stage.input == assignment.stage.input;
        if !is_same_flow || self.outlet.assignment.stage.program != assignment.stage.program {
            self.catch_up(cx);
        }
        let (old, new) = (&self.outlet.assignment.stage.program, &assignment.stage.program);
        let versions = |program: &Program| {
            Vec::from_iter(program.rules.iter().map(|r| (r.name.clone(), r.version)))
        };
        if versions(old) != versions(new) {
            self.outlet.hand_over(&self.state.engine, new, self.position(), cx);
            self.state.change(new, cx)?;
            self.stop_reading(cx);
        }
        (self.outlet.assignment, self.reviewed) = (assignment, None);
        Ok(())
    }

    /// Takes the progress that it has had no need for, so that a change replays as little as can be.
    fn catch_up(&mut self, cx: &mut Context) {
        let FlowBatch { batch, gaps } = self.tap.take();
        if batch.until > self.position() {
            self.feed(batch, gaps, cx);
        }
    }

    fn stop_reading(&mut self, cx: &mut Context) {
        let position = self.position();
        let idle = Tap::idle(position);
        std::mem::replace(&mut self.tap, idle).close(cx);
        self.drop_shadow(cx);
        self.set_stalled(None, cx);
    }

    /// Ends it for good. Its results stay.
    pub(super) fn remove(mut self, cx: &mut Context) {
        self.stop_reading(cx);
        let name = &self.outlet.assignment.stage.name;
        cx.journal.forget_note(&state::note(name));
        cx.journal.forget_note(&watch::note(name));
    }

    pub(super) fn work(&mut self, cx: &mut Context) -> Result<(), Error> {
        let _span =
            tracing::info_span!("stage", name = %self.outlet.assignment.stage.name).entered();
        let (position, now) = (self.position(), cx.clock.steady());
        if self.shadow.as_mut().is_some_and(|shadow| shadow.is_superseded(position, now)) {
            self.drop_shadow(cx);
        }
        if self.reviewed != Some(cx.revision())
            || self.next_deadline().is_some_and(|due| due <= now)
        {
            self.reviewed = Some(cx.revision());
            self.review(cx)?;
        }
        if !self.stands_still
            && let Some(slice) = self.tap.poll(cx)?
        {
            self.feed(slice.batch, slice.gaps, cx);
        }
        // A copy that has just been overtaken would call provisional what is already final.
        if self.shadow.as_ref().is_some_and(|shadow| shadow.is_behind(self.position())) {
            self.drop_shadow(cx);
        }
        match &mut self.shadow {
            Some(shadow) => shadow.work(&self.state.engine, &self.watch, &self.outlet, cx),
            None => Ok(()),
        }
    }

    /// Reads what can be reached, in the way that the tree allows.
    fn review(&mut self, cx: &mut Context) -> Result<(), Error> {
        if self.outlet.assignment.paused {
            self.stop_reading(cx);
            return Ok(());
        }
        if !self.watch.awaited_nodes().is_empty() {
            self.catch_up(cx);
        }
        let (assignment, marks) = (&self.outlet.assignment, &self.state.marks);
        let stage = &assignment.stage;
        let expiring = self.watch.review(assignment, (owed_from(stage, marks), marks.position), cx);
        self.doubtful = self.outlet.cast(self.watch.gaps(), cx);
        let cover = self.watch.read(&stage.cover);
        let tree = std::mem::replace(&mut self.routes_seen, cx.children.routes_revision());
        // Events that a change held up would otherwise wait a further round trip for progress.
        if !self.tap.reads(&stage.input, &cover) || tree != self.routes_seen {
            self.glance = self.present(cx).or(self.glance);
        }
        self.glance = self.glance.max(expiring.filter(|&before| marks.position < before));
        self.tap.read((&stage.input, &cover), marks.position, &opening(stage, marks), cx);

        let is_previewed = own_inputs(stage).any(|stream| cx.previews.contains_key(&stream));
        let is_held_up = self.watch.is_stalled() || is_previewed;
        let pulls = |flow: &&plan::Flow| matches!(flow.op(), Op::Pull(..));
        self.stands_still = self.watch.is_stalled() && stage.input.parts().iter().any(pulls);
        if is_held_up && !self.watch.is_blind() && self.shadow.is_none() {
            self.shadow = Some(Shadow::fork(&self.state, &self.outlet, cx)?);
        }
        if let Some(shadow) = &mut self.shadow {
            shadow.review(is_held_up, &self.watch, &self.outlet, cx);
        }
        self.set_stalled(Some(is_held_up), cx);
        Ok(())
    }

    /// `is_held_up` is none for a stage that does not run, whose readers simply wait.
    fn set_stalled(&self, is_held_up: Option<bool>, cx: &mut Context) {
        for (rule, stream) in self.outlet.streams() {
            let is_overloaded = self.state.engine.is_overloaded(&rule.name);
            let is_stalled = is_held_up.is_some_and(|is_held_up| is_held_up || is_overloaded);
            let changed =
                if is_stalled { cx.stalled.insert(stream) } else { cx.stalled.remove(&stream) };
            cx.local_revision += u64::from(changed);
        }
    }

    fn drop_shadow(&mut self, cx: &mut Context) {
        if let Some(shadow) = self.shadow.take() {
            shadow.discard(&self.outlet, cx);
        }
    }

    fn feed(&mut self, mut batch: Batch, gaps: Vec<Gap>, cx: &mut Context) {
        let (stage, marks) = (&self.outlet.assignment.stage, &self.state.marks);
        let from = marks.position;
        // A table remembers what its writers missed, however long ago.
        let earliest =
            if written_streams(stage, marks).is_empty() { marks.began } else { Time::MIN };
        let matters = |gap: &Gap| Gap { lacks: None, ..gap.clone() }.clipped(earliest, Time::MAX);
        let gaps: Vec<Gap> = gaps.iter().filter_map(matters).collect();
        if !gaps.is_empty() {
            self.watch.add_gaps(gaps, cx);
            self.doubtful = self.outlet.cast(self.watch.gaps(), cx);
        }
        let owed = admit(&mut batch, stage, marks);
        self.state.feed(&batch, owed, &stage.program, cx);
        self.outlet.publish(&mut self.state.engine, from, &self.doubtful, cx);
        if stage.program.rules.iter().any(|rule| self.state.engine.is_overloaded(&rule.name)) {
            self.reviewed = None;
        }
        self.glance.take_if(|glance| *glance <= batch.until);
    }

    /// Asks for the progress that it, or a reader of its results, waits for.
    pub(super) fn want(&mut self, cx: &mut Context) {
        let (position, id) = (self.position(), self.id());
        let unsettled = self
            .program()
            .rules
            .iter()
            .map(|rule| cx.ledger.unsettled().of(&id, &rule.name).1.map(Time::next));
        let finish_line = self.shadow.as_ref().and_then(Shadow::finish_line);
        let own = earliest(
            unsettled
                .chain([finish_line, self.glance])
                .map(|time| time.filter(|&time| time > position)),
        );
        self.tap.set_wanted(wanted(&self.state.engine, position, &self.outlet, own, cx));
        self.tap.want(cx);
        if let Some(shadow) = &mut self.shadow {
            shadow.want(&self.outlet, cx);
        }
    }

    /// An idle stage trails by up to [`IDLE_STEP`], which is no lag that anybody should be shown.
    pub(super) fn freshen(&mut self, cx: &Context) {
        self.glance = Some(self.present(cx).unwrap_or(step_after(self.position())));
    }

    /// How far its inputs should have come. Unknown if it is far behind, or on a clock of events.
    fn present(&self, cx: &Context) -> Option<Time> {
        let streams = self.program().streams.iter().filter_map(|stream| stream.intake());
        let late = streams.map(|intake| intake.late).max().unwrap_or_default();
        let is_near = |present: &Time| *present < self.position() + IDLE_STEP + IDLE_STEP;
        cx.time().map(|time| time - late - CLOCK_SKEW).filter(is_near)
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.watch.deadline.filter(|_| !self.outlet.assignment.paused)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let rules: usize = self.state.engine.status().iter().map(|rule| rule.memory_bytes).sum();
        rules + self.tap.memory_bytes() + self.shadow.as_ref().map_or(0, Shadow::memory_bytes)
    }

    pub(super) fn gaps(&self) -> Vec<Gap> {
        self.watch.gaps()
    }

    pub(super) fn report(&self, cx: &Context) -> impl Iterator<Item = RuleReport> {
        let stage = &self.outlet.assignment.stage;
        self.state.engine.status().into_iter().map(move |status| RuleReport {
            rule: status.rule.to_string(),
            scope: stage.scope.as_deref().unwrap_or_default().into(),
            position: self.position().micros(),
            events: status.events,
            results: status.results,
            faults: status.faults,
            memory_bytes: status.memory_bytes as u64,
            unsettled: cx.ledger.unsettled().of(&self.id(), &status.rule).0 as u64,
            absent: self.watch.awaited_nodes().iter().map(ToString::to_string).collect(),
            provisional: self.shadow.is_some(),
            blind: self.watch.is_blind() || !self.has_input(),
            overloaded: status.overloaded.map(|overload| overload.to_string()),
            gaps: self.gaps().iter().map(ToString::to_string).collect(),
        })
    }
}

/// The nearest position beyond that one, which may be the infinite past.
fn step_after(position: Time) -> Time {
    Time::from_micros(position.micros().saturating_add(1))
}

/// The nearest position at which an engine would give a result or answer one of its readers.
fn wanted(
    engine: &Engine,
    position: Time,
    outlet: &Outlet,
    own: Option<Time>,
    cx: &Context,
) -> Option<Time> {
    let readers = outlet.streams().map(|(_, stream)| cx.wanted.of(&stream));
    let idle = next_idle_step(position).unwrap_or(step_after(position));
    let all = readers.chain([engine.next_deadline().map(Time::next), own, Some(idle)]);
    earliest(all.map(|time| time.filter(|&time| time > position)))
}

/// What the journal of a stage's home calls the streams that it reads there.
fn own_inputs(stage: &plan::Stage) -> impl Iterator<Item = Name> {
    let streams = stage.cover.streams();
    streams.flat_map(|(stream, all)| all.on(&stage.home).iter().map(|own| own.stored_name(stream)))
}
