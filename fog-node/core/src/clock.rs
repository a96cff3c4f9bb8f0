//! The time of day, for as long as it can be trusted.

use fogcep_model::{Duration, Time};

/// A wall clock that jumps by more than this has stepped. It is also how far ahead an event may be.
pub(crate) const TOLERANCE: Duration = Duration::from_seconds(60);
/// A node that starts this long after its last progress asks what time it is.
const LONGEST_SLEEP: Duration = Duration::from_seconds(366 * 86_400);

/// The two clocks that a driver reads.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Equal to `wall` when the node starts, and never stepped after that. Deadlines are on this.
    pub steady: Time,
    /// The time of day, which anybody may set.
    pub wall: Time,
}

impl From<Time> for Now {
    fn from(time: Time) -> Self {
        Self { steady: time, wall: time }
    }
}

/// Progress never goes back, so one wrong reading of the wall clock would poison it for good.
/// After a step this clock gives no time at all until the parent has told it.
pub(crate) struct Clock {
    now: Now,
    /// The cloud has nobody to ask.
    is_root: bool,
    trust: Trust,
}

#[derive(Clone, Copy)]
enum Trust {
    Wall,
    /// The wall clock is wrong: the time is the steady clock's plus this.
    Parent(Duration),
    /// It stepped away from the steady clock's plus this, or made no sense from the start.
    Doubted(Option<Duration>),
}

fn agree(one: Time, other: Time) -> bool {
    one.max(other) - one.min(other) <= TOLERANCE
}

impl Clock {
    /// `last` is a time of day that the node is known to have seen before it stopped.
    pub(crate) fn new(now: Now, is_root: bool, last: Option<Time>) -> Self {
        let plausible = |last| (last - TOLERANCE..last + LONGEST_SLEEP).contains(&now.wall);
        let trusted = is_root || last.is_some_and(plausible);
        Self { now, is_root, trust: if trusted { Trust::Wall } else { Trust::Doubted(None) } }
    }

    pub(crate) fn set(&mut self, now: Now) {
        let offset = self.now.wall - self.now.steady;
        let shows = |offset: Duration| agree(now.wall, now.steady + offset);
        self.trust = match self.trust {
            Trust::Wall if !self.is_root && !shows(offset) => {
                tracing::warn!(to = %now.wall, "the clock stepped; asking the parent for the time");
                Trust::Doubted(Some(offset))
            }
            Trust::Parent(right) | Trust::Doubted(Some(right)) if shows(right) => Trust::Wall,
            trust => trust,
        };
        self.now = now;
    }

    pub(crate) fn confirm(&mut self, time: Time) {
        if let Trust::Doubted(_) = self.trust {
            let right = agree(self.now.wall, time);
            self.trust = if right { Trust::Wall } else { Trust::Parent(time - self.now.steady) };
        }
    }

    pub(crate) fn steady(&self) -> Time {
        self.now.steady
    }

    pub(crate) fn time(&self) -> Option<Time> {
        match self.trust {
            Trust::Wall => Some(self.now.wall),
            Trust::Parent(offset) => Some(self.now.steady + offset),
            Trust::Doubted(_) => None,
        }
    }

    /// The steady time at which it will be that time of day.
    pub(crate) fn deadline(&self, time: Time) -> Option<Time> {
        Some(self.now.steady + (time - self.time()?)).filter(|_| time < Time::MAX)
    }

    pub(crate) fn problem(&self) -> Option<String> {
        let wall = self.now.wall;
        match self.trust {
            Trust::Wall => None,
            Trust::Parent(offset) => Some(format!(
                "its clock shows {wall} when it is {}; it goes by its parent's until it is set",
                self.now.steady + offset
            )),
            Trust::Doubted(_) => Some(format!(
                "its clock shows {wall}, which it doubts; it takes in nothing until its parent tells the time"
            )),
        }
    }
}
