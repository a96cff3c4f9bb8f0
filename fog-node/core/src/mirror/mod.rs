//! Copies the result logs of the nodes that run stages into the coordinator's.

mod granted;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use fogcep_formats::Status;
use fogcep_model::columns::Cursor;
use fogcep_model::{Name, Time};
use fogcep_plan::{DiskId, Stage};
use fogcep_proto::node::MirrorPosition;
use fogcep_proto::{Plain, Wire};
use fogcep_store::Error;

use self::granted::GrantedRules;
use crate::codec::{FlowBatch, Terms};
use crate::flow::{FlowContext, RunningFlow, results};
use crate::homes::Homes;
use crate::node::{Node, Parts};
use crate::result_log::{ResultBatch, StageId};

/// What the coordinator knows of the stages that other nodes run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Elsewhere {
    /// The nodes that run, or once ran, a stage.
    pub homes: BTreeMap<Name, DiskId>,
    /// Each stage's incarnation and start, by its name. A stage that was replaced by stages of
    /// other names has incarnation 0, and the start of its successors.
    pub stages: BTreeMap<Name, (u64, Time)>,
    /// The home of each stage that still runs.
    pub home_of: BTreeMap<Name, Name>,
    /// The rules that each home is ordered to run, as pairs of a stage's name and a rule's.
    pub tasks: BTreeMap<Name, BTreeSet<(Name, Name)>>,
}

impl Elsewhere {
    fn runs(&self, (name, incarnation): &StageId) -> bool {
        self.stages.get(name).is_some_and(|(current, _)| current == incarnation)
    }

    /// The part of a home's batch that belongs in the coordinator's log.
    fn to_copy(&self, mut batch: ResultBatch) -> ResultBatch {
        // The home delivers its results itself.
        batch.sends.clear();
        if self.runs(&batch.stage) {
            return batch;
        }
        // A stage that was replaced while it was cut off counts only until its successor's start.
        let end = self.stages.get(&batch.stage.0).map_or(Time::MAX, |&(_, start)| start);
        let is_final = batch.verdict.status == Status::Final || batch.verdict.revision > 0;
        batch.select((0..batch.ids.len()).filter(|&row| is_final && batch.events.times[row] < end))
    }
}

/// A mirror for each home. Each is read on its own, so one site never waits for another.
#[derive(Default)]
pub struct Mirrors {
    elsewhere: Elsewhere,
    is_busy: bool,
    mirrors: BTreeMap<Name, Mirror>,
}

struct Mirror {
    disk: DiskId,
    note: String,
    /// This cursor is committed together with the copies, so no result is copied twice.
    copied: Cursor,
    flow: RunningFlow,
    lost_results: u64,
    granted: GrantedRules,
    /// How many results of other rules than the granted ones came since the coordinator started.
    refused_results: usize,
}

impl Mirror {
    fn open(node: &Name, disk: DiskId, cx: &mut FlowContext) -> Result<Self, Error> {
        let (journal, note) = (&mut cx.streams.journal, format!("mirror/{node}/{disk}"));
        let Plain(MirrorPosition { copied, lost_results }) =
            journal.read_note(&note)?.pop().unwrap_or_default();
        let granted = journal.read_note(&format!("{note}/rules"))?.pop().unwrap_or_default();
        let (copied, (source, cover)) = (Cursor(copied), results::flow(node.clone(), disk));
        let position = results::position(copied);
        let mut flow = RunningFlow::idle(position);
        flow.read((&source, &cover), position, &Terms::at(position).into(), cx);
        Ok(Self { disk, note, copied, flow, lost_results, granted, refused_results: 0 })
    }

    /// Moves past the flow's next batch. It gives the results of granted rules, and tells whether
    /// any results were lost.
    fn take(&mut self, node: &str, next: FlowBatch) -> (Vec<ResultBatch>, bool) {
        let until = results::cursor(next.batch.until);
        let (mut lost, mut batches) = (until - self.copied, Vec::new());
        for batch in next.results.into_iter().map(ResultBatch::from_wire) {
            let unreadable = |error: &_| tracing::error!(node, %error, "cannot read results");
            let Ok(batch) = batch.inspect_err(unreadable) else { continue };
            lost = lost.saturating_sub(batch.ids.len() as u64);
            let rule = &batch.events.stream;
            if self.granted.covers(&batch.stage.0, rule) {
                batches.push(batch);
                continue;
            } else if self.refused_results == 0 {
                tracing::warn!(node, ?rule, "refusing results that a node was not ordered to give");
            }
            self.refused_results += batch.ids.len();
        }
        (self.copied, self.lost_results) = (until, self.lost_results.saturating_add(lost));
        (batches, lost > 0)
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
    pub fn follow(&mut self, elsewhere: Elsewhere, root: &mut Node) -> Result<(), Error> {
        let cx = &mut root.parts().cx;
        let is_gone = |node: &Name, own: &mut Mirror| elsewhere.homes.get(node) != Some(&own.disk);
        self.mirrors.extract_if(.., is_gone).for_each(|(_, gone)| gone.flow.close(cx));
        for (node, &disk) in &elsewhere.homes {
            let mirror = match self.mirrors.entry(node.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Mirror::open(node, disk, cx)?),
            };
            if mirror.granted.renew(elsewhere.tasks.get(node).unwrap_or(&BTreeSet::new())) {
                cx.streams.journal.put_note(&format!("{}/rules", mirror.note), &mirror.granted);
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

    /// Stages the next results of each node, and hands those of keys' homes to `homes`. Call it before
    /// the root's own `work`, which commits them.
    pub fn work(&mut self, homes: &mut Homes, root: &mut Node) -> Result<(), Error> {
        let Parts { ref mut cx, results, .. } = root.parts();
        self.is_busy = false;
        for (node, mirror) in &mut self.mirrors {
            let Some(next) = mirror.flow.poll(cx)? else { continue };
            let ((batches, has_lost), journal) = (mirror.take(node, next), &mut cx.streams.journal);
            for batch in batches {
                if batch.stage.0 == Stage::name_at_home(&batch.events.stream, node) {
                    // A stage that was replaced at its home has its results given again, or a gap.
                    if self.elsewhere.runs(&batch.stage)
                        || !self.elsewhere.home_of.contains_key(&batch.stage.0)
                    {
                        homes.receive(node, batch);
                    }
                } else {
                    results.emit(journal, &self.elsewhere.to_copy(batch));
                }
            }
            if has_lost {
                homes.handle_lost_results(node);
                // The lost results may have settled provisional ones, which would stay open for ever.
                let home_of = &self.elsewhere.home_of;
                results.retract_orphans(journal, |(stage, _), _| home_of.get(stage) == Some(node));
            }
            let (copied, lost_results) = (mirror.copied.0, mirror.lost_results);
            journal.put_note(&mirror.note, &Plain(MirrorPosition { copied, lost_results }));
            self.is_busy = true;
        }
        Ok(())
    }

    /// The cursor of the last result copied from that node.
    pub fn copied(&self, node: &str) -> Cursor {
        self.mirrors.get(node).map_or(Cursor::START, |mirror| mirror.copied)
    }

    /// Describes the results that were lost or refused.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.mirrors.iter().flat_map(|(node, mirror)| mirror.problems(node))
    }
}

#[cfg(test)]
mod tests {
    use fogcep_model::columns::{Batch, EventId, Events, Origin, ResultId};
    use fogcep_proto::results as pb;

    use super::*;
    use crate::result_log::Verdict;

    fn result(rule: &str, cursor: u64) -> pb::ResultBatch {
        let mut events = Events::new(rule.into(), [].into());
        events.push(EventId { time: Time::default(), origin: Origin::default(), ordinal: 0 }, &[]);
        let (cursor, stage, ids) = (Cursor(cursor), ("r@gate".into(), 1), vec![ResultId(7)]);
        ResultBatch {
            cursor,
            stage,
            events,
            ids,
            verdict: Verdict::PLAIN,
            previous: None,
            sends: vec![],
            keying: None,
        }
        .to_wire()
    }

    #[test]
    fn a_mirror_counts_the_results_that_were_dropped_unreadable_or_not_granted() {
        let mut mirror = Mirror {
            disk: DiskId(1),
            note: String::new(),
            copied: Cursor::START,
            flow: RunningFlow::idle(Time::MIN),
            lost_results: 0,
            granted: GrantedRules::default(),
            refused_results: 0,
        };
        mirror.granted.renew(&[("r@gate".into(), "r".into())].into());
        let mut take = |until, results| {
            let position = Batch::empty(results::position(Cursor(until)));
            let (taken, has_lost) = mirror.take("gate", FlowBatch { results, ..position.into() });
            (Vec::from_iter(taken.iter().map(|batch| batch.cursor.0)), has_lost)
        };
        assert_eq!(take(2, vec![result("r", 1), result("other", 2)]), (vec![1], false));
        assert_eq!(take(6, vec![result("r", 6)]), (vec![6], true));
        assert_eq!(
            take(7, vec![pb::ResultBatch { ids: vec![], ..result("r", 7) }]),
            (vec![], true)
        );
        assert_eq!((mirror.copied, mirror.lost_results, mirror.refused_results), (Cursor(7), 4, 1));
    }
}
