//! Backpressure: keeps a node from taking in events faster than they are read, which would make the
//! journal's ring drop unread events.
//!
//! Half of the ring may fill freely. Beyond that, each byte that the slowest reader passes lets in
//! half a byte. An overloaded fleet thus keeps the other half for outages, and a node that is back
//! from an outage takes fresh events while it catches up. A reader that has stopped holds nothing
//! back.

use std::collections::BTreeMap;
use std::ops::Range;

use fogcep_model::{Duration, Name, Time};
use fogcep_store::Ring;

/// A reader that has not moved for this long has stopped. Until then it may only be reconnecting.
const STANDSTILL: Duration = Duration::from_seconds(30);

#[derive(Default)]
pub(crate) struct Backlog {
    /// The readers that are behind the journal's tail. They are identified by stream and position,
    /// so a subscription that resumes a closed one replaces it by passing its position.
    readers: BTreeMap<(Name, Time), ReadPoint>,
    allowance: Option<Allowance>,
    is_too_long: bool,
}

struct ReadPoint {
    offset_bytes: u64,
    reached: Time,
}

/// How far the slowest reader has read and how far the node may write, as offsets in the ring.
#[derive(Clone, Copy)]
struct Allowance {
    read_bytes: u64,
    limit_bytes: u64,
}

impl Backlog {
    /// Records that a reader has passed `span`. It has no offset if it has caught up with the ring.
    pub(crate) fn handle_read(
        &mut self,
        stream: &Name,
        span: Range<Time>,
        offset_bytes: Option<u64>,
        now: Time,
    ) {
        self.readers.retain(|(own, position), _| !span.contains(position) || own != stream);
        if let Some(offset_bytes) = offset_bytes {
            self.readers
                .insert((stream.clone(), span.end), ReadPoint { offset_bytes, reached: now });
        }
    }

    pub(crate) fn review(&mut self, Ring { size_bytes, end_bytes }: Ring, now: Time) {
        self.readers.retain(|_, point| now < point.reached + STANDSTILL);
        let slowest = self.readers.values().map(|point| point.offset_bytes).min();
        self.allowance = slowest.map(|read_bytes| {
            let at_first = end_bytes + size_bytes / 64;
            let earned = match self.allowance {
                None => at_first,
                // Another reader has become the slowest, so the allowance starts afresh.
                Some(last) if read_bytes < last.read_bytes => last.limit_bytes.min(at_first),
                Some(last) => last.limit_bytes + (read_bytes - last.read_bytes) / 2,
            };
            Allowance { read_bytes, limit_bytes: earned.max(read_bytes + size_bytes / 2) }
        });
        self.is_too_long = self.allowance.is_some_and(|own| end_bytes > own.limit_bytes);
    }

    /// Whether the node should refuse events that can safely wait at their sender.
    pub(crate) fn is_too_long(&self) -> bool {
        self.is_too_long
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RING_BYTES: u64 = 64_000;

    /// A writer and a reader, whose position in seconds equals its offset in bytes.
    #[derive(Default)]
    struct Race {
        backlog: Backlog,
        seconds: i64,
        written: u64,
        read: u64,
    }

    impl Race {
        /// Both rates are in bytes a second. Returns how many bytes were taken in.
        fn run(&mut self, seconds: u32, offered: u64, read: u64) -> u64 {
            let (before, at) = (self.written, |offset| Time::from_seconds(offset as i64));
            for _ in 0..seconds {
                self.seconds += 1;
                let now = Time::from_seconds(self.seconds);
                self.written += if self.backlog.is_too_long() { 0 } else { offered };
                let until = self.written.min(self.read + read);
                if until > self.read {
                    let offset = (until < self.written).then_some(until);
                    self.backlog.handle_read(&"s".into(), at(self.read)..at(until), offset, now);
                    self.read = until;
                }
                self.backlog.review(Ring { size_bytes: RING_BYTES, end_bytes: self.written }, now);
            }
            self.written - before
        }

        fn unread(&self) -> u64 {
            self.written - self.read
        }
    }

    #[test]
    fn a_slow_reader_sets_the_pace_once_half_of_the_ring_is_unread() {
        let mut race = Race::default();
        assert_eq!(race.run(150, 300, 100), 45_000);
        race.run(1000, 300, 100);
        assert!(race.unread().abs_diff(RING_BYTES / 2) <= 300, "{}", race.unread());
        assert!(race.run(20, 300, 0) <= 300, "a short outage lets nothing more in");
    }

    #[test]
    fn a_reader_that_stands_still_holds_nothing_back() {
        let mut race = Race::default();
        race.run(1000, 300, 100);
        race.run(30, 300, 0);
        assert_eq!(race.run(500, 300, 0), 150_000);
    }

    #[test]
    fn a_reader_that_starts_further_back_sets_the_pace_at_once() {
        for offered in [110, 300] {
            let mut race = Race::default();
            race.run(1000, offered, 100);
            race.read = race.written - 56_000;
            assert!(race.run(100, 300, 100).abs_diff(5500) <= 1000, "{offered}");
        }
    }

    #[test]
    fn after_an_outage_fresh_events_get_half_of_the_readers_pace() {
        let mut race = Race::default();
        race.run(200, 300, 0);
        assert_eq!(race.run(100, 40, 100), 4000);
        race.run(100, 300, 100);
        assert!(race.run(100, 300, 100).abs_diff(5000) <= 300);
        race.run(1000, 300, 100);
        assert!(race.unread() <= RING_BYTES / 2 + 300);
    }
}
