//! A subscription's slices as [`Data`] messages, and its questions as [`Want`]s.
//!
//! Both ends know the [`Layout`] and all earlier messages, so nothing that follows from those is sent.
//! Each end must therefore see every message of the other, in order.

mod bits;
mod columns;
mod flow_batch;
mod message;
mod rows;
mod terms;
#[cfg(test)]
mod tests;
mod time;
mod track;

use std::sync::Arc;

use fogcep_model::Malformed;
use fogcep_model::Time;
use fogcep_model::columns::{Events, Origin};

use self::bits::{BitReader, BitWriter};
pub use self::flow_batch::FlowBatch;
use self::message::{COLUMNS, COMPRESSED, EVENTS, MORE};
pub use self::message::{Data, Want, has_events};
use self::rows::Rows;
pub use self::terms::{Ask, Key, Span, Terms};
pub(crate) use self::time::{read_time, write_time};

/// A message holds at most this much of a batch.
const PART_BYTES: usize = 1 << 20;
/// The most that one batch may take, before or after compression. A batch holds whole instants.
pub const MAX_BATCH_BYTES: usize = 256 << 20;

/// A message of a subscription that no sound node sends.
#[derive(Debug, thiserror::Error)]
pub enum BadData {
    /// It cannot be decoded.
    #[error("its events or positions are malformed")]
    Malformed,
    /// It breaks the order that progress promises.
    #[error("its events or its progress are out of order")]
    OutOfOrder,
    /// It speaks for a node that the flow does not read.
    #[error("it sent events in the name of another origin")]
    ForeignOrigin,
    /// It was not allowed.
    #[error("it sent more than its credit")]
    BeyondCredit,
    /// It passes the limit.
    #[error("a batch is larger than {} MiB, or {} values", MAX_BATCH_BYTES >> 20, columns::MAX_VALUES)]
    TooLarge,
}

impl From<Malformed> for BadData {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// What a flow can carry. Clones share their memory.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    streams: Arc<[Events]>,
    origins: Arc<[Origin]>,
}

impl Layout {
    /// `streams` are empty, with the columns absent that are never sent; of several with one name
    /// the first counts. Events may come only from `origins`, or be nameless.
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

/// What both ends of a subscription know.
struct Shared {
    subscription: u64,
    layout: Layout,
    position: Time,
    /// Each [`Want`] counts from the one before, as it may cross any number of positions on its way.
    wanted: Time,
    rows: Rows,
}

impl Shared {
    fn new(subscription: u64, layout: &Layout, from: Time) -> Self {
        let (layout, rows) = (layout.clone(), Rows::default());
        Self { subscription, layout, position: from, wanted: from, rows }
    }
}

/// The sending end of a subscription.
pub struct Encoder(Shared);

impl Encoder {
    /// For a flow of that layout, from that position.
    pub fn new(subscription: u64, layout: &Layout, from: Time) -> Self {
        Self(Shared::new(subscription, layout, from))
    }

    /// For one that had to take [`Want`]s before its flow was known. It has encoded nothing yet.
    pub fn set_layout(&mut self, layout: &Layout) {
        self.0.layout = layout.clone();
    }

    /// The position that it last announced.
    pub fn position(&self) -> Time {
        self.0.position
    }

    /// The position that the parent asks for.
    pub fn wanted(&mut self, want: &Want) -> Result<Time, BadData> {
        self.0.wanted = read_time(self.0.wanted, &mut &want.body[..])?;
        Ok(self.0.wanted)
    }

    /// The messages that carry the flow's next slice.
    ///
    /// Unless the slice has gaps, they may announce a rounder [`Encoder::position`], less than a
    /// second earlier. That still passes its events, and the last want if the slice did.
    pub fn encode(&mut self, slice: &FlowBatch) -> Vec<Data> {
        let (Shared { position, wanted, .. }, until) = (&self.0, slice.batch.until);
        let answered = Some(*wanted).filter(|&wanted| wanted <= until);
        let least = slice.batch.last_time().map(Time::next).max(answered).unwrap_or(*position);
        let least = if slice.gaps.is_empty() { least } else { until };
        self.encode_until(slice, time::round_down(until, least, *position))
    }

    /// As [`Encoder::encode`] without rounding, for the slice that ends a flow.
    pub fn encode_exact(&mut self, slice: &FlowBatch) -> Vec<Data> {
        self.encode_until(slice, slice.batch.until)
    }

    fn encode_until(&mut self, slice: &FlowBatch, until: Time) -> Vec<Data> {
        let Shared { subscription, ref layout, ref mut position, ref mut rows, .. } = self.0;
        let span = (std::mem::replace(position, until), until);
        if slice.gaps.is_empty() && Rows::take(&slice.batch, layout) {
            let mut body = Vec::new();
            let mut out = BitWriter::new(&mut body);
            out.flag(false);
            rows.write(&slice.batch, span, layout, &mut out);
            return vec![Data { subscription, body }];
        }
        let plain = columns::write(slice, span, layout);
        let (bytes, compressed) = columns::compress(&plain).map_or((plain, 0), |z| (z, COMPRESSED));
        let header = COLUMNS | compressed | if slice.batch.is_empty() { 0 } else { EVENTS };
        let part = |part: &[u8]| Data { subscription, body: [&[header | MORE], part].concat() };
        let mut messages: Vec<Data> = bytes.chunks(PART_BYTES).map(part).collect();
        messages.last_mut().expect("there is a position at least").body[0] = header;
        messages
    }
}

/// The receiving end of a subscription. After an error it is of no more use.
pub struct Decoder {
    shared: Shared,
    parts: Vec<u8>,
}

impl Decoder {
    /// For a flow of that layout, from that position.
    pub fn new(subscription: u64, layout: &Layout, from: Time) -> Self {
        Self { shared: Shared::new(subscription, layout, from), parts: Vec::new() }
    }

    /// Asks for that position. The message must be sent.
    pub fn want(&mut self, position: Time) -> Want {
        let mut body = Vec::new();
        write_time(position, std::mem::replace(&mut self.shared.wanted, position), &mut body);
        Want { subscription: self.shared.subscription, body }
    }

    /// The slice that this message completes, if it does.
    pub fn decode(&mut self, data: Data) -> Result<Option<FlowBatch>, BadData> {
        let Shared { layout, position, rows, .. } = &mut self.shared;
        let slice = if data.body[0] & COLUMNS == 0 {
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
            columns::read(&bytes, *position, layout)?
        };

        let FlowBatch { batch, .. } = &slice;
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
        Ok(Some(slice))
    }
}
