//! Chooses the columns that hold an event's time, and its zone.

use std::cmp::Reverse;
use std::ops::Range;

use fogcep_formats::record::TIME_NAMES;
use fogcep_model::eval::SPREADSHEET;
use fogcep_model::{Time, Type, Zone};

use super::clock::{self, Clock};
use super::column::Column;
use super::spellings::zone_in;
use super::suffix::{self, Suffix};
use super::words;

/// A number with a name like a time's counts as one if it lies in the years 2000 to 2100.
const PLAUSIBLE: Range<Time> = Time::from_seconds(946_684_800)..Time::from_seconds(4_102_444_800);
/// The same years in a spreadsheet's day numbers, from 1970 on.
const DAY_NUMBERS: Range<f64> = 25_569.0..73_051.0;
const DATE_HINTS: [&str; 6] = ["yymmdd", "date", "datum", "day", "fecha", "giorno"];
const PARTS: [&[&str]; 6] = [
    &["year", "yr", "yyyy", "yy", "jahr"],
    &["month", "mo", "mon", "mm", "monat"],
    &["day", "dy", "dd", "tag"],
    &["hour", "hr", "hh", "stunde"],
    &["minute", "mn", "min", "mm"],
    &["second", "sec", "ss", "sekunde"],
];
/// The greatest value of each part.
const MOST: [f64; 6] = [9_999.0, 12.0, 31.0, 24.0, 59.0, 60.0];
const DAY_OF_YEAR: [&str; 4] = ["doy", "day_of_year", "jday", "yday"];

#[derive(Default)]
pub(super) struct Choice {
    /// The expression after `TIME FROM`.
    source: String,
    layout: Option<String>,
    /// Whether the times need a zone to be instants.
    is_local: bool,
    /// Whether they are dates without a time of day.
    is_date: bool,
    pub(super) zone: Option<String>,
    /// The numbers of the columns that the clause reads.
    pub(super) columns: Vec<usize>,
    pub(super) notes: Vec<String>,
}

impl Choice {
    /// `is_file` says that rows have no arrival, so that any number called `ts` is their time.
    pub(super) fn of(columns: &[Column], is_file: bool) -> Option<Self> {
        let named = (0..columns.len()).filter(|&at| !columns[at].path.is_empty());
        let all = named.filter_map(|at| Self::in_column(columns, at, is_file));
        let all = all.chain(Self::in_parts(columns)).map(|own| own.with_clock(columns));
        let mut all = Vec::from_iter(all);
        // A time is in every row, but for an odd one.
        let most = columns.iter().map(|column| column.count).max().unwrap_or(0);
        let presence = |count: u64| if count + (most / 20).max(1) >= most { most } else { count };
        all.sort_by_key(|own| {
            let column = &columns[own.columns[0]];
            (Reverse(presence(column.count)), own.is_partial(columns), preference(column))
        });
        let mut all = all.into_iter();
        let mut choice = all.next().or_else(|| Self::unreadable(columns).filter(|_| is_file))?;
        let is_other = |other: &Self| other.columns.iter().all(|at| !choice.columns.contains(at));
        if let Some(other) = all.filter(|other| other.columns.len() == 1).find(is_other) {
            let other = words::shown(&columns[other.columns[0]]);
            choice
                .notes
                .push(format!("{other} may be a time too, and could stand after TIME FROM."));
        }
        let intervals =
            choice.columns.iter().map(|&at| &columns[at]).find(|own| own.has_intervals());
        choice.notes.extend(intervals.map(|own| {
            format!(
                "Check: {} holds intervals, whose starts are taken for the times.",
                words::shown(own)
            )
        }));
        choice.add_suffixes(columns);
        choice.find_zone(columns);
        Some(choice)
    }

    /// What follows `TIME FROM`.
    pub(super) fn clause(&self) -> String {
        let layout = self.layout.iter().map(|layout| format!(" AS {}", words::text(layout)));
        self.source.clone() + &String::from_iter(layout)
    }

    /// Whether this seems to be only a part of the time: a small number called `time`, or a date
    /// with which another column begins.
    fn is_partial(&self, columns: &[Column]) -> bool {
        let (column, example) =
            (&columns[self.columns[0]], &columns[self.columns[0]].spellings.example);
        let is_fuller = |other: &Column| {
            other.spellings.example.strip_prefix(example).is_some_and(|rest| rest.contains(':'))
        };
        column.is_called("time") && self.layout.is_none() && column.numbers.all(|own| own < 1e6)
            || self.is_date && columns.iter().any(is_fuller)
    }

    /// A column that is called a time and has no one reading. It is better that `run` refuses its
    /// rows with their cause than that it puts them all in 1970.
    fn unreadable(columns: &[Column]) -> Option<Self> {
        let at = columns.iter().position(|column| {
            let digits = column.spellings.example.bytes().filter(u8::is_ascii_digit).count();
            preference(column).0 <= TIME_NAMES.len() && digits >= 6 && !column.fits(&Type::Float)
        })?;
        let (source, example) = (words::path(&columns[at].path), &columns[at].spellings.example);
        let example = words::text(&example.replace(char::is_control, " "));
        let notes = vec![format!("Check: no one layout reads {example} and the other times.")];
        Some(Self { source, columns: vec![at], notes, ..Self::default() })
    }

    fn in_column(columns: &[Column], at: usize, is_file: bool) -> Option<Self> {
        let column = &columns[at];
        let mut own = Self { source: column.time_source(), columns: vec![at], ..Self::default() };
        let (layouts, spellings) = (column.spellings.layouts(), &column.spellings);
        if column.fits(&Type::Float) {
            own.read_numbers(column, is_file)?;
        } else if !column.fits(&Type::Time) || layouts.iter().any(|own| is_regional(own)) {
            own.layout = Some((*layouts.first()?).into());
            own.notes.extend(layouts.get(1).map(|other| {
                let other = words::text(other);
                format!("Check the order of day and month: the sample also fits AS {other}.")
            }));
        }
        let in_zone = |name: &str| own.read(&spellings.example, &Zone::named(name).ok()?);
        own.is_local = in_zone("UTC") != in_zone("Asia/Tokyo");
        own.is_date = own.lacks_clock(column);
        Some(own)
    }

    /// Chooses the layout of a column of numbers. Returns `None` if they are no times.
    fn read_numbers(&mut self, column: &Column, is_file: bool) -> Option<()> {
        let (rank, numbers, name) = (preference(column).0, &column.numbers, words::shown(column));
        let (is_named, is_suggestive) = (rank < TIME_NAMES.len(), rank <= TIME_NAMES.len());
        let is_first = is_file && ["c1", "column1"].contains(&column.name());
        let is_plausible =
            |count| Time::from_epoch_float(count).is_some_and(|t| PLAUSIBLE.contains(&t));
        let may_be_days = numbers.all(|day| DAY_NUMBERS.contains(&day));
        let is_days = may_be_days
            && (has_hint(column, &DATE_HINTS)
                || (is_suggestive || is_first) && numbers.has_fraction);
        // Many a count fits a layout with a short year by chance.
        let is_likely = |layout: &&str| match *layout {
            "%y%m%d" => has_hint(column, &DATE_HINTS),
            "%y%m%d%H%M" => is_suggestive && numbers.all(|count| count >= 1.9e9),
            "%y%m%d%H%M%S" => is_suggestive || is_first,
            _ => true,
        };
        let (layout, what) = match column.spellings.layouts().into_iter().find(is_likely) {
            Some(layout)
                if is_suggestive || is_first || layout.contains("%H") && column.count > 1 =>
            {
                (layout, "a date without separators")
            }
            _ if is_days => (SPREADSHEET, "a spreadsheet's day number"),
            _ if numbers.all(is_plausible) && (is_suggestive || is_first) => {
                self.notes.extend(
                    (!is_suggestive).then(|| format!("Check: {name} is taken for the time.")),
                );
                return Some(());
            }
            // Without a layout `run` refuses these, which is better than a wrong guess.
            _ if is_file && is_named && may_be_days => {
                self.notes.push(format!(
                    "Check: {name} needs AS '{SPREADSHEET}' if it counts days, or AS '%s' if seconds."
                ));
                return Some(());
            }
            _ if is_file && is_named && numbers.all(|count| count.abs() < 1e11) => {
                let mut zone = Zone::utc().clone();
                Zone::begin_file([&mut zone], None);
                if Time::parse(&column.spellings.example, &zone).is_ok() {
                    self.notes.push(format!("Check: {name} is taken for seconds since 1970."));
                    return Some(());
                }
                ("%s", "seconds since 1970")
            }
            _ => {
                let note = "is taken for a count since 1970, though it lies outside this century";
                self.notes.push(format!("Check: {name} {note}."));
                return (is_file && is_named).then_some(());
            }
        };
        self.notes.push(format!("Check: {name} is taken for {what}."));
        self.layout = Some(layout.into());
        Some(())
    }

    fn in_parts(columns: &[Column]) -> Option<Self> {
        let find = |names: &[&str], most: f64, taken: &[usize]| {
            (0..columns.len()).filter(|at| !taken.contains(at)).find(|&at| {
                let Column { numbers, count, .. } = &columns[at];
                names.iter().any(|name| columns[at].is_called(name))
                    && numbers.count == *count
                    && numbers.all(|own| (0.0..=most).contains(&own))
                    && (!numbers.has_fraction || most == MOST[5])
            })
        };
        let mut parts = Vec::new();
        for (names, most) in PARTS.into_iter().zip(MOST) {
            let Some(at) = find(names, most, &parts) else { break };
            parts.push(at);
        }
        let year = *parts.first().filter(|&&at| columns[at].numbers.all(|year| year >= 1_000.0))?;
        let path = |at: &usize| words::path(&columns[*at].path);
        let mut own = Self { is_local: true, is_date: parts.len() <= 3, ..Self::default() };
        if parts.len() < 3 {
            parts = vec![year, find(&DAY_OF_YEAR, 366.0, &[])?];
            own.layout = Some("%Y-%j".into());
        }
        let paths = Vec::from_iter(parts.iter().map(path));
        own.source =
            match parts.len() == 2 || own.is_date && Clock::beside(&parts, columns).is_some() {
                true => format!("({})", paths.join(" || '-' || ")),
                false => format!("make_time({})", paths.join(", ")),
            };
        if parts.len() > 4 {
            own.notes.push(format!("The time is put together from {}.", paths.join(", ")));
        }
        Some(Self { columns: parts, ..own })
    }

    fn read(&self, text: &str, zone: &Zone) -> Option<Time> {
        match &self.layout {
            Some(layout) => Time::parse_as(text, layout, zone).ok(),
            None => Time::parse(text, zone).ok(),
        }
    }

    fn lacks_clock(&self, column: &Column) -> bool {
        let has_clock = |layout: &str| ["%H", "%I", "%s"].iter().any(|own| layout.contains(own));
        match self.layout.as_deref() {
            _ if column.spellings.are_midnights => true,
            Some(SPREADSHEET) => !column.numbers.has_fraction,
            Some(layout) => !has_clock(layout),
            None => {
                let in_words = column.numbers.count == 0 && !column.spellings.example.contains(':');
                in_words && self.is_local && !column.spellings.layouts().into_iter().any(has_clock)
            }
        }
    }

    /// Joins a date with the likeliest clock, if there is one.
    fn with_clock(mut self, columns: &[Column]) -> Self {
        if !self.is_date {
            return self;
        }
        let Some(clock) = Clock::beside(&self.columns, columns) else {
            let mut others = (0..columns.len()).filter(|at| !self.columns.contains(at));
            let unread = others.find(|&at| clock::is_named(&columns[at]));
            self.notes.extend(unread.map(|at| {
                let name = words::shown(&columns[at]);
                format!("Check: each time is a midnight, as {name} is no clock.")
            }));
            return self;
        };
        let (date, at, bare_date) = (self.columns[0], clock.at, self.source.clone());
        let mut layout = self.layout.clone();
        if layout.as_deref() == Some(SPREADSHEET) {
            let day = format!("CAST(({} - 25569) * 86400 AS TIME)", self.source);
            (self.source, layout) = (format!("format_time({day}, '%F', 'UTC')"), None);
        } else if columns[date].spellings.are_midnights {
            let start = |text: &str| text.split([' ', 'T']).next().unwrap_or_default().to_owned();
            self.source = format!("extract({}, '(.*).00:00:00')", self.source);
            layout = layout.as_deref().map(start);
        }
        self.layout = match (layout, clock.layout) {
            (Some(date), Some(clock)) => Some(format!("{date} {clock}")),
            (Some(_), None) if !columns[date].fits(&Type::Time) => {
                let name = words::shown(&columns[at]);
                self.notes
                    .push(format!("Check: each time is a midnight, as {name} has no one layout."));
                self.source = bare_date;
                return self;
            }
            _ => None,
        };
        self.source = format!("({} || ' ' || {})", self.source, clock.source);
        self.notes.extend(clock.note);
        self.is_local = !clock.layout.is_some_and(|layout| layout.ends_with("%:z"));
        self.columns.push(at);
        Self { is_date: false, ..self }
    }

    /// Joins a local time with the columns that complete it.
    fn add_suffixes(&mut self, columns: &[Column]) {
        let is_made = |own: &Self| own.source.starts_with("make_time(");
        let hours = if is_made(self) { self.columns.get(3) } else { self.columns.last() };
        let is_of_12 = hours.is_some_and(|&at| suffix::needs_half_of_day(&columns[at]));
        let has_clock = !self.is_date && self.layout.as_deref() != Some(SPREADSHEET);
        for suffix in [Suffix::HalfOfDay, Suffix::Offset, Suffix::ZoneName] {
            let is_needed = self.is_local && has_clock && (is_of_12 || suffix != Suffix::HalfOfDay);
            let found = columns.iter().position(|column| is_needed && suffix.is_in(column));
            let Some(at) = found else { continue };
            if is_made(self) {
                self.source = format!("format_time({}, '%F %T%.f')", self.source);
            }
            let path = words::path(&columns[at].path);
            self.source = format!("({} || {})", self.source, suffix.source(&path));
            self.layout = self.layout.as_deref().map(|bare| suffix.layout(bare));
            self.is_local = suffix == Suffix::HalfOfDay;
            self.columns.push(at);
            self.notes.push(format!("{path} completes the time."));
        }
    }

    /// Takes the zone from the values, from a column beside them, or from their header.
    fn find_zone(&mut self, columns: &[Column]) {
        let own = Vec::from_iter(self.columns.iter().map(|&at| &columns[at]));
        let abbreviations = |column: &Column| {
            let is_zone = has_hint(column, &["tz", "zone"]) && column.numbers.count == 0;
            column.texts.iter().find_map(zone_in).filter(|_| is_zone && self.layout.is_none())
        };
        let beside =
            columns.iter().enumerate().find_map(|(at, own)| Some((at, abbreviations(own)?)));
        let guess =
            |name: &str| format!("Check: the zone is guessed from an abbreviation, as '{name}'.");
        let (zone, note) = if let Some(name) = own.iter().find_map(|own| own.spellings.zone_name())
        {
            (Some(name.to_owned()), guess(name))
        } else if !self.is_local {
            return;
        } else if let Some((at, name)) = beside.filter(|_| !self.source.starts_with("make_time(")) {
            self.source = format!("({} || ' ' || {})", self.source, words::path(&columns[at].path));
            self.columns.push(at);
            (Some(name.to_owned()), guess(name))
        } else if let Some(offset) = own.iter().find_map(|own| offset_in(own.name())) {
            let note = "The times are read at the offset that their header names.".into();
            (Some(offset).filter(|offset| !offset.is_empty()), note)
        } else if let Some(name) = own.iter().find_map(|own| zone_in(own.name())) {
            let note =
                guess(name) + " If its clock never changes, write an offset, as in '+01:00'.";
            (Some(name.to_owned()), note)
        } else if let Some(own) = own.iter().find(|own| has_hint(own, &["utc", "gmt"])) {
            let name = words::shown(own);
            (None, format!("Check: {name} names no clear offset. Add it, as in ZONE '-04:00'."))
        } else if let Some(own) = columns.iter().find(|own| suffix::names_zone(own)) {
            let name = words::shown(own);
            (
                None,
                format!(
                    "Check: {name} is not read as the times' zone. Add it, as in ZONE '+02:00'."
                ),
            )
        } else {
            let note = "The times name no zone. Unless they are UTC, add theirs, as in ZONE 'Europe/Berlin'.";
            (None, note.into())
        };
        self.zone = zone;
        self.notes.push(note);
    }
}

/// Whether other dates of that layout may not show which number is their month.
fn is_regional(layout: &str) -> bool {
    ["%d/%m", "%m/%d", "%d-%m", "%m-%d", "%m.%d"].iter().any(|start| layout.starts_with(start))
}

/// The offset in a name such as `Date Time, GMT-04:00`. It is empty for `time (UTC)`.
fn offset_in(name: &str) -> Option<String> {
    let name = name.to_ascii_uppercase();
    let rest = ["UTC", "GMT"].iter().find_map(|word| Some(name.split_once(word)?.1))?;
    let is_part = |c: &char| c.is_ascii_digit() || "+-: \u{2212}".contains(*c);
    let offset = rest.chars().take_while(is_part).filter(|c| *c != ' ');
    let offset = String::from_iter(offset).replace('\u{2212}', "-");
    (offset.is_empty() || Zone::named(&offset).is_ok()).then_some(offset)
}

fn has_hint(column: &Column, hints: &[&str]) -> bool {
    let name = column.name().to_lowercase();
    hints.iter().any(|hint| name.contains(hint))
}

/// Ranks a column by its name. The likeliest name of a time ranks lowest.
fn preference(column: &Column) -> (usize, usize) {
    let name = column.name().to_lowercase();
    let is_suggestive = ["t", "dt", "day"].contains(&name.as_str())
        || name.ends_with("_at")
        || has_hint(
            column,
            &["time", "date", "yymmdd", "stamp", "epoch", "datum", "zeit", "fecha"],
        );
    let known = TIME_NAMES.iter().position(|known| *known == name);
    (known.unwrap_or(TIME_NAMES.len() + usize::from(!is_suggestive)), column.path.len())
}
