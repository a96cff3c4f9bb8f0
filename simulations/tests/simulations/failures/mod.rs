//! Histories that break easier designs, one test each.
//!
//! Seconds count from the moment when the first rules are running.

mod away;
mod changes;
mod clocks;
mod correcting;
mod crashes;
mod epochs;
mod healing;
mod homes;
mod late;
mod limits;
mod links;
mod listening;
mod matching;
mod outages;
mod scrambled;
mod thrift;
mod valves;
mod watching;

use std::ops::{Deref, DerefMut};

use fogcep_coordinator::core::{Change as Edit, RuleState, RuleStatus};
use fogcep_formats::ResultRow;
use fogcep_language::SourceFile;
use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::{Duration, Time, Value};
use fogcep_simulations::{Change, Fleet, NodeSpec, Options};

/// A midnight, in epoch seconds.
const ZERO: i64 = 20_000 * DAY;
const DAY: i64 = 86_400;
const STREAMS: &str = "STREAM A (k INT, v INT); STREAM B (k INT, v INT); STREAM C (k INT, v INT);";

struct History(Fleet);

impl Deref for History {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.0
    }
}

impl DerefMut for History {
    fn deref_mut(&mut self) -> &mut Fleet {
        &mut self.0
    }
}

fn relay(name: &str, uplinks: &[&str]) -> NodeSpec {
    NodeSpec::new(name, uplinks)
}

fn gateway(name: &str, uplinks: &[&str]) -> NodeSpec {
    NodeSpec::new(name, uplinks).taking(&["A", "B", "C"])
}

fn two_gateways() -> Vec<NodeSpec> {
    vec![gateway("one", &["cloud"]), gateway("two", &["cloud"])]
}

fn roaming(streams: &str) -> String {
    streams.replace(';', " ROAMING;")
}

fn edit(text: &str) -> Edit {
    Edit {
        files: vec![SourceFile { name: "rules.cep".into(), text: text.into() }],
        ..Edit::default()
    }
}

fn time(second: i64) -> Time {
    Time::from_seconds(ZERO + second)
}

/// `status rule second: columns`, with `late` and the revision after the status, and `without nodes`
/// if any are missing. Times are seconds.
fn line(row: &ResultRow) -> String {
    let second = |time: Time| (time.micros() / 1_000_000 - ZERO).to_string();
    let show =
        |value: Value| if let Value::Time(time) = value { second(time) } else { value.to_string() };
    let columns: Vec<_> = row.events.values(row.row).into_iter().map(show).collect();
    let without = if row.missing.is_empty() {
        String::new()
    } else {
        format!(" without {}", row.missing.join(","))
    };
    let (rule, at) = (&row.events.stream, second(row.events.times[row.row]));
    let late = if row.late { " late" } else { "" };
    let revision = if row.revision > 0 { format!(" #{}", row.revision) } else { String::new() };
    format!("{}{late}{revision} {rule} {at}: {}{without}", row.status, columns.join(" "))
}

impl History {
    /// Those nodes, running those rules on the streams A, B and C.
    fn of(nodes: Vec<NodeSpec>, rules: &str) -> Self {
        Self::with_streams(nodes, &format!("{STREAMS} {rules}"))
    }

    /// The same, but no key has a home.
    fn in_cloud(nodes: Vec<NodeSpec>, rules: &str) -> Self {
        Self::with_streams(nodes, &format!("{} {rules}", roaming(STREAMS)))
    }

    fn with_streams(nodes: Vec<NodeSpec>, rules: &str) -> Self {
        let mut fleet = Fleet::new(nodes, Options::default(), time(-30));
        fleet.apply(rules).unwrap();
        fleet.run_until(time(0)).unwrap();
        Self(fleet)
    }

    fn at(&mut self, second: i64) -> &mut Self {
        self.run_until(time(second)).unwrap();
        self
    }

    fn event(&mut self, node: &str, stream: &str, k: i64, v: i64) -> &mut Self {
        self.emit(node, stream, &[k.into(), v.into()]);
        self
    }

    /// One message of many events of that time.
    fn burst(
        &mut self,
        node: &str,
        stream: &str,
        time: Time,
        rows: impl IntoIterator<Item = (i64, i64)>,
    ) -> &mut Self {
        let mut events = Events::new(stream.into(), self.program().fields(stream).unwrap().clone());
        for (k, v) in rows {
            events.push(
                EventId { time, origin: Origin::default(), ordinal: 0 },
                &[k.into(), v.into()],
            );
        }
        self.emit_events(node, events);
        self
    }

    /// A message for the node to decode.
    fn message(&mut self, node: &str, topic: &str, payload: &str) -> &mut Self {
        self.publish(node, topic, payload.as_bytes());
        self
    }

    fn then(&mut self, node: &str, change: Change) -> &mut Self {
        self.change(node, change);
        self
    }

    fn reapply(&mut self, rules: &str) -> &mut Self {
        self.then("cloud", Change::Apply(rules.into()))
    }

    fn lines(&self) -> Vec<String> {
        self.results().map(|row| line(&row)).collect()
    }

    /// Different rules' results come in no fixed order.
    fn sorted_lines(&self) -> Vec<String> {
        let mut lines = self.lines();
        lines.sort();
        lines
    }

    /// As `fogcep rules` would show it.
    fn rule(&mut self, name: &str) -> RuleStatus {
        self.coordinator().unwrap().poll_fleet();
        self.run_for(Duration::from_millis(500)).unwrap();
        self.coordinator().unwrap().rules().into_iter().find(|rule| rule.name == name).unwrap()
    }

    #[track_caller]
    fn assert_state(&mut self, rule: &str, state: RuleState, words: &str) {
        let status = self.rule(rule);
        assert_eq!(status.state, state, "{status:?}");
        assert!(status.problems.join("; ").contains(words), "{status:?}");
    }

    fn explanation(&mut self) -> String {
        self.coordinator().unwrap().scheduler().explain().to_string()
    }

    fn problems(&self, node: &str) -> String {
        self.status(node).unwrap().problems.join("; ")
    }
}

/// Values that do not compress.
fn noise(count: usize, seed: u64) -> impl Iterator<Item = (i64, i64)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(move || (1, rng.i64(..) >> 8)).take(count)
}
