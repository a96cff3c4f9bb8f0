//! Time zones.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::Time;

/// How local times are read: a time zone, and a hint for the hour that occurs twice.
#[derive(Clone, Debug)]
pub struct Zone {
    /// None is UTC, which needs no look-up.
    rules: Option<TimeZone>,
    near: Time,
}

impl Zone {
    /// Coordinated Universal Time.
    #[inline]
    pub fn utc() -> &'static Self {
        static UTC: Zone = Zone { rules: None, near: Time::MIN };
        &UTC
    }

    /// The IANA zone of that name. The error is a message for the user.
    pub fn named(name: &str) -> Result<Self, String> {
        match TimeZone::get(name) {
            Ok(rules) if !rules.is_unknown() => Ok(Self { rules: Some(rules), near: Time::MIN }),
            _ => Err(format!("no time zone '{name}'; use an IANA name such as 'Europe/Berlin'")),
        }
    }

    /// From now on, a local time that occurs twice is the one nearest `time`, and not the first.
    #[inline]
    pub fn set_near(&mut self, time: Time) {
        self.near = time;
    }

    /// Its offsets and their changes.
    pub fn rules(&self) -> TimeZone {
        self.rules.clone().unwrap_or(TimeZone::UTC)
    }

    /// What the zone's clocks show at that instant.
    pub(super) fn local(&self, time: Time) -> Option<DateTime> {
        let instant = jiff::Timestamp::from_microsecond(time.micros()).ok()?;
        let offset = self.rules.as_ref().map_or(Offset::UTC, |rules| rules.to_offset(instant));
        Some(offset.to_datetime(instant))
    }

    /// The instant at which the zone's clocks show `local`. A skipped time is read by the old offset.
    #[inline]
    pub(super) fn instant(&self, local: DateTime) -> Option<Time> {
        let Some(rules) = &self.rules else { return at_offset(local, Offset::UTC) };
        match rules.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => at_offset(local, offset),
            AmbiguousOffset::Gap { before, .. } => at_offset(local, before),
            AmbiguousOffset::Fold { before, after } => {
                let (first, second) = (at_offset(local, before)?, at_offset(local, after)?);
                let distance = |time: Time| time.micros().abs_diff(self.near.micros());
                // Time moves on, so a tie goes to the second.
                Some(if distance(first) < distance(second) { first } else { second })
            }
        }
    }
}

#[inline]
pub(super) fn at_offset(local: DateTime, offset: Offset) -> Option<Time> {
    let instant = offset.to_timestamp(local).ok()?;
    Some(Time::from_micros(
        instant.as_second() * 1_000_000 + i64::from(instant.subsec_microsecond()),
    ))
}
