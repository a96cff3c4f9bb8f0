//! One rule whose keys have homes: which keys move to the cloud, and when all do.

mod orders;
mod results;

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::key::KeyHash;
use fogcep_model::rules::{Program, Rule};
use fogcep_model::{Duration, Name, Time, Value};
use fogcep_plan::{CLOUD, DatedKey, Source};
use fogcep_store::{Error, Journal};

pub use self::orders::HomeOrders;
use super::census::Census;
use super::directory::{Directory, PlaceId, Sighting};
use super::held::Held;
use super::keys::RuleKeys;
use super::tenure::{Ending, Tenure};
use super::{HomeCounts, Need};
use crate::clock::earliest;
use crate::flow::FlowContext;
use crate::stage::{Move, StageRunner};
use crate::streams::gap;

/// The cloud takes over all keys once half of them span gateways, if those are at least so many.
const MIN_SPANNING_KEYS: usize = 8;
/// It also does once a quarter have moved, and at least so many. Each has cost a replay.
const MANY_MOVED_KEYS: usize = 5_000;
/// A gateway with more keys than this probably draws new ones all the time.
const MAX_KEYS_AT_HOME: usize = 20_000;
/// A home's results can trail what it has told of its keys.
const RESULTS_TRAIL: Duration = Duration::from_seconds(60);
const LAST_RESULTS: Duration = Duration::from_seconds(3600);

pub(super) struct HousedRule {
    pub(super) tenure: Tenure,
    keys: RuleKeys,
    held: Held,
    /// The keys that the cloud's stage has yet to be handed.
    moves: Vec<Move>,
    /// When the coordinator started, or the homes began. Earlier results come as a backlog, and may overtake
    /// the news that their key has moved.
    opened: Time,
    /// When the keys of the `EXPECT` table go silent if nobody has heard them, until that was checked.
    unheard_at: Option<Time>,
    /// What the coordinator must do about the latest changes.
    pub(super) need: Need,
    /// The steady time at which held results stop waiting for an absent gateway.
    pub(super) deadline: Option<Time>,
}

impl HousedRule {
    pub(super) fn open(tenure: Tenure, cx: &mut FlowContext) -> Result<Self, Error> {
        let (name, journal, opened) =
            (&tenure.rule().name, &mut cx.streams.journal, cx.clock.time_or_steady());
        let (keys, held) = (RuleKeys::open(name, journal)?, Held::open(name, journal)?);
        Ok(Self {
            tenure,
            keys,
            held,
            moves: Vec::new(),
            opened,
            unheard_at: None,
            need: Need::Nothing,
            deadline: None,
        })
    }

    pub(super) fn remove(self, journal: &mut Journal) {
        // A later rule of this name goes on after the results that were given.
        journal.advance(&self.tenure.rule().name, self.keys.all_given_until(), false);
        self.keys.remove(journal);
        self.held.remove(journal);
    }

    pub(super) fn save(&mut self, journal: &mut Journal) {
        self.keys.save(journal);
        self.held.save(journal);
    }

    /// Takes the rule as it now is, with its keyspace or the reason why its keys can have no homes.
    /// The cloud's stage has yet to hear of it.
    pub(super) fn follow_rule(
        &mut self,
        (rule, keyspace): (&Arc<Rule>, Result<Vec<Source>, String>),
        gateways: impl FnOnce(&[Source]) -> Vec<Name>,
        stage: Option<&mut StageRunner>,
    ) {
        let is_edit = rule.version != self.tenure.rule().version;
        self.tenure.set_rule(rule);
        if is_edit {
            self.keys.result_count = 0;
        }
        if self.tenure.ending.as_ref().is_some_and(|ending| ending.is_over || ending.is_edit) {
            return;
        }
        if let Some(stage) = stage.filter(|_| is_edit) {
            stage.set_open_alarms(self.keys.open_alarms().values().cloned().collect());
        }
        let reason = match keyspace {
            Ok(keyspace) if keyspace == self.tenure.keyspace => return,
            Ok(_) => "an edit has changed its keys".into(),
            Err(reason) => reason,
        };
        if is_edit {
            self.tenure.ending = Some(Ending { reason, is_edit, ..Ending::default() });
        } else {
            self.end(reason, gateways(&self.tenure.keyspace));
        }
    }

    /// Has the cloud take over all keys from those gateways.
    fn end(&mut self, reason: String, gateways: Vec<Name>) {
        if self.tenure.ending.is_none() {
            tracing::info!(rule = %self.tenure.rule().name, reason, "the cloud takes over all keys");
            self.tenure.ending = Some(Ending { reason, gateways, ..Ending::default() });
            self.need = Need::Plan;
        }
    }

    fn end_at(&mut self, reason: String, directory: &Directory) {
        let gateways = directory.places().filter(|(_, place)| place.is_gateway());
        self.end(reason, gateways.map(|(_, place)| place.node.clone()).collect());
    }

    /// Moves each key that has turned up away from its home.
    pub(super) fn see(&mut self, news: &[Sighting], directory: &Directory) {
        if self.tenure.is_stateless() {
            return;
        }
        for &Sighting { key, time } in news {
            let seen = &directory.keys[&key];
            if self.tenure.looks_up_rows {
                self.need = self.need.max(Need::Orders);
            }
            let must_move = match &self.tenure.ending {
                Some(ending) => !ending.is_edit && ending.position.is_some_and(|end| time < end),
                None => {
                    let has_home =
                        matches!(seen.at[..], [(only, _)] if directory.place(only).is_gateway());
                    !has_home || self.keys.moved().contains_key(&key)
                }
            };
            if must_move {
                self.move_key(&seen.key, time, directory);
            }
        }
        if news.is_empty() || self.tenure.ending.is_some() {
            return;
        }
        let mut gateways = directory.places().filter(|(_, place)| place.is_gateway());
        if let Some((_, place)) = gateways.find(|(_, place)| place.key_count > MAX_KEYS_AT_HOME) {
            self.end_at(format!("{} has seen over {MAX_KEYS_AT_HOME} keys", place.node), directory);
        } else if self.has_moves() {
            let spans = |key: &&KeyHash| directory.gateways_of(key).count() > 1;
            let spanning = self.keys.moved().keys().filter(spans).count();
            if spanning >= MIN_SPANNING_KEYS && 2 * spanning >= directory.keys.len() {
                self.end_at("most of its keys span gateways".into(), directory);
            }
        }
    }

    /// Lets the cloud give a key's results from that time on.
    fn move_key(&mut self, key: &[Value], from: Time, directory: &Directory) {
        let hash = KeyHash::of(key);
        let from = self.held.first(&hash).map_or(from, |held| held.min(from));
        let sightings = directory.keys.get(&hash).map_or(&[][..], |seen| &seen.at);
        let places = Vec::from_iter(sightings.iter().map(|&(id, _)| directory.place(id)));
        let unheard_at =
            self.unheard_at.filter(|&time| sightings.iter().all(|&(_, first)| time < first));
        let from = unheard_at.map_or(from, |time| time.min(from));
        let known = self.keys.moved().get(&hash).map(|moved| moved.from);
        let home = places.first().map_or_else(|| "".into(), |place| place.node.clone());
        self.moves.push(Move {
            key: key.into(),
            from,
            given_until: self.keys.given_until(&home),
            due: Time::MIN,
            first_seen: sightings.iter().map(|&(_, first)| first).fold(from, Time::min),
            home: known.is_none().then_some(home),
            open_since: self.keys.open_alarms().get(&hash).map(|&(_, since)| since),
        });
        if known.is_none_or(|known| from < known) {
            self.keys.add_moved(DatedKey { key: key.into(), from });
        }
        if self.tenure.ending.is_some() {
            return;
        }
        for place in places.into_iter().filter(|place| place.is_gateway()) {
            if self.tenure.add_read(&place.node) {
                self.need = Need::Plan;
            }
        }
        if self.keys.moved().len() > MANY_MOVED_KEYS.max(directory.keys.len() / 4) {
            self.end_at("a quarter of its keys have no home".into(), directory);
        }
    }

    /// A gateway was wiped or retired after it had told of its keys up to that time.
    pub(super) fn handle_departure(
        &mut self,
        (id, told): (PlaceId, Time),
        directory: &Directory,
        (stage, cx): (&mut StageRunner, &mut FlowContext),
    ) {
        let node = &directory.place(id).node;
        if &**node == CLOUD {
            return;
        }
        self.add_loss(node, (told - RESULTS_TRAIL).max(self.keys.given_until(node)), stage, cx);
        if let Some(ending) = &mut self.tenure.ending {
            ending.gateways.retain(|own| own != node);
            self.need = Need::Plan;
        }
        if self.tenure.read.contains(node) {
            self.tenure.read.retain(|own| own != node);
            self.need = Need::Plan;
        }
        for seen in directory.keys_at(id).filter(|seen| !seen.key.is_empty()) {
            if !self.keys.moved().contains_key(&KeyHash::of(&seen.key))
                && self.tenure.ending.is_none()
            {
                self.move_key(&seen.key, Time::MAX, directory);
            }
        }
    }

    /// A home has dropped results before they were copied.
    pub(super) fn handle_lost_results(
        &self,
        home: &Name,
        stage: &mut StageRunner,
        cx: &mut FlowContext,
    ) {
        self.add_loss(home, self.keys.given_until(home), stage, cx);
    }

    fn add_loss(&self, node: &Name, from: Time, stage: &mut StageRunner, cx: &mut FlowContext) {
        let until = cx.clock.time_or_steady();
        let from = from.max(self.tenure.start).min(until - Duration::TICK);
        // The cloud stands for several homes that were away.
        let stream = if &**node == CLOUD {
            &self.tenure.rule().name
        } else {
            &self.tenure.keyspace[0].stream
        };
        stage.add_loss(&gap(node, stream, from..until), cx.streams);
    }

    /// A home has stopped, or soon will. Its position is known once all its earlier results have come.
    pub(super) fn handle_leaving(
        &mut self,
        id: PlaceId,
        position: Option<Time>,
        directory: &Directory,
    ) {
        let node = &directory.place(id).node;
        self.end_at(format!("{node} lacks the memory for its keys"), directory);
        let Some(Ending { position: Some(_), gateways, .. }) = &mut self.tenure.ending else {
            return;
        };
        if let Some(position) = position
            && gateways.extract_if(.., |own| own == node).count() > 0
        {
            for seen in directory.keys_at(id) {
                self.replay_from(&seen.key, position, directory);
            }
            self.need = Need::Plan;
        }
    }

    /// Makes sure that the cloud gives the results of a moved key from that time on.
    fn replay_from(&mut self, key: &[Value], from: Time, directory: &Directory) {
        if self.keys.moved().get(&KeyHash::of(key)).is_some_and(|moved| from < moved.from) {
            self.move_key(key, from, directory);
        }
    }

    /// Does what has to wait until the gateways have told of their keys, and asks them for that.
    pub(super) fn review(
        &mut self,
        census: &mut Census,
        stage: &mut StageRunner,
        cx: &mut FlowContext,
    ) {
        let (rule, now) = (self.tenure.rule().clone(), cx.clock.steady());
        self.deadline = None;
        if let Some(ending) = &mut self.tenure.ending {
            let Some(position) = ending.position else { return };
            // After an edit no home says when its last results have come, so they are given time.
            let position = if ending.is_edit { position + LAST_RESULTS } else { position };
            census.wanted = earliest([census.wanted, Some(position)]);
            let mut gateways = census.directory.places().filter(|(_, place)| place.is_gateway());
            if ending.gateways.is_empty()
                && gateways.all(|(id, _)| census.told(id) >= Some(position))
            {
                (ending.is_over, self.need) = (true, Need::Plan);
                self.keys.clear(&mut cx.streams.journal);
            }
            return;
        }
        let (overdue, next) = census.overdue(rule.give_up, now);
        stage.set_overdue(overdue);
        self.deadline = earliest([self.held.overdue(rule.patience), next]);
        let unheard_at = self.unheard_at;
        if self.held.due.is_none() && unheard_at.is_none() {
            return;
        }
        let (told, deadline) = census.told_by_all(rule.patience, now);
        self.deadline = earliest([self.deadline, deadline]);
        if let Some(time) = unheard_at.filter(|&time| time < told) {
            // With every gateway away, only the clock can tell that the time has come.
            match cx.clock.deadline(time + stage.program().longest_late()).filter(|&due| now < due)
            {
                Some(due) => self.deadline = earliest([self.deadline, Some(due)]),
                None => self.watch_unheard(time, stage.program(), &census.directory),
            }
        }
        census.wanted = earliest([
            census.wanted,
            self.held.due,
            unheard_at.map(Time::next).filter(|&own| own > told),
        ]);
    }

    /// Moves the keys of the `EXPECT` table that no gateway had heard by that time.
    fn watch_unheard(&mut self, time: Time, program: &Program, directory: &Directory) {
        let rule = self.tenure.rule().clone();
        (self.tenure.expected, self.unheard_at) = (Some(rule.version), None);
        let Some(table) = rule.expected().and_then(|name| program.table(name)) else { return };
        for key in table.rows.iter().map(|row| table.key_of(row)) {
            let seen = directory.keys.get(&KeyHash::of(&key));
            if seen.is_none_or(|seen| seen.at.iter().all(|&(_, first)| time < first)) {
                self.move_key(&key, time, directory);
            }
        }
    }

    /// Counts what the cloud's stage has given since the last call, and returns whether that was anything.
    pub(super) fn count_results(&mut self, stage: &StageRunner) -> bool {
        let count = stage.take_result_count();
        self.keys.result_count += count;
        count > 0
    }

    pub(super) fn counts(&self) -> HomeCounts {
        let moved_keys =
            if self.tenure.ending.is_none() { self.keys.moved().len() as u64 } else { 0 };
        HomeCounts { results: self.keys.result_count, moved_keys }
    }

    /// Whether the stage has to be briefed although no orders have changed.
    pub(super) fn has_moves(&self) -> bool {
        !self.moves.is_empty()
    }

    /// Tells the cloud's stage, which reads the right gateways by now, which keys are its own.
    pub(super) fn brief(
        &mut self,
        stage: &mut StageRunner,
        census: Option<&Census>,
        cx: &mut FlowContext,
    ) {
        let rule = self.tenure.rule();
        let within = rule.expected_within().filter(|_| self.tenure.expected != Some(rule.version));
        self.unheard_at = within.map(|within| stage.began() + within);
        if self.tenure.ending.as_ref().is_some_and(|ending| ending.position.is_none()) {
            self.take_over(stage, census, cx);
        }
        let (has_homes, is_stateless) = (self.tenure.ending.is_none(), self.tenure.is_stateless());
        let keys =
            (has_homes && !is_stateless).then(|| self.keys.moved().keys().copied().collect());
        stage.set_share(keys, has_homes);
        if let Some(Ending { position: Some(end), is_edit: false, .. }) = self.tenure.ending
            && is_stateless
        {
            stage.set_homes_ended(end);
        }
        stage.set_given_until(self.keys.all_given_until());
        if self.tenure.ending.is_some() {
            stage.set_away(&BTreeMap::new());
            stage.set_overdue(Vec::new());
        }
        if self.has_moves() {
            stage.take_moves(std::mem::take(&mut self.moves), cx);
        }
    }

    fn take_over(
        &mut self,
        stage: &mut StageRunner,
        census: Option<&Census>,
        cx: &mut FlowContext,
    ) {
        let (rule, given_until) = (self.tenure.rule().name.clone(), self.keys.all_given_until());
        let is_stateless = self.tenure.is_stateless();
        let Some(ending) = &mut self.tenure.ending else { return };
        let (is_edit, journal) = (ending.is_edit, &mut cx.streams.journal);
        // Where no replay compares the results, the stage must go on after those that stand.
        let present = cx.clock.time_or_steady() - stage.program().longest_late();
        let position = match (is_edit, is_stateless) {
            // The new version loses no time to a gateway whose clock is ahead.
            (true, _) => stage.position().max(given_until.min(present)),
            (false, true) => stage.position().max(given_until),
            (false, false) => stage.position(),
        };
        ending.position = Some(position);
        // A rule that begins to read this one finds none of the homes' results in its stream.
        if let Some(lacking) =
            gap(&CLOUD.into(), &rule, self.tenure.start..given_until).clipped(Time::MIN, Time::MAX)
        {
            cx.streams.gaps.add(journal, lacking);
        }
        let Some(census) = census else { return };
        if is_edit {
            // The earlier version has given the results before this position.
            journal.advance(&rule, position, false);
            let away =
                census.away.keys().filter_map(|node| census.told(census.directory.find(node)?));
            away.min().into_iter().for_each(|told| self.add_loss(&CLOUD.into(), told, stage, cx));
        } else if !is_stateless {
            if let Some(time) = self.unheard_at.filter(|&time| time < position) {
                self.watch_unheard(time, &stage.stage().program, &census.directory);
            }
            for (hash, seen) in &census.directory.keys {
                if !self.keys.moved().contains_key(hash) {
                    self.move_key(&seen.key, position, &census.directory);
                }
            }
        }
        self.held.due = self.held.due.map(|_| Time::MIN);
    }
}
