//! Lets each key be decided at its *home*, the one gateway at which it has been seen.
//!
//! Every gateway runs a housed rule on all its own events. For a key that no other node has seen, that
//! gives the central results, and the cloud adopts them. A `census` of the keys tells which those are.
//! Any other key *moves*: the rule's stage in the cloud begins to read the key's gateways, replays the
//! key, and corrects whatever its home has given wrongly. A key never moves back.

mod census;
mod directory;
mod held;
mod keys;
mod rule;
mod setting;
mod tenure;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{CLOUD, Digest, KeyHomes};
use fogcep_proto::{message, node as pb};
use fogcep_store::{Error, Journal};

use self::census::Census;
use self::held::Given;
pub use self::rule::HomeOrders;
use self::rule::HousedRule;
pub use self::setting::{Origin, Setting};
use self::tenure::Tenure;
use crate::clock::earliest;
use crate::flow::FlowContext;
use crate::late::LateLog;
use crate::mirror::Mirrors;
use crate::node::{Node, Parts};
use crate::result_log::ResultBatch;

const NOTE: &str = "homes";
/// Each housed rule has a stage on every gateway. Further rules begin in the cloud.
const MAX_RULES: usize = 128;
/// Counts are stored with the next turn, and at the latest after this long.
const COUNTS_STEP: Duration = Duration::from_seconds(1);
/// Homes are sent the rows of new keys no more often than this.
const ORDERS_STEP: Duration = Duration::from_seconds(1);

/// What the coordinator must do before the root works again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// All is as it was.
    Nothing,
    /// Some home gives results of a key that has moved, and should hear of that before long.
    Renewal,
    /// Some home waits for the rows of a new key.
    Orders,
    /// Some stage must read other gateways, or some gateway run other stages.
    Plan,
}

/// What no single stage can count of a rule that has had homes.
pub struct HomeCounts {
    /// The final results that have counted.
    pub results: u64,
    /// The keys that the cloud decides while others are at home.
    pub moved_keys: u64,
}

#[derive(Default, PartialEq)]
struct Tenures {
    rules: BTreeMap<Name, Tenure>,
}

message! { Tenures as pb::Tenures { rules } }

/// The coordinator's part in homes.
///
/// Before it plans, the coordinator calls [`review`](Self::review) and [`layout`](Self::layout). Once
/// the root follows new orders, it calls [`follow`](Self::follow).
#[derive(Default)]
pub struct Homes {
    rules: BTreeMap<Name, HousedRule>,
    stored: Tenures,
    /// The rules whose first gateway has just come, and whose homes begin with the next plan.
    opening: BTreeSet<Name>,
    /// Why the keys of the other rules have no homes.
    in_cloud: BTreeMap<Name, String>,
    censuses: BTreeMap<Digest, Census>,
    origins: Vec<Origin>,
    /// The steady time since which each gateway cannot be reached.
    absent: BTreeMap<Name, Time>,
    /// The revision of the tree, and the number of the cloud's own streams with late events.
    reviewed: Option<(u64, usize)>,
    received: BTreeMap<Name, Vec<Given>>,
    /// The homes that have just been found to have lost results.
    with_losses: Vec<Name>,
    /// Whether some home waits for rows, and the steady time from which it may be sent them.
    owes_orders: bool,
    next_orders: Option<Time>,
    /// The steady time at which to work again even without input.
    deadline: Option<Time>,
}

impl Homes {
    /// Recovers what the root's journal says about homes.
    pub fn load(root: &mut Node) -> Result<Self, Error> {
        let Parts { ref mut cx, .. } = root.parts();
        let stored: Tenures = cx.streams.journal.read_note(NOTE)?.pop().unwrap_or_default();
        let mut homes = Self::default();
        for (name, tenure) in &stored.rules {
            homes.rules.insert(name.clone(), HousedRule::open(tenure.clone(), cx)?);
        }
        homes.open_censuses(cx)?;
        Ok(Self { stored, ..homes })
    }

    /// Decides which rules have homes. A rule can get them only before it has had any event.
    pub fn review(&mut self, setting: &Setting, root: &mut Node) -> Result<(), Error> {
        let Parts { ref mut cx, stages, .. } = root.parts();
        let (mut old, mut in_cloud) = (std::mem::take(&mut self.rules), BTreeMap::new());
        let has_homes =
            |own: &&HousedRule| own.tenure.incarnation.is_some() && own.tenure.ending.is_none();
        let mut count = old.values().filter(has_homes).count();
        for rule in setting.program.rules.iter().filter(|rule| rule.at.is_none()) {
            let (name, keyspace, stage) =
                (&rule.name, setting.keyspace(rule), stages.find(&rule.name));
            let is_fresh = match old.remove(name) {
                Some(mut housed) if housed.tenure.incarnation.is_some() => {
                    housed.follow_rule((rule, keyspace), |own| setting.gateways(own), stage);
                    self.rules.insert(name.clone(), housed);
                    continue;
                }
                // It is still waiting for its first gateway.
                Some(_) => stage.is_none_or(|stage| stage.is_untouched()),
                None => !setting.running.contains(name),
            };
            let keyspace = keyspace.and_then(|keyspace| match () {
                () if count >= MAX_RULES => Err(format!("{MAX_RULES} other rules have homes")),
                () if is_fresh => Ok(keyspace),
                () => {
                    Err("it began there; to give its keys homes, remove it and apply it again"
                        .into())
                }
            });
            match keyspace {
                Ok(keyspace) => {
                    count += 1;
                    let has_gateways = !setting.gateways(&keyspace).is_empty();
                    self.opening.extend(has_gateways.then(|| name.clone()));
                    let housed = HousedRule::open(Tenure::new(rule, keyspace), cx)?;
                    self.rules.insert(name.clone(), housed);
                }
                Err(reason) => _ = in_cloud.insert(name.clone(), reason),
            }
        }
        old.into_values().for_each(|gone| gone.remove(&mut cx.streams.journal));
        for HousedRule { tenure, .. } in self.rules.values_mut() {
            tenure.looks_up_rows |=
                tenure.rule().own_rows(setting.program).is_ok_and(|all| !all.is_empty());
        }
        (self.in_cloud, self.origins, self.reviewed) = (in_cloud, setting.origins.clone(), None);
        Ok(())
    }

    /// Where the keys of each rule without `AT` are decided. A rule that no gateway feeds is left out.
    pub fn layout(&self) -> BTreeMap<Name, KeyHomes> {
        let has_begun = |(name, own): &(&Name, &HousedRule)| {
            own.tenure.incarnation.is_some() || self.opening.contains(*name)
        };
        let housed = self
            .rules
            .iter()
            .filter(has_begun)
            .map(|(name, own)| (name.clone(), own.tenure.layout()));
        let others = self
            .in_cloud
            .iter()
            .map(|(name, why)| (name.clone(), KeyHomes::Cloud { reason: why.clone() }));
        housed.chain(others).collect()
    }

    /// The counts of that rule, if it has ever had homes.
    pub fn counts(&self, rule: &str) -> Option<HomeCounts> {
        self.rules.get(rule).filter(|own| own.tenure.incarnation.is_some()).map(HousedRule::counts)
    }

    /// What the homes must know beyond their stages, by the names of those.
    pub fn orders(&self, program: &Program) -> BTreeMap<Name, HomeOrders> {
        let mut all = BTreeMap::new();
        for rule in self.rules.values() {
            if let Some(census) = rule.tenure.directory().map(|id| &self.censuses[&id]) {
                rule.add_orders((program, &self.origins), &census.directory, &mut all);
            }
        }
        all
    }

    /// Tells the root's stages, which have just followed their orders, which keys are theirs.
    pub fn follow(&mut self, root: &mut Node) -> Result<(), Error> {
        let Parts { ref mut cx, stages, .. } = root.parts();
        for (name, rule) in &mut self.rules {
            let Some(stage) = stages.find(name) else { continue };
            if self.opening.remove(name) {
                let tenure = &mut rule.tenure;
                (tenure.incarnation, tenure.start) = (Some(stage.incarnation()), stage.began());
            }
            if rule.tenure.incarnation.is_some() {
                rule.brief(stage, self.censuses.get(&rule.tenure.directory_name()), cx);
            }
        }
        self.open_censuses(cx)?;
        self.save(&mut cx.streams.journal);
        self.deadline = Some(cx.clock.steady()).filter(|_| !self.rules.is_empty());
        Ok(())
    }

    fn open_censuses(&mut self, cx: &mut FlowContext) -> Result<(), Error> {
        let mut ends = BTreeMap::<Digest, Time>::new();
        for tenure in self.rules.values().map(|rule| &rule.tenure) {
            let Some(id) = tenure.directory() else { continue };
            ends.entry(id).and_modify(|end| *end = tenure.end().max(*end)).or_insert(tenure.end());
            if let Entry::Vacant(new) = self.censuses.entry(id) {
                new.insert(Census::open(id, &tenure.keyspace, tenure.start, cx)?);
                self.reviewed = None;
            }
        }
        self.censuses
            .extract_if(.., |id, _| !ends.contains_key(id))
            .for_each(|(_, own)| own.remove(cx));
        self.censuses.iter_mut().for_each(|(id, own)| own.directory.end = ends[id]);
        Ok(())
    }

    fn save(&mut self, journal: &mut Journal) {
        let tenures = || self.rules.iter().map(|(name, rule)| (name, &rule.tenure));
        if !tenures().eq(&self.stored.rules) {
            self.stored.rules =
                tenures().map(|(name, tenure)| (name.clone(), tenure.clone())).collect();
            journal.put_note(NOTE, &self.stored);
        }
        self.rules.values_mut().for_each(|rule| rule.save(journal));
    }

    /// Takes results of a stage at a home, to be judged in the same turn.
    pub(crate) fn receive(&mut self, home: &Name, batch: ResultBatch) {
        self.received
            .entry(batch.events.stream.clone())
            .or_default()
            .push(Given { home: home.clone(), batch });
    }

    pub(crate) fn handle_lost_results(&mut self, home: &Name) {
        self.with_losses.push(home.clone());
    }

    /// Reads the news of keys, and stages the results that count. Call it after the mirrors' `work`,
    /// and before the root's.
    pub fn work(&mut self, mirrors: &Mirrors, root: &mut Node) -> Result<Need, Error> {
        let Parts { ref mut cx, stages, results, .. } = root.parts();
        let (mut received, with_losses) =
            (std::mem::take(&mut self.received), std::mem::take(&mut self.with_losses));
        let is_new_tree = self.reviewed.replace(revision(cx)) != Some(revision(cx));
        if is_new_tree {
            self.review_absent(cx);
        }
        let (mut gone, mut is_busy) = (BTreeMap::new(), false);
        for (&id, census) in &mut self.censuses {
            if is_new_tree {
                gone.insert(id, census.follow(&self.origins, &self.absent, cx));
            }
            is_busy |= census.work(cx)?;
        }
        for (name, all) in &received {
            let Some(rule) = self.rules.get(name) else { continue };
            if let Some(census) = rule.tenure.directory().and_then(|id| self.censuses.get_mut(&id))
            {
                all.iter().for_each(|given| rule.add_sightings(given, &mut census.directory, cx));
            }
        }

        let (mut need, mut deadline) = (Need::Nothing, None);
        for (name, rule) in &mut self.rules {
            let Some(stage) = stages.find(name) else { continue };
            let new = received.remove(name).unwrap_or_default();
            let Some((id, census)) =
                rule.tenure.directory().and_then(|id| Some((id, self.censuses.get_mut(&id)?)))
            else {
                continue;
            };
            rule.see(&census.directory.news, &census.directory);
            for &place in gone.get(&id).into_iter().flatten() {
                rule.handle_departure(place, &census.directory, (stage, cx));
            }
            for home in with_losses.iter().filter(|home| census.directory.find(home).is_some()) {
                rule.handle_lost_results(home, stage, cx);
            }
            rule.judge(new, census, (stage, results), cx);
            if is_new_tree || rule.tenure.ending.is_some() {
                follow_leavers(rule, census, mirrors, cx);
            }
            if is_new_tree && rule.tenure.ending.is_none() {
                stage.set_away(&census.away);
            }
            rule.review(census, stage, cx);
            if rule.need < Need::Plan && rule.has_moves() {
                rule.brief(stage, Some(census), cx);
            }
            need = need.max(std::mem::replace(&mut rule.need, Need::Nothing));
            deadline = earliest([deadline, rule.deadline]);
        }
        for census in self.censuses.values_mut() {
            census.directory.news.clear();
            census.want(cx);
        }
        let need = self.pace(need, cx.clock.steady());
        let deadline = earliest([deadline, self.next_orders.filter(|_| self.owes_orders)]);
        if need < Need::Plan {
            self.save(&mut cx.streams.journal);
        }
        self.deadline = if is_busy { Some(cx.clock.steady()) } else { deadline };
        Ok(need)
    }

    /// Puts off orders that would follow the last too closely, since new keys tend to come together.
    fn pace(&mut self, need: Need, now: Time) -> Need {
        self.owes_orders |= need == Need::Orders;
        if need == Need::Plan || self.owes_orders && self.next_orders.is_none_or(|due| due <= now) {
            (self.owes_orders, self.next_orders) = (false, Some(now + ORDERS_STEP));
            return need.max(Need::Orders);
        }
        if need == Need::Orders { Need::Nothing } else { need }
    }

    fn review_absent(&mut self, cx: &FlowContext) {
        let is_absent = |origin: &&Origin| {
            &*origin.node != CLOUD
                && cx.children.tree.member(&origin.node).is_none_or(|own| own.disk != origin.disk.0)
        };
        let since = |origin: &Origin| {
            (
                origin.node.clone(),
                self.absent.get(&origin.node).copied().unwrap_or(cx.clock.steady()),
            )
        };
        self.absent = self.origins.iter().filter(is_absent).map(since).collect();
    }

    /// Asks for another turn if the root's `work` has brought anything for [`work`](Self::work) to do.
    pub fn follow_root(&mut self, root: &mut Node) {
        let Parts { ref cx, stages, .. } = root.parts();
        for (name, rule) in &mut self.rules {
            if stages.find(name).is_some_and(|stage| rule.count_results(stage)) {
                self.deadline = earliest([self.deadline, Some(cx.clock.steady() + COUNTS_STEP)]);
            }
        }
        let is_behind = !self.censuses.is_empty() && self.reviewed != Some(revision(cx))
            || self.censuses.values().any(|census| census.lacks_own_events(cx));
        if is_behind {
            self.deadline = Some(cx.clock.steady());
        }
    }

    /// The steady time at which to call `work` even without input.
    pub fn next_deadline(&self) -> Option<Time> {
        self.deadline
    }
}

fn revision(cx: &FlowContext) -> (u64, usize) {
    (cx.children.tree.revision(), LateLog::streams(&cx.streams.journal).count())
}

/// Tells a rule of its homes that cannot go on.
fn follow_leavers(rule: &mut HousedRule, census: &Census, mirrors: &Mirrors, cx: &FlowContext) {
    for (id, place) in census.directory.places() {
        let member = cx.children.tree.member(&place.node).filter(|own| own.disk == place.disk.0);
        for leaving in member.into_iter().flat_map(|member| &member.leaving) {
            let is_own = *leaving.rule == *rule.tenure.rule().name
                && rule.tenure.incarnation <= Some(leaving.incarnation);
            if is_own {
                let position = leaving
                    .position
                    .filter(|_| mirrors.copied(&place.node).0 >= leaving.cursor)
                    .map(Time::from_micros);
                rule.handle_leaving(id, position, &census.directory);
            }
        }
    }
}
