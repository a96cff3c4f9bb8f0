//! Counts what became of a node's input, and keeps the latest rejects.

use std::collections::{BTreeMap, VecDeque};

use fogcep_formats::Reject;
use fogcep_model::{Name, Time};
use fogcep_proto as proto;

/// This many of the latest rejects are kept.
pub(super) const MAX_REJECTS: usize = 100;
/// The place of a reject that came in a request.
pub(super) const HTTP: &str = "HTTP";
/// A reason may quote the input, so it is cut to this length.
const MAX_TEXT_BYTES: usize = 400;

pub(super) struct Counters {
    streams: BTreeMap<Name, proto::StreamReport>,
    /// The events of all streams that were taken in.
    pub(super) accepted: u64,
    pub(super) rejects: VecDeque<proto::Reject>,
}

impl Counters {
    /// Counters that start from zero, and list the rejects of earlier runs.
    pub(super) fn new(earlier: impl IntoIterator<Item = proto::RejectedMessage>) -> Self {
        let listed = |it: proto::RejectedMessage| proto::Reject {
            place: shortened(it.topic.as_deref().unwrap_or(HTTP)),
            arrival: it.arrival,
            stream: it.stream,
            reason: it.reason,
        };
        let rejects = earlier.into_iter().map(listed).collect();
        Self { streams: BTreeMap::new(), accepted: 0, rejects }
    }

    pub(super) fn of(&mut self, stream: &Name) -> &mut proto::StreamReport {
        self.streams.entry(stream.clone()).or_default()
    }

    pub(super) fn reject(&mut self, reject: &Reject, place: &str, arrival: Time) {
        let counts = self.streams.entry(reject.stream.clone()).or_default();
        let count = if reject.late { &mut counts.late } else { &mut counts.rejected };
        let before = std::mem::replace(count, *count + reject.events as u64);
        let (place, reason) = (shortened(place), shortened(&reject.reason));
        // One broken device must not fill the log.
        if count.leading_zeros() < before.leading_zeros() {
            tracing::warn!(stream = %reject.stream, place, reason, count, "rejected an event");
        }
        counts.over_limit += u64::from(reject.over_limit);
        if self.rejects.len() == MAX_REJECTS {
            self.rejects.pop_front();
        }
        let (arrival, stream) = (arrival.micros(), reject.stream.to_string());
        self.rejects.push_back(proto::Reject { arrival, stream, place, reason });
    }

    pub(super) fn report(&self, stream: &Name, watermark: Time) -> proto::StreamReport {
        let counts = self.streams.get(stream).cloned().unwrap_or_default();
        proto::StreamReport { stream: stream.to_string(), watermark: watermark.micros(), ..counts }
    }
}

pub(super) fn shortened(text: &str) -> String {
    match text.floor_char_boundary(MAX_TEXT_BYTES) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.into(),
    }
}
