//! A simulation over time, for a page that plays it back.
//!
//! Its span is cut into equal frames. A series has a value for the start, and one after each frame.
//! Times are milliseconds after the start, and what happens outside the span counts for its ends.

use std::collections::BTreeMap;

use fogcep_coordinator::core::Share;
use fogcep_formats::Status;
use fogcep_model::{Name, Time};
use fogcep_node_core::ResultBatch;
use serde::Serialize;
use serde_json::value::RawValue;

/// Beyond this many results, an even sample of them is kept.
const MAX_RESULTS: usize = 5_000;

/// What the nodes, the plans and the results did.
#[derive(Debug, Serialize)]
pub struct Timeline {
    #[serde(flatten)]
    pub(crate) span: Span,
    pub(crate) nodes: Vec<NodeHistory>,
    pub(crate) switches: Vec<PlanSwitch>,
    pub(crate) plans: BTreeMap<Name, Vec<PlacementChange>>,
    pub(crate) frames: Vec<Frame>,
    pub(crate) results: Vec<Arrival>,
    /// What is not recorded, in words.
    pub(crate) left_out: Vec<String>,
}

/// The bytes of data and control so far.
#[derive(Debug, Serialize)]
pub struct Traffic {
    pub(crate) into_cloud: Vec<u64>,
    /// The bytes on the uplink of each of the timeline's nodes.
    pub(crate) uplinks: Vec<Vec<u64>>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Span {
    /// The start, in milliseconds since 1970.
    pub(crate) start_ms: i64,
    pub(crate) span_ms: i64,
    #[serde(skip)]
    pub(crate) frames: usize,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct NodeHistory {
    pub(crate) name: Name,
    pub(crate) states: Vec<NodeState>,
    pub(crate) memory_bytes: Vec<u64>,
    pub(crate) journal_bytes: Vec<u64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct NodeState {
    pub(crate) at: i64,
    pub(crate) state: &'static str,
    /// The node's parent, or the last one that it had.
    pub(crate) parent: Option<Name>,
}

#[derive(Debug, Serialize)]
pub(crate) struct PlanSwitch {
    pub(crate) at: i64,
    pub(crate) moved: Vec<Name>,
    pub(crate) fallback: Option<String>,
}

/// How a rule's placement differs from what it was before.
#[derive(Debug, Serialize)]
pub(crate) struct PlacementChange {
    pub(crate) at: i64,
    pub(crate) shares: Vec<Share>,
    /// The nodes that no longer have a part.
    pub(crate) gone: Vec<String>,
}

/// Results by their status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs, reason = "each field is the `Status` of its name")]
pub struct Counts {
    pub r#final: usize,
    pub provisional: usize,
    pub retracted: usize,
}

/// The results so far, and the delays of those that were first heard of in this frame.
#[derive(Debug, Serialize)]
pub(crate) struct Frame {
    #[serde(flatten)]
    counts: Counts,
    /// How many final results have a time up to here, whether or not they have arrived.
    due: usize,
    median_delay_ms: Option<i64>,
    max_delay_ms: Option<i64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Arrival {
    at: i64,
    result: Box<RawValue>,
}

impl Span {
    pub(crate) fn offset(self, time: Time) -> i64 {
        (time.micros() / 1_000 - self.start_ms).clamp(0, self.span_ms)
    }

    /// The first point of a series that includes what happens then.
    pub(crate) fn point(self, time: Time) -> usize {
        (self.offset(time) as usize * self.frames).div_ceil(self.span_ms as usize)
    }
}

impl Timeline {
    /// Delays count only for results up to `last_event`, as in the report.
    pub(crate) fn add_results(&mut self, batches: &[(Time, ResultBatch)], last_event: Time) {
        let (span, points) = (self.span, self.span.frames + 1);
        let (mut due, mut delays) = (vec![0; points], vec![Vec::new(); points]);
        for (at, ResultBatch { events, verdict, .. }) in batches {
            for &time in &events.times {
                due[span.point(time)] += usize::from(verdict.status == Status::Final);
                if !verdict.settles && time <= last_event {
                    delays[span.point(*at)].push((*at - time).micros().max(0) / 1_000);
                }
            }
        }
        let (mut counts, mut due_so_far, mut rest) =
            (Counts::default(), 0, batches.iter().peekable());
        for (point, mut delays) in delays.into_iter().enumerate() {
            while let Some((_, batch)) = rest.next_if(|(at, _)| span.point(*at) <= point) {
                *match batch.verdict.status {
                    Status::Final => &mut counts.r#final,
                    Status::Provisional => &mut counts.provisional,
                    Status::Retracted => &mut counts.retracted,
                } += batch.ids.len();
            }
            due_so_far += due[point];
            delays.sort_unstable();
            let (median_delay_ms, max_delay_ms) =
                (delays.get(delays.len() / 2).copied(), delays.pop());
            self.frames.push(Frame { counts, due: due_so_far, median_delay_ms, max_delay_ms });
        }
        self.keep_some(batches);
    }

    /// Samples by id, so that a provisional result is kept together with the result that settles
    /// it.
    fn keep_some(&mut self, batches: &[(Time, ResultBatch)]) {
        let count: usize = batches.iter().map(|(_, batch)| batch.ids.len()).sum();
        let one_in = count.div_ceil(MAX_RESULTS).max(1);
        if one_in > 1 {
            let remark =
                format!("the list of results shows one in {one_in}; `--results` writes all");
            self.left_out.push(remark);
        }
        for (at, batch) in batches {
            for row in batch.rows().filter(|row| row.id.0.is_multiple_of(one_in as u128)) {
                self.results.push(Arrival { at: self.span.offset(*at), result: row.to_json() });
            }
        }
    }
}
