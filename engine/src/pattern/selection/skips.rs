//! What results leave behind for `AFTER MATCH SKIP`.

use fogcep_model::rules::Skip;
use fogcep_model::{Duration, Time};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Candidate;
use crate::pattern::search::{Context, Floor};
use crate::pattern::store::{Head, Key};
use fogcep_model::columns::EventId;

/// Each result of a partition passed the skip of the one before, so only the last one's floor counts.
pub(super) struct Skips {
    skip: Skip,
    window: Duration,
    floors: HashMap<Key, Floor>,
    /// For `TO NEXT`: the partition, stream and id of each result's first event.
    starts: HashSet<(Key, u32, EventId)>,
    /// Once this has expired, so has all that the last sweep kept.
    swept_at: Time,
}

/// A floor or a start in a checkpoint. Streams are named by a variable, as their numbers may change.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::pattern) enum SavedSkip {
    AfterInstant(Key, Time),
    After(Key, usize, EventId),
    From(Key, usize, EventId),
    Start(Key, usize, EventId),
}

impl Skips {
    pub(super) fn new(skip: Skip, window: Duration) -> Self {
        Self {
            skip,
            window,
            floors: HashMap::default(),
            starts: HashSet::default(),
            swept_at: Time::MIN,
        }
    }

    pub(super) fn is_past_last(&self) -> bool {
        self.skip == Skip::PastLast
    }

    #[inline]
    pub(super) fn floor(&self, partition: Key) -> Option<Floor> {
        self.floors.get(&partition).copied()
    }

    #[inline]
    pub(super) fn refuses_start(&self, first: &Head) -> bool {
        !self.starts.is_empty()
            && self.starts.contains(&(first.partition, first.stream, first.id()))
    }

    pub(super) fn removes(&self, candidate: Candidate<'_>, cx: &Context<'_>) -> bool {
        let first = candidate.first(cx);
        let is_below = |floor: Floor| {
            let mut firsts = candidate.ends().map(|(variable, first, _)| cx.head(variable, first));
            firsts.any(|head| floor.cut(head.stream).is_past(head))
        };
        self.refuses_start(first) || self.floor(first.partition).is_some_and(is_below)
    }

    pub(super) fn record(&mut self, result: Candidate<'_>, cx: &Context<'_>) {
        let first = result.first(cx);
        let from = |variable, event: Option<&_>| {
            event.map(|&event| Floor::From(*cx.head(variable, event)))
        };
        let floor = match self.skip {
            Skip::ToNext => {
                self.starts.insert((first.partition, first.stream, first.id()));
                None
            }
            Skip::ToFirst(variable) => from(variable, result.events(variable).first()),
            Skip::ToLast(variable) => from(variable, result.events(variable).last()),
            Skip::PastLast => {
                let lasts = || result.ends().map(|(variable, _, last)| cx.head(variable, last));
                lasts().max_by(|a, b| a.cmp_listed(b)).map(|last| {
                    match lasts().all(|other| other.is(last) || other.precedes(last)) {
                        true => Floor::After(*last),
                        false => Floor::AfterInstant(last.time),
                    }
                })
            }
        };
        self.floors.extend(floor.map(|floor| (first.partition, floor)));
    }

    /// Once a window, drops what is too old for any candidate that completes from `now` on.
    #[inline]
    pub(super) fn sweep(&mut self, now: Time) {
        let cutoff = now - self.window;
        if self.swept_at < cutoff {
            self.floors.retain(|_, floor| floor.time() >= cutoff);
            self.starts.retain(|(.., id)| id.time >= cutoff);
            self.floors.shrink_to(4 * self.floors.len() + 64);
            self.starts.shrink_to(4 * self.starts.len() + 64);
            self.swept_at = now;
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.floors.capacity() * size_of::<(Key, Floor)>()
            + self.starts.capacity() * size_of::<(Key, u32, EventId)>()
    }

    /// `streams` has the stream of each variable.
    pub(super) fn save(&self, streams: &[u32]) -> Vec<SavedSkip> {
        let variable = |stream| streams.iter().position(|&own| own == stream).unwrap_or_default();
        let floors = self.floors.iter().map(|(&key, floor)| match floor {
            Floor::AfterInstant(time) => SavedSkip::AfterInstant(key, *time),
            Floor::After(head) => SavedSkip::After(key, variable(head.stream), head.id()),
            Floor::From(head) => SavedSkip::From(key, variable(head.stream), head.id()),
        });
        let starts = self
            .starts
            .iter()
            .map(|&(key, stream, id)| SavedSkip::Start(key, variable(stream), id));
        let mut saved: Vec<_> = floors.chain(starts).collect();
        saved.sort_unstable();
        saved
    }

    pub(super) fn restore(&mut self, saved: Vec<SavedSkip>, streams: &[u32]) {
        for skip in saved {
            let head = |key, variable: usize, id| Head::new(id, streams[variable], key);
            let (key, floor) = match skip {
                SavedSkip::AfterInstant(key, time) => (key, Floor::AfterInstant(time)),
                SavedSkip::After(key, variable, id) => (key, Floor::After(head(key, variable, id))),
                SavedSkip::From(key, variable, id) => (key, Floor::From(head(key, variable, id))),
                SavedSkip::Start(key, variable, id) => {
                    self.starts.insert((key, streams[variable], id));
                    continue;
                }
            };
            self.floors.insert(key, floor);
        }
    }
}
