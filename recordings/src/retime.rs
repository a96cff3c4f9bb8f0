//! Finds and shifts the times inside a payload of JSON or line protocol, for `replay --now`.

use std::ops::Range;

use fogcep_model::eval::Misfit;
use fogcep_model::{Duration, Time, Zone};

use crate::rows::Row;
use fogcep_formats::json::{Json, Kind, Parser, alike};
use fogcep_formats::record::{TIME_NAMES, json_time, message_text};
use fogcep_formats::unpack::fields::Fields;
use fogcep_formats::unpack::line;

/// SenML's base time.
const BASE_TIME: &str = "bt";
/// A day covers any zone's offset. A value further from the row's time is something else, such as
/// an uptime.
const NEAR: Duration = Duration::from_seconds(24 * 3_600);

impl Row {
    /// The text of a member of a payload that is a JSON object.
    pub fn member(&self, name: &str) -> Option<String> {
        let mut parser = Parser::default();
        let text = message_text(&self.payload).ok()?;
        let member = parser.parse(&text).ok()?.member(name)?;
        member.text().filter(|_| member.kind() != Kind::Null).map(String::from)
    }

    /// The row's arrival, or else the likeliest time in its payload. `names` are tried before the
    /// usual names.
    pub fn time(&self, names: &[String]) -> Result<Option<Time>, Misfit> {
        let own = || self.stamps(names).into_iter().min_by_key(|stamp| stamp.rank);
        self.arrival.map(Ok).or_else(|| Some(own()?.time)).transpose()
    }

    /// Replaces each of the payload's times near `old` by `shift(time, newest of those times)`, and
    /// says whether there were any.
    pub fn retime(
        &mut self,
        names: &[String],
        old: Time,
        shift: impl Fn(Time, Time) -> Time,
    ) -> bool {
        let near = |stamp: Stamp| {
            let time = stamp.time.ok().filter(|time| (old - NEAR..old + NEAR).contains(time))?;
            Some((stamp.range, time))
        };
        let stamps: Vec<_> = self.stamps(names).into_iter().filter_map(near).collect();
        let Some(newest) = stamps.iter().map(|stamp| stamp.1).max() else { return false };
        let (mut payload, mut copied) = (Vec::new(), 0);
        for (range, time) in stamps {
            payload.extend(&self.payload[copied..range.start]);
            payload.extend(spelt_like(&self.payload[range.clone()], shift(time, newest)).bytes());
            copied = range.end;
        }
        payload.extend(&self.payload[copied..]);
        self.payload = payload;
        true
    }

    /// Finds the payload's times, in the order in which they are written.
    fn stamps(&self, names: &[String]) -> Vec<Stamp> {
        let Ok(text) = str::from_utf8(&self.payload) else { return Vec::new() };
        let mut stamps = Vec::new();
        if let Ok(json) = Parser::default().parse(text) {
            let names = names.iter().map(String::as_str).chain(TIME_NAMES).chain([BASE_TIME]);
            json_stamps(json, &Vec::from_iter(names), 0, &mut stamps);
            return stamps;
        }
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            let mut fields = Fields::default();
            if let (Ok(()), Some(time)) = (line::parse(line, &mut fields), fields.stamp) {
                let line = line.trim_end();
                let range = start + line.trim_end_matches(|c: char| c.is_ascii_digit()).len();
                stamps.push(Stamp {
                    range: range..start + line.len(),
                    time: Ok(time),
                    rank: (0, 0),
                });
            }
            start += line.len();
        }
        stamps
    }
}

struct Stamp {
    range: Range<usize>,
    time: Result<Time, Misfit>,
    /// The index of the member's name among the known names, and its depth. The lowest rank wins.
    rank: (usize, usize),
}

fn json_stamps(json: Json, names: &[&str], depth: usize, stamps: &mut Vec<Stamp>) {
    if json.kind() == Kind::Array {
        json.children().for_each(|element| json_stamps(element, names, depth, stamps));
    }
    for (name, value) in json.members() {
        if matches!(value.kind(), Kind::Object | Kind::Array) {
            json_stamps(value, names, depth + 1, stamps);
        } else if let Some(preference) = names.iter().position(|known| alike(&name, known))
            && let Some(time) = json_time(Some(value), Zone::utc()).transpose()
        {
            stamps.push(Stamp { range: value.range(), time, rank: (preference, depth) });
        }
    }
}

/// A number stays a number of the same unit, and a text becomes RFC 3339.
fn spelt_like(old: &[u8], time: Time) -> String {
    let count = str::from_utf8(old).ok().and_then(|old| old.parse::<f64>().ok());
    let micros = time.micros();
    match count {
        None => format!("\"{time}\""),
        Some(..1e11) if old.contains(&b'.') => format!("{:.6}", micros as f64 / 1e6),
        Some(..1e11) => (micros / 1_000_000).to_string(),
        Some(..1e14) => (micros / 1_000).to_string(),
        Some(..1e17) => micros.to_string(),
        Some(_) => format!("{micros}000"),
    }
}
