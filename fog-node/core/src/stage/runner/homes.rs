//! What a stage does about keys' homes, in the cloud and at a home.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::columns::Cursor;
use fogcep_model::key::{Key, KeyHash};
use fogcep_model::{Duration, Name, Time, Value};
use fogcep_plan::{Assignment, DatedKey, Gap, Grid};
use fogcep_proto::Leaving;

use super::StageRunner;
use crate::clock::earliest;
use crate::flow::FlowContext;
use crate::stage::correction::{KeyId, Move};
use crate::stage::forgotten::Owner;
use crate::streams::{Streams, gap};

/// A stage that reads no gateway moves on this often, so that it has little to catch up when it must.
const IDLE_STEP: Grid = Grid(Duration::from_seconds(60));

/// In the cloud.
impl StageRunner {
    pub(crate) fn incarnation(&self) -> u64 {
        self.output.assignment.incarnation
    }

    /// The position at which the present version of the rule began.
    pub(crate) fn began(&self) -> Time {
        self.state.input.began
    }

    /// Whether no event has reached the stage, and it has given nothing.
    pub(crate) fn is_untouched(&self) -> bool {
        let is_idle = self.state.engine.status().iter().all(|own| own.events + own.results == 0);
        is_idle && self.state.late.is_untouched()
    }

    /// How many final results it has given since the last call. Its engine also counts those of other keys.
    pub(crate) fn take_result_count(&self) -> u64 {
        self.output.result_count.take()
    }

    /// Lets the stage decide only those keys, or all whose events it reads.
    pub(crate) fn set_share(&mut self, keys: Option<BTreeSet<KeyHash>>, has_homes: bool) {
        (self.state.share.keys, self.state.share.has_homes) = (keys, has_homes);
    }

    /// The homes of a rule without state have evaluated their events before that time.
    pub(crate) fn set_homes_ended(&mut self, time: Time) {
        self.state.share.homes_ended = time;
    }

    /// All results of the homes lie before that time.
    pub(crate) fn set_given_until(&mut self, time: Time) {
        self.state.share.given_until = time;
    }

    /// `away` holds the steady time since which each home is away.
    pub(crate) fn set_away(&mut self, away: &BTreeMap<Name, Time>) {
        if self.state.share.away != *away {
            self.state.share.away.clone_from(away);
            self.reviewed = None;
        }
    }

    /// Lists the input of the homes that have been away for too long.
    pub(crate) fn set_overdue(&mut self, gaps: Vec<Gap>) {
        self.state.share.overdue = gaps;
    }

    /// The next version of the rule inherits these alarms, which are open at their homes.
    pub(crate) fn set_open_alarms(&mut self, alarms: Vec<(Vec<Value>, Time)>) {
        self.state.share.open_alarms = alarms;
    }

    /// Replays those keys once the stage has passed what their homes have given.
    pub(crate) fn take_moves(&mut self, mut moves: Vec<Move>, cx: &mut FlowContext) {
        let (position, began, rule) = (self.position(), self.began(), self.stage().name.clone());
        let present = cx.clock.time_or_steady() - self.program().longest_late();
        for moved in &mut moves {
            let key = KeyId::of(&moved.key);
            let ignored = self.state.share.first_ignored(&key.hash).unwrap_or(Time::MAX);
            if moved.home.is_none() {
                (moved.from, moved.given_until) = (moved.from.min(position), position);
            }
            moved.due = moved.given_until.max(present);
            moved.from = moved.from.min(ignored).min(moved.due);
            // What an earlier version has given cannot be corrected.
            if moved.from < began && self.state.has_predecessor() {
                let uncorrected = gap(&cx.settings.name, &rule, moved.from..began);
                self.forget(&key.bytes, &uncorrected, cx.streams);
                moved.from = began;
            }
        }
        self.corrector.take_moves(&moves, cx);
        self.state.take_moves(moves, &mut cx.streams.journal);
        self.drop_copy(cx);
        (self.reviewed, *cx.moved) = (None, true);
    }

    /// Lists a span in which results of the homes may be lacking.
    pub(crate) fn add_loss(&mut self, lost: &Gap, streams: &mut Streams) {
        self.forget(&Key::new(), lost, streams);
    }

    fn forget(&mut self, key: &Key, lost: &Gap, streams: &mut Streams) {
        self.output.forgotten.add(key, (lost, Owner::Predecessor), &mut streams.journal);
        self.output.mark_doubtful(self.absences.gaps(), streams);
    }

    /// The next position that the stage should reach for the sake of moving keys.
    pub(super) fn need_for_homes(&self) -> Option<Time> {
        let (position, stage) = (self.position(), self.stage());
        let dues = self.state.late.moves.values().map(|moved| moved.due);
        let is_idle = self.state.share.has_homes
            && position.is_finite()
            && stage.cover.streams().all(|(_, all)| all.iter().all(|own| own.node == stage.home));
        earliest([
            dues.filter(|&due| due > position).min(),
            is_idle.then(|| IDLE_STEP.end(position)),
            self.output.assignment.ends,
        ])
    }
}

pub(super) fn granted_keys(assignment: &Assignment) -> Option<BTreeSet<KeyHash>> {
    Some(assignment.granted.as_ref()?.iter().map(|granted| KeyHash::of(&granted.key)).collect())
}

/// At a home.
impl StageRunner {
    /// Replays the keys whose rows have come since those that were `earlier` granted.
    pub(super) fn follow_grants(&mut self, earlier: Option<Vec<DatedKey>>, cx: &mut FlowContext) {
        let Some(granted) = &self.output.assignment.granted else { return };
        self.state.share.keys = granted_keys(&self.output.assignment);
        let Some(earlier) = earlier else { return };
        let earlier = BTreeMap::from_iter(earlier.iter().map(|own| (&own.key, own.from)));
        let new =
            granted.iter().filter(|own| earlier.get(&own.key).is_none_or(|&from| own.from < from));
        let moves = Vec::from_iter(new.map(|DatedKey { key, from }| Move {
            key: key.clone(),
            from: *from,
            given_until: Time::MIN,
            due: Time::MIN,
            home: (!earlier.contains_key(key)).then(|| "".into()),
            open_since: None,
            first_seen: *from,
        }));
        if !moves.is_empty() {
            self.take_moves(moves, cx);
        }
    }

    pub(in crate::stage) fn has_ended(&self) -> bool {
        self.output.assignment.ends.is_some_and(|end| end <= self.position())
    }

    pub(in crate::stage) fn must_leave(&self) -> bool {
        self.stage().is_at_home() && (self.has_ended() || self.state.is_overloaded())
    }

    /// The node's result log ends at `cursor`.
    pub(in crate::stage) fn leaving(&self, cursor: Cursor) -> Leaving {
        let rule = &self.program().rules[0].name;
        let overloads = self.state.engine.status().into_iter().filter_map(|own| own.overloaded);
        let decided =
            overloads.map(|own| own.at).fold(self.state.engine.results_until(rule), Time::min);
        let position = decided.max(self.began()).min(self.state.late.owed_from());
        let position = self.has_ended().then_some(position.micros());
        Leaving {
            rule: rule.to_string(),
            incarnation: self.incarnation(),
            position,
            cursor: cursor.0,
        }
    }
}
