//! The top of a running flow.

use fogcep_engine::columns::Batch;
use fogcep_language::Time;
use fogcep_plan::{Flow, FlowId};
use fogcep_proto::Slice;
use fogcep_store::Error;

use super::{Merge, Opening};
use crate::core::context::Context;

/// Gives a flow's events as they come, and its progress alone only when that was asked for.
pub(in crate::core) struct Tap {
    id: FlowId,
    merge: Merge,
    /// Progress and gaps that nobody has asked for yet.
    held: Slice,
    wanted: Option<Time>,
}

fn inputs(flow: &Flow) -> &[Flow] {
    match flow {
        Flow::Merge(inputs) => inputs,
        _ => std::slice::from_ref(flow),
    }
}

impl Tap {
    /// Its first slice leads beyond `position`, however far back the flow is opened.
    pub(in crate::core) fn open(
        flow: &Flow,
        position: Time,
        opening: Opening,
        cx: &mut Context,
    ) -> Self {
        let merge = Merge::open(inputs(flow), position, opening, cx);
        Self { id: flow.id(), merge, held: Batch::empty(position).into(), wanted: None }
    }

    /// One that reads nothing, until it is given a flow.
    pub(in crate::core) fn idle(position: Time, cx: &mut Context) -> Self {
        Self::open(&Flow::NOTHING, position, Opening::at(position), cx)
    }

    /// Goes on with that flow from `position`, where its last slice ended. Tells if it is another.
    pub(in crate::core) fn replace(
        &mut self,
        flow: &Flow,
        position: Time,
        opening: Opening,
        cx: &mut Context,
    ) -> bool {
        let is_another = std::mem::replace(&mut self.id, flow.id()) != self.id;
        if is_another {
            self.merge.replace(inputs(flow), position, opening, cx);
            self.held.batch.until = position;
        }
        is_another
    }

    pub(in crate::core) fn poll(&mut self, cx: &mut Context) -> Result<Option<Slice>, Error> {
        if let Some(slice) = self.merge.poll(cx)? {
            self.held.absorb(slice);
        }
        let until = self.held.batch.until;
        let answers = self.wanted.take_if(|wanted| *wanted <= until).is_some();
        let is_due = answers || !self.held.batch.is_empty();
        Ok(is_due.then(|| std::mem::replace(&mut self.held, Batch::empty(until).into())))
    }

    /// Asks for a slice as soon as the flow reaches `position`, which lies beyond the last one.
    pub(in crate::core) fn set_wanted(&mut self, position: Option<Time>) {
        self.wanted = position;
    }

    /// Passes what it wants on to the journal and the children.
    pub(in crate::core) fn want(&mut self, cx: &mut Context) {
        cx.moved |= self.wanted.is_some_and(|wanted| wanted <= self.held.batch.until);
        self.merge.want(self.wanted, cx);
    }

    pub(in crate::core) fn close(self, cx: &mut Context) {
        self.merge.close(cx);
    }

    pub(in crate::core) fn memory_bytes(&self) -> usize {
        self.merge.memory_bytes()
    }
}
