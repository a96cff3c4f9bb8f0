//! Serves this node's result log as a flow, so that results are routed and credited like events.
//!
//! Such a flow gives result batches and no events. Subscriptions count their positions in `Time`,
//! and this file alone converts between such a position and a cursor.

use fogcep_model::columns::{Batch, Cursor};
use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, DiskId, Flow, Gather, Source, Supplier};
use fogcep_proto::Wire;
use fogcep_store::Error;

use super::context::FlowContext;
use super::reader::Reader;
use crate::codec::FlowBatch;
use crate::result_log::ResultBatch;

/// The source of such a flow. No stream or rule can have this name.
pub(super) const SOURCE: &str = "$results";

/// The flow that reads a node's result log, and its cover.
pub(crate) fn flow(node: Name, disk: DiskId) -> (Flow, Cover) {
    let cover = Cover::single(&SOURCE.into(), vec![Supplier::new(node, disk)]);
    (Gather::of(Source::whole(SOURCE.into(), [].into())).into(), cover)
}

/// The position of a subscription that has given all results up to that cursor.
pub(crate) fn position(cursor: Cursor) -> Time {
    Time::from_micros(cursor.0.try_into().unwrap_or(i64::MAX))
}

/// The inverse of [`position`].
pub(crate) fn cursor(position: Time) -> Cursor {
    Cursor(position.micros().try_into().unwrap_or(0))
}

pub(super) struct ResultReader {
    pub(super) disk: DiskId,
    pub(super) position: Time,
}

impl Reader for ResultReader {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        let (journal, after) = (&mut cx.streams.journal, cursor(self.position));
        // A node whose disk was wiped must not answer for the journal that it had before.
        if self.disk != journal.id() || after >= journal.last_cursor() {
            return Ok(None);
        }
        let (mut results, offset_bytes) = journal.read_results(after, usize::MAX)?;
        // A link may have broken in the middle of a batch.
        if let Some(first) = results.first_mut().filter(|first| first.cursor <= after.0)
            && let Ok(whole) = ResultBatch::from_wire(first.clone())
        {
            *first = whole.without_first((after.next() - whole.cursor) as usize).to_wire();
        }
        // This node delivers its results itself.
        results.iter_mut().for_each(|batch| batch.sends.clear());
        let last = results.last().map(|last| Cursor(last.cursor).previous() + last.ids.len());
        let span = self.position..position(last.unwrap_or(journal.last_cursor()));
        self.position = span.end;
        cx.streams.backlog.handle_read(&SOURCE.into(), span, offset_bytes, cx.clock.steady());
        Ok(Some(FlowBatch { results, ..Batch::empty(self.position).into() }))
    }

    /// Results come unasked.
    fn want(&mut self, _: Option<Time>, _: &mut FlowContext) {}
}
