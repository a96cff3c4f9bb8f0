//! Learns how long a router or a proxy lets the uplink stay silent.
//!
//! Such a device ends each link in its first long silence, and each new link costs a handshake that
//! is worth twenty pings. A parent's restart can look the same, but seldom twice in a row.

use fogcep_model::{Duration, Time};

/// No shorter limit is learnt.
const SHORTEST: Duration = Duration::from_seconds(20);
/// A link that was dead when a message or a ping left is given up within this time.
const NOTICE: Duration = Duration::from_seconds(10);
/// A limit is forgotten after this time, in case it was a coincidence or the network has changed.
const LIFETIME: Duration = Duration::from_seconds(86_400);

/// All times are steady ones.
#[derive(Default)]
pub(super) struct IdleLimit {
    /// The limit, and when it is forgotten.
    learnt: Option<(Duration, Time)>,
    /// The silence in which the last link died, if that was its longest.
    fatal: Option<Duration>,
    link: Option<Silences>,
}

struct Silences {
    last_message: Time,
    /// The latest silence and its end. The link may not have survived it.
    latest: (Duration, Time),
    /// The longest of the earlier ones.
    survived: Duration,
}

impl IdleLimit {
    pub(super) fn get(&self) -> Option<Duration> {
        self.learnt.map(|(limit, _)| limit)
    }

    pub(super) fn follow_clock(&mut self, now: Time) {
        self.learnt.take_if(|(_, until)| *until <= now);
    }

    /// A message has passed, in either direction.
    pub(super) fn handle_message(&mut self, now: Time) {
        let (latest, survived) = ((Duration::ZERO, now), Duration::ZERO);
        let link = self.link.get_or_insert(Silences { last_message: now, latest, survived });
        let silence = now - std::mem::replace(&mut link.last_message, now);
        if silence >= NOTICE {
            link.survived = link.survived.max(link.latest.0);
            link.latest = (silence, now);
        }
    }

    /// Frequent pings have kept the link from being silent until now.
    pub(super) fn handle_pings(&mut self, now: Time) {
        self.link.iter_mut().for_each(|link| link.last_message = now);
    }

    /// The link has ended. It was pinged after `interval` of silence.
    pub(super) fn handle_end(&mut self, interval: Duration, now: Time) {
        let Some(Silences { last_message, latest, survived }) = self.link.take() else { return };
        let (silence, survived) = match now < latest.1 + NOTICE {
            true => (latest.0, survived),
            false => (now - last_message, survived.max(latest.0)),
        };
        let is_suspect = silence > survived.max(SHORTEST) && silence <= interval + NOTICE;
        if !is_suspect {
            self.fatal.take_if(|fatal| silence.max(survived) >= *fatal);
        } else if let Some(earlier) = self.fatal.replace(silence) {
            // A link that is closed shows the limit. One that is dropped unannounced only bounds it.
            let longer = silence.max(earlier).micros();
            let limit = if longer < interval.micros() { longer / 4 * 3 } else { longer / 2 };
            let limit = Duration::from_micros(limit).max(SHORTEST);
            tracing::warn!(%limit, "silent links keep ending, so it will ping sooner for a day");
            (self.learnt, self.fatal) = (Some((limit, now + LIFETIME)), None);
        }
    }
}
