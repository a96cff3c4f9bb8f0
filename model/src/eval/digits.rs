//! Reads times that are written as one number.
//!
//! Most such numbers count from the epoch. But `202501200800` and `20250120` are dates, `2025012008`
//! is an hour or a second of 2034, and `45677` is a spreadsheet's day or a second of 1970.

use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, date};

use super::calendar::on_date;
use super::zone::Neighbour;
use super::{Misfit, Zone, kernel};
use crate::Time;

/// The layout that reads a spreadsheet's day numbers.
pub const SPREADSHEET: &str = "spreadsheet";
/// The day numbers of the years 1970 to 2099.
pub(super) const DAY_NUMBERS: Range<i64> = 25_569..73_051;
/// Where the times of a recording lie that counts from its own start.
const FIRST_YEAR: Range<Time> = Time::from_seconds(0)..Time::from_seconds(365 * 86_400);

impl Time {
    /// Reads a count since the epoch: seconds if below 10^11, else milli-, micro- or nanoseconds by
    /// its size.
    #[inline]
    pub fn from_epoch(count: i64) -> Option<Self> {
        Self::checked(match micros_per_unit(count) {
            Some(unit) => count * unit,
            None => count.div_euclid(1_000),
        })
    }

    /// Reads a count as [`Time::from_epoch`] does, to the nearest microsecond.
    pub fn from_epoch_float(count: f64) -> Option<Self> {
        let whole = kernel::float_to_int(count).ok()?;
        let fraction = count.fract() * micros_per_unit(whole).unwrap_or(0) as f64;
        Self::checked(Self::from_epoch(whole)?.micros() + fraction.round() as i64)
    }

    /// Reads a number that can be nothing but a count since the epoch. This is the fast path of
    /// [`Time::parse`].
    #[inline]
    pub fn from_plain_epoch(count: i64) -> Option<Self> {
        match count {
            100_000_000..1_900_000_000 => Some(Self::from_micros(count * 1_000_000)),
            500_000_000_000..19_000_000_000_000 => Some(Self::from_micros(count * 1_000)),
            _ if DAY_NUMBERS.contains(&count) || with_short_year(count).is_some() => None,
            _ => match compact_digits(count) {
                Some(digits) if digits != 10 || compact(count, digits).is_some() => None,
                _ => Self::from_epoch(count),
            },
        }
    }
}

/// The unit that a count's size implies. Returns `None` for nanoseconds.
#[inline]
fn micros_per_unit(count: i64) -> Option<i64> {
    match count.unsigned_abs() {
        ..100_000_000_000 => Some(1_000_000),
        100_000_000_000..100_000_000_000_000 => Some(1_000),
        100_000_000_000_000..100_000_000_000_000_000 => Some(1),
        _ => None,
    }
}

/// How many digits a number has, if it starts with a year from 1900 to 2099 and has the length of
/// a date, alone or with its hour, minute, second or millisecond.
#[inline]
fn compact_digits(number: i64) -> Option<u32> {
    match number {
        19_000_000..21_000_000 => Some(8),
        1_900_000_000..2_100_000_000 => Some(10),
        190_000_000_000..210_000_000_000 => Some(12),
        19_000_000_000_000..21_000_000_000_000 => Some(14),
        19_000_000_000_000_000..21_000_000_000_000_000 => Some(17),
        _ => None,
    }
}

/// Reads so many digits of `yyyymmddHHMMSSfff`.
fn compact(number: i64, digits: u32) -> Option<DateTime> {
    let full = number * 10_i64.pow(17 - digits);
    let pair = |right: u32| (full / 10_i64.pow(right) % 100) as i8;
    let date = Date::new((full / 10_i64.pow(13)) as i16, pair(11), pair(9)).ok()?;
    on_date(date, pair(7), pair(5), pair(3), (full % 1_000) as i32 * 1_000)
}

/// Reads `yymmddHHMM` or `yymmddHHMMSS` up to 2049, and gives its layout. The shorter starts in
/// 2019, since the numbers below that are the seconds of our own years.
#[inline]
fn with_short_year(number: i64) -> Option<(DateTime, &'static str)> {
    let (digits, layout) = match number {
        1_900_000_000..5_000_000_000 => (10, "%y%m%d%H%M"),
        100_000_000_000..500_000_000_000 => (12, "%y%m%d%H%M%S"),
        _ => return None,
    };
    Some((compact(20 * 10_i64.pow(digits) + number, digits + 2)?, layout))
}

/// Reads a text that is one number. Returns `None` for any other text.
pub(super) fn parse(text: &str, zone: &Zone) -> Option<Result<Time, Misfit>> {
    let (whole, fraction, count) = match text.parse() {
        Ok(whole) => (whole, 0.0, Time::from_epoch(whole)?),
        Err(_) => {
            let float: f64 = fast_float2::parse(text).ok()?;
            (kernel::float_to_int(float).ok()?, float.fract(), Time::from_epoch_float(float)?)
        }
    };
    let neighbour = zone.neighbour();
    let may_be = |other: Time| match neighbour {
        Neighbour::None => false,
        Neighbour::Awaited => true,
        Neighbour::At(near) => {
            other.micros().abs_diff(near.micros()) < count.micros().abs_diff(near.micros())
        }
    };
    let doubt = |what: &str, layout: &str| {
        let complaint = format!(
            "may be {what} or seconds since 1970; write it as a date, or give its layout, as in \
             TIME FROM … AS '{layout}' or AS '%s', or for a field FROM parse_time(…, '%s')"
        );
        Err(Misfit::ambiguous(text, &complaint))
    };
    // Counts of whole hours or days end so, and no date does.
    let is_round = whole % 100 == 0;
    let is_relative = match neighbour {
        Neighbour::None => true,
        Neighbour::Awaited => false,
        // A neighbour at midnight is one more date, even in 1970, unless this counts on from it.
        Neighbour::At(near) => {
            let is_close = count.micros().abs_diff(near.micros()) < 86_400_000_000;
            FIRST_YEAR.contains(&near)
                && (is_round
                    || is_close && whole / 10_000 != 1970
                    || zone.local(near).is_some_and(|local| local.time() != jiff::civil::Time::MIN))
        }
    };
    let short =
        with_short_year(whole).filter(|(local, _)| zone.instant(*local).is_some_and(may_be));
    let digits = compact_digits(whole).filter(|&digits| fraction == 0.0 || digits == 14);
    let date = digits.and_then(|digits| zone.instant(compact(whole, digits)?));
    Some(match (digits, date, short) {
        (Some(8), Some(date), _) if !is_relative => Ok(date),
        (Some(8), None, _) if !is_relative && matches!(neighbour, Neighbour::At(_)) => {
            Err(Misfit::new(text, "is not a date of the form yyyymmdd"))
        }
        (Some(8), None, _) if !is_relative && !is_round => doubt("a mistyped date", "%Y%m%d"),
        (Some(10), Some(date), _) if may_be(date) => doubt("a date with its hour", "%Y%m%d%H"),
        (Some(12..), Some(date), _) => {
            Ok(Time::from_micros(date.micros() + (fraction * 1e3).round() as i64 * 1_000))
        }
        (_, _, Some((_, layout))) => Err(Misfit::ambiguous(
            text,
            &format!(
                "may be a date with a year of two digits, or a count since 1970; write TIME FROM … \
                 AS '{layout}', or for a count TIME FROM (… + 0)"
            ),
        )),
        (Some(12..), None, _) => Err(Misfit::ambiguous(
            text,
            "has the form yyyymmddHHMM…, but is no such date; if it counts milliseconds since \
             1970, write TIME FROM (… / 1000.0)",
        )),
        _ if zone.counts_seconds && fraction == 0.0 => Ok(count),
        _ if DAY_NUMBERS.contains(&whole) && day_number(text, zone).is_some_and(may_be) => {
            doubt("a spreadsheet's day number", SPREADSHEET).or_else(|misfit| {
                match (zone.doubts(), &neighbour) {
                    (Some(doubts), Neighbour::Awaited) => doubts.add_day_number(misfit),
                    _ => return Err(misfit),
                }
                Ok(count)
            })
        }
        _ => Ok(count),
    })
}

/// Reads the days since 30 December 1899, as spreadsheets count them, on the zone's clocks.
pub(super) fn day_number(text: &str, zone: &Zone) -> Option<Time> {
    let days: f64 = fast_float2::parse(text.replace(',', ".")).ok()?;
    // Decimals cannot hold a third of a day, so 08:00 would become 07:59:59.712.
    let decimals = text.split_once(['.', ',']).map_or(0, |(_, decimals)| decimals.len());
    let (exact, error) = (days * 86_400e3, 43_200e3 / 10_f64.powi(decimals.clamp(4, 11) as i32));
    let mut rounded = [60e3, 1e3].into_iter().map(|step| (exact / step).round() * step);
    let rounded = rounded.find(|own| (own - exact).abs() <= error).unwrap_or(exact.round());
    let millis = kernel::float_to_int(rounded).ok()?;
    let start = DateTime::from(date(1899, 12, 30));
    zone.instant(start.checked_add(SignedDuration::from_millis(millis)).ok()?)
}

/// Reads seconds since the epoch, whatever their size.
pub(super) fn seconds(text: &str) -> Option<Time> {
    let seconds: f64 = fast_float2::parse(text.replace(',', ".")).ok()?;
    let whole = kernel::float_to_int(seconds).ok()?.checked_mul(1_000_000)?;
    Time::checked(whole.checked_add((seconds.fract() * 1e6).round() as i64)?)
}
