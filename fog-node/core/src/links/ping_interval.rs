//! Decides how long a node's uplink may be silent.
//!
//! Only the child can redial, and only a ping tells it that a quiet link has died. So it pings often
//! enough to be back before a rule above goes on without it, for as long as that rule makes use of it.

use fogcep_model::{Duration, Time};
use fogcep_proto::{Member, Subscribe, down};

use super::idle_limit::IdleLimit;

/// A gateway is in use for this long after it took in an event, or was asked for a watermark.
const IN_USE: Duration = Duration::from_seconds(3600);
/// A new subscription or a poll makes idle stages ask too. That is no use, and is over in this time.
const ROUTINE: Duration = Duration::from_seconds(5);
/// A relay is back within this time, because all nodes below it depend on its link.
const RELAY_PATIENCE: Duration = Duration::from_seconds(30);
const SHORTEST: Duration = Duration::from_seconds(2);

pub(crate) struct PingInterval {
    configured: Duration,
    idle_limit: IdleLimit,
    /// The least `PATIENCE` of the rules on other nodes that read this node's events.
    pub(crate) patience: Option<Duration>,
    /// The same for the nodes below this one, if there are any.
    relayed_patience: Option<Duration>,
    events: u64,
    in_use_until: Option<Time>,
    routine_until: Time,
}

impl PingInterval {
    pub(super) fn new(configured: Duration) -> Self {
        let (patience, relayed_patience, in_use_until) = Default::default();
        Self {
            configured,
            idle_limit: IdleLimit::default(),
            patience,
            relayed_patience,
            events: 0,
            in_use_until,
            routine_until: Time::MIN,
        }
    }

    /// The node has taken in so many events since it started.
    pub(crate) fn follow_intake(&mut self, events: u64, now: Time) {
        self.idle_limit.follow_clock(now);
        self.note_pings(now);
        if std::mem::replace(&mut self.events, events) != events {
            self.in_use_until = Some(now + IN_USE);
        }
        self.in_use_until.take_if(|until| *until <= now);
    }

    /// Takes note of a message from the parent.
    pub(super) fn hear(&mut self, message: &down::Body, now: Time) {
        self.handle_message(now);
        match message {
            // A flow is named only at its first subscription. The others are mostly pulls.
            down::Body::Subscribe(Subscribe { flow, .. }) if !flow.is_empty() => {
                self.routine_until = now + ROUTINE;
            }
            down::Body::Want(_) | down::Body::Subscribe(_) if now >= self.routine_until => {
                self.in_use_until = Some(now + IN_USE);
            }
            down::Body::Poll(_) => self.routine_until = now + ROUTINE,
            _ => {}
        }
    }

    /// A message has passed on the uplink, in either direction.
    pub(super) fn handle_message(&mut self, now: Time) {
        self.note_pings(now);
        self.idle_limit.handle_message(now);
    }

    /// The link to the parent has ended.
    pub(super) fn handle_end(&mut self, now: Time) {
        self.note_pings(now);
        self.idle_limit.handle_end(self.get(), now);
    }

    fn note_pings(&mut self, now: Time) {
        if self.get() < self.longest() {
            self.idle_limit.handle_pings(now);
        }
    }

    fn longest(&self) -> Duration {
        self.idle_limit.get().map_or(self.configured, |limit| limit.min(self.configured))
    }

    pub(super) fn follow_members<'a>(&mut self, below: impl Iterator<Item = &'a Member>) {
        let told = |member: &Member| member.patience_ms.map(|ms| Duration::from_millis(ms.into()));
        let patience = |member| told(member).map_or(RELAY_PATIENCE, |own| own.min(RELAY_PATIENCE));
        self.relayed_patience = below.map(patience).min();
    }

    /// A third of the patience is left for the ping to go unanswered, and for dialling again.
    pub(crate) fn get(&self) -> Duration {
        let own = self.patience.filter(|_| self.in_use_until.is_some());
        let patience = own.into_iter().chain(self.relayed_patience).min();
        let needed = patience.map(|it| Duration::from_micros(it.micros() / 3 * 2).max(SHORTEST));
        needed.map_or(self.longest(), |needed| needed.min(self.longest()))
    }

    /// The steady time at which the interval may grow.
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.in_use_until.filter(|_| self.patience.is_some())
    }
}
