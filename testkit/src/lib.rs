//! Internal to fogcep: random rules and events, for property tests.
//!
//! A [`Sample`] follows from its seed alone. Values are few and times are close, so that ties,
//! nulls and matches are common. Every stream and every rule has the columns of [`FIELDS`], so any
//! rule can read any other.
//!
//! ```
//! use fogcep_testkit::{Kind, Sample, seeds};
//!
//! for seed in seeds(3) {
//!     let sample = Sample::new(Kind::Pattern, seed);
//!     assert_eq!(sample.program().rules.len(), 1, "{sample}");
//! }
//! ```

mod alarm;
mod dice;
mod events;
mod pattern;
mod query;

use std::fmt;
use std::ops::Range;

use dice::Dice;
use fogcep_language::{SourceFile, compile_sources};
use fogcep_model::rules::Program;
use fogcep_model::{Time, Value};

/// The declared streams that take events.
pub const STREAMS: [&str; 3] = ["A", "B", "C"];
/// Their fields. `n` numbers the events, and `k` and `s` serve as keys.
pub const FIELDS: &str = "n INT, k INT, v INT, x FLOAT, s TEXT";
/// The one table file that samples read: its name and its text.
pub const TABLE_FILE: (&str, &str) = ("limits.csv", "k,v\n0,3\n1,6\n3,\n");
/// How many origins events come from.
const ORIGINS: usize = 3;

/// What a sample's rules are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One pattern.
    Pattern,
    /// One query without joins.
    Window,
    /// One query with joins.
    Join,
    /// One alarm.
    Alarm,
    /// Several patterns over the declared streams, which are often alike in part.
    Patterns,
    /// Several rules of any kind, which read each other and write a table.
    Network,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 6] =
        [Self::Pattern, Self::Window, Self::Join, Self::Alarm, Self::Patterns, Self::Network];
}

/// One event of a declared stream.
#[derive(Clone, Debug)]
pub struct Event {
    /// One of [`STREAMS`].
    pub stream: &'static str,
    /// 0, 1 or 2.
    pub origin: usize,
    /// Its `ts`.
    pub time: Time,
    /// One for each of [`FIELDS`].
    pub values: Vec<Value>,
}

/// Rules and their input. `Display` prints both, with the seed, for a failure's message.
#[derive(Clone, Debug)]
pub struct Sample {
    /// What it was made from.
    pub seed: u64,
    /// The declarations and the rules.
    pub rules: String,
    /// By time, and in order of arrival. Never empty.
    pub events: Vec<Event>,
}

impl Sample {
    /// The sample of that kind and seed.
    pub fn new(kind: Kind, seed: u64) -> Self {
        let mut dice = Dice::new(seed, kind);
        let mut rules = dice.declarations();
        let count =
            if matches!(kind, Kind::Patterns | Kind::Network) { dice.int(2..=5) } else { 1 };
        for number in 1..=count {
            let name = format!("r{number}");
            let (own_kind, suppresses) = match kind {
                Kind::Network => (dice.pick(&Kind::ALL[..4]), true),
                _ => (kind, kind != Kind::Patterns),
            };
            let body = match own_kind {
                Kind::Window | Kind::Join => dice.query(&name, own_kind == Kind::Join),
                Kind::Alarm => dice.alarm(),
                _ => dice.pattern(&name),
            };
            let last_clauses = dice.last_clauses(suppresses && own_kind != Kind::Alarm);
            rules += &format!("RULE {name} {body}{last_clauses};\n");
            if kind == Kind::Network {
                dice.sources.push(name);
            }
        }
        Self { seed, rules, events: dice.events() }
    }

    /// The rules, checked.
    ///
    /// # Panics
    /// If the compiler refuses them, which is a bug in it or in this crate.
    pub fn program(&self) -> Program {
        let file = SourceFile { name: "sample".into(), text: self.rules.clone() };
        compile_sources(&[file], &mut |_, _| Ok(TABLE_FILE.1.into()))
            .unwrap_or_else(|errors| panic!("{errors}\n{self}"))
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "FOGCEP_SEED={}\n{}stream,ts,origin,n,k,v,x,s", self.seed, self.rules)?;
        for Event { stream, origin, time, values } in &self.events {
            let cell =
                |value: &Value| if value.is_null() { String::new() } else { value.to_string() };
            let cells: Vec<_> = values.iter().map(cell).collect();
            writeln!(f, "{stream},{},{origin},{}", time.micros() / 1_000_000, cells.join(","))?;
        }
        Ok(())
    }
}

/// The seeds that a test tries: `quick` of them, or `FOGCEP_SEEDS` of them. `FOGCEP_SEED` is the
/// first, and if it is set alone, the only one.
///
/// # Panics
/// If one of those variables is not a number, or asks for no seed at all.
pub fn seeds(quick: u64) -> Range<u64> {
    let number = |name| {
        let text = std::env::var(name).ok()?;
        Some(text.parse::<u64>().unwrap_or_else(|_| panic!("{name} is not a number: {text}")))
    };
    let first = number("FOGCEP_SEED");
    let count = number("FOGCEP_SEEDS").unwrap_or(if first.is_some() { 1 } else { quick });
    assert!(count > 0, "with FOGCEP_SEEDS=0 a test would check nothing");
    first.unwrap_or(0)..first.unwrap_or(0) + count
}
