//! When one end of a link acknowledges, pings and gives up. It has no IO and reads no clock.

use std::time::Duration;

use fogcep_proto::{DEFAULT_KEEPALIVE, Ping};
use tokio::time::Instant;

/// A peer cannot ask for acknowledgements sooner than `--keepalive` allows.
const SHORTEST_KEEPALIVE: Duration = Duration::from_millis(100);

/// A message about the link itself, which the core never sees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Signal {
    Ping(Ping),
    /// So many more messages have arrived.
    Ack(u32),
}

/// The peer had to speak, and has been silent for too long.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it stopped answering")]
pub(crate) struct Silent;

pub(super) struct Timers {
    keepalive: Duration,
    peer_keepalive: Duration,
    /// At a child, the longest that it stays silent.
    interval: Option<Duration>,
    /// At a parent, what its child has promised of that.
    peer_interval: Option<Duration>,
    /// At a parent, the time from which its child owes it a watermark.
    pub(super) awaited: Option<Instant>,
    /// The keepalive and the interval that the peer knows, in milliseconds.
    told: (u32, u32),

    unacknowledged: u64,
    /// Since when this end has waited for an acknowledgement.
    waits_since: Option<Instant>,
    last_sent: Instant,
    ping_is_due: bool,

    /// The messages that this end has yet to acknowledge, and the arrival of the first.
    owed: Option<(u32, Instant)>,
    /// The bytes that came before this time were whole messages, or have been answered.
    accounted: Instant,
    ack_is_due: bool,

    /// Whether this end reads nothing, because its core is behind.
    pub(super) is_busy: bool,
    /// A silence counts only from here, since this end did not listen before.
    listens_since: Instant,
}

impl Timers {
    pub(super) fn at_child(keepalive: Duration, now: Instant) -> Self {
        Self {
            keepalive,
            peer_keepalive: DEFAULT_KEEPALIVE,
            interval: None,
            peer_interval: None,
            awaited: None,
            told: (millis(DEFAULT_KEEPALIVE), 0),
            unacknowledged: 0,
            waits_since: None,
            last_sent: now,
            ping_is_due: false,
            owed: None,
            accounted: now,
            ack_is_due: false,
            is_busy: false,
            listens_since: now,
        }
    }

    pub(super) fn at_parent(keepalive: Duration, now: Instant) -> Self {
        let mut timers = Self { peer_interval: Some(keepalive), ..Self::at_child(keepalive, now) };
        timers.tell_changes(now);
        timers
    }

    /// Tells whether the interval has changed.
    pub(super) fn set_interval(&mut self, interval: Duration, now: Instant) -> bool {
        let interval = Some(interval.max(self.keepalive));
        let is_news = std::mem::replace(&mut self.interval, interval) != interval;
        self.tell_changes(now);
        is_news
    }

    fn terms(&self) -> (u32, u32) {
        (millis(self.keepalive), self.interval.map_or(0, millis))
    }

    fn tell_changes(&mut self, now: Instant) {
        if self.told != self.terms() {
            self.ping_is_due = true;
            self.waits_since.get_or_insert(now);
        }
    }

    pub(super) fn set_busy(&mut self, is_busy: bool, now: Instant) {
        (self.is_busy, self.listens_since) = (is_busy, now);
    }

    /// This end was held up, so what the peer has sent may still be unread.
    pub(super) fn excuse_peer(&mut self, now: Instant) {
        self.listens_since = now;
    }

    /// Takes any message that has arrived.
    pub(super) fn receive(&mut self, signal: Option<Signal>, now: Instant) {
        self.accounted = now;
        match signal {
            Some(Signal::Ack(count)) => {
                self.unacknowledged = self.unacknowledged.saturating_sub(count.into());
                self.waits_since.take_if(|_| self.unacknowledged == 0 && !self.ping_is_due);
                return;
            }
            Some(Signal::Ping(Ping { keepalive_ms, interval_ms })) => {
                let told = |ms: u32| (ms > 0).then(|| Duration::from_millis(ms.into()));
                self.peer_keepalive =
                    told(keepalive_ms).unwrap_or(self.peer_keepalive).max(SHORTEST_KEEPALIVE);
                self.peer_interval = self.peer_interval.map(|old| told(interval_ms).unwrap_or(old));
                self.ack_is_due = true;
            }
            None => {}
        }
        let (count, _) = self.owed.get_or_insert((0, now));
        *count = count.saturating_add(1);
    }

    pub(super) fn has_signal(&self) -> bool {
        self.ack_is_due || self.ping_is_due
    }

    /// So many messages leave now. Returns the signals to send behind them. An acknowledgement that
    /// is not yet due goes along, since it would otherwise need a packet of its own.
    pub(super) fn send(&mut self, messages: usize, now: Instant) -> [Option<Signal>; 2] {
        if messages == 0 && !self.has_signal() {
            return [None, None];
        }
        let ping = std::mem::take(&mut self.ping_is_due).then(|| {
            let (new, changed) = (self.terms(), |old, new| if old == new { 0 } else { new });
            let old = std::mem::replace(&mut self.told, new);
            Ping { keepalive_ms: changed(old.0, new.0), interval_ms: changed(old.1, new.1) }
        });
        let owed = self.owed.take().map(|(count, _)| count);
        let ack = owed.or(std::mem::take(&mut self.ack_is_due).then_some(0));
        self.unacknowledged += messages as u64 + u64::from(ping.is_some());
        if self.unacknowledged > 0 {
            self.waits_since.get_or_insert(now);
        }
        self.last_sent = now;
        [ping.map(Signal::Ping), ack.map(Signal::Ack)]
    }

    /// Decides what is due, given when the last byte arrived. Returns when to call it again.
    pub(super) fn work(&mut self, heard: Option<Instant>, now: Instant) -> Result<Instant, Silent> {
        let keepalive = self.keepalive;
        let mut next = now + keepalive.min(self.peer_keepalive);
        let mut has_come = |time: Option<Instant>| {
            next = time.filter(|&time| time > now).map_or(next, |time| time.min(next));
            time.is_some_and(|time| time <= now)
        };

        // The peer must also hear of a message that is still on its way, or that waits for the core.
        let is_receiving = self.is_busy || heard.is_some_and(|heard| heard > self.accounted);
        let ack_at = self.owed.map(|(_, since)| since + self.peer_keepalive);
        if has_come(ack_at) || is_receiving {
            (self.ack_is_due, self.accounted) = (true, now);
        }

        let heard = if self.is_busy { now } else { heard.unwrap_or(self.listens_since) };
        let heard = heard.max(self.listens_since);
        let promised = self.interval.map(|interval| self.last_sent + interval);
        let overdue = self.awaited.filter(|_| self.waits_since.is_none());
        let overdue = overdue.map(|since| (since + keepalive).max(heard + 2 * keepalive));
        if has_come(promised) || has_come(overdue) {
            self.ping_is_due = true;
            // A ping is answered at once, so it needs only the time to travel.
            self.waits_since.get_or_insert(now.checked_sub(keepalive).unwrap_or(now));
        }

        let unanswered = self.waits_since.map(|since| since.max(heard));
        let silent = self.peer_interval.map(|interval| heard + interval);
        let end = unanswered.into_iter().chain(silent).min().map(|since| since + 3 * keepalive);
        if has_come(end) { Err(Silent) } else { Ok(next) }
    }
}

fn millis(span: Duration) -> u32 {
    span.as_millis().try_into().unwrap_or(u32::MAX)
}
