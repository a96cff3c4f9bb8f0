//! Records what a broker cannot have kept for this node.

use fogcep_language::Name;
use fogcep_plan::Gap;

use super::progress::clauses;
use super::{Intake, ROLLOUT, SESSION_NOTE, Subscription};
use crate::core::clock::TOLERANCE;
use crate::core::context::Context;

impl Intake {
    pub(in crate::core) fn handle_subscribed(
        &mut self,
        topics: &[Name],
        session_survived: bool,
        cx: &mut Context,
    ) {
        if topics == self.topics {
            self.subscription = Subscription::Current;
        }
        let is_first = !std::mem::replace(&mut self.had_session, true);
        if is_first {
            cx.journal.set_note(SESSION_NOTE, &());
        } else if session_survived {
            return;
        } else {
            tracing::warn!("the broker lost this node's session, and whatever it held for it");
        }
        let now = cx.clock.time().filter(|_| !self.progress.inlet.events_clock);
        for stream in self.taken().filter(|stream| self.progress.is_brokered(stream)) {
            let (progress, expected) =
                (self.progress.bound(stream, cx), self.expected[&stream.name]);
            let (from, until) = match now {
                // Before a first session nothing was kept either, which matters if that took long.
                Some(now) if is_first && expected + ROLLOUT < now => (progress.max(expected), now),
                _ if is_first => continue,
                Some(now) => (progress, now),
                None => (progress, progress + clauses(stream).late + TOLERANCE),
            };
            if from < until {
                let gap = Gap {
                    node: cx.settings.name.clone(),
                    stream: stream.name.clone(),
                    from,
                    until,
                };
                cx.holes.add(&mut cx.journal, &stream.name, gap);
            }
        }
    }
}
