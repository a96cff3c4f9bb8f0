//! Random rules of the kinds for which a fleet can send little. Few of a sample's own rules are.

use fastrand::Rng;
use fogcep_model::Duration;
use fogcep_testkit::STREAMS;

use super::world::{percent, pick};

pub(super) struct Thrifty<'a> {
    /// All durations are multiples of this.
    pub(super) unit: Duration,
    pub(super) rng: &'a mut Rng,
}

impl Thrifty<'_> {
    /// A rule without its name.
    pub(super) fn body(&mut self) -> String {
        match self.rng.u8(..20) {
            0 => {
                let streams = [(); 3].map(|()| self.pick(&STREAMS));
                self.divisible(streams)
            }
            1..=3 => {
                let stream = self.stream();
                self.divisible([stream; 3])
            }
            4..=7 => self.with_rare_step(),
            8..=11 => self.window(),
            12..=15 => self.condition_alarm(),
            16..=18 => self.silence_alarm(),
            _ => format!("SELECT n, k, v FROM {} WHERE {}", self.stream(), self.condition()),
        }
    }

    /// A pattern on two or three of those streams that can be matched in parts.
    pub(super) fn divisible(&mut self, streams: [&str; 3]) -> String {
        let steps = ["a", "b", "c"][..self.rng.usize(2..=3)].iter().zip(streams);
        let steps = Vec::from_iter(steps.map(|(name, stream)| format!("{stream} {name}")));
        format!(
            "PATTERN {}({}) {} WHERE {} WITHIN {} {}",
            self.pick(&["SEQ", "SEQ", "AND"]),
            steps.join(", "),
            self.pick(&["", "PARTITION BY k", "PARTITION BY k"]),
            self.pick(&["a.v < b.v - 2", "a.v > 4", "a.s = b.s AND b.v > 5"]),
            self.duration(1, 6),
            self.skip(),
        )
    }

    /// A pattern whose step `r` is rare, and whose step `f` may be of any kind.
    fn with_rare_step(&mut self) -> String {
        let rare = format!("{} r", self.pick(&["C", "C", "B", "A"]));
        let stream = self.stream();
        let step = match self.rng.u8(..9) {
            0 | 1 => format!("NOT {stream} f"),
            2 => format!("{stream} f?"),
            3 => format!("{stream} f{}", self.pick(&["+", "{2}", "+ UNTIL (v = 0)"])),
            4 => format!("{} {stream} f", self.pick(&["NEXT", "NEXT", "STRICT"])),
            _ => format!("{stream} f"),
        };
        let mut steps = vec![rare, step];
        let has_third = self.rng.bool();
        steps.extend(has_third.then(|| format!("{} g", self.stream())));
        self.rng.shuffle(&mut steps);
        let is_plain = steps.iter().all(|step| step.len() == "A f".len());
        let (partition, equality) = self.pick(&[
            ("PARTITION BY k", ""),
            ("PARTITION BY k", ""),
            ("PARTITION BY k, s", ""),
            ("PARTITION BY s", " AND f.k = r.k"),
            ("", " AND f.k = r.k"),
            ("", " AND f.k = r.v - 5"),
            ("", ""),
        ]);
        format!(
            "PATTERN {}({}) {partition} WHERE r.v > {}{equality}{}{} WITHIN {} {} RETURN r.n AS n, r.x AS x",
            if is_plain && percent(self.rng, 25) { "AND" } else { "SEQ" },
            steps.join(", "),
            self.pick(&[2, 5, 7]),
            self.pick(&["", " AND f.v > 2", " AND f.v < r.v - 2"]),
            if has_third { self.pick(&["", " AND g.k = r.k", " AND g.v > 5"]) } else { "" },
            self.duration(1, 6),
            self.skip(),
        )
    }

    fn window(&mut self) -> String {
        #[rustfmt::skip]
        const COLUMNS: [&str; 11] = [
            "sum(v)", "sum(x)", "avg(x)", "stddev(x)", "min(x)", "max(v)", "first(n)", "last(x)",
            "count(v)", "n", "ts",
        ];
        let window = match self.rng.u8(..6) {
            0 => format!("HOPPING {} EVERY {}", self.duration(2, 12), self.duration(2, 6)),
            1 => {
                let with = self.pick(&["NULL", "PREVIOUS", "LINEAR"]);
                format!("TUMBLING {} FILL {with} FOR {}", self.duration(2, 4), self.duration(2, 9))
            }
            _ => format!("TUMBLING {}", self.duration_of(&[2, 3, 6, 6, 12])),
        };
        format!(
            "SELECT count(*) AS events, {} AS one, {} AS other FROM {} {} WINDOW {window} {} {}",
            self.pick(&COLUMNS),
            self.pick(&COLUMNS),
            self.stream(),
            self.filter(),
            self.keys(),
            self.pick(&["", "HAVING avg(v) > 4", "HAVING count(*) < 3", "HAVING max(v) > 7"]),
        )
    }

    fn condition_alarm(&mut self) -> String {
        let clear = match self.rng.u8(..3) {
            0 => String::new(),
            _ => format!("CLEAR WHEN {} {}", self.pick(&["v < 3", "v <= 5", "x < 9"]), self.hold()),
        };
        let raise = format!("{} {} {clear}", self.condition(), self.hold());
        self.alarm(&raise)
    }

    fn silence_alarm(&mut self) -> String {
        let raise = format!("SILENT FOR {}", self.duration_of(&[2, 4, 7, 12]));
        let alarm = self.alarm(&raise);
        let expects = alarm.contains("PARTITION BY k RAISE") && percent(self.rng, 30);
        alarm + if expects { " EXPECT limits" } else { "" }
    }

    fn alarm(&mut self, raise: &str) -> String {
        let remind = format!("REMIND EVERY {}", self.duration(2, 8));
        format!(
            "ALARM ON {} {} {} RAISE WHEN {raise} {} {}",
            self.stream(),
            self.filter(),
            self.keys(),
            self.pick(&["", "", &remind]),
            self.pick(&["", "", "RETURN 1 AS one"]),
        )
    }

    fn hold(&mut self) -> String {
        if self.rng.bool() { format!("FOR {}", self.duration(0, 4)) } else { String::new() }
    }

    /// These are few, so that rules often have them in common.
    fn stream(&mut self) -> &'static str {
        self.pick(&["A", "A", "A", "B"])
    }

    fn filter(&mut self) -> &'static str {
        self.pick(&["", "", "", "WHERE x > 5"])
    }

    fn keys(&mut self) -> &'static str {
        let usual = "PARTITION BY k";
        self.pick(&[usual, usual, usual, usual, "PARTITION BY s", "PARTITION BY s, k", ""])
    }

    fn condition(&mut self) -> &'static str {
        self.pick(&["v > 5", "v > 7", "v > 4 AND x > 10"])
    }

    fn skip(&mut self) -> &'static str {
        self.pick(&["", "", "AFTER MATCH SKIP PAST LAST"])
    }

    fn duration(&mut self, fewest_units: i64, most_units: i64) -> Duration {
        self.duration_of(&Vec::from_iter(fewest_units..=most_units))
    }

    fn duration_of(&mut self, units: &[i64]) -> Duration {
        Duration::from_micros(self.unit.micros() * self.pick(units))
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        pick(self.rng, choices)
    }
}
