//! Flows as they run: trees of readers that keep nothing but memory.
//!
//! Events are pulled up by `poll`, so a reader that is not polled holds a bounded amount and its
//! children run out of credit. The wish for progress goes down by `want`.

mod merge;
mod partial;
mod source;
mod tap;

use fogcep_language::{Name, Time};
use fogcep_plan::{Flow, Source};
use fogcep_proto::Slice;
use fogcep_store::Error;

use self::merge::Merge;
use self::partial::Partial;
use self::source::SourceReader;
pub(super) use self::tap::Tap;
use super::context::Context;
use super::links::InboxId;

/// A reader takes no more from an input while it holds this many of its events.
pub(super) const BUFFER_ROWS: usize = 4096;

/// Where and how a flow is opened.
#[derive(Clone, Copy)]
pub(super) struct Opening<'a> {
    pub(super) from: Time,
    /// Streams that are read from their very beginning instead.
    pub(super) whole: &'a [Name],
    /// Whether provisional results of this node's stages are read where there are no final ones.
    pub(super) previews: bool,
}

impl Opening<'_> {
    pub(super) fn at(from: Time) -> Self {
        Self { from, whole: &[], previews: false }
    }
}

enum Reader {
    Source(Box<SourceReader>),
    Remote(InboxId),
    Merge(Merge),
    Partial(Box<Partial>),
    Clock(Time),
}

impl Reader {
    fn open(flow: &Flow, opening: Opening, cx: &mut Context) -> Self {
        match flow {
            Flow::Source(source) => Self::Source(SourceReader::open(source, opening).into()),
            Flow::Remote(remote) => {
                let is_whole = |source: &&Source| opening.whole.contains(&source.stream);
                let from_start = !opening.whole.is_empty() && flow.sources().iter().any(is_whole);
                Self::Remote(
                    cx.children
                        .subscribe(remote, if from_start { Time::MIN } else { opening.from }),
                )
            }
            Flow::Merge(inputs) => Self::Merge(Merge::open(inputs, opening.from, opening, cx)),
            Flow::Match(partial) => Self::Partial(Partial::open(partial, opening, cx).into()),
            Flow::Clock => Self::Clock(opening.from),
        }
    }

    /// The next slice, if the flow can move.
    fn poll(&mut self, cx: &mut Context) -> Result<Option<Slice>, Error> {
        let slice = match self {
            Self::Source(source) => source.poll(cx)?,
            Self::Remote(inbox) => cx.children.take(*inbox),
            Self::Merge(merge) => merge.poll(cx)?,
            Self::Partial(partial) => partial.poll(cx)?,
            Self::Clock(position) => cx.time().filter(|time| time > position).map(|time| {
                *position = time;
                fogcep_engine::columns::Batch::empty(time).into()
            }),
        };
        cx.moved |= slice.is_some();
        Ok(slice)
    }

    /// Asks for the progress that gets this flow to `position`, and for all that frees the events
    /// which it holds.
    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        match (self, position) {
            (Self::Merge(merge), _) => merge.want(position, cx),
            (Self::Partial(partial), _) => partial.input.want(position, cx),
            (Self::Source(source), Some(position)) => source.want(position, cx),
            (Self::Remote(inbox), Some(position)) => cx.children.want(*inbox, position),
            (Self::Clock(_), _) => {
                cx.wanted.clock = super::context::earliest([cx.wanted.clock, position])
            }
            (Self::Source(_) | Self::Remote(_), None) => {}
        }
    }

    fn close(self, cx: &mut Context) {
        match self {
            Self::Remote(inbox) => cx.children.unsubscribe(inbox),
            Self::Merge(merge) => merge.close(cx),
            Self::Partial(partial) => partial.input.close(cx),
            Self::Source(_) | Self::Clock(_) => {}
        }
    }

    fn memory_bytes(&self) -> usize {
        match self {
            Self::Merge(merge) => merge.memory_bytes(),
            Self::Partial(partial) => partial.memory_bytes(),
            Self::Source(_) | Self::Remote(_) | Self::Clock(_) => 0,
        }
    }
}
