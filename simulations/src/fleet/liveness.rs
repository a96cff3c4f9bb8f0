//! When each end of a link notices that it is dead, as `fog-node` does with its default `--keepalive`.
//!
//! Pings and acknowledgements are reckoned and not sent, since each would cost both hosts a turn.

use fogcep_model::{Duration, Time};

use super::network::{CHILD, PARENT};

/// A message is acknowledged within this time.
pub(super) const KEEPALIVE: Duration = Duration::from_seconds(2);
/// An end gives up if a ping or a dial has no answer within this time.
const ANSWER: Duration = Duration::from_seconds(4);
/// An encoded ping and its acknowledgement.
pub(super) const PING_BYTES: u64 = 2 + 2;

pub(super) struct Liveness {
    latency: Duration,
    /// The child pings after this much silence.
    interval: Duration,
    /// The time of the last message or ping.
    quiet_since: Time,
    /// For each end, when it last heard a message, and when its last one had left.
    heard: [Time; 2],
    sent: [Time; 2],
    /// This is present while nothing passes.
    lost: Option<Lost>,
}

struct Lost {
    since: Time,
    /// When each end gives up.
    timeouts: [Time; 2],
    /// When the parent pings for an overdue watermark.
    asks: Option<Time>,
}

impl Liveness {
    pub(super) fn new(latency: Duration, now: Time) -> Self {
        let (heard, sent) = ([now; 2], [Time::MIN; 2]);
        Self { latency, interval: KEEPALIVE, quiet_since: now, heard, sent, lost: None }
    }

    /// The pings since the last message, that have not been counted yet.
    pub(super) fn pings(&self, now: Time) -> u64 {
        let quiet = if self.lost.is_some() { Duration::ZERO } else { now - self.quiet_since };
        (quiet.micros() / self.interval.micros()) as u64
    }

    fn take_pings(&mut self, now: Time) -> u64 {
        let pings = self.pings(now);
        let span = Duration::from_micros(pings as i64 * self.interval.micros());
        self.quiet_since = self.quiet_since + span;
        pings
    }

    /// Something has reached that end. Returns the pings before it.
    pub(super) fn hear(&mut self, side: usize, now: Time) -> u64 {
        let pings = self.take_pings(now);
        (self.heard[side], self.quiet_since) = (now, now);
        pings
    }

    /// That end has sent a message, which has left at the time `left`.
    pub(super) fn send(&mut self, side: usize, left: Time) {
        self.sent[side] = left;
        if let Some(Lost { timeouts, .. }) = &mut self.lost {
            timeouts[side] = timeouts[side].min(left + KEEPALIVE + ANSWER);
        }
    }

    /// A child tells a new interval with a ping. Returns the pings up to now.
    pub(super) fn set_interval(&mut self, interval: Duration, now: Time) -> u64 {
        if interval == self.interval {
            return 0;
        }
        let pings = self.take_pings(now);
        (self.interval, self.quiet_since) = (interval, now);
        self.send(CHILD, now);
        pings + 1
    }

    pub(super) fn set_awaited(&mut self, from: Option<Time>, now: Time) {
        // A ping that has left must be answered, whatever is awaited by then.
        if let Some(lost) = self.lost.as_mut().filter(|lost| lost.asks.is_none_or(|at| at > now)) {
            lost.asks = from.map(|from| (from.max(lost.since) + KEEPALIVE).max(now));
        }
    }

    pub(super) fn fail_dial(&mut self, now: Time) {
        self.lost = Some(Lost { since: now, timeouts: [now + ANSWER; 2], asks: None });
    }

    /// Returns the pings up to now.
    pub(super) fn lose_contact(&mut self, now: Time) -> u64 {
        let pings = self.take_pings(now);
        let next_ping = self.quiet_since + self.interval;
        let mut timeouts = [next_ping + ANSWER, next_ping + KEEPALIVE + ANSWER];
        for side in [CHILD, PARENT] {
            let (sent, round_trip) = (self.sent[side], self.latency + self.latency);
            // An answer carries the acknowledgement.
            if self.heard[side] < sent + round_trip && now < sent + KEEPALIVE + round_trip {
                timeouts[side] = timeouts[side].min(sent.min(now) + KEEPALIVE + ANSWER).max(now);
            }
        }
        self.lost.get_or_insert(Lost { since: now, timeouts, asks: None });
        pings
    }

    pub(super) fn regain_contact(&mut self, now: Time) {
        if self.lost.take().is_some() && self.quiet_since + self.interval < now {
            self.quiet_since = now;
        }
    }

    /// When that end gives up, unless contact is regained before.
    pub(super) fn timeout(&self, side: usize) -> Option<Time> {
        let Lost { timeouts, asks, .. } = self.lost.as_ref()?;
        let unanswered = asks.filter(|_| side == PARENT).map_or(Time::MAX, |asks| asks + ANSWER);
        Some(timeouts[side].min(unanswered))
    }
}
