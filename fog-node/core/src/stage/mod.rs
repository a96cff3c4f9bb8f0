//! Runs stages. A stage reads a flow, feeds an engine, and writes the results to the journal.
//!
//! A stage has one position in its input. Its results become visible only in a commit that also
//! holds that position and what is needed to rebuild the engine. After a restart, a failover or a
//! change of plan, the stage therefore only has to subscribe again from its position.

mod absences;
mod away;
mod correction;
mod estimate;
mod forgotten;
mod healed;
mod input;
mod leaving;
mod outages;
mod output;
mod presence;
mod provisional;
mod runner;
mod setup;
mod share;
mod state;

use std::collections::BTreeMap;

use fogcep_model::columns::Cursor;
use fogcep_model::{Name, Time};
use fogcep_plan::{Assignment, Gap};
use fogcep_proto::Leaving;
use fogcep_store::Error;

pub(crate) use self::correction::Move;
use self::leaving::Leavers;
use self::presence::PresenceCache;
pub(crate) use self::runner::StageRunner;
use crate::flow::FlowContext;
use crate::late::Inbox;
use crate::result_log::{ResultLog, StageId};

/// The stages that run on a node.
#[derive(Default)]
pub struct Stages {
    /// Each stage comes after the stages whose results it reads.
    runners: Vec<StageRunner>,
    presence: PresenceCache,
    inbox: Inbox,
    leavers: Leavers,
}

impl Stages {
    /// The name and the position of each stage.
    pub fn positions(&self) -> impl Iterator<Item = (Name, Time)> {
        self.iter().map(|stage| (stage.id().0, stage.position()))
    }

    /// The position at which the present version of that rule began here.
    pub fn began(&self, rule: &str) -> Option<Time> {
        self.iter().find(|stage| stage.program().rule(rule).is_some()).map(StageRunner::began)
    }

    /// Every span of input that one of the stages will never evaluate.
    pub fn gaps(&self) -> Vec<Gap> {
        self.iter().flat_map(StageRunner::gaps).collect()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &StageRunner> {
        self.runners.iter()
    }

    pub(crate) fn find(&mut self, name: &str) -> Option<&mut StageRunner> {
        self.runners.iter_mut().find(|own| *own.stage().name == *name)
    }

    /// The rules whose keys this node no longer houses.
    pub(crate) fn leaving(&mut self, memory_bytes: usize, cursor: Cursor, now: Time) -> &[Leaving] {
        self.leavers.review(&self.runners, memory_bytes, (cursor, now))
    }

    /// Runs exactly these stages from now on. Provisional results that no stage is left to settle,
    /// here or elsewhere, are retracted.
    pub(crate) fn follow(
        &mut self,
        assignments: &[Assignment],
        runs_elsewhere: impl Fn(&StageId) -> bool,
        results: &mut ResultLog,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let id = |assignment: &Assignment| (assignment.stage.name.clone(), assignment.incarnation);
        let mut old = BTreeMap::from_iter(self.runners.drain(..).map(|stage| (stage.id(), stage)));
        let kept = Vec::from_iter(assignments.iter().map(|assignment| old.remove(&id(assignment))));
        old.into_values().for_each(|stage| stage.remove(cx));
        for (assignment, kept) in assignments.iter().cloned().zip(kept) {
            self.runners.push(match kept {
                Some(mut stage) => stage.follow(assignment, results, cx).map(|()| stage)?,
                None => StageRunner::open(assignment, cx)?,
            });
        }
        self.inbox.review_again();
        *cx.moved = true;

        let fed = self.iter().filter(|stage| stage.has_input());
        let own = BTreeMap::from_iter(fed.map(|stage| (stage.id(), stage.program())));
        results.retract_orphans(&mut cx.streams.journal, |stage, rule| match own.get(stage) {
            Some(program) => program.rule(rule).is_none(),
            None => !runs_elsewhere(stage),
        });
        Ok(())
    }

    /// Feeds each stage its next batch.
    pub(crate) fn work(
        &mut self,
        results: &mut ResultLog,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let revision = presence::revision(cx);
        for (stream, gap) in self.inbox.work(self.runners.iter().map(StageRunner::stage), cx)? {
            self.runners
                .iter_mut()
                .for_each(|own| own.handle_lost_changes(&stream, &gap, cx.streams));
        }
        for stage in &mut self.runners {
            stage.work(&mut self.presence, results, cx)?;
            // Stages that read the same events take their checkpoints together, which adds up.
            if cx.streams.journal.has_staged_much() {
                cx.streams.commit(cx.clock)?;
                *cx.moved = true;
            }
        }
        *cx.moved |= presence::revision(cx) != revision;
        Ok(())
    }

    /// Readers go first, so that a stage knows what they want before it asks its own input.
    pub(crate) fn want(&mut self, results: &ResultLog, cx: &mut FlowContext) {
        self.runners.iter_mut().rev().for_each(|stage| stage.want(results, cx));
        self.inbox.want(cx);
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.iter().map(StageRunner::memory_bytes).sum::<usize>() + self.inbox.memory_bytes()
    }

    /// Brings idle stages up to the present, so that a status shows no false lag.
    pub(crate) fn refresh(&mut self, now: Option<Time>) {
        self.runners.iter_mut().for_each(|stage| stage.refresh(now));
    }
}
