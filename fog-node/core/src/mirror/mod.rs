//! Copies the ledgers of the nodes that run `AT` stages into the coordinator's.

mod mandate;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use fogcep_formats::Status;
use fogcep_model::{Name, Time};
use fogcep_plan::DiskId;
use fogcep_store::{Error, Journal};

use self::mandate::Mandate;
use crate::codec::Terms;
use crate::flow::{FlowContext, RunningFlow};
use crate::ledger::{self, ResultBatch, ResultLog, StageId};
use crate::node::{Node, Parts};

/// What the coordinator knows of the stages that other nodes run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Elsewhere {
    /// The nodes that run, or once ran, a stage.
    pub homes: BTreeMap<Name, DiskId>,
    /// Each of those stages by name, with its incarnation and its start. One that has given way to
    /// stages of other names has incarnation 0, and their start.
    pub stages: BTreeMap<Name, (u64, Time)>,
    /// The home of each that still runs.
    pub home_of: BTreeMap<Name, Name>,
    /// By home, each rule that it is ordered to run, after the name of its stage.
    pub tasks: BTreeMap<Name, BTreeSet<(Name, Name)>>,
}

impl Elsewhere {
    fn runs(&self, (name, incarnation): &StageId) -> bool {
        self.stages.get(name).is_some_and(|(current, _)| current == incarnation)
    }
}

/// Each ledger is read on its own, so one site never waits for another.
#[derive(Default)]
pub struct Mirrors {
    elsewhere: Elsewhere,
    is_busy: bool,
    mirrors: BTreeMap<Name, Mirror>,
}

struct Mirror {
    disk: DiskId,
    /// Committed together with what was copied, so nothing is copied twice.
    position: Time,
    flow: RunningFlow,
    lost_results: u64,
    mandate: Mandate,
    /// Those beyond its mandate, since the coordinator started.
    refused_results: usize,
}

fn note(node: &str, disk: DiskId) -> String {
    format!("mirror/{node}/{disk}")
}

fn mandate_note(node: &str, disk: DiskId) -> String {
    format!("mirror/{node}/{disk}/rules")
}

impl Mirror {
    fn open(node: &Name, disk: DiskId, cx: &mut FlowContext) -> Result<Self, Error> {
        let (position, lost_results) =
            cx.streams.journal.note(&note(node, disk))?.pop().unwrap_or((ledger::position(1), 0));
        let mandate = cx.streams.journal.note(&mandate_note(node, disk))?.pop().unwrap_or_default();
        let (mut flow, (source, cover)) =
            (RunningFlow::idle(position), ledger::flow(node.clone(), disk));
        flow.read((&source, &cover), position, &Terms::at(position).into(), cx);
        Ok(Self { disk, position, flow, lost_results, mandate, refused_results: 0 })
    }

    fn admits(&mut self, node: &str, emission: &ResultBatch) -> bool {
        let (stage, rule) = (&emission.stage.0, &emission.events.stream);
        let is_covered = self.mandate.covers(stage, rule);
        if !is_covered {
            if self.refused_results == 0 {
                tracing::warn!(node, ?rule, "refusing results that a node was not ordered to give");
            }
            self.refused_results += emission.ids.len();
        }
        is_covered
    }

    fn problems(&self, node: &str) -> impl Iterator<Item = String> {
        let (lost, refused) = (self.lost_results, self.refused_results);
        let lost = (lost > 0)
            .then(|| format!("{lost} results of {node} were lost before they reached it"));
        let refused = (refused > 0).then(|| {
            format!("it refused {refused} results of {node}, of rules that it never gave that node")
        });
        lost.into_iter().chain(refused)
    }
}

impl Mirrors {
    /// Copies the results of exactly these stages from now on.
    pub fn follow(&mut self, elsewhere: Elsewhere, node: &mut Node) -> Result<(), Error> {
        let cx = &mut node.parts().cx;
        let is_gone =
            |node: &Name, mirror: &mut Mirror| elsewhere.homes.get(node) != Some(&mirror.disk);
        Vec::from_iter(self.mirrors.extract_if(.., is_gone))
            .into_iter()
            .for_each(|(_, gone)| gone.flow.close(cx));
        for (node, &disk) in &elsewhere.homes {
            let mirror = match self.mirrors.entry(node.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(Mirror::open(node, disk, cx)?),
            };
            if mirror.mandate.renew(elsewhere.tasks.get(node).unwrap_or(&BTreeSet::new())) {
                cx.streams.journal.set_note(&mandate_note(node, disk), &mirror.mandate);
            }
        }
        self.elsewhere = elsewhere;
        Ok(())
    }

    /// Whether another node runs this incarnation of a stage.
    pub fn runs(&self, stage: &StageId) -> bool {
        self.elsewhere.runs(stage)
    }

    /// Whether [`Self::work`] may have more to copy without further input.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// Stages the next results of each node. Call it before the root's own `work`, which commits them.
    pub fn work(&mut self, root: &mut Node) -> Result<(), Error> {
        let Parts { ref mut cx, results, .. } = root.parts();
        self.is_busy = false;
        for (node, mirror) in &mut self.mirrors {
            let Some(slice) = mirror.flow.poll(cx)? else { continue };
            self.is_busy = true;
            let lost = slice.gaps.iter().map(|gap| (gap.until - gap.from).micros() as u64);
            mirror.lost_results = lost.fold(mirror.lost_results, u64::saturating_add);
            for events in &slice.batch.streams {
                for row in 0..events.len() {
                    match ledger::decode(events, row) {
                        Ok(emission) if mirror.admits(node, &emission) => {
                            copy(emission, &self.elsewhere, results, &mut cx.streams.journal)
                        }
                        Ok(_) => {}
                        Err(error) => {
                            tracing::error!(%node, %error, "cannot read a node's results");
                            mirror.lost_results = mirror.lost_results.saturating_add(1);
                        }
                    }
                }
            }
            if !slice.gaps.is_empty() {
                // What would have settled them may be among the lost.
                let is_its =
                    |stage: &StageId, _: &Name| self.elsewhere.home_of.get(&stage.0) == Some(node);
                results.retract_orphans(&mut cx.streams.journal, is_its);
            }
            mirror.position = slice.batch.until;
            cx.streams
                .journal
                .set_note(&note(node, mirror.disk), &(mirror.position, mirror.lost_results));
        }
        Ok(())
    }

    /// The cursor of the last result copied from that node.
    pub fn copied(&self, node: &str) -> u64 {
        self.mirrors.get(node).map_or(0, |mirror| mirror.position.micros() as u64 - 1)
    }

    /// Describes the results that were lost or refused.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.mirrors.iter().flat_map(|(node, mirror)| mirror.problems(node))
    }
}

fn copy(
    mut emission: ResultBatch,
    elsewhere: &Elsewhere,
    results: &mut ResultLog,
    journal: &mut Journal,
) {
    // They were delivered where they arose.
    emission.sends.clear();
    if !elsewhere.runs(&emission.stage) {
        // A stage that was replaced while it was cut off speaks only for the time before that.
        let end = elsewhere.stages.get(&emission.stage.0).map_or(Time::MAX, |&(_, start)| start);
        let is_final = emission.verdict.status == Status::Final;
        emission = emission.select(
            (0..emission.ids.len()).filter(|&row| is_final && emission.events.times[row] < end),
        );
    }
    results.emit(journal, &emission);
}
