//! Records what a broker cannot have kept for this node.

use fogcep_model::rules::Stream;
use fogcep_model::{Name, Time};
use fogcep_plan::Gap;

use super::feed::{SESSION_NOTE, Subscription};
use super::progress::clauses;
use super::{Intake, ROLLOUT};
use crate::clock::TOLERANCE;
use crate::context::Context;

impl Intake {
    pub(super) fn handle_subscribed(
        &mut self,
        broker: usize,
        topics: &[Name],
        session_survived: bool,
        cx: &mut Context,
    ) {
        let feed = &mut self.feeds[broker];
        feed.trouble = None;
        if topics == feed.topics {
            feed.subscription = Subscription::Current;
        }
        if !std::mem::replace(&mut feed.had_session, true) {
            cx.journal.set_note(SESSION_NOTE, &());
            // Before a first session nothing was kept either, which matters if that took long.
            let now = cx.clock.time().filter(|_| !self.progress.inlet.events_clock);
            for stream in self.carried_by(broker) {
                let expected = self.expected[&stream.name];
                if now.is_some_and(|now| expected + ROLLOUT < now) {
                    self.record_loss(stream, expected, cx);
                }
            }
        } else if !session_survived {
            let broker_name = &self.progress.inlet.brokers[broker].name;
            tracing::warn!("{broker_name} lost this node's session, and whatever it held for it");
            self.carried_by(broker).for_each(|stream| self.record_loss(stream, Time::MIN, cx));
        }
    }

    pub(super) fn handle_dropped(&self, broker: usize, topic: &Name, cx: &mut Context) {
        let inlet = &self.progress.inlet;
        let routes = inlet.brokers[broker].routes().iter().filter(|route| route.topic == *topic);
        let is_fed = |stream: &&Stream| routes.clone().any(|route| route.stream == stream.name);
        for stream in self.taken().filter(is_fed) {
            let first = self.expected[&stream.name] - clauses(stream).late;
            self.record_loss(stream, if inlet.events_clock { Time::MIN } else { first }, cx);
        }
    }

    /// What is lost lies between the stream's progress and now, and not before `earliest`.
    fn record_loss(&self, stream: &Stream, earliest: Time, cx: &mut Context) {
        let from = self.progress.bound(stream, cx).max(earliest);
        let now = cx.clock.time().filter(|_| !self.progress.inlet.events_clock);
        let until = now.unwrap_or(from + clauses(stream).late + TOLERANCE);
        if from < until {
            let gap = Gap {
                node: cx.settings.name.clone(),
                stream: stream.name.clone(),
                from,
                until,
                lacks: None,
            };
            cx.holes.add(&mut cx.journal, &stream.name, gap);
        }
    }
}
