//! Detects an ownership conflict, in which one key appears at two origins, and pulls all events of
//! that key from both.

use std::collections::BTreeMap;

use fogcep_model::columns::{Batch, Origin};
use fogcep_model::key::{Key, key_of};
use fogcep_model::{Duration, Time};
use fogcep_plan::Grid;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::cause::{PullCause, Target};
use crate::codec::Span;

/// Tracks which origin holds which key. An origin drops only events of keys that it holds by this
/// record. So a dropped event can matter only where the holds of two origins are close in time.
pub(super) struct ConflictDetector {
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

impl ConflictDetector {
    pub(super) fn new(keys: &[usize], period: Grid, before: Duration, after: Duration) -> Self {
        let (keys, holds) = (keys.to_vec(), HashMap::default());
        Self { keys, period, before, after, holds, swept: Time::MIN }
    }
}

impl PullCause for ConflictDetector {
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
            // A late event may still conflict with a hold that ended after this time.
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
