//! One subscription to a child's flow.

use std::collections::VecDeque;

use crate::codec::{BadData, Data, Decoder, FlowBatch, Layout, Terms};
use fogcep_model::columns::{Events, Origin};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Cover, Flow, Gather, Supplier};
use fogcep_proto::{CREDIT_BYTES, Credit, Down};

use crate::context::earliest;
use crate::flow::{BUFFER_ROWS, next_idle_step};

/// A question is not asked anew for less than this.
const OUTDATED: Duration = Duration::from_seconds(1);

/// What both ends know of the events that a flow gives.
pub(super) fn layout(flow: &Flow, cover: &Cover) -> Layout {
    let empty = |gather: &Gather| {
        let output = gather.output();
        let mut events = Events::new(output.stream, output.fields);
        events.project(|field| output.columns.contains(&field));
        events
    };
    let origin = |(_, own): (_, &Supplier)| Origin::new(own.scope.as_ref().unwrap_or(&own.node));
    Layout::new(flow.gathers().map(empty).collect(), cover.suppliers().map(origin).collect())
}

/// Whether those suppliers can know of a gap of that node. Any other is its sender's own. The
/// results of an `AT` rule carry the gaps of whatever their stage has ever read.
fn may_lack(cover: &Cover, node: &str) -> bool {
    cover.streams().any(|(_, all)| !all.on(node).is_empty() || all[0].scope.is_some())
}

/// It outlives links: whenever the child attaches, it subscribes again from its position.
pub(super) struct Inbox {
    pub(super) child: Name,
    pub(super) flow: Flow,
    pub(super) cover: Cover,
    terms: Terms,
    /// How far its reader has taken.
    position: Time,
    /// None while the child is away.
    line: Option<Line>,
}

/// The subscription on the current link.
struct Line {
    number: u64,
    decoder: Decoder,
    /// Kept encoded, so that credit bounds memory.
    queue: VecDeque<Data>,
    /// What the child may still send. It may finish a batch on less than nothing.
    credit_bytes: i64,
    is_mid_batch: bool,
    taken_bytes: u64,
    asked: Option<Time>,
}

impl Inbox {
    pub(super) fn new(child: &Name, flow: &Flow, cover: &Cover, terms: &Terms) -> Self {
        let (child, flow, cover) = (child.clone(), flow.clone(), cover.clone());
        Self { child, flow, cover, terms: terms.clone(), position: terms.from, line: None }
    }

    /// What it is called on the link.
    pub(super) fn number(&self) -> Option<u64> {
        self.line.as_ref().map(|line| line.number)
    }

    /// Whether it is a pull that has had all its events. The child has then forgotten it.
    pub(super) fn is_complete(&self) -> bool {
        self.terms.until().is_some_and(|until| until <= self.position)
    }

    /// Begins on a new link, and tells on what terms.
    pub(super) fn connect(&mut self, number: u64, layout: &Layout) -> Terms {
        let terms = self.terms.moved_to(self.flow.resumption(self.terms.from, self.position));
        self.line = Some(Line {
            number,
            decoder: Decoder::new(number, layout, terms.from),
            queue: VecDeque::new(),
            credit_bytes: CREDIT_BYTES as i64,
            is_mid_batch: false,
            taken_bytes: 0,
            asked: None,
        });
        terms
    }

    /// Forgets whatever came over the link and has not been taken.
    pub(super) fn disconnect(&mut self) {
        self.line = None;
    }

    pub(super) fn receive(&mut self, data: Data) -> Result<(), BadData> {
        let Some(line) = &mut self.line else { return Ok(()) };
        let limit = if line.is_mid_batch { -(crate::codec::MAX_BATCH_BYTES as i64) } else { 0 };
        if line.credit_bytes <= limit {
            return Err(BadData::BeyondCredit);
        }
        line.credit_bytes -= data.encoded_len() as i64;
        line.is_mid_batch = data.has_more();
        line.queue.push_back(data);
        Ok(())
    }

    /// As much as makes a good batch.
    pub(super) fn take(&mut self) -> Result<Option<FlowBatch>, BadData> {
        let Some(line) = &mut self.line else { return Ok(None) };
        let mut taken: Option<FlowBatch> = None;
        while taken.as_ref().is_none_or(|slice| slice.batch.len() < BUFFER_ROWS) {
            let Some(data) = line.queue.pop_front() else { break };
            line.taken_bytes += data.encoded_len() as u64;
            match (line.decoder.decode(data)?, &mut taken) {
                (Some(next), Some(slice)) => slice.absorb(next),
                (next, None) => taken = next,
                (None, Some(_)) => {}
            }
        }
        if let Some(slice) = &mut taken {
            // Slices begin again at their start, which lies behind what was announced.
            slice.batch.until = slice.batch.until.max(self.position);
            self.position = slice.batch.until;
            for gap in slice.gaps.iter_mut().filter(|gap| !may_lack(&self.cover, &gap.node)) {
                gap.node = self.child.clone();
            }
        }
        Ok(taken)
    }

    /// Hands credit back in halves, so that doing so costs next to nothing.
    pub(super) fn credit(&mut self) -> Option<Down> {
        let line = self.line.as_mut().filter(|line| line.taken_bytes >= CREDIT_BYTES / 2)?;
        let bytes = std::mem::take(&mut line.taken_bytes);
        line.credit_bytes += bytes as i64;
        Some(Credit { subscription: line.number, bytes }.into())
    }

    /// Asks for that position, unless the answer to an earlier question will come no later. The end
    /// of a pull and the next idle step need no asking.
    pub(super) fn want(&mut self, position: Time) -> Option<Down> {
        let line = self.line.as_mut()?;
        // An open question that has become far too early would only bring a needless answer.
        let is_outdated = |asked: Time| position - asked > (asked - self.position).max(OUTDATED);
        let is_open =
            |asked: Time| self.position < asked && asked <= position && !is_outdated(asked);
        let unasked = earliest([self.terms.until(), next_idle_step(self.position)]);
        let comes_anyway = unasked.is_some_and(|unasked| unasked <= position);
        if position <= self.position || comes_anyway || line.asked.is_some_and(is_open) {
            return None;
        }
        line.asked = Some(position);
        Some(line.decoder.want(position).into())
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let queue = self.line.iter().flat_map(|line| &line.queue);
        queue.map(|data| size_of::<Data>() + data.encoded_len()).sum()
    }
}

#[test]
fn a_gap_in_the_name_of_a_node_elsewhere_is_its_senders() {
    use fogcep_model::columns::Batch;
    use fogcep_plan::{DiskId, Gap};

    let (flow, cover) = crate::ledger::flow("gate".into(), DiskId(1));
    let (layout, [from, until]) = (layout(&flow, &cover), [1, 2].map(Time::from_seconds));
    let mut inbox = Inbox::new(&"relay".into(), &flow, &cover, &Terms::at(from));
    inbox.connect(0, &layout);
    let gap = |node: &str| Gap { node: node.into(), stream: "s".into(), from, until, lacks: None };
    let slice = FlowBatch { batch: Batch::empty(until), gaps: vec![gap("gate"), gap("other")] };
    for data in crate::codec::Encoder::new(0, &layout, from).encode_exact(&slice) {
        inbox.receive(data).unwrap();
    }
    assert_eq!(inbox.take().unwrap().unwrap().gaps, [gap("gate"), gap("relay")]);
}
