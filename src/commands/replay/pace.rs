//! When each recorded event is played.

use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};

use fogcep_model::Time;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Speed {
    Times(f64),
    Max,
}

impl FromStr for Speed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim_end_matches('x').parse() {
            _ if text == "max" => Ok(Self::Max),
            Ok(factor @ 0.001..=1e9) => Ok(Self::Times(factor)),
            _ => Err("write a factor from 0.001 up, such as 60, or max"),
        }
    }
}

pub(super) struct Pace {
    speed: Speed,
    /// Whether events take the time at which they are played.
    pub(super) restamps: bool,
    /// This is `None` until the first event is played.
    start: Option<Start>,
}

#[derive(Clone, Copy)]
struct Start {
    recorded: Time,
    instant: Instant,
    now: Time,
}

impl Pace {
    pub(super) fn new(speed: Speed, restamps: bool) -> Self {
        Self { speed, restamps, start: None }
    }

    pub(super) fn is_timed(&self) -> bool {
        self.speed != Speed::Max
    }

    /// How long to wait until an event of that time is due, or `None` if it is due now.
    pub(super) fn wait(&mut self, recorded: Time) -> Option<Duration> {
        let start = *self.start.get_or_insert_with(|| {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            Start {
                recorded,
                instant: Instant::now(),
                now: Time::from_micros(now.as_micros() as i64),
            }
        });
        let due = self.scaled(recorded - start.recorded).micros();
        Duration::from_micros(due.try_into().ok()?).checked_sub(start.instant.elapsed())
    }

    /// The timestamp that an event is sent with.
    pub(super) fn stamp(&self, recorded: Time) -> Time {
        match self.start.filter(|_| self.restamps) {
            Some(start) => start.now + self.scaled(recorded - start.recorded),
            None => recorded,
        }
    }

    /// How long a stretch of the recording takes to play.
    pub(super) fn scaled(&self, recorded: fogcep_model::Duration) -> fogcep_model::Duration {
        let Speed::Times(factor) = self.speed else { return fogcep_model::Duration::ZERO };
        fogcep_model::Duration::from_micros((recorded.micros() as f64 / factor) as i64)
    }
}

#[test]
fn events_are_due_and_stamped_by_their_distance_from_the_first() {
    let (mut pace, at) = (Pace::new(Speed::Times(10.0), true), Time::from_seconds);
    assert_eq!((pace.wait(at(500)), pace.wait(at(400))), (None, None));
    let wait = pace.wait(at(36_500)).unwrap().as_secs();
    assert!((3_000..=3_600).contains(&wait), "{wait}");
    assert_eq!((pace.stamp(at(600)) - pace.stamp(at(500))).seconds(), 10.0);
    assert!(pace.stamp(at(500)) > at(1_700_000_000));
}
