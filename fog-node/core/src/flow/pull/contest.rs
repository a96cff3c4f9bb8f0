//! Notices a key that is at two origins, and asks both for all its events.

use std::collections::BTreeMap;

use crate::codec::{Key, Span};
use fogcep_model::columns::{Batch, Origin};
use fogcep_model::{Duration, Time};
use fogcep_plan::{Cause, Grid, Pull};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Asker, Target};
use crate::flow::key_of;

/// Who holds which key. An origin drops no event of a key that it does not hold by this account, so
/// an event that another origin's could make matter lies where two holds come near each other.
pub(super) struct Holders {
    keys: Vec<usize>,
    period: Grid,
    before: Duration,
    after: Duration,
    holds: HashMap<Key, SmallVec<[Hold; 1]>>,
    swept: Time,
}

struct Hold {
    origin: Origin,
    until: Time,
    pulled_until: Time,
}

impl Holders {
    pub(super) fn new(pull: &Pull) -> Self {
        let Cause::Conflict { period, before, after } = pull.cause else {
            unreachable!("the caller has looked")
        };
        let (keys, holds) = (pull.keys.clone(), HashMap::default());
        Self { keys, period, before, after, holds, swept: Time::MIN }
    }
}

impl Asker for Holders {
    fn see(&mut self, batch: &Batch, spans: &mut BTreeMap<Target, Vec<Span>>) {
        let rows =
            batch.streams.iter().flat_map(|events| (0..events.len()).map(move |row| (events, row)));
        for (events, row) in rows {
            let (key, time, origin) =
                (key_of(events, &self.keys, row), events.times[row], events.origins[row]);
            let holds = self.holds.entry(key.clone()).or_default();
            let own = holds.iter().position(|hold| hold.origin == origin).unwrap_or_else(|| {
                holds.push(Hold { origin, until: Time::MIN, pulled_until: Time::MIN });
                holds.len() - 1
            });
            let until = self.period.end(time) + self.period.0;
            if until <= holds[own].until {
                continue;
            }
            holds[own].until = until;
            for rival in (0..holds.len()).filter(|&rival| rival != own) {
                let end = until.min(holds[rival].until) + self.after;
                for side in [own, rival] {
                    let hold = &mut holds[side];
                    let from = hold.pulled_until.max(time - self.before);
                    if time < end && from < end {
                        let span = Span { key: key.clone(), from, until: end };
                        spans.entry(Some(hold.origin)).or_default().push(span);
                        hold.pulled_until = end;
                    }
                }
            }
        }
    }

    fn forget(&mut self, position: Time) {
        if self.period.end(self.swept) <= position {
            // A late event may still begin a contest with these.
            let oldest = position - self.after - self.before - self.period.0;
            self.holds.retain(|_, holds| {
                holds.retain(|hold| hold.until > oldest);
                !holds.is_empty()
            });
            self.swept = position;
        }
    }

    fn memory_bytes(&self) -> usize {
        self.holds.capacity() * size_of::<(Key, SmallVec<[Hold; 1]>)>()
    }
}
