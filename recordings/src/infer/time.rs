//! Chooses the columns that hold an event's time.

use std::ops::Range;

use fogcep_model::{Time, Type, Zone};

use super::column::Column;
use super::words;
use fogcep_formats::record::TIME_NAMES;

/// A number with a name like a time's counts as one if it lies in the years 2000 to 2100.
const PLAUSIBLE: Range<Time> = Time::from_seconds(946_684_800)..Time::from_seconds(4_102_444_800);
const PARTS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];
const NO_ZONE: &str =
    "The times name no zone. Unless they are UTC, add theirs, as in ZONE 'Europe/Berlin'.";

pub(super) struct Choice {
    /// What follows `TIME FROM`.
    pub(super) clause: String,
    /// The numbers of the columns that the clause reads.
    pub(super) columns: Vec<usize>,
    pub(super) notes: Vec<String>,
}

/// `is_file` says that rows have no arrival, so that any number called `ts` is their time.
pub(super) fn choose(columns: &[Column], joined: Option<&Column>, is_file: bool) -> Option<Choice> {
    let called = |name: &str| columns.iter().position(|column| column.is_called(name));
    let source = |number: usize| words::path(&columns[number].path);
    let two_columns = || {
        let (date, time) = (called("date")?, called("time")?);
        let is_clock = columns[time].example.contains(':') && !columns[time].fits(&Type::Time);
        let source = format!("({} || ' ' || {})", source(date), source(time));
        read(joined.filter(|_| is_clock)?, source, vec![date, time])
    };
    let one_column = || {
        let all = columns.iter().enumerate().filter(|(_, column)| !column.path.is_empty());
        let mut candidates = Vec::from_iter(all.filter(|(_, own)| may_be_time(own, is_file)));
        candidates.sort_by_key(|(_, own)| (std::cmp::Reverse(own.count), preference(own)));
        candidates.into_iter().find_map(|(at, column)| read(column, source(at), vec![at]))
    };
    let parts = || {
        let part = |name: &&str| called(name).filter(|&at| columns[at].fits(&Type::Int));
        let parts = Vec::from_iter(PARTS.iter().map_while(part));
        let arguments = Vec::from_iter(parts.iter().map(|&number| source(number))).join(", ");
        let (clause, notes) = (format!("make_time({arguments})"), vec![NO_ZONE.into()]);
        (parts.len() >= 3).then_some(Choice { clause, columns: parts, notes })
    };
    two_columns().or_else(one_column).or_else(parts)
}

/// Ranks a column by its name. The likeliest name of a time ranks lowest.
fn preference(column: &Column) -> (usize, usize) {
    let name = column.names().next_back().unwrap_or_default().trim().to_lowercase();
    let hints = ["time", "date", "stamp", "epoch"];
    let is_suggestive =
        name == "t" || name.ends_with("_at") || hints.iter().any(|w| name.contains(w));
    let known = TIME_NAMES.iter().position(|known| *known == name);
    (known.unwrap_or(TIME_NAMES.len() + usize::from(!is_suggestive)), column.path.len())
}

fn may_be_time(column: &Column, is_file: bool) -> bool {
    if !column.has_numbers() {
        return true;
    }
    let is_plausible =
        |count| Time::from_epoch_float(count).is_some_and(|t| PLAUSIBLE.contains(&t));
    let (preference, _) = preference(column);
    is_file && preference < TIME_NAMES.len()
        || preference <= TIME_NAMES.len()
            && (!column.layouts.is_empty()
                || is_plausible(*column.range.start()) && is_plausible(*column.range.end()))
}

fn read(column: &Column, source: String, columns: Vec<usize>) -> Option<Choice> {
    let mut notes = Vec::new();
    let is_plain = column.fits(&Type::Time) && (!column.has_numbers() || column.layouts.is_empty());
    let layout = if is_plain { None } else { Some(&column.layouts.first()?[0]) };
    if let ([_, other, ..], Some(_)) = (&column.layouts[..], layout) {
        let other = words::text(&other[0]);
        notes.push(format!("Check the order of day and month: the sample also fits AS {other}."));
    }
    let in_zone = |zone: &Zone| match layout {
        Some(layout) => Time::parse_as(&column.example, layout, zone),
        None => Time::parse(&column.example, zone),
    };
    if Zone::named("Asia/Tokyo").is_ok_and(|other| in_zone(&other) != in_zone(Zone::utc())) {
        notes.push(NO_ZONE.into());
    }
    let layout = layout.map_or(String::new(), |layout| format!(" AS {}", words::text(layout)));
    Some(Choice { clause: source + &layout, columns, notes })
}
