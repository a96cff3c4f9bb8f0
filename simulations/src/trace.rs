//! Everything that has gone into a fleet and come out of it.

use std::sync::Arc;

use fogcep_coordinator::core::Coordinator;
use fogcep_formats::Parcel;
use fogcep_model::columns::Cursor;
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time};
use fogcep_node_core::{Error, ResultBatch};
use serde::Serialize;

use crate::event_log::EventLog;

/// This many results are read from the coordinator at a time.
const RESULTS_AT_ONCE: usize = 4_096;
/// A subscription this long after the previous one is no longer attributed to the same change.
const AFTERMATH: Duration = Duration::from_seconds(120);
/// A subscription this long after both the change and the last new link is caused by statistics.
const RECOVERY: Duration = Duration::from_seconds(10);

/// What has happened in a fleet so far, each list in order of time.
#[derive(Default)]
pub struct Trace {
    /// The coordinator's results, each batch with the time at which it was stored.
    pub batches: Vec<(Time, ResultBatch)>,
    /// The results that nodes have given to their sinks.
    pub deliveries: Vec<Delivery>,
    /// Each change, and how the fleet recovered from it.
    pub changes: Vec<ChangeReport>,
    pub(crate) events: EventLog,
    /// Each version of the rules, with the time at which the coordinator took it.
    pub(crate) programs: Vec<(Time, Arc<Program>)>,
    /// The operator's commands that the coordinator refused.
    pub(crate) refusals: Vec<String>,
}

/// A result that a sink was given.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The time of the delivery.
    pub at: Time,
    /// The node that delivered it.
    pub node: Name,
    /// The node's sink.
    pub sink: Name,
    /// The result.
    pub parcel: Parcel,
}

impl Delivery {
    /// The rule's `TOPIC`, filled in.
    pub fn topic(&self) -> Option<String> {
        Some(self.parcel.topic(None).ok()??.text())
    }

    /// The rule's `BODY`, filled in.
    pub fn body(&self) -> Option<String> {
        String::from_utf8(self.parcel.body(None, None).ok()?.0).ok()
    }
}

/// One change, and how the fleet recovered from it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ChangeReport {
    /// When it happened.
    #[serde(serialize_with = "as_text")]
    pub at: Time,
    /// [`Change::kind`](crate::Change::kind).
    pub kind: &'static str,
    /// The node that it happened to.
    pub node: Name,
    /// Whether a plan that was staged beforehand was used.
    pub fallback: bool,
    /// The time until the last disturbed flow was subscribed again, or 0 if none was disturbed.
    pub recovered_ms: i64,
}

fn as_text<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl Trace {
    pub(crate) fn program(&self) -> Arc<Program> {
        self.programs.last().map(|(_, program)| program.clone()).unwrap_or_default()
    }

    /// Takes the results that the coordinator has stored since the last call.
    pub(crate) fn read_results(&mut self, cloud: &mut Coordinator, now: Time) -> Result<(), Error> {
        loop {
            let seen = self.batches.last().map_or(Cursor::START, |(_, batch)| batch.last_cursor());
            let fresh = cloud.results(seen, None, RESULTS_AT_ONCE)?;
            if fresh.is_empty() {
                return Ok(());
            }
            self.batches.extend(fresh.into_iter().map(|batch| (now, batch)));
        }
    }

    /// Attributes a new subscription, or a switch to a fallback, to the latest change.
    pub(crate) fn note_recovery(&mut self, used_fallback: bool, last_link: Time, now: Time) {
        let Some(latest) = self.changes.last().map(|change| change.at) else { return };
        if !used_fallback && now > latest.max(last_link) + RECOVERY {
            return;
        }
        for change in self.changes.iter_mut().rev().take_while(|change| change.at == latest) {
            if now - latest <= Duration::from_millis(change.recovered_ms) + AFTERMATH {
                change.recovered_ms = (now - latest).micros() / 1_000;
                change.fallback |= used_fallback;
            }
        }
    }
}
