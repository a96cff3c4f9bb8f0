//! Reads times from numbers and from text.
//!
//! A declared layout goes to jiff. A text without one is cut into its parts once, which is faster
//! than trying layouts in turn and shows whether its day and month could be swapped.

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::calendar::on_date;
use super::zone::at_offset;
use super::{Misfit, Zone, kernel, layouts};
use crate::Time;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

impl Time {
    /// The instant that many microseconds after the epoch, if it is in the years -9999 to 9999.
    #[inline]
    pub fn checked(micros: i64) -> Option<Self> {
        const YEARS: std::ops::RangeInclusive<i64> =
            -377_705_023_201_000_000..=253_402_207_200_000_000;
        YEARS.contains(&micros).then_some(Self::from_micros(micros))
    }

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

    /// Reads an epoch number, ISO 8601, or another spelling that has only one reading.
    pub fn parse(text: &str, zone: &Zone) -> Result<Self, Misfit> {
        let text = text.trim();
        if let Some(time) = Self::parse_iso(text.as_bytes(), zone).or_else(|| epoch(text)) {
            return Ok(time);
        }
        let way_out = |layouts: &str| format!("; give its layout, as in TIME FROM … AS {layouts}");
        let unknown =
            || Misfit::new(text, &format!("is not a time{}", way_out("'%Y-%m-%d %H:%M'")));
        let parts = Parts::scan(text).ok_or_else(unknown)?;
        match parts.date() {
            Reading::One(date) => parts.instant(date, zone).ok_or_else(unknown),
            Reading::None => Err(unknown()),
            Reading::Several => {
                let complaint = "does not show which number is the day, the month and the year";
                let fitting =
                    Vec::from_iter(layouts(text).iter().map(|all| format!("'{}'", all[0])));
                let choices =
                    if fitting.is_empty() { "'%d/%m/%Y'".into() } else { fitting.join(" or ") };
                Err(Misfit::ambiguous(text, &format!("{complaint}{}", way_out(&choices))))
            }
        }
    }

    /// Reads `2025-01-20T08:00:00`, with any fraction and offset. This is the fast path of
    /// [`Time::parse`].
    #[inline(always)]
    pub fn parse_iso(text: &[u8], zone: &Zone) -> Option<Self> {
        let (head, mut rest) = text.split_first_chunk::<19>()?;
        if [head[4], head[7], head[13], head[16]] != *b"--::" || !matches!(head[10], b'T' | b' ') {
            return None;
        }
        let pair = |at: usize| {
            let (tens, ones) = (head[at].wrapping_sub(b'0'), head[at + 1].wrapping_sub(b'0'));
            (tens < 10 && ones < 10).then(|| (tens * 10 + ones) as i8)
        };
        let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
        let date = Date::new(year, pair(5)?, pair(8)?).ok()?;
        let local = on_date(date, pair(11)?, pair(14)?, pair(17)?, fraction(&mut rest))?;
        match rest {
            [] => zone.instant(local),
            b"Z" => at_offset(local, Offset::UTC),
            _ => at_offset(local, offset(&mut rest).filter(|_| rest.is_empty())?),
        }
    }

    /// Reads a time by a layout in strftime's notation.
    pub fn parse_as(text: &str, layout: &str, zone: &Zone) -> Result<Self, Misfit> {
        let read = || {
            let parts = strtime::parse(layout, text.trim()).ok()?;
            if let Ok(instant) = parts.to_timestamp() {
                return Some(Self::from_micros(instant.as_microsecond()));
            }
            let local = parts.to_datetime().ok()?;
            match parts.iana_time_zone() {
                Some(name) => Zone::named(name).ok()?.instant(local),
                None => zone.instant(local),
            }
        };
        read().ok_or_else(|| Misfit::new(text, &format!("is not a time of the layout '{layout}'")))
    }
}

/// Whether times can be read by that strftime layout. The error is a message for the user.
pub fn check_layout(layout: &str) -> Result<(), String> {
    let sample = jiff::Timestamp::constant(1_737_360_000, 0).to_zoned(jiff::tz::TimeZone::UTC);
    let text = strtime::format(layout, &sample).map_err(|error| error.to_string())?;
    Time::parse_as(&text, layout, Zone::utc()).map(drop).map_err(|_| {
        "no time can be read by this layout; it needs a whole date, as in '%d.%m.%Y %H:%M:%S'"
            .into()
    })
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

fn epoch(text: &str) -> Option<Time> {
    match text.parse() {
        Ok(count) => Time::from_epoch(count),
        Err(_) => Time::from_epoch_float(fast_float2::parse(text).ok()?),
    }
}

/// Takes the longest start of `rest` that `accept` allows.
#[inline]
fn take<'a>(rest: &mut &'a [u8], accept: fn(&u8) -> bool) -> &'a [u8] {
    let (head, tail) = rest.split_at(rest.iter().take_while(|byte| accept(byte)).count());
    *rest = tail;
    head
}

/// The value of at most nine digits.
#[inline]
fn number(digits: &[u8]) -> i32 {
    digits.iter().fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'))
}

/// Takes `:30`, if it is there.
fn sixtieths(rest: &mut &[u8]) -> Option<i8> {
    let [b':', tens @ b'0'..=b'9', ones @ b'0'..=b'9', tail @ ..] = *rest else { return None };
    *rest = tail;
    Some(number(&[*tens, *ones]) as i8)
}

/// Takes `.25`, if it is there, and gives its microseconds.
#[inline(always)]
fn fraction(rest: &mut &[u8]) -> i32 {
    let [b'.' | b',', b'0'..=b'9', ..] = rest else { return 0 };
    *rest = &rest[1..];
    let digits = take(rest, u8::is_ascii_digit);
    let kept = digits.len().min(6);
    number(&digits[..kept]) * 10_i32.pow(6 - kept as u32)
}

/// Takes `+01:00`, `+0100` or `+1`.
fn offset(rest: &mut &[u8]) -> Option<Offset> {
    let sign = match rest.split_off_first()? {
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let (hours, minutes) = match take(rest, u8::is_ascii_digit) {
        hours @ ([_] | [_, _]) => (number(hours), sixtieths(rest).unwrap_or(0).into()),
        both @ [_, _, _, _] => (number(&both[..2]), number(&both[2..])),
        _ => return None,
    };
    Offset::from_seconds(sign * (hours * 60 + minutes) * 60).ok().filter(|_| minutes < 60)
}

/// How many dates some numbers can mean.
enum Reading {
    None,
    One(Date),
    Several,
}

/// The pieces of a time in any spelling.
#[derive(Default)]
struct Parts<'a> {
    /// The date's numbers, as written.
    numbers: Vec<&'a [u8]>,
    dotted: bool,
    month: Option<i32>,
    /// Hour, minute, second and microsecond.
    clock: Option<(i8, i8, i8, i32)>,
    afternoon: Option<bool>,
    offset: Option<Offset>,
    zone: Option<Zone>,
}

impl<'a> Parts<'a> {
    fn scan(text: &'a str) -> Option<Self> {
        let mut parts = Self::default();
        let mut rest = text.as_bytes();
        while let Some(&next) = rest.first() {
            match next {
                b'0'..=b'9' => parts.digits(&mut rest)?,
                b'A'..=b'Z' | b'a'..=b'z' => {
                    parts.word(take(&mut rest, u8::is_ascii_alphabetic))?
                }
                b'+' | b'-' if parts.clock.is_some() && parts.has_date() => {
                    parts.offset = Some(offset(&mut rest)?);
                }
                b'[' => {
                    let name = str::from_utf8(rest[1..].strip_suffix(b"]")?).ok()?;
                    (parts.zone, rest) = (Some(Zone::named(name).ok()?), &[]);
                }
                b' ' | b',' | b'-' | b'/' | b'.' | b':' | b'_' => {
                    parts.dotted |= next == b'.' && parts.numbers.len() == 1;
                    rest = &rest[1..];
                }
                // Some systems put a no-break space before AM and PM.
                _ => {
                    let spaces = ["\u{a0}", "\u{202f}"];
                    rest = spaces.iter().find_map(|space| rest.strip_prefix(space.as_bytes()))?;
                }
            }
        }
        Some(parts)
    }

    fn has_date(&self) -> bool {
        self.numbers.len() + usize::from(self.month.is_some()) == 3
    }

    fn digits(&mut self, rest: &mut &'a [u8]) -> Option<()> {
        let digits = take(rest, u8::is_ascii_digit);
        let pair = |at: usize| digits.get(at..at + 2).map_or(0, number) as i8;
        let clock = match digits.len() {
            1 | 2 if rest.starts_with(b":") => {
                (number(digits) as i8, sixtieths(rest)?, sixtieths(rest))
            }
            2 | 4 if self.has_date() => (pair(0), pair(2), None),
            6 if self.has_date() => (pair(0), pair(2), Some(pair(4))),
            8 if self.numbers.is_empty() => {
                self.numbers = vec![&digits[..4], &digits[4..6], &digits[6..]];
                return Some(());
            }
            1 | 2 | 4 if !self.has_date() => {
                self.numbers.push(digits);
                return Some(());
            }
            _ => return None,
        };
        let (hour, minute, second) = clock;
        let micros = second.map_or(0, |_| fraction(rest));
        self.clock.replace((hour, minute, second.unwrap_or(0), micros)).is_none().then_some(())
    }

    fn word(&mut self, word: &[u8]) -> Option<()> {
        let word = word.to_ascii_lowercase();
        let named = |name: &&str| word.len() >= 3 && name.as_bytes().starts_with(&word);
        match &word[..] {
            b"t" | b"at" | b"st" | b"nd" | b"rd" | b"th" => {}
            b"z" | b"utc" | b"gmt" => self.offset = self.offset.or(Some(Offset::UTC)),
            b"am" | b"pm" => self.afternoon = Some(word == b"pm"),
            _ if WEEKDAYS.iter().any(named) => {}
            _ if self.month.is_none() => {
                self.month = Some(MONTHS.iter().position(named)? as i32 + 1)
            }
            _ => return None,
        }
        Some(())
    }

    fn date(&self) -> Reading {
        let date = |year: &[u8], month: i32, day: &[u8]| {
            let (month, day) = (i8::try_from(month).ok()?, i8::try_from(number(day)).ok()?);
            Date::new(number(year) as i16, month, day).ok()
        };
        let is_year = |digits: &[u8]| digits.len() == 4;
        let only = match (&self.numbers[..], self.month) {
            (&[year, day], Some(month)) if is_year(year) => date(year, month, day),
            (&[day, year], Some(month)) if is_year(year) => date(year, month, day),
            (&[year, month, day], None) if is_year(year) => date(year, number(month), day),
            // Those who write dots put the day first.
            (&[day, month, year], None) if is_year(year) && self.dotted => {
                date(year, number(month), day)
            }
            (&[a, b, year], None) if is_year(year) => {
                match (date(year, number(b), a), date(year, number(a), b)) {
                    (Some(one), Some(other)) if one != other => return Reading::Several,
                    (one, other) => one.or(other),
                }
            }
            _ if self.has_date() => return Reading::Several,
            _ => None,
        };
        only.map_or(Reading::None, Reading::One)
    }

    fn instant(&self, date: Date, zone: &Zone) -> Option<Time> {
        let (hour, minute, second, micros) = self.clock.unwrap_or_default();
        let hour = match (self.afternoon, hour) {
            (None, _) => hour,
            (Some(afternoon), 1..=12) => hour % 12 + 12 * i8::from(afternoon),
            (Some(_), _) => return None,
        };
        let local: DateTime = on_date(date, hour, minute, second, micros)?;
        match self.offset {
            Some(offset) => at_offset(local, offset),
            None => self.zone.as_ref().unwrap_or(zone).instant(local),
        }
    }
}
