//! Measures what an event would cost on a link if all were sent, to compare with the real traffic.
//!
//! When a status is requested, the newest events are put through the links' own encoder.

use fogcep_model::columns::{Batch, Events};
use fogcep_model::{Duration, Time};
use fogcep_proto::{JournalQuery, Message, StreamReport, Up};
use fogcep_store::Journal;

use crate::codec::{Encoder, Layout};
use crate::streams::query;

const SAMPLE_EVENTS: u32 = 512;
/// Only this many of the busiest streams are sampled.
const MAX_STREAMS: usize = 16;
const LIFETIME: Duration = Duration::from_seconds(15);
/// The events of this interval are assumed to share a message.
const BATCH: Duration = Duration::from_seconds(1);

#[derive(Default)]
pub(crate) struct EventCost {
    /// The mean over the node's streams, weighted by their numbers of events.
    pub(crate) event_bytes: Option<f32>,
    measured: Time,
}

impl EventCost {
    /// Measures again, unless the last measurement is recent.
    pub(crate) fn renew(
        &mut self,
        mut streams: Vec<StreamReport>,
        journal: &mut Journal,
        now: Time,
    ) {
        if self.event_bytes.is_some() && now < self.measured + LIFETIME {
            return;
        }
        streams.sort_by_key(|stream| std::cmp::Reverse(stream.accepted));
        let (mut bytes, mut events) = (0.0, 0.0);
        for stream in streams.into_iter().take(MAX_STREAMS).filter(|stream| stream.accepted > 0) {
            if let Some(each) = newest(journal, stream.stream).and_then(event_bytes) {
                bytes += each * stream.accepted as f32;
                events += stream.accepted as f32;
            }
        }
        *self = Self { event_bytes: (events > 0.0).then(|| bytes / events), measured: now };
    }
}

/// A stream's newest events. A disk error is left for the journal's other readers to report.
fn newest(journal: &mut Journal, stream: String) -> Option<Events> {
    let (last, limit) = (Some(SAMPLE_EVENTS), SAMPLE_EVENTS);
    let query = JournalQuery { stream, last, limit, ..JournalQuery::default() };
    let (mut parts, _) = query::read(journal, &query, None).ok()?;
    let last = parts.pop()?;
    let mut all = last.empty_like();
    parts.into_iter().for_each(|part| all.append(&part.conform(&last.fields)));
    all.append(&last);
    Some(all)
}

/// The first half of the events is not counted. It warms the encoder up, as on a real link.
fn event_bytes(mut events: Events) -> Option<f32> {
    let layout = Layout::new(vec![events.empty_like()], events.origins.clone());
    let (mut encoder, half) = (Encoder::new(1, &layout, *events.times.first()?), events.len() / 2);
    let (mut bytes, mut counted) = (0, 0);
    while let Some(&first) = events.times.first() {
        let batch =
            Batch { streams: vec![events.take_before(first + BATCH)], until: first + BATCH };
        let (count, messages) = (batch.len(), encoder.encode(&batch.into()));
        if events.len() <= half {
            bytes += messages.into_iter().map(|data| Up::from(data).encoded_len()).sum::<usize>();
            counted += count;
        }
    }
    Some(bytes as f32 / counted as f32)
}
