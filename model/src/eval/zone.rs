//! Time zones.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::Doubts;
use super::spelling::offset;
use crate::{Duration, Time};

/// A zone for each of the abbreviations that files most often hold. Where zones share one, such as
/// `CST` or `IST`, the first is offered.
const COMMON: [&str; 21] = [
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "Europe/Lisbon",
    "Europe/Moscow",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Anchorage",
    "America/Halifax",
    "America/St_Johns",
    "Pacific/Honolulu",
    "Asia/Kolkata",
    "Asia/Tokyo",
    "Asia/Seoul",
    "Australia/Sydney",
    "Australia/Adelaide",
    "Australia/Perth",
    "Pacific/Auckland",
    "Africa/Johannesburg",
];

/// How times are read: a time zone, and what is known of the times around them.
#[derive(Clone, Debug)]
pub struct Zone {
    /// None is UTC, which needs no look-up.
    rules: Option<TimeZone>,
    near: Time,
    file: Option<Arc<InFile>>,
    /// Whether a small whole number is known not to be a spreadsheet's day.
    pub(super) counts_seconds: bool,
}

/// What the clones of a zone learn while they read one stream's times from a file.
#[derive(Debug)]
struct InFile {
    first_time: Arc<OnceLock<Time>>,
    has_met_fold: AtomicBool,
    doubts: Option<Arc<Doubts>>,
}

/// What shows whether a number is a count since the epoch, or a date.
pub(super) enum Neighbour {
    /// The time stands alone, as a flag's or a function's argument does.
    None,
    /// The time is the first of a file.
    Awaited,
    /// The message's arrival, or the time of an earlier row.
    At(Time),
}

/// A local time that the clocks show twice, because they are set back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fold {
    /// When the clocks first show it.
    pub first: Time,
    /// When they show it again.
    pub second: Time,
}

impl Zone {
    /// Coordinated Universal Time.
    #[inline]
    pub fn utc() -> &'static Self {
        static UTC: Zone = Zone { rules: None, near: Time::MIN, file: None, counts_seconds: false };
        &UTC
    }

    /// The zone of an IANA name, or of a fixed offset such as `-04:00` or `UTC+1`. The error is a
    /// message for the user.
    pub fn named(name: &str) -> Result<Self, String> {
        let known = TimeZone::get(name).ok().filter(|rules| !rules.is_unknown());
        match known.or_else(|| fixed_offset(name).map(TimeZone::fixed)) {
            Some(rules) => Ok(Self { rules: Some(rules), ..Self::utc().clone() }),
            None => Err(format!(
                "no time zone '{name}'; use an IANA name such as 'Europe/Berlin', or an offset \
                 such as '-04:00'"
            )),
        }
    }

    /// The name of a well-known zone that uses an abbreviation such as `CEST`.
    pub fn using(abbreviation: &str) -> Option<&'static str> {
        let recently = DateTime::constant(2025, 1, 1, 0, 0, 0, 0);
        let uses = |zone: Self| zone.abbreviated(abbreviation, recently).is_some();
        COMMON.into_iter().find(|name| Self::named(name).is_ok_and(uses))
    }

    /// This zone, for times whose small whole numbers are seconds and never a spreadsheet's days.
    pub fn counting_seconds(&self) -> Self {
        Self { counts_seconds: true, ..self.clone() }
    }

    /// From now on, a time that has two readings takes the one nearest `time`.
    #[inline]
    pub fn set_near(&mut self, time: Time) {
        if self.near == Time::MIN
            && let Some(file) = &self.file
        {
            file.first_time.get_or_init(|| time);
        }
        self.near = time;
    }

    /// Prepares the zones of the streams that one file feeds. Until one of them has read a time, a
    /// number that may be a date is not taken for a count since the epoch.
    /// With `doubts`, the times that later rows could settle go there and are not refused.
    pub fn begin_file<'a>(
        zones: impl IntoIterator<Item = &'a mut Self>,
        doubts: Option<&Arc<Doubts>>,
    ) {
        let first_time = Arc::new(OnceLock::new());
        for zone in zones {
            let (first_time, doubts) = (first_time.clone(), doubts.cloned());
            zone.file = Some(Arc::new(InFile { first_time, has_met_fold: false.into(), doubts }));
        }
    }

    /// The open doubts of the recording that is being read.
    #[inline]
    pub fn doubts(&self) -> Option<&Doubts> {
        self.file.as_ref()?.doubts.as_deref()
    }

    /// Whether this zone or a clone has read a local time of its file that occurs twice, since the
    /// last call.
    pub fn take_met_fold(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.has_met_fold.swap(false, Ordering::Relaxed))
    }

    /// Lets `read` read a row's fields. A repeated hour in those casts no doubt on the row's time.
    #[inline]
    pub fn ignoring_folds<T>(&self, read: impl FnOnce() -> T) -> T {
        let flag = self.file.as_ref().map(|file| &file.has_met_fold);
        let before = flag.map(|flag| (flag, flag.load(Ordering::Relaxed)));
        let outcome = read();
        before.inspect(|(flag, was_set)| flag.store(*was_set, Ordering::Relaxed));
        outcome
    }

    /// Both instants at which the clocks show what they show at `time`, if there are two.
    pub fn fold_at(&self, time: Time) -> Option<Fold> {
        let local = self.local(time)?;
        match self.rules.as_ref()?.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Fold { before, after } => {
                Some(Fold { first: at_offset(local, before)?, second: at_offset(local, after)? })
            }
            _ => None,
        }
    }

    /// Its offsets and their changes.
    pub fn rules(&self) -> TimeZone {
        self.rules.clone().unwrap_or(TimeZone::UTC)
    }

    pub(super) fn neighbour(&self) -> Neighbour {
        match &self.file {
            _ if self.near != Time::MIN => Neighbour::At(self.near),
            Some(file) => file.first_time.get().copied().map_or(Neighbour::Awaited, Neighbour::At),
            None => Neighbour::None,
        }
    }

    /// What the zone's clocks show at that instant.
    pub fn local(&self, time: Time) -> Option<DateTime> {
        let instant = Timestamp::from_microsecond(time.micros()).ok()?;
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
                self.file.iter().for_each(|file| file.has_met_fold.store(true, Ordering::Relaxed));
                let (first, second) = (at_offset(local, before)?, at_offset(local, after)?);
                let distance = |time: Time| time.micros().abs_diff(self.near.micros());
                // Time moves on, so a tie goes to the second.
                Some(if distance(first) < distance(second) { first } else { second })
            }
        }
    }

    /// The offset that an abbreviation has in this zone, at that local time or in the other season.
    /// Zones share abbreviations, so only `UTC`, `GMT` and `Z` mean the same in all.
    pub(super) fn abbreviated(&self, word: &str, local: DateTime) -> Option<Offset> {
        const HALF_YEAR: Duration = Duration::from_seconds(183 * 86_400);
        let word = word.to_ascii_uppercase();
        let word = match word.as_str() {
            "Z" | "UTC" | "GMT" => return Some(Offset::UTC),
            "MEZ" => "CET",
            "MESZ" => "CEST",
            word => word,
        };
        let (rules, time) = (self.rules.as_ref()?, at_offset(local, Offset::UTC)?);
        let quarter = Duration::from_micros(HALF_YEAR.micros() / 2);
        [time, time - quarter, time + quarter, time - HALF_YEAR].into_iter().find_map(|time| {
            let info = rules.to_offset_info(Timestamp::from_microsecond(time.micros()).ok()?);
            (info.abbreviation() == word).then(|| info.offset())
        })
    }
}

/// Reads `+05:30`, `-0400`, `UTC+1` or `GMT-04:00`. A plus lies east of Greenwich.
pub(super) fn fixed_offset(text: &str) -> Option<Offset> {
    let unnamed = ["UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
    let mut rest = unnamed.trim_start().as_bytes();
    offset(&mut rest).filter(|offset| rest.is_empty() && offset.seconds().abs() <= 18 * 3_600)
}

#[inline]
pub(super) fn at_offset(local: DateTime, offset: Offset) -> Option<Time> {
    let instant = offset.to_timestamp(local).ok()?;
    Some(Time::from_micros(
        instant.as_second() * 1_000_000 + i64::from(instant.subsec_microsecond()),
    ))
}
