//! The state of `AFTER MATCH SKIP`.

use fogcep_model::columns::EventId;
use fogcep_model::rules::Skip;
use fogcep_model::{Duration, Time};
use foldhash::{HashMap, HashSet};

use super::Candidate;
use crate::pattern::search::{Context, Floor};
use crate::pattern::store::{Head, KeyHash};
use crate::snapshot::{Kind, Loader, Restored, Saver, ensure};

/// Each result of a partition respected the skip before it, so only the last result's floor counts.
pub(crate) struct Skips {
    skip: Skip,
    window: Duration,
    floors: HashMap<KeyHash, Floor>,
    /// For `TO NEXT`: the partition, stream and id of each result's first event.
    starts: HashSet<(KeyHash, u32, EventId)>,
    /// The time of the last sweep. Once that time has expired, so has everything that the sweep
    /// kept.
    swept_at: Time,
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
    pub(super) fn floor(&self, partition: KeyHash) -> Option<Floor> {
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
        self.floors.capacity() * size_of::<(KeyHash, Floor)>()
            + self.starts.capacity() * size_of::<(KeyHash, u32, EventId)>()
    }

    /// `streams` has the stream of each variable. A checkpoint names a stream by a variable, because the
    /// numbers of streams change with the program.
    pub(crate) fn save(&self, streams: &[u32], saver: &mut Saver<'_>) {
        let cutoff = saver.watermark - self.window;
        let variable = |stream| streams.iter().position(|&own| own == stream).unwrap_or_default();
        for (&key, floor) in self.floors.iter().filter(|(_, floor)| floor.time() >= cutoff) {
            let (kind, head) = match floor {
                Floor::After(head) => (Kind::SkipPast, head),
                Floor::From(head) => (Kind::SkipTo, head),
                Floor::AfterInstant(time) => {
                    saver.partition(Kind::SkipInstant, 0, key, |entry| entry.set_times([*time]));
                    continue;
                }
            };
            saver.partition(kind, variable(head.stream), key, |entry| {
                entry.set_ids([head.id()].into_iter())
            });
        }
        for &(key, stream, id) in self.starts.iter().filter(|(.., id)| id.time >= cutoff) {
            saver.partition(Kind::SkipStart, variable(stream), key, |entry| {
                entry.set_ids([id].into_iter())
            });
        }
    }

    pub(crate) fn restore(&mut self, streams: &[u32], loader: &mut Loader<'_>) -> Restored {
        let mut set_floor = |key, floor| ensure(self.floors.insert(key, floor).is_none());
        loader.each(Kind::SkipInstant, 0, &[], |stored| {
            set_floor(stored.partition()?, Floor::AfterInstant(stored.time()?))
        })?;
        for (variable, &stream) in streams.iter().enumerate() {
            for kind in [Kind::SkipPast, Kind::SkipTo, Kind::SkipStart] {
                loader.each(kind, variable, &[], |stored| {
                    let (key, id) = (stored.partition()?, stored.id()?);
                    match kind {
                        Kind::SkipPast => set_floor(key, Floor::After(Head::new(id, stream, key))),
                        Kind::SkipTo => set_floor(key, Floor::From(Head::new(id, stream, key))),
                        _ => ensure(self.starts.insert((key, stream, id))),
                    }
                })?;
            }
        }
        Ok(())
    }
}
