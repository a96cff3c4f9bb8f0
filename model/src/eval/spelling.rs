//! Reads a time that has no layout, in any spelling that has only one reading.
//!
//! The text is cut into its parts once, which is faster than trying layouts in turn and shows
//! whether its day and month could be swapped.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use super::calendar::on_date;
use super::zone::{Neighbour, at_offset};
use super::{Misfit, Zone, layouts};
use crate::{Duration, Time};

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
/// A time this near its message's arrival, or the row before it, is confirmed by that.
const NEAR: Duration = Duration::from_seconds(15 * 60);
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub(super) fn parse(text: &str, zone: &Zone) -> Result<Time, Misfit> {
    let way_out = |layouts: &str| format!("; give its layout, as in TIME FROM … AS {layouts}");
    let unknown = || Misfit::new(text, &format!("is not a time{}", way_out("'%Y-%m-%d %H:%M'")));
    let parts = Parts::scan(text).ok_or_else(unknown)?;
    let local = match parts.date() {
        Reading::One(date) => parts.local(date).ok_or_else(unknown)?,
        Reading::None => return Err(unknown()),
        Reading::Several => {
            let complaint = "does not show which number is the day, the month and the year";
            let fitting = layouts(text, zone);
            let fitting = Vec::from_iter(fitting.iter().map(|all| format!("'{}'", all[0])));
            let choices =
                if fitting.is_empty() { "'%d/%m/%Y'".into() } else { fitting.join(" or ") };
            return Err(Misfit::ambiguous(text, &format!("{complaint}{}", way_out(&choices))));
        }
    };
    parts.rule_out_interval(text, local, zone)?;
    let zone = parts.zone.as_ref().unwrap_or(zone);
    let instant = match (parts.offset, parts.abbreviation) {
        (Some(offset), _) => at_offset(local, offset),
        (None, Some(word)) => {
            at_offset(local, zone.abbreviated(word, local).ok_or_else(|| foreign(text, word))?)
        }
        (None, None) => zone.instant(local),
    };
    instant.ok_or_else(unknown)
}

/// Refuses a time whose abbreviation the zone in force does not use.
#[cold]
pub(super) fn foreign(text: &str, abbreviation: &str) -> Misfit {
    match Zone::using(abbreviation) {
        Some(name) => Misfit::ambiguous(
            text,
            &format!(
                "names its zone by an abbreviation; give a ZONE that uses it, such as '{name}'"
            ),
        ),
        None => Misfit::new(text, "has a word that is not an abbreviation of the stream's zone"),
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

/// Takes the mark and two digits, as in `:30`, if they are there.
fn sixtieths(rest: &mut &[u8], mark: u8) -> Option<i8> {
    let [tens @ b'0'..=b'9', ones @ b'0'..=b'9', tail @ ..] = rest.strip_prefix(&[mark])? else {
        return None;
    };
    *rest = tail;
    Some(number(&[*tens, *ones]) as i8)
}

/// Takes `.25`, if it is there, and gives its microseconds.
#[inline(always)]
pub(super) fn fraction(rest: &mut &[u8]) -> i32 {
    let [b'.' | b',', b'0'..=b'9', ..] = rest else { return 0 };
    *rest = &rest[1..];
    let digits = take(rest, u8::is_ascii_digit);
    let kept = digits.len().min(6);
    number(&digits[..kept]) * 10_i32.pow(6 - kept as u32)
}

/// Takes `+01:00`, `+0100` or `+1`.
pub(super) fn offset(rest: &mut &[u8]) -> Option<Offset> {
    let sign = match rest.split_off_first()? {
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let (hours, minutes) = match take(rest, u8::is_ascii_digit) {
        hours @ ([_] | [_, _]) => (number(hours), sixtieths(rest, b':').unwrap_or(0).into()),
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
    /// The clock, as written.
    clock_text: &'a [u8],
    afternoon: Option<bool>,
    offset: Option<Offset>,
    /// Whether the offset is a dash and one more clock, as in `08:00-09:00`.
    has_second_clock: bool,
    /// Whether a `T` before the clock, or a space or word after it, says that an offset follows.
    expects_offset: bool,
    zone: Option<Zone>,
    /// A word such as `CEST`.
    abbreviation: Option<&'a str>,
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
                    let before = &text.as_bytes()[..text.len() - rest.len()];
                    parts.expects_offset |= !before.ends_with(parts.clock_text);
                    parts.signed(&mut rest)?;
                }
                // JavaScript and mail name the zone once more, after its offset.
                b'(' if parts.offset.is_some() && rest.ends_with(b")") => rest = &[],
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

    fn signed(&mut self, rest: &mut &'a [u8]) -> Option<()> {
        let start = *rest;
        let earlier = self.offset.replace(offset(rest)?);
        let (sign, written) = start[..start.len() - rest.len()].split_first()?;
        let form = |clock: &[u8]| match clock.iter().filter(|byte| **byte == b':').count() {
            0 => (0, clock.len()),
            colons => (colons, 0),
        };
        self.has_second_clock = *sign == b'-' && form(written) == form(self.clock_text);
        // Only `GMT` may stand before an offset.
        earlier.is_none_or(|earlier| earlier == Offset::UTC).then_some(())
    }

    /// Refuses an offset that may be the end of an interval, as meters write them.
    fn rule_out_interval(&self, text: &str, start: DateTime, zone: &Zone) -> Result<(), Misfit> {
        let Some(offset) = self.offset.filter(|_| self.has_second_clock) else { return Ok(()) };
        let doubt = || {
            let complaint = "may be an interval or a time with an offset; take its start, as in \
                             TIME FROM extract(…, '(.*)-'), or for an offset put a space before \
                             the dash, or give a layout that ends with %Z";
            Misfit::ambiguous(text, complaint)
        };
        let end = -offset.seconds() / 60;
        let is_iso = self.month.is_none() && self.numbers[0].len() == 4;
        let near = match zone.neighbour() {
            _ if !is_western_offset(end) => return Err(doubt()),
            _ if self.expects_offset => return Ok(()),
            Neighbour::None => return Ok(()),
            _ if !is_iso => return Err(doubt()),
            Neighbour::Awaited => None,
            Neighbour::At(near) => Some(near),
        };
        let minutes = (end - i32::from(start.hour()) * 60 - i32::from(start.minute())) as i64;
        let length = Duration::from_seconds(minutes.rem_euclid(1_440) * 60);
        let is_near = |time: Time| near.is_some_and(|it| (time - NEAR..=time + NEAR).contains(&it));
        // A meter sends when its interval begins or ends.
        let is_sure =
            zone.instant(start).zip(at_offset(start, offset)).is_some_and(|(from, own)| {
                from == own || is_near(own) && !is_near(from) && !is_near(from + length)
            });
        match (zone.doubts(), (!is_sure).then(doubt)) {
            (Some(doubts), misfit) => doubts.add_offset(start.time(), end, misfit),
            (None, Some(misfit)) => return Err(misfit),
            (None, None) => {}
        }
        Ok(())
    }

    fn digits(&mut self, rest: &mut &'a [u8]) -> Option<()> {
        let start = *rest;
        let digits = take(rest, u8::is_ascii_digit);
        let pair = |at: usize| digits.get(at..at + 2).map_or(0, number) as i8;
        let mark = match **rest {
            [b':', ..] => Some(b':'),
            [b'.', b'0'..=b'9', ..] if self.has_date() => Some(b'.'),
            // A single `-05` after an hour is an offset.
            [b'-', _, _, b'-', ..] if self.has_date() => Some(b'-'),
            _ => None,
        };
        let clock = match digits.len() {
            1 | 2 if mark.is_some() => {
                (number(digits) as i8, sixtieths(rest, mark?)?, sixtieths(rest, mark?))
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
        self.clock_text = &start[..start.len() - rest.len()];
        self.clock.replace((hour, minute, second.unwrap_or(0), micros)).is_none().then_some(())
    }

    fn word(&mut self, written: &'a [u8]) -> Option<()> {
        let word = written.to_ascii_lowercase();
        let named = |name: &&str| word.len() >= 3 && name.as_bytes().starts_with(&word);
        match &word[..] {
            b"t" => self.expects_offset = true,
            // What stands before the `AM` of `8:00-9:00 AM` is no offset.
            b"am" | b"pm" if self.has_second_clock => return None,
            b"at" | b"st" | b"nd" | b"rd" | b"th" => {}
            b"z" | b"utc" | b"gmt" => self.offset = self.offset.or(Some(Offset::UTC)),
            b"am" | b"pm" => self.afternoon = Some(word == b"pm"),
            _ if WEEKDAYS.iter().any(named) => {}
            _ if self.month.is_none() && MONTHS.iter().any(named) => {
                self.month = Some(MONTHS.iter().position(named)? as i32 + 1)
            }
            _ if self.clock.is_some()
                && self.abbreviation.is_none()
                && is_abbreviation(written) =>
            {
                self.abbreviation = str::from_utf8(written).ok();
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

    fn local(&self, date: Date) -> Option<DateTime> {
        let (hour, minute, second, micros) = self.clock.unwrap_or_default();
        let hour = match (self.afternoon, hour) {
            (None, _) => hour,
            (Some(afternoon), 1..=12) => hour % 12 + 12 * i8::from(afternoon),
            (Some(_), _) => return None,
        };
        on_date(date, hour, minute, second, micros)
    }
}

/// Whether a word has the form of a zone's abbreviation.
pub(super) fn is_abbreviation(word: &[u8]) -> bool {
    (3..=5).contains(&word.len()) && word.iter().all(u8::is_ascii_uppercase)
}

/// Whether some zone's clocks are so many minutes behind UTC.
pub fn is_western_offset(minutes: i32) -> bool {
    minutes % 60 == 0 && minutes <= 12 * 60 || [150, 210, 270, 570].contains(&minutes)
}
