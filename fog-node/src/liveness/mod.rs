//! Notices a dead link, and keeps a living one silent while nobody waits.
//!
//! Each message is acknowledged within its sender's `--keepalive`, and a sender that hears nothing for
//! three times as long gives up. A child that has nothing to say pings at the interval that its core
//! chooses, and its parent expects that. A parent pings only while a watermark is overdue.

#[cfg(test)]
mod tests;
mod timers;

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use fogcep_proto::{Down, Up, down, up};
use tokio::sync::{AcquireError, Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use tonic::{Status, Streaming};

use self::timers::{Signal, Silent, Timers};
use super::wire::Wire;

/// A message of either direction.
pub(super) trait Envelope {
    fn signal(&self) -> Option<Signal>;
    fn of(signal: Signal) -> Self;
}

macro_rules! envelope {
    ($envelope:ident, $module:ident) => {
        impl Envelope for $envelope {
            fn signal(&self) -> Option<Signal> {
                match self.body {
                    Some($module::Body::Ping(ping)) => Some(Signal::Ping(ping)),
                    Some($module::Body::Ack(count)) => Some(Signal::Ack(count)),
                    _ => None,
                }
            }

            fn of(signal: Signal) -> Self {
                let body = match signal {
                    Signal::Ping(ping) => $module::Body::Ping(ping),
                    Signal::Ack(count) => $module::Body::Ack(count),
                };
                Self { body: Some(body) }
            }
        }
    };
}

envelope!(Up, up);
envelope!(Down, down);

/// One end of a link. Its reader, its outbox and the driver share it.
pub(super) struct Liveness {
    keepalive: Duration,
    pub(super) wire: Wire,
    state: Mutex<State>,
    /// Wakes [`Self::watch`], when a deadline may have come nearer.
    changed: Notify,
}

struct State {
    timers: Timers,
    /// The task that sends, while it has nothing to send.
    outbox: Option<Waker>,
}

impl Liveness {
    pub(super) fn at_child(keepalive: Duration, wire: Wire) -> Arc<Self> {
        Self::new(keepalive, wire, Timers::at_child(keepalive, Instant::now()))
    }

    pub(super) fn at_parent(keepalive: Duration, wire: Wire) -> Arc<Self> {
        Self::new(keepalive, wire, Timers::at_parent(keepalive, Instant::now()))
    }

    fn new(keepalive: Duration, wire: Wire, timers: Timers) -> Arc<Self> {
        let state = Mutex::new(State { timers, outbox: None });
        Arc::new(Self { keepalive, wire, state, changed: Notify::new() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    /// At a child, sets the longest that it stays silent.
    pub(super) fn set_interval(&self, interval: Duration) {
        if self.state().timers.set_interval(interval, Instant::now()) {
            self.changed.notify_one();
        }
    }

    /// At a parent, sets the time from which its child owes it a watermark.
    pub(super) fn set_awaited(&self, since: Option<Instant>, now: Instant) {
        let awaited = &mut self.state().timers.awaited;
        // A time that has passed is given as `now`, and must not move along with it.
        *awaited = since.map(|new| awaited.filter(|&old| old.max(new) <= now).unwrap_or(new));
    }

    /// The next message that is for the core, or `None` when the peer hangs up.
    pub(super) async fn next<M: Envelope>(
        &self,
        inbox: &mut Streaming<M>,
    ) -> Result<Option<M>, Status> {
        while let Some(message) = inbox.message().await? {
            let signal = message.signal();
            self.state().timers.receive(signal, Instant::now());
            match signal {
                Some(Signal::Ping(_)) => self.changed.notify_one(),
                Some(Signal::Ack(_)) => {}
                None => return Ok(Some(message)),
            }
        }
        Ok(None)
    }

    /// Waits until the core has room for another message. Nothing is read meanwhile.
    pub(super) async fn room(
        &self,
        permits: &Arc<Semaphore>,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        if let Ok(permit) = permits.clone().try_acquire_owned() {
            return Ok(permit);
        }
        self.state().timers.set_busy(true, Instant::now());
        let permit = permits.clone().acquire_owned().await;
        self.state().timers.set_busy(false, Instant::now());
        permit
    }

    /// Counts messages that leave now, and adds the signals that go with them. There may be none of
    /// either, and `waker` is then woken once a signal is due.
    pub(super) fn send<M: Envelope>(&self, messages: &mut Vec<M>, waker: &Waker) {
        let mut state = self.state();
        let signals = state.timers.send(messages.len(), Instant::now());
        messages.extend(signals.into_iter().flatten().map(M::of));
        if messages.is_empty() {
            state.outbox = Some(waker.clone());
        }
    }

    /// Runs the link's timers while it is read. If the link dies, its connection is cut.
    pub(super) async fn while_alive(
        &self,
        reading: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        tokio::select! {
            biased;
            outcome = reading => outcome,
            silent = self.watch() => Err(silent.into()),
        }
    }

    async fn watch(&self) -> Silent {
        let mut planned = Instant::now();
        self.state().timers.excuse_peer(planned);
        loop {
            match self.work(planned) {
                Ok(next) => planned = next,
                Err(silent) => {
                    self.wire.cut();
                    return silent;
                }
            }
            _ = timeout_at(planned, self.changed.notified()).await;
        }
    }

    fn work(&self, planned: Instant) -> Result<Instant, Silent> {
        let (heard, now) = (self.wire.last_read(), Instant::now());
        let State { timers, outbox } = &mut *self.state();
        if now > planned + self.keepalive {
            timers.excuse_peer(now);
        }
        let next = timers.work(heard, now)?;
        outbox.take_if(|_| timers.has_signal()).into_iter().for_each(Waker::wake);
        Ok(next)
    }
}
