//! Finds a flow's suppliers in the tree as it is.

use crate::codec::FlowBatch;
use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, Digest, Flow, Op};
use fogcep_store::Error;

use super::merge::Merge;
use super::{Opening, Reader, gather};
use crate::context::Context;
use crate::links::{Branch, InboxId};

/// Reads each branch of a cover where it can be had. When nodes move, it opens the branches that
/// have changed again at its position, so each supplier is read exactly once and nobody above notices.
pub(super) struct Routed {
    flow: Flow,
    cover: Cover,
    opening: Opening,
    merge: Merge<(Option<Name>, Digest)>,
    revision: u64,
}

impl Routed {
    pub(super) fn open(flow: &Flow, cover: &Cover, opening: &Opening, cx: &mut Context) -> Self {
        let mut routed = Self {
            flow: flow.clone(),
            cover: cover.only(flow.streams()),
            opening: opening.clone(),
            merge: Merge::new(opening.terms.from, flow.slices()),
            revision: 0,
        };
        routed.route(cx);
        routed
    }

    fn route(&mut self, cx: &mut Context) {
        let Self { flow, cover, merge, .. } = self;
        self.revision = cx.children.routes_revision();
        let from = flow.resumption(self.opening.terms.from, merge.position());
        let opening = self.opening.moved_to(from);
        let branches = match flow.op() {
            Op::Gather(gather) => cx.children.split(cover, gather.supply.is_some()),
            Op::At(node, _) => [cx.children.branch_to(node, cover)].into(),
            _ => unreachable!("other flows run where they are read"),
        };
        let open = |Branch { child, cover, .. }: &Branch, cx: &mut Context| match (child, flow.op())
        {
            (Some(child), _) => {
                let inbox = cx.children.inboxes.subscribe(child, flow, cover, &opening.terms);
                Box::new(Remote(inbox)) as Box<dyn Reader>
            }
            (None, Op::Gather(gather)) => {
                let (_, supplier) = cover.suppliers().next().expect("a branch has a supplier");
                gather::open_part(gather, supplier, &opening, cx)
            }
            (None, op) => {
                super::open(op.inputs().next().expect("it is placed"), cover, &opening, cx)
            }
        };
        let keyed = branches.iter().map(|branch| ((branch.child.clone(), branch.digest), branch));
        merge.replace(keyed, from, open, cx);
    }
}

impl Reader for Routed {
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        if self.revision != cx.children.routes_revision() {
            self.route(cx);
        }
        self.merge.poll(cx)
    }

    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        self.merge.want(position, cx);
    }

    fn close(&mut self, cx: &mut Context) {
        self.merge.close(cx);
    }

    fn memory_bytes(&self) -> usize {
        self.merge.memory_bytes()
    }
}

/// What a child computes.
struct Remote(InboxId);

impl Reader for Remote {
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        Ok(cx.children.take(self.0))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        position.into_iter().for_each(|position| cx.children.inboxes.want(self.0, position));
    }

    fn close(&mut self, cx: &mut Context) {
        cx.children.inboxes.unsubscribe(self.0);
    }
}
