//! Estimates the cost of the flows of one stream that a group's stages share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name};

use super::profile::Keys;
use super::{CostModel, MESSAGE_BYTES, ROUND_BYTES, SPAN_BYTES, event_bytes};

/// At most this many rules have local keys on one stream, since each costs the origins time.
const MAX_LOCAL_RULES: usize = 16;
/// Families of conditions are told apart in a table of this size. A collision only blurs an estimate.
const FAMILIES: usize = 1 << 13;
/// The periods at which origins may renew their local keys. A long one is cheap until a key moves.
const PERIODS_SECONDS: [i64; 6] = [10, 60, 300, 1800, 3 * 3600, 86_400];
/// A period is at most this many times as long as the keys have been watched.
const FORESIGHT: f64 = 8.0;
/// The period in use stays unless another costs less than this part of it.
const CLEAR_GAIN: f64 = 0.6;

/// What one stage wants of a stream.
#[derive(Clone, Debug)]
pub(crate) struct SharedRead {
    pub(crate) stream: Arc<Stream>,
    /// The shares of the stream that are pushed to it, by family of condition.
    pub(super) shares: Vec<(u64, f64)>,
    pub(super) columns: BTreeSet<usize>,
    /// The events a second that those shares add up to.
    pub(super) rate: f64,
    /// The rate of its other inputs, for whose events it needs this stream's watermark.
    pub(super) foreign_rate: f64,
    pub(super) pace_seconds: f64,
    pub(super) delay_seconds: f64,
    pub(super) local: Option<LocalKeys>,
    /// If it reads slices instead of events: a hash that tells which slices, and their cost.
    pub(super) slices: Option<(u64, f64)>,
    /// The memory that it needs at all origins together.
    pub(crate) origin_bytes: f64,
}

/// Keys whose events each origin filters on the assumption that no other origin has them.
#[derive(Clone, Debug)]
pub(super) struct LocalKeys {
    pub(super) columns: Vec<usize>,
    pub(super) keys: Keys,
    /// The events a second that these keys have.
    pub(super) rate: f64,
    /// How long an ownership conflict lasts after the second origin has lost the key.
    pub(super) ahead: Duration,
}

impl CostModel<'_> {
    /// The cost of serving those reads of one stream, and the period of its local keys, if any.
    pub(crate) fn serving<'a>(
        &self,
        reads: impl Iterator<Item = &'a SharedRead>,
        period_in_use: Option<Duration>,
    ) -> (f64, Option<Duration>) {
        let (sliced, reads): (Vec<_>, Vec<_>) = reads.partition(|read| read.slices.is_some());
        let mut slices = BTreeMap::<u64, f64>::new();
        for (whose, cost) in sliced.iter().filter_map(|read| read.slices) {
            slices.entry(whose).and_modify(|most| *most = most.max(cost)).or_insert(cost);
        }
        let slices: f64 = slices.values().sum();
        let Some(stream) = reads.first().map(|read| &read.stream) else { return (slices, None) };

        let (total, links) =
            (self.profile(&stream.name).rate, self.links(&stream.name, &self.group.home));
        let share = union(reads.iter().flat_map(|read| &read.shares));
        let least =
            |of: fn(&SharedRead) -> f64| reads.iter().map(|read| of(read)).fold(f64::MAX, f64::min);
        let (pace, delay) = (least(|read| read.pace_seconds), least(|read| read.delay_seconds));
        let is_sent = |column: &usize| reads.iter().any(|read| read.columns.contains(column));
        let bytes = event_bytes(stream, &(0..stream.fields.len()).filter(is_sent).collect());
        // The readers' other events are often the same ones, and those start a round only once.
        let foreign = reads.iter().map(|read| read.foreign_rate).fold(0.0, f64::max);
        let wakes = total * share + foreign;
        let cost =
            slices + links.events(total * share, bytes, pace) + links.watermarks(wakes, pace);

        let local = Vec::from_iter(reads.iter().filter_map(|read| read.local.as_ref()));
        let Some(&first) = local.first() else { return (cost, None) };
        if local.len() > MAX_LOCAL_RULES || local.iter().any(|own| own.columns != first.columns) {
            return (f64::INFINITY, None);
        }
        let all = LocalKeys {
            rate: local.iter().map(|own| own.rate).sum::<f64>().min(total),
            ahead: local.iter().map(|own| own.ahead).max().unwrap_or_default(),
            ..first.clone()
        };
        let (ownership, period) =
            self.ownership(&stream.name, &all, (bytes, wakes), delay, period_in_use);
        (cost + ownership, Some(period))
    }

    /// The cost of heartbeats and ownership conflicts at the best period, and that period. The flow's
    /// events have `bytes` each, and its watermark is wanted `wakes` times a second.
    pub(super) fn ownership(
        &self,
        stream: &Name,
        &LocalKeys { keys, rate, ahead, .. }: &LocalKeys,
        (bytes, wakes): (f64, f64),
        delay_seconds: f64,
        in_use: Option<Duration>,
    ) -> (f64, Duration) {
        let (profile, links) = (self.profile(stream), self.links(stream, &self.group.home));
        let cost = |period: Duration| {
            let seconds = period.seconds();
            let alive = -(-rate / keys.held * seconds).exp_m1();
            let (renewed, fresh) =
                (keys.held * alive / seconds, keys.held * alive * (1.0 - alive) / seconds);
            // A no-change filter remembers a key for a quarter of a period, and then sends its event.
            let forgotten = rate * (-rate / keys.held * seconds / 4.0).exp();
            let fresh = fresh.max(forgotten / 4.0);
            let more_rounds =
                links.watermarks(wakes + fresh + 1.0 / seconds, 0.0) - links.watermarks(wakes, 0.0);
            let holding = links.events(renewed, bytes, seconds)
                + links.events(fresh, bytes, 0.0)
                + more_rounds;

            let lasting = (3.0 * seconds + ahead.seconds()) / profile.seconds;
            let in_conflict = (keys.shared * lasting.max(1.0)).min(1.0);
            let (pulled, live) =
                (in_conflict * rate, (in_conflict * keys.held).min(2.0 * links.origins));
            let pulling = in_conflict * renewed * (SPAN_BYTES + MESSAGE_BYTES)
                + live * links.rounds(wakes + pulled, 0.0) * ROUND_BYTES;
            let more_rounds = links.watermarks(wakes + pulled, 0.0) - links.watermarks(wakes, 0.0);
            let cost = holding
                + links.events(pulled, bytes, 0.0)
                + pulling * links.per_event
                + more_rounds;
            cost * if Some(period) == in_use { CLEAR_GAIN } else { 1.0 }
        };
        let is_foreseen =
            |&own: &i64| own == PERIODS_SECONDS[0] || own as f64 <= FORESIGHT * profile.seconds;
        let periods = PERIODS_SECONDS.into_iter().filter(is_foreseen).map(Duration::from_seconds);
        let costs = periods.chain(in_use).map(|period| (cost(period), period));
        let (cost, period) =
            costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the first is foreseen");
        match 2.0 * links.round_trip_seconds > delay_seconds {
            true => (f64::INFINITY, period),
            false => (cost / if Some(period) == in_use { CLEAR_GAIN } else { 1.0 }, period),
        }
    }
}

/// The share of events that satisfy any of the conditions, if those of different families are
/// independent.
fn union<'a>(shares: impl Iterator<Item = &'a (u64, f64)> + Clone) -> f64 {
    let mut widest = [0f32; FAMILIES];
    for &(family, share) in shares.clone() {
        widest[family as usize % FAMILIES] = widest[family as usize % FAMILIES].max(share as f32);
    }
    let missed = |&(family, _): &(u64, f64)| {
        1.0 - f64::from(std::mem::take(&mut widest[family as usize % FAMILIES]))
    };
    1.0 - shares.map(missed).product::<f64>()
}
