//! Encodes a subscription's batches as [`Data`] messages, and its requests for watermarks as
//! [`Want`]s.
//!
//! Both ends know the [`Layout`] and all earlier messages, so nothing that follows from those is
//! sent. Each end must therefore see every message of the other, in order.

mod bits;
mod columns;
mod flow_batch;
mod headings;
mod message;
mod rows;
mod terms;
#[cfg(test)]
mod tests;
mod time;
mod track;

use std::sync::Arc;

use fogcep_model::columns::{Events, Origin};
use fogcep_model::{Malformed, Time};

use self::bits::{BitReader, BitWriter};
pub use self::flow_batch::FlowBatch;
pub(crate) use self::flow_batch::{BUFFER_ROWS, IDLE_STEP, next_idle_step};
use self::headings::Headings;
use self::message::{COLUMNS, COMPRESSED, EVENTS, MORE};
pub use self::message::{Data, Want, has_events};
use self::rows::Rows;
pub use self::terms::{Ask, Span, Terms};
pub(crate) use self::time::{read_time, write_time};

/// A message holds at most this much of a batch.
const PART_BYTES: usize = 1 << 20;
/// A batch may take at most this much, before or after compression. A batch never splits an
/// instant.
pub const MAX_BATCH_BYTES: usize = 256 << 20;

/// A message that no correct node would send.
#[derive(Debug, thiserror::Error)]
pub enum BadData {
    /// The message cannot be decoded.
    #[error("its events or positions are malformed")]
    Malformed,
    /// The events are not sorted, or the watermark goes back or does not pass them.
    #[error("its events or its watermark are out of order")]
    OutOfOrder,
    /// The events name an origin that the flow does not read.
    #[error("it sent events in the name of another origin")]
    ForeignOrigin,
    /// The child had no credit left.
    #[error("it sent more than its credit")]
    BeyondCredit,
    /// The batch is beyond the limits.
    #[error("a batch is larger than {} MiB, or {} values", MAX_BATCH_BYTES >> 20, columns::MAX_VALUES)]
    TooLarge,
}

impl From<Malformed> for BadData {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// The streams and origins that a flow can carry. Clones share their memory.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    streams: Arc<[Events]>,
    origins: Arc<[Origin]>,
}

impl Layout {
    /// `streams` hold no events, and lack the columns that are never sent. If several share a name,
    /// the first counts. An event must come from one of `origins`, or have no origin.
    pub fn new(mut streams: Vec<Events>, mut origins: Vec<Origin>) -> Self {
        streams.sort_by(|a, b| a.stream.cmp(&b.stream));
        streams.dedup_by(|a, b| a.stream == b.stream);
        origins.sort();
        origins.dedup();
        Self { streams: streams.into(), origins: origins.into() }
    }

    fn admits(&self, events: &Events) -> bool {
        let is_own =
            |it: Origin| it == Origin::default() || self.origins.binary_search(&it).is_ok();
        events.origins.chunk_by(|a, b| a == b).all(|run| is_own(run[0]))
    }

    fn number(&self, events: &Events) -> usize {
        let found = self.streams.binary_search_by(|own| own.stream.cmp(&events.stream));
        found.expect("a flow gives only the streams of its layout")
    }
}

/// The state that both ends of a subscription keep in step.
struct Shared {
    subscription: u64,
    layout: Layout,
    position: Time,
    /// A [`Want`] is relative to the previous one, because the position may change while it
    /// travels.
    wanted: Time,
    rows: Rows,
    headings: Headings,
}

impl Shared {
    fn new(subscription: u64, layout: &Layout, from: Time) -> Self {
        let (layout, rows) = (layout.clone(), Rows::default());
        Self {
            subscription,
            layout,
            position: from,
            wanted: from,
            rows,
            headings: Headings::default(),
        }
    }
}

/// The sending end of a subscription.
pub struct Encoder(Shared);

impl Encoder {
    /// Starts at the position `from`.
    pub fn new(subscription: u64, layout: &Layout, from: Time) -> Self {
        Self(Shared::new(subscription, layout, from))
    }

    /// Sets the layout of a flow whose definition came late. Nothing may have been encoded yet.
    pub fn set_layout(&mut self, layout: &Layout) {
        self.0.layout = layout.clone();
    }

    /// The watermark that was last sent.
    pub fn position(&self) -> Time {
        self.0.position
    }

    /// Decodes the watermark that the parent asks for.
    pub fn wanted(&mut self, want: &Want) -> Result<Time, BadData> {
        self.0.wanted = read_time(self.0.wanted, &mut &want.body[..])?;
        Ok(self.0.wanted)
    }

    /// Encodes the flow's next batch.
    ///
    /// Unless the batch has gaps or results, its watermark may be rounded down by less than a
    /// second, which takes fewer bits. It still passes the events and any answered request.
    pub fn encode(&mut self, next: &FlowBatch) -> Vec<Data> {
        let (Shared { position, wanted, .. }, until) = (&self.0, next.batch.until);
        let answered = Some(*wanted).filter(|&wanted| wanted <= until);
        let least = next.batch.last_time().map(Time::next).max(answered).unwrap_or(*position);
        let least = if next.gaps.is_empty() && next.results.is_empty() { least } else { until };
        self.encode_until(next, time::round_down(until, least, *position))
    }

    /// How many bytes a batch would take as columns, before compression.
    pub(crate) fn plain_bytes(&self, next: &FlowBatch) -> usize {
        columns::write(
            next,
            next.results.clone(),
            (self.0.position, next.batch.until),
            &self.0.layout,
        )
        .len()
    }

    /// Encodes without rounding, for a batch that must end just where it does.
    pub fn encode_exact(&mut self, next: &FlowBatch) -> Vec<Data> {
        self.encode_until(next, next.batch.until)
    }

    fn encode_until(&mut self, next: &FlowBatch, until: Time) -> Vec<Data> {
        let Shared {
            subscription,
            ref layout,
            ref mut position,
            ref mut rows,
            ref mut headings,
            ..
        } = self.0;
        let span = (std::mem::replace(position, until), until);
        if next.gaps.is_empty() && next.results.is_empty() && Rows::take(&next.batch, layout) {
            let mut body = Vec::new();
            let mut out = BitWriter::new(&mut body);
            out.flag(false);
            rows.write(&next.batch, span, layout, &mut out);
            return vec![Data { subscription, body }];
        }
        let mut results = next.results.clone();
        results.iter_mut().for_each(|batch| headings.shorten(batch));
        let plain = columns::write(next, results, span, layout);
        let (bytes, compressed) = columns::compress(&plain).map_or((plain, 0), |z| (z, COMPRESSED));
        let header = COLUMNS
            | compressed
            | if next.batch.is_empty() && next.results.is_empty() { 0 } else { EVENTS };
        let part = |part: &[u8]| Data { subscription, body: [&[header | MORE], part].concat() };
        let mut messages: Vec<Data> = bytes.chunks(PART_BYTES).map(part).collect();
        messages.last_mut().expect("there is a position at least").body[0] = header;
        messages
    }
}

/// The receiving end of a subscription. It cannot be used after an error.
pub struct Decoder {
    shared: Shared,
    parts: Vec<u8>,
}

impl Decoder {
    /// Starts at the position `from`.
    pub fn new(subscription: u64, layout: &Layout, from: Time) -> Self {
        Self { shared: Shared::new(subscription, layout, from), parts: Vec::new() }
    }

    /// Encodes a request for this watermark. The message must be sent, or the ends lose step.
    pub fn want(&mut self, position: Time) -> Want {
        let mut body = Vec::new();
        write_time(position, std::mem::replace(&mut self.shared.wanted, position), &mut body);
        Want { subscription: self.shared.subscription, body }
    }

    /// Returns the batch that this message completes, if any.
    pub fn decode(&mut self, data: Data) -> Result<Option<FlowBatch>, BadData> {
        let Shared { layout, position, rows, headings, .. } = &mut self.shared;
        let next = if data.body[0] & COLUMNS == 0 {
            let mut input = BitReader::new(&data.body);
            input.flag()?;
            let batch = rows.read(*position, layout, &mut input)?;
            if !(input.rest().is_empty() && self.parts.is_empty()) {
                return Err(BadData::Malformed);
            }
            batch.into()
        } else {
            self.parts.extend(&data.body[1..]);
            if self.parts.len() > MAX_BATCH_BYTES {
                return Err(BadData::TooLarge);
            } else if data.has_more() {
                return Ok(None);
            }
            let mut bytes = std::mem::take(&mut self.parts);
            if data.body[0] & COMPRESSED != 0 {
                bytes = columns::decompress(&bytes)?;
            }
            let mut next = columns::read(&bytes, *position, layout)?;
            next.results.iter_mut().try_for_each(|batch| headings.restore(batch))?;
            next
        };

        let FlowBatch { batch, .. } = &next;
        let sorted = |events: &Events| (0..events.len()).is_sorted_by_key(|row| events.id(row));
        let in_order = batch.until >= *position
            && batch.streams.is_sorted_by(|a, b| a.stream < b.stream)
            && batch.streams.iter().all(sorted)
            && batch.last_time().is_none_or(|last| last < batch.until);
        if !in_order {
            return Err(BadData::OutOfOrder);
        } else if !batch.streams.iter().all(|events| layout.admits(events)) {
            return Err(BadData::ForeignOrigin);
        }
        *position = batch.until;
        Ok(Some(next))
    }
}
