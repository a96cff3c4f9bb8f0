//! Limits the bytes a second that HTTP ingest takes in.

use std::time::{Duration, Instant};

/// A request counts as at least this many bytes, since each costs a turn of the core.
const LEAST_BYTES: usize = 1 << 10;
/// How far requests may run ahead of the rate.
const BURST: Duration = Duration::from_secs(1);

/// A request is let in on credit, so that one of any size can pass at any rate.
pub(super) struct RateLimit {
    bytes_per_second: u64,
    /// The time at which the rate will have covered every request that was let in.
    paid: Instant,
}

impl RateLimit {
    pub(super) fn new(bytes_per_second: u64, now: Instant) -> Self {
        Self { bytes_per_second, paid: now }
    }

    /// Lets a request in, or tells how long it should wait.
    pub(super) fn admit(&mut self, bytes: usize, now: Instant) -> Result<(), Duration> {
        let debt = self.paid.saturating_duration_since(now);
        if debt >= BURST {
            return Err(debt - BURST);
        }
        let seconds = bytes.max(LEAST_BYTES) as f64 / self.bytes_per_second as f64;
        self.paid = now + debt + Duration::from_secs_f64(seconds);
        Ok(())
    }
}

#[test]
fn a_burst_is_one_second_of_the_rate_however_long_the_pause() {
    let start = Instant::now();
    let (mut limit, later) = (RateLimit::new(8 << 10, start), start + Duration::from_secs(3600));
    let admitted =
        |limit: &mut RateLimit, now| (0..100).filter(|_| limit.admit(1, now).is_ok()).count();
    assert_eq!(admitted(&mut limit, start), 8);
    assert_eq!(admitted(&mut limit, start + BURST / 2), 4);
    assert_eq!(limit.admit(80 << 10, later), Ok(()));
    assert_eq!(limit.admit(1, later), Err(9 * BURST));
}
