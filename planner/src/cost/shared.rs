//! What the flows of one stream cost that a group's stages share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name};

use super::profile::Keys;
use super::{MESSAGE_BYTES, Model, ROUND_BYTES, SPAN_BYTES, event_bytes};

/// An origin judges at most so many rules' events of a stream, since each costs it time.
const MAX_JUDGED: usize = 16;
/// Families of conditions are told apart in a table of this size. A collision only blurs an estimate.
const FAMILIES: usize = 1 << 13;
/// How often origins may renew their keys. Seldom is cheap, until a key moves.
const PERIODS_SECONDS: [i64; 6] = [10, 60, 300, 1800, 3 * 3600, 86_400];
/// A period is at most so many times as long as the keys have been watched.
const FORESIGHT: f64 = 8.0;
/// The period in use stays unless another costs less than this part of it.
const CLEAR_GAIN: f64 = 0.6;

/// What one stage wants of a stream.
#[derive(Clone, Debug)]
pub(crate) struct Draw {
    pub(crate) stream: Arc<Stream>,
    /// The parts of the stream that it gets unasked, by family of condition.
    pub(super) shares: Vec<(u64, f64)>,
    pub(super) columns: BTreeSet<usize>,
    /// Those together, as events a second.
    pub(super) rate: f64,
    /// Its other events, for which it needs this stream's progress.
    pub(super) foreign_rate: f64,
    pub(super) pace_seconds: f64,
    pub(super) delay_seconds: f64,
    pub(super) judged: Option<Judged>,
    /// If it reads slices instead: whose they are, and their cost.
    pub(super) slices: Option<(u64, f64)>,
    /// The memory that it needs at all origins together.
    pub(crate) origin_bytes: f64,
}

/// Events that the origins judge by keys which they take to be theirs alone.
#[derive(Clone, Debug)]
pub(super) struct Judged {
    pub(super) columns: Vec<usize>,
    pub(super) keys: Keys,
    /// How many of them there are a second.
    pub(super) rate: f64,
    /// How long a contest lasts beyond the holds.
    pub(super) ahead: Duration,
}

impl Model<'_> {
    /// The cost of serving those draws on one stream, and the period of its local keys, if any.
    pub(crate) fn serving<'a>(
        &self,
        draws: impl Iterator<Item = &'a Draw>,
        period_in_use: Option<Duration>,
    ) -> (f64, Option<Duration>) {
        let (sliced, draws): (Vec<_>, Vec<_>) = draws.partition(|draw| draw.slices.is_some());
        let mut slices = BTreeMap::<u64, f64>::new();
        for (whose, cost) in sliced.iter().filter_map(|draw| draw.slices) {
            slices.entry(whose).and_modify(|most| *most = most.max(cost)).or_insert(cost);
        }
        let slices: f64 = slices.values().sum();
        let Some(stream) = draws.first().map(|draw| &draw.stream) else { return (slices, None) };

        let (total, reach) =
            (self.profile(&stream.name).rate, self.reach(&stream.name, &self.group.home));
        let share = union(draws.iter().flat_map(|draw| &draw.shares));
        let least =
            |of: fn(&Draw) -> f64| draws.iter().map(|draw| of(draw)).fold(f64::MAX, f64::min);
        let (pace, delay) = (least(|draw| draw.pace_seconds), least(|draw| draw.delay_seconds));
        let is_sent = |column: &usize| draws.iter().any(|draw| draw.columns.contains(column));
        let bytes = event_bytes(stream, &(0..stream.fields.len()).filter(is_sent).collect());
        // Its readers' other events are often the same ones, and start no round twice.
        let foreign = draws.iter().map(|draw| draw.foreign_rate).fold(0.0, f64::max);
        let wakes = total * share + foreign;
        let cost = slices + reach.events(total * share, bytes, pace) + reach.progress(wakes, pace);

        let judged = Vec::from_iter(draws.iter().filter_map(|draw| draw.judged.as_ref()));
        let Some(&first) = judged.first() else { return (cost, None) };
        if judged.len() > MAX_JUDGED || judged.iter().any(|own| own.columns != first.columns) {
            return (f64::INFINITY, None);
        }
        let all = Judged {
            rate: judged.iter().map(|own| own.rate).sum::<f64>().min(total),
            ahead: judged.iter().map(|own| own.ahead).max().unwrap_or_default(),
            ..first.clone()
        };
        let (lease, period) = self.lease(&stream.name, &all, (bytes, wakes), delay, period_in_use);
        (cost + lease, Some(period))
    }

    /// The cost of showing who holds which key, and of the contests, at the best period. The flow's
    /// events have that size, and so many a second want its progress.
    pub(super) fn lease(
        &self,
        stream: &Name,
        &Judged { keys, rate, ahead, .. }: &Judged,
        (bytes, wakes): (f64, f64),
        delay_seconds: f64,
        in_use: Option<Duration>,
    ) -> (f64, Duration) {
        let (profile, reach) = (self.profile(stream), self.reach(stream, &self.group.home));
        let cost = |period: Duration| {
            let seconds = period.seconds();
            let alive = -(-rate / keys.held * seconds).exp_m1();
            let (renewed, fresh) =
                (keys.held * alive / seconds, keys.held * alive * (1.0 - alive) / seconds);
            // An alarm's evidence is a quarter of a period old at most.
            let forgotten = rate * (-rate / keys.held * seconds / 4.0).exp();
            let fresh = fresh.max(forgotten / 4.0);
            let more_rounds =
                reach.progress(wakes + fresh + 1.0 / seconds, 0.0) - reach.progress(wakes, 0.0);
            let holding = reach.events(renewed, bytes, seconds)
                + reach.events(fresh, bytes, 0.0)
                + more_rounds;

            let lasting = (3.0 * seconds + ahead.seconds()) / profile.seconds;
            let contested = (keys.shared * lasting.max(1.0)).min(1.0);
            let (pulled, live) =
                (contested * rate, (contested * keys.held).min(2.0 * reach.origins));
            let asking = contested * renewed * (SPAN_BYTES + MESSAGE_BYTES)
                + live * reach.rounds(wakes + pulled, 0.0) * ROUND_BYTES;
            let more_rounds = reach.progress(wakes + pulled, 0.0) - reach.progress(wakes, 0.0);
            let cost =
                holding + reach.events(pulled, bytes, 0.0) + asking * reach.per_event + more_rounds;
            cost * if Some(period) == in_use { CLEAR_GAIN } else { 1.0 }
        };
        let is_foreseen =
            |&own: &i64| own == PERIODS_SECONDS[0] || own as f64 <= FORESIGHT * profile.seconds;
        let periods = PERIODS_SECONDS.into_iter().filter(is_foreseen).map(Duration::from_seconds);
        let costs = periods.chain(in_use).map(|period| (cost(period), period));
        let (cost, period) =
            costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the first is foreseen");
        match 2.0 * reach.round_trip_seconds > delay_seconds {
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
