//! What came of a simulation.

use std::collections::BTreeMap;

use fogcep_formats::Status;
use fogcep_model::{Duration, Name, Time};
use serde::Serialize;

use crate::{Bytes, Comparison, Fleet};

/// The whole report. As JSON it has the fields in this order.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// All that the coordinator emitted.
    pub results: Counts,
    /// How the final results differ from a central run's.
    pub central: Comparison,
    /// What the links carried.
    pub bytes: Bytes,
    /// How good the provisional results were.
    pub provisional: Quality,
    /// From a result's `ts` to its first emission.
    pub delay_ms: Delays,
    /// In order of time.
    pub changes: Vec<ChangeReport>,
    /// The cloud first.
    pub nodes: Vec<NodeReport>,
    /// What the nodes were sent.
    pub events: EventCounts,
    /// Each span of input that a rule will never evaluate.
    pub gaps: Vec<String>,
    /// Whatever else is wrong at the end, in words.
    pub problems: Vec<String>,
}

/// Results by their status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs, reason = "each field is the `Status` of its name")]
pub struct Counts {
    pub r#final: usize,
    pub provisional: usize,
    pub retracted: usize,
}

/// Each is 1 if there is nothing to judge.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Quality {
    /// Of the provisional results, the share that became final.
    pub precision: f64,
    /// Of the final results that had to wait beyond their `PATIENCE`, the share that was given
    /// provisionally before.
    pub recall: f64,
}

/// In milliseconds. Results after the last event, which the end of the feeds brings forward, do not
/// count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[allow(missing_docs, reason = "the usual percentiles")]
pub struct Delays {
    pub p50: i64,
    pub p99: i64,
    pub max: i64,
}

/// One change, and what it took to get over it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ChangeReport {
    /// When it happened.
    #[serde(serialize_with = "as_text")]
    pub at: Time,
    /// [`Change::kind`](crate::Change::kind).
    pub kind: &'static str,
    /// To whom.
    pub node: Name,
    /// Whether a plan that was staged beforehand was used.
    pub fallback: bool,
    /// Until the last flow that it disturbed was subscribed again; 0 if it disturbed none.
    pub recovered_ms: i64,
}

/// One node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeReport {
    /// Its name.
    pub name: Name,
    /// The most that its events, buffers and rules took, by its own count.
    pub peak_memory_bytes: usize,
    /// How often it synced a file.
    pub syncs: u64,
}

/// Events of feeds and devices.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct EventCounts {
    /// All of them.
    pub sent: usize,
    /// Those that a node refused for their time.
    pub late: usize,
}

fn as_text<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl Fleet {
    /// The report, with the outcome of [`Fleet::compare`].
    pub fn report(&self, central: Comparison) -> Report {
        let count = |status| self.results().filter(|row| row.status == status).count();
        let (provisional, delay_ms) = self.timeliness();
        let ((sent, late), (gaps, problems)) = (self.log().counts(), self.troubles());
        Report {
            results: Counts {
                r#final: count(Status::Final),
                provisional: count(Status::Provisional),
                retracted: count(Status::Retracted),
            },
            central,
            bytes: self.bytes(),
            provisional,
            delay_ms,
            changes: self.changes().to_vec(),
            nodes: self.node_reports(),
            events: EventCounts { sent, late },
            gaps,
            problems,
        }
    }

    fn timeliness(&self) -> (Quality, Delays) {
        let program = self.program();
        let intakes = program.streams.iter().filter_map(|stream| stream.intake());
        let late = intakes.map(|intake| intake.late).max().unwrap_or_default();
        let patience: BTreeMap<&Name, Duration> =
            program.rules.iter().map(|rule| (&rule.name, rule.patience + late)).collect();
        let end = self.options().recording.as_ref().map_or(Time::MAX, |span| *span.end());

        let (mut guessed, mut confirmed, mut unannounced, mut delays) = (0, 0, 0, Vec::new());
        for (at, emission) in self.emissions() {
            let (verdict, times) = (&emission.verdict, &emission.events.times);
            let waits = times.iter().filter(|&&time| time <= end).map(|&time| *at - time);
            match (verdict.status, verdict.settles) {
                (Status::Provisional, _) => guessed += times.len(),
                (Status::Final, true) => confirmed += times.len(),
                (Status::Final, false) => {
                    let patience = patience.get(&emission.events.stream);
                    unannounced += waits.clone().filter(|wait| Some(wait) > patience).count();
                }
                (Status::Retracted, _) => {}
            }
            delays.extend(waits.filter(|_| !verdict.settles).map(|w| w.micros().max(0) / 1_000));
        }
        delays.sort_unstable();
        let rank = |percent: usize| (delays.len() * percent).div_ceil(100).saturating_sub(1);
        let [p50, p99, max] = [50, 99, 100].map(|p| delays.get(rank(p)).copied().unwrap_or(0));
        let share = |whole: usize| if whole == 0 { 1.0 } else { confirmed as f64 / whole as f64 };
        let quality = Quality { precision: share(guessed), recall: share(confirmed + unannounced) };
        (quality, Delays { p50, p99, max })
    }

    /// The gaps, and the problems.
    fn troubles(&self) -> (Vec<String>, Vec<String>) {
        let (mut gaps, mut problems) = (Vec::new(), self.refusals().to_vec());
        for node in self.specs().map(|node| &node.name) {
            let Some(status) = self.status(node) else {
                problems.push(format!("{node} is not running at the end"));
                continue;
            };
            problems.extend(status.problems.iter().map(|problem| format!("{node}: {problem}")));
            for rule in status.rules {
                let subject = format!("`{}` at {node}", rule.rule);
                gaps.extend(rule.gaps.iter().map(|gap| format!("{subject} lacks {gap}")));
                problems
                    .extend(rule.overloaded.map(|why| format!("{subject} is overloaded: {why}")));
                if !rule.absent.is_empty() {
                    problems.push(format!("{subject} still waits for {}", rule.absent.join(", ")));
                }
            }
        }
        (gaps, problems)
    }
}
