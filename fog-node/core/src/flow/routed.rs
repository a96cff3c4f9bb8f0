//! Reads each supplier of a flow through the child that currently leads to it.

use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, Digest, Flow, Op};
use fogcep_store::Error;

use super::context::FlowContext;
use super::merge::Merge;
use super::reader::{Opening, Reader};
use super::{gather, open};
use crate::children::{Branch, InboxId};
use crate::codec::FlowBatch;

/// Reads each branch of a cover, locally or from a child. When nodes move, the changed branches are
/// opened again at the current position. Each supplier is therefore read exactly once, and the
/// readers above notice nothing.
pub(super) struct Routed {
    flow: Flow,
    cover: Cover,
    opening: Opening,
    merge: Merge<(Option<Name>, Digest)>,
    revision: u64,
}

impl Routed {
    pub(super) fn open(
        flow: &Flow,
        cover: &Cover,
        opening: &Opening,
        cx: &mut FlowContext,
    ) -> Self {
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

    fn route(&mut self, cx: &mut FlowContext) {
        let Self { flow, cover, merge, .. } = self;
        self.revision = cx.children.tree.routes_revision();
        let from = flow.resumption(self.opening.terms.from, merge.position());
        let opening = self.opening.moved_to(from);
        let branches = match flow.op() {
            Op::Gather(gather) => cx.children.tree.split(cover, gather.supply.is_some()),
            Op::At(node, _) => [cx.children.tree.branch_to(node, cover)].into(),
            _ => unreachable!("other flows run where they are read"),
        };
        let open_branch =
            |Branch { child, cover, .. }: &Branch, cx: &mut FlowContext| match (child, flow.op()) {
                (Some(child), _) => {
                    let inbox = cx.children.inboxes.subscribe(child, flow, cover, &opening.terms);
                    Box::new(Remote(inbox)) as Box<dyn Reader>
                }
                (None, Op::Gather(gather)) => {
                    let (_, supplier) = cover.suppliers().next().expect("a branch has a supplier");
                    gather::open_part(gather, supplier, &opening, cx)
                }
                (None, op) => {
                    open::open(op.inputs().next().expect("it is placed"), cover, &opening, cx)
                }
            };
        let keyed = branches.iter().map(|branch| ((branch.child.clone(), branch.digest), branch));
        merge.replace(keyed, from, open_branch, cx);
    }
}

impl Reader for Routed {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        if self.revision != cx.children.tree.routes_revision() {
            self.route(cx);
        }
        self.merge.poll(cx)
    }

    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext) {
        self.merge.want(position, cx);
    }

    fn close(&mut self, cx: &mut FlowContext) {
        self.merge.close(cx);
    }

    fn memory_bytes(&self) -> usize {
        self.merge.memory_bytes()
    }
}

/// Reads a flow that a child runs.
struct Remote(InboxId);

impl Reader for Remote {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        Ok(cx.children.take(self.0))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext) {
        position.into_iter().for_each(|position| cx.children.inboxes.want(self.0, position));
    }

    fn close(&mut self, cx: &mut FlowContext) {
        cx.children.inboxes.unsubscribe(self.0);
    }
}
