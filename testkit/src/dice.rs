//! The random choices that all kinds of rule share.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use crate::{FIELDS, Kind, STREAMS, TABLE_FILE};

pub(crate) struct Dice {
    rng: RefCell<fastrand::Rng>,
    pub(crate) kind: Kind,
    /// All times and durations are multiples of this. A unit of hours lets windows cross calendar
    /// days.
    pub(crate) unit_seconds: i64,
    /// The streams and rules that a rule may read.
    pub(crate) sources: Vec<String>,
    /// Whether rules write the table `state`.
    pub(crate) writes: bool,
}

impl Dice {
    pub(crate) fn new(seed: u64, kind: Kind) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed ^ (kind as u64) << 56);
        Self {
            kind,
            unit_seconds: if rng.u8(..5) == 0 { 6 * 3_600 } else { 10 },
            sources: STREAMS.map(String::from).into(),
            writes: kind == Kind::Network && rng.bool(),
            rng: RefCell::new(rng),
        }
    }

    pub(crate) fn int(&self, range: RangeInclusive<i64>) -> i64 {
        self.rng.borrow_mut().i64(range)
    }

    pub(crate) fn percent(&self, chance: i64) -> bool {
        self.int(0..=99) < chance
    }

    pub(crate) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.rng.borrow_mut().usize(..choices.len())].clone()
    }

    /// Gives the text with that probability, and else nothing.
    pub(crate) fn maybe(&self, chance: i64, text: impl Into<String>) -> String {
        if self.percent(chance) { text.into() } else { String::new() }
    }

    pub(crate) fn duration(&self, units: RangeInclusive<i64>) -> String {
        format!("{} SECONDS", self.int(units) * self.unit_seconds)
    }

    pub(crate) fn comparison(&self) -> &'static str {
        self.pick(&["<", "<=", ">", ">=", "=", "!="])
    }

    pub(crate) fn table(&self) -> &'static str {
        if self.writes && self.percent(80) { "state" } else { "limits" }
    }

    pub(crate) fn source(&self) -> String {
        self.pick(&self.sources)
    }

    /// One source or a `UNION`, perhaps with the schedule.
    pub(crate) fn input(&self) -> String {
        let mut sources = vec![self.source(), self.maybe(50, self.source())];
        sources.push(self.maybe(12, "tick"));
        sources.retain(|source| !source.is_empty());
        sources.dedup();
        sources.join(" UNION ")
    }

    pub(crate) fn keys(&self) -> &'static str {
        self.pick(&["", "", "k", "k", "k", "s", "k, s"])
    }

    /// A condition on one event, whose fields are led by `of`, such as `a.` or nothing.
    pub(crate) fn condition(&self, of: &str) -> String {
        let (is, bound) = (self.comparison(), self.int(2..=7));
        match self.int(0..=19) {
            0 => format!("{of}x {is} {bound}.5"),
            1 => format!("{of}s {} 'p'", self.pick(&["=", "!=", "LIKE"])),
            2 => format!("{of}v IN (1, {bound}, 8, 9)"),
            3 => format!("{of}v BETWEEN {} AND {bound}", self.int(0..=3)),
            4 => format!("({of}v > {bound} OR {of}x IS NULL OR {of}x < 3)"),
            5 => format!("NOT ({of}v {is} {bound} AND {of}s = 'q')"),
            6 => format!("12 / ({of}v - 3) {is} 4"),
            7 => format!("CASE WHEN {of}k = 0 THEN {of}v ELSE {of}x END {is} {bound}"),
            8 => format!("coalesce({of}v, 5) % 2 = {}", self.int(0..=1)),
            9 | 10 => format!("{of}v {is} {}[{of}k].v", self.table()),
            11 if self.writes => format!("state[{of}k].v IS NULL"),
            _ => format!("{of}v {} {bound}", self.pick(&["<", "<=", ">", ">=", "!="])),
        }
    }

    pub(crate) fn declarations(&self) -> String {
        let streams = STREAMS.map(|name| format!("STREAM {name} ({FIELDS});\n")).concat();
        let schedule = match self.unit_seconds {
            10 => "'* * * * *'",
            _ => "'0 2,13 * * *' ZONE 'Europe/Berlin'",
        };
        let tables = format!("TABLE limits (k INT KEY, v INT) FROM '{}';\n", TABLE_FILE.0);
        let state = if self.writes { "TABLE state (k INT KEY, v INT);\n" } else { "" };
        format!("{streams}STREAM tick SCHEDULE {schedule};\n{tables}{state}")
    }

    pub(crate) fn last_clauses(&self, suppresses: bool) -> String {
        let watched = self.pick(&["v", "v BY 2", "s", "s, v BY 3"]);
        let or_every = self.maybe(40, format!(" OR EVERY {}", self.duration(1..=6)));
        let mut clauses = self.maybe(8, format!("\n  ON CHANGE {watched}{or_every}"));
        if suppresses {
            clauses += &self.maybe(8, format!("\n  SUPPRESS {}", self.duration(1..=4)));
        }
        if self.writes {
            let write = self.pick(&["UPSERT INTO", "UPSERT INTO", "DELETE FROM"]);
            clauses += &self.maybe(60, format!("\n  {write} state"));
        }
        clauses
    }
}

/// The clause with these keywords, on a line of its own; nothing if it would be empty.
pub(crate) fn clause(keywords: &str, rest: &str) -> String {
    if rest.is_empty() { String::new() } else { format!("\n  {keywords} {rest}") }
}
