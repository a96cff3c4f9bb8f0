//! What an event would cost on a link if every one were shipped, to hold a node's traffic against.
//!
//! It is measured when somebody looks, by putting the newest events through the links' own encoder.

use crate::codec::{Encoder, Layout};
use fogcep_model::columns::{Batch, Events};
use fogcep_model::{Duration, Time};
use fogcep_proto::Wire;
use fogcep_proto::{JournalQuery, Message, Up};
use fogcep_store::Journal;

use super::Node;
use super::peek::glimpse;

const SAMPLE_EVENTS: u32 = 512;
/// Only the busiest are sampled.
const MAX_STREAMS: usize = 16;
const LIFETIME: Duration = Duration::from_seconds(15);
/// The events of this long are taken to share a message.
const BATCH: Duration = Duration::from_seconds(1);

#[derive(Clone, Copy)]
pub(crate) struct Yardstick {
    /// The mean over its streams, by how many events each has had.
    pub(crate) event_bytes: f32,
    measured: Time,
}

impl Node {
    pub(crate) fn renew_yardstick(&mut self) {
        let now = self.cx.clock.steady();
        if self.intake.is_none()
            || self.status.yardstick.is_some_and(|it| now < it.measured + LIFETIME)
        {
            return;
        }
        let mut streams = self.report().streams;
        streams.sort_by_key(|stream| std::cmp::Reverse(stream.accepted));
        let (mut bytes, mut events) = (0.0, 0.0);
        for stream in streams.into_iter().take(MAX_STREAMS).filter(|stream| stream.accepted > 0) {
            if let Some(each) = newest(&mut self.cx.journal, stream.stream).and_then(event_bytes) {
                bytes += each * stream.accepted as f32;
                events += stream.accepted as f32;
            }
        }
        self.status.yardstick =
            (events > 0.0).then(|| Yardstick { event_bytes: bytes / events, measured: now });
    }
}

/// None if there are none. A disk that fails is for the journal's other readers to report.
fn newest(journal: &mut Journal, stream: String) -> Option<Events> {
    let peek = JournalQuery {
        stream,
        last: Some(SAMPLE_EVENTS),
        limit: SAMPLE_EVENTS,
        ..JournalQuery::default()
    };
    let mut parts: Vec<Events> =
        Wire::from_wire(glimpse(journal, &peek, None).ok()?.events).ok()?;
    let last = parts.pop()?;
    let mut all = last.empty_like();
    parts.into_iter().for_each(|part| all.append(&part.conform(&last.fields)));
    all.append(&last);
    Some(all)
}

/// The first half only warms the encoder up, as a link's is.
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
