//! Functions on times and durations.

use jiff::civil::{Date, DateTime};

use super::cache::Cache;
use super::{Fault, Zone, kernel};
use crate::rules::function::Calendar;
use crate::{Duration, Time, Value};

thread_local! {
    static ZONES: Cache<Zone> = Cache::new(Zone::named);
}

/// Where the function's optional zone stands among its arguments.
pub(super) fn zone_position(function: Calendar) -> Option<usize> {
    match function {
        Calendar::MakeTime => Some(6),
        Calendar::ParseTime | Calendar::FormatTime => Some(2),
        Calendar::Epoch | Calendar::Seconds => None,
        _ => Some(1),
    }
}

pub(super) fn apply(function: Calendar, args: &[Value], zone: &Zone) -> Result<Value, Fault> {
    let value = match zone_position(function).and_then(|at| args.split_at_checked(at)) {
        Some((args, [Value::Text(name)])) => {
            ZONES.with(|cache| cache.using(name, |zone| in_zone(function, args, zone)))?
        }
        _ => in_zone(function, args, zone),
    };
    value.ok_or(Fault::Invalid)
}

fn in_zone(function: Calendar, args: &[Value], zone: &Zone) -> Option<Value> {
    Some(match (function, args) {
        (Calendar::MakeTime, _) => make_time(args, zone)?.into(),
        (Calendar::ParseTime, [Value::Text(text), Value::Text(layout)]) => {
            Time::parse_as(text, layout, zone).ok()?.into()
        }
        (Calendar::FormatTime, [Value::Time(time), Value::Text(layout)]) => {
            let zoned =
                jiff::Timestamp::from_microsecond(time.micros()).ok()?.to_zoned(zone.rules());
            jiff::fmt::strtime::format(&**layout, &zoned).ok()?.into()
        }
        (Calendar::Seconds, [Value::Duration(duration)]) => duration.seconds().into(),
        (Calendar::Epoch, [Value::Time(time)]) => (*time - Time::default()).seconds().into(),
        (_, [Value::Time(time)]) => part(function, zone.local(*time)?)?.into(),
        _ => return None,
    })
}

fn part(function: Calendar, local: DateTime) -> Option<i64> {
    Some(match function {
        Calendar::Year => local.year().into(),
        Calendar::Month => local.month().into(),
        Calendar::Day => local.day().into(),
        Calendar::Hour => local.hour().into(),
        Calendar::Minute => local.minute().into(),
        Calendar::Second => local.second().into(),
        Calendar::Weekday => local.weekday().to_monday_one_offset().into(),
        Calendar::DayOfYear => local.day_of_year().into(),
        Calendar::Week => local.iso_week_date().week().into(),
        _ => return None,
    })
}

fn make_time(args: &[Value], zone: &Zone) -> Option<Time> {
    let int = |at: usize| match args.get(at) {
        Some(Value::Int(int)) => i16::try_from(*int).ok(),
        _ => Some(0),
    };
    let small = |at: usize| i8::try_from(int(at)?).ok();
    let seconds = match args.get(5) {
        Some(&Value::Float(seconds)) => Some(seconds).filter(|s| (0.0..60.0).contains(s))?,
        _ => 0.0,
    };
    let date = Date::new(int(0)?, small(1)?, small(2)?).ok()?;
    let minute = zone.instant(on_date(date, small(3)?, small(4)?, 0, 0)?)?;
    Some(minute + kernel::scale(Duration::from_seconds(1), seconds).ok()?)
}

/// The given time on that date. 24:00 is the day's end, and a leap second repeats the one before it.
#[inline]
pub(super) fn on_date(
    date: Date,
    hour: i8,
    minute: i8,
    second: i8,
    micros: i32,
) -> Option<DateTime> {
    if (hour, minute, second, micros) == (24, 0, 0, 0) {
        return Some(date.tomorrow().ok()?.into());
    }
    let second = if second == 60 { 59 } else { second };
    Some(date.to_datetime(jiff::civil::Time::new(hour, minute, second, micros * 1_000).ok()?))
}
