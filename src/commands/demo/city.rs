//! A generated city, the same in every run. Each street reports its traffic and its air once a minute.

use fogcep_model::{Duration, Time};
use serde_json::{Value, json};

pub(super) const RULES: &str = include_str!("city.cep");
/// What `--keep` adds, so that the console has each kind of rule to show.
const LIVELY_RULES: &str = include_str!("lively.cep");
/// Each quarter has a gateway of the same name.
pub(super) const QUARTERS: [&str; 4] = ["harbour", "market", "mill", "park"];
const WAYS: [&str; 5] = ["Street", "Road", "Lane", "Avenue", "Bridge"];
const NAMES: [&str; 20] = [
    "Anchor", "Dock", "Ferry", "Gull", "Rope", "Baker", "Coin", "Guild", "Spice", "Tower",
    "Barley", "Canal", "Forge", "Loom", "Weir", "Aspen", "Birch", "Cedar", "Elm", "Linden",
];
pub(super) const STREETS: usize = NAMES.len() * WAYS.len();
pub(super) const TRAFFIC: &str = "city/traffic";
/// 06:00 on a Monday.
const DAWN: Time = Time::from_seconds(1_748_844_000);
/// About how many minutes pass between jams, anywhere in the city.
const JAM_INTERVAL: usize = 14;

/// Every so many streets have a microphone.
const MICROPHONE_SPACING: usize = 10;
/// A street has roadworks for one in five spans of this many minutes.
const WORKS_MINUTES: i64 = 45;
/// How many minutes pass between the readings of a broken counter.
const MISFIT_INTERVAL: i64 = 40;

/// The rules of `--keep`. They wait only five seconds for a node, as somebody is watching.
pub(super) fn lively_rules() -> String {
    format!("{}\nPATIENCE 5 SECONDS;\n\n{LIVELY_RULES}", RULES.trim_end().trim_end_matches(';'))
}

fn street(number: usize) -> String {
    format!("{} {}", NAMES[number / WAYS.len()], WAYS[number % WAYS.len()])
}

/// The readings of one kind and one minute, from all the streets of a quarter.
pub(super) struct Readings {
    /// An index into [`QUARTERS`].
    pub(super) quarter: usize,
    pub(super) topic: &'static str,
    pub(super) readings: Vec<Value>,
}

pub(super) struct City {
    rng: fastrand::Rng,
    minute: i64,
    /// For each street, how many minutes its latest jam has lasted.
    jams: Vec<Option<u32>>,
}

impl City {
    pub(super) fn new() -> Self {
        Self { rng: fastrand::Rng::with_seed(7), minute: 0, jams: vec![None; STREETS] }
    }

    /// The next minute's readings, in order of time.
    pub(super) fn next_minute(&mut self) -> Vec<Readings> {
        let start = DAWN + Duration::from_seconds(60 * self.minute);
        let [ts, later] = [start, start + Duration::from_seconds(30)].map(|ts| ts.to_string());
        self.minute += 1;
        let (mut traffic, mut air) = (Vec::new(), Vec::new());
        for (number, jam) in self.jams.iter_mut().enumerate() {
            let begins = self.rng.usize(..JAM_INTERVAL * STREETS) == 0;
            *jam = jam.map(|age| age + 1).filter(|&age| age < 10).or(begins.then_some(0));
            let (vehicles, speed, no2) = match *jam {
                Some(0..2) => (41..70, 20..35, 40..90),
                Some(2..5) => (25..40, 3..14, 90..145),
                Some(_) => (10..30, 15..30, 151..240),
                // Now and then a quiet street is busy, and no jam follows.
                None if self.rng.u32(..100) == 0 => (41..55, 30..50, 15..80),
                None => (0..35, 25..60, 15..80),
            };
            let street = street(number);
            let vehicles = self.rng.u32(vehicles);
            let [speed, no2] = [speed, no2].map(|range: std::ops::Range<u32>| {
                f64::from(self.rng.u32(10 * range.start..10 * range.end)) / 10.0
            });
            traffic.push(json!({"ts": ts, "street": street, "vehicles": vehicles, "speed": speed}));
            air.push(json!({"ts": later, "street": street, "no2": no2}));
        }
        let mut messages = Vec::new();
        for (topic, all) in [(TRAFFIC, traffic), ("city/air", air)] {
            for (quarter, readings) in all.chunks(STREETS / QUARTERS.len()).enumerate() {
                messages.push(Readings { quarter, topic, readings: readings.into() });
            }
        }
        messages
    }

    /// Like [`Self::next_minute`], with the streets' noise, and now and then a reading that is
    /// rejected.
    pub(super) fn next_lively_minute(&mut self) -> Vec<Readings> {
        let ts = (DAWN + Duration::from_seconds(60 * self.minute + 45)).to_string();
        let mut messages = self.next_minute();
        for (microphone, number) in (0..).zip((0..STREETS).step_by(MICROPHONE_SPACING)) {
            let has_works = (self.minute + 67 * microphone) / WORKS_MINUTES % 5 == 0;
            let db = f64::from(self.rng.u32(if has_works { 820..950 } else { 480..700 })) / 10.0;
            let place = json!({"lat": 56.15, "lon": 10.2 + 0.002 * microphone as f64});
            let reading = json!({"ts": ts, "street": street(number), "db": db, "place": place});
            let quarter = number * QUARTERS.len() / STREETS;
            messages.push(Readings { quarter, topic: "city/noise", readings: vec![reading] });
        }
        if self.minute % MISFIT_INTERVAL == 5 {
            let reading = json!({"ts": ts, "street": street(0), "vehicles": "error 7", "speed": 0});
            messages.push(Readings { quarter: 0, topic: TRAFFIC, readings: vec![reading] });
        }
        messages
    }
}
