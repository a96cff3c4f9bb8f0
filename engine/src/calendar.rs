//! Conversions between instants and local times.

use fogcep_model::{Name, Time, Zone};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

/// The zone that a checked rule names, or UTC if it names none.
pub(crate) fn zone_named(name: Option<&Name>) -> TimeZone {
    name.and_then(|name| Zone::named(name).ok()).map_or(TimeZone::UTC, |zone| zone.rules())
}

/// What the zone's clocks show at that time, if it lies within the calendar's years.
pub(crate) fn local(zone: &TimeZone, time: Time) -> Option<DateTime> {
    Some(zone.to_datetime(Timestamp::from_microsecond(time.micros()).ok()?))
}

/// When the zone's clocks first show that local time, or jump past it.
pub(crate) fn first_instant(zone: &TimeZone, local: DateTime) -> Option<Time> {
    let ambiguous = zone.to_ambiguous_timestamp(local);
    let skipped = matches!(ambiguous.offset(), AmbiguousOffset::Gap { .. });
    let earlier = ambiguous.earlier().ok()?;
    let instant = if skipped { zone.following(earlier).next()?.timestamp() } else { earlier };
    Some(Time::from_micros(instant.as_microsecond()))
}
