//! Pulls the events of a pattern's frequent steps around each event of its rare step.

use std::collections::BTreeMap;
use std::ops::Range;

use fogcep_model::columns::Batch;
use fogcep_model::key::{Key, key_of};
use fogcep_model::rules::Expr;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Cause, Pull};
use foldhash::HashMap;

use super::cause::{PullCause, Target};
use crate::codec::Span;
use crate::flow::select::Condition;

/// Every candidate match holds an event of the rare step, and every event that can extend or veto
/// the candidate lies within one window of that event.
pub(super) struct RareStep {
    stream: Name,
    filter: Option<Expr>,
    /// The filter is compiled when the first events show their fields.
    condition: Option<Condition>,
    keys: Vec<usize>,
    window: Duration,
    before: Duration,
    after: Duration,
    /// For each key, the latest unbroken interval that has been requested.
    asked: HashMap<Key, Range<Time>>,
    /// A cause before this is too old to matter.
    oldest: Time,
    swept: Time,
}

impl RareStep {
    pub(super) fn new(pull: &Pull, position: Time) -> Self {
        let Cause::Step { stream, filter, window, before, after, beside } = pull.cause.clone()
        else {
            unreachable!("the caller has looked")
        };
        let side = |is_needed| if is_needed { window } else { Duration::ZERO };
        Self {
            stream,
            filter,
            condition: None,
            keys: pull.keys.clone(),
            window,
            before: if before || beside { side(before) } else { Duration::from_micros(-1) },
            after: side(after),
            asked: HashMap::default(),
            oldest: position - window,
            swept: Time::MIN,
        }
    }
}

impl PullCause for RareStep {
    fn see(&mut self, batch: &Batch, spans: &mut BTreeMap<Target, Vec<Span>>) {
        let Some(events) = batch.streams.iter().find(|own| own.stream == self.stream) else {
            return;
        };
        let compile = || Condition::new(self.filter.as_ref(), &events.fields);
        let rows = self.condition.get_or_insert_with(compile).rows(events);
        for row in rows.into_iter().filter(|&row| events.times[row] >= self.oldest) {
            let (key, time) = (key_of(events, &self.keys, row), events.times[row]);
            let (mut from, mut until) =
                ((time - self.before).max(self.oldest), (time + self.after).next());
            let asked = self.asked.entry(key.clone()).or_insert(from..from);
            if (asked.start..=asked.end).contains(&from) {
                // Causes come in bursts and each pull has a fixed cost, so this one reaches
                // further.
                until = if asked.start < asked.end && asked.end < until {
                    until + self.after
                } else {
                    until
                };
                (from, asked.end) = (asked.end, asked.end.max(until));
            } else if from > asked.end {
                *asked = from..until;
            }
            if from < until {
                spans.entry(None).or_default().push(Span { key, from, until });
            }
        }
    }

    fn forget(&mut self, position: Time) {
        self.oldest = self.oldest.max(position - self.window);
        if self.swept < self.oldest {
            self.asked.retain(|_, asked| asked.end > self.oldest);
            self.swept = position;
        }
    }

    fn memory_bytes(&self) -> usize {
        self.asked.capacity() * size_of::<(Key, Range<Time>)>()
    }
}
