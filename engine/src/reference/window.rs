//! Where tumbling and hopping windows begin and end.

use fogcep_model::rules::{Period, Window};
use fogcep_model::{Duration, Time};
use jiff::Span;
use jiff::civil::date;

use crate::calendar::{first_instant, local, zone_named};

/// A window's start and its end, which is not included.
pub(super) type Bounds = (Time, Time);

/// The windows on a fixed grid that hold an instant, earliest first. Other kinds have none.
pub(super) fn holding(window: &Window, time: Time) -> Vec<Bounds> {
    let hops = |size: Duration, every: Duration| {
        let latest = Time::from_micros(time.micros() - time.micros().rem_euclid(every.micros()));
        let starts = std::iter::successors(Some(latest), |start| Some(*start - every));
        let mut all: Vec<_> =
            starts.map(|s| (s, s + size)).take_while(|(_, end)| *end > time).collect();
        all.reverse();
        all
    };
    match window {
        Window::Hopping { size, every } => hops(*size, *every),
        Window::Tumbling(Period::Fixed(size), _) => hops(*size, *size),
        Window::Tumbling(period, zone) => {
            calendar_period(*period, &zone_named(zone.as_ref()), time).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// Periods count from the first of January 1970, and weeks from the Monday before it.
fn calendar_period(period: Period, zone: &jiff::tz::TimeZone, time: Time) -> Option<Bounds> {
    let (epoch, today) = (date(1970, 1, 1), local(zone, time)?.date());
    let days = i64::from((today - epoch).get_days());
    let months = i64::from(today.year() - 1970) * 12 + i64::from(today.month() - 1);
    let number = match period {
        Period::Days(n) => days.div_euclid(n.into()),
        Period::Weeks(n) => (days + 3).div_euclid(7 * i64::from(n)),
        Period::Months(n) => months.div_euclid(n.into()),
        Period::Fixed(_) => return None,
    };
    let start = |number: i64| {
        let since_epoch = match period {
            Period::Weeks(n) => Span::new().try_days(number * 7 * i64::from(n) - 3),
            Period::Months(n) => Span::new().try_months(number * i64::from(n)),
            Period::Days(n) => Span::new().try_days(number * i64::from(n)),
            Period::Fixed(_) => return None,
        };
        first_instant(zone, epoch.checked_add(since_epoch.ok()?).ok()?.into())
    };
    // Where clocks go back across midnight, the next day has begun while they show this one.
    let bounds = (number..=number + 1).filter_map(|n| Some((start(n)?, start(n + 1)?)));
    bounds.into_iter().find(|(_, end)| time < *end)
}
