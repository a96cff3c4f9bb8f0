//! One subscription to a child's flow.

use std::collections::VecDeque;

use fogcep_model::columns::{Events, Origin};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Cover, Flow, Gather, Supplier};
use fogcep_proto::{CREDIT_BYTES, Credit, Down};

use crate::clock::earliest;
use crate::codec::{BUFFER_ROWS, BadData, Data, Decoder, FlowBatch, Layout, Terms, next_idle_step};

/// An open request for a watermark is replaced only by one that is at least this much later.
const OUTDATED: Duration = Duration::from_seconds(1);

/// The streams, columns and origins of a flow, which both ends derive from its definition.
pub(crate) fn layout(flow: &Flow, cover: &Cover) -> Layout {
    let empty = |gather: &Gather| {
        let output = gather.output();
        let mut events = Events::new(output.stream, output.fields);
        events.project(|field| output.columns.contains(&field));
        events
    };
    let origin = |(_, own): (_, &Supplier)| Origin::new(own.scope.as_ref().unwrap_or(&own.node));
    Layout::new(flow.gathers().map(empty).collect(), cover.suppliers().map(origin).collect())
}

/// Whether a gap in this cover may name `node`. Any other gap is attributed to its sender. The
/// results of an `AT` rule carry the gaps of every node that their stage has ever read.
fn may_lack(cover: &Cover, node: &str) -> bool {
    cover.streams().any(|(_, all)| !all.on(node).is_empty() || all[0].scope.is_some())
}

/// A subscription outlives links. Whenever the child attaches, it resumes from its position.
pub(super) struct Inbox {
    pub(super) child: Name,
    pub(super) flow: Flow,
    pub(super) cover: Cover,
    terms: Terms,
    /// The watermark of the last batch that was taken.
    position: Time,
    /// This is `None` while the child is away.
    channel: Option<Channel>,
}

/// The subscription on the current link.
struct Channel {
    number: u64,
    decoder: Decoder,
    /// Messages stay encoded until they are taken, so that credit bounds the memory.
    queue: VecDeque<Data>,
    /// The bytes that the child may still send. It may overdraw them to finish a batch.
    credit_bytes: i64,
    is_mid_batch: bool,
    taken_bytes: u64,
    asked: Option<Time>,
    /// A watermark that comes without a request, and that a reader waits for.
    counted_on: Option<Time>,
}

impl Inbox {
    pub(super) fn new(child: &Name, flow: &Flow, cover: &Cover, terms: &Terms) -> Self {
        let (child, flow, cover) = (child.clone(), flow.clone(), cover.clone());
        Self { child, flow, cover, terms: terms.clone(), position: terms.from, channel: None }
    }

    /// The subscription's number on the current link.
    pub(super) fn number(&self) -> Option<u64> {
        self.channel.as_ref().map(|channel| channel.number)
    }

    /// Whether this is a pull that has all its events. The child has then forgotten it.
    pub(super) fn is_complete(&self) -> bool {
        self.terms.until().is_some_and(|until| until <= self.position)
    }

    /// Resumes on a new link, and returns the terms to subscribe on.
    pub(super) fn connect(&mut self, number: u64, layout: &Layout) -> Terms {
        let terms = self.terms.moved_to(self.flow.resumption(self.terms.from, self.position));
        self.channel = Some(Channel {
            number,
            decoder: Decoder::new(number, layout, terms.from),
            queue: VecDeque::new(),
            credit_bytes: CREDIT_BYTES as i64,
            is_mid_batch: false,
            taken_bytes: 0,
            asked: None,
            counted_on: None,
        });
        terms
    }

    /// Drops the messages that were received and not yet taken.
    pub(super) fn disconnect(&mut self) {
        self.channel = None;
    }

    pub(super) fn receive(&mut self, data: Data) -> Result<(), BadData> {
        let Some(channel) = &mut self.channel else { return Ok(()) };
        let limit = if channel.is_mid_batch { -(crate::codec::MAX_BATCH_BYTES as i64) } else { 0 };
        if channel.credit_bytes <= limit {
            return Err(BadData::BeyondCredit);
        }
        channel.credit_bytes -= data.encoded_len() as i64;
        channel.is_mid_batch = data.has_more();
        channel.queue.push_back(data);
        Ok(())
    }

    /// Decodes queued messages until the batch is large enough.
    pub(super) fn take(&mut self) -> Result<Option<FlowBatch>, BadData> {
        let Some(channel) = &mut self.channel else { return Ok(None) };
        let mut taken: Option<FlowBatch> = None;
        while taken
            .as_ref()
            .is_none_or(|taken| taken.batch.len() + taken.results.len() < BUFFER_ROWS)
        {
            let Some(data) = channel.queue.pop_front() else { break };
            channel.taken_bytes += data.encoded_len() as u64;
            match (channel.decoder.decode(data)?, &mut taken) {
                (Some(next), Some(taken)) => taken.absorb(next),
                (next, None) => taken = next,
                (None, Some(_)) => {}
            }
        }
        if let Some(FlowBatch { batch, gaps, .. }) = &mut taken {
            // A flow of slices resumes at the start of a slice, which lies before the position.
            batch.until = batch.until.max(self.position);
            self.position = batch.until;
            for gap in gaps.iter_mut().filter(|gap| !may_lack(&self.cover, &gap.node)) {
                gap.node = self.child.clone();
            }
        }
        Ok(taken)
    }

    /// Returns credit once half of it is used, so that few messages are needed.
    pub(super) fn credit(&mut self) -> Option<Down> {
        let channel =
            self.channel.as_mut().filter(|channel| channel.taken_bytes >= CREDIT_BYTES / 2)?;
        let bytes = std::mem::take(&mut channel.taken_bytes);
        channel.credit_bytes += bytes as i64;
        Some(Credit { subscription: channel.number, bytes }.into())
    }

    /// Requests the watermark `position`, unless an open request will be answered no later. The end
    /// of a pull and the next idle step come without a request.
    pub(super) fn want(&mut self, position: Time) -> Option<Down> {
        let channel = self.channel.as_mut()?;
        // An open request for a much earlier watermark would only bring a useless answer.
        let is_outdated = |asked: Time| position - asked > (asked - self.position).max(OUTDATED);
        let is_open =
            |asked: Time| self.position < asked && asked <= position && !is_outdated(asked);
        let unasked = earliest([self.terms.until(), next_idle_step(self.position)]);
        let comes_anyway = unasked.is_some_and(|unasked| unasked <= position);
        if comes_anyway {
            channel.counted_on = unasked;
        }
        if position <= self.position || comes_anyway || channel.asked.is_some_and(is_open) {
            return None;
        }
        channel.asked = Some(position);
        Some(channel.decoder.want(position).into())
    }

    /// The nearest watermark that the child has yet to send, and that somebody waits for.
    pub(super) fn awaited(&self) -> Option<Time> {
        let channel = self.channel.as_ref().filter(|channel| channel.queue.is_empty())?;
        let all = [channel.asked, channel.counted_on, self.terms.until()];
        earliest(all.map(|time| time.filter(|&time| self.position < time && time < Time::MAX)))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let queue = self.channel.iter().flat_map(|channel| &channel.queue);
        queue.map(|data| size_of::<Data>() + data.encoded_len()).sum()
    }
}

#[test]
fn a_gap_in_the_name_of_a_node_elsewhere_is_its_senders() {
    use fogcep_model::columns::Batch;
    use fogcep_plan::{DiskId, Gap, Source};

    let flow = Gather::of(Source::whole("s".into(), [].into())).into();
    let cover = Cover::single(&"s".into(), vec![Supplier::new("gate".into(), DiskId(1))]);
    let (layout, [from, until]) = (layout(&flow, &cover), [1, 2].map(Time::from_seconds));
    let mut inbox = Inbox::new(&"relay".into(), &flow, &cover, &Terms::at(from));
    inbox.connect(0, &layout);
    let gap = |node: &str| Gap {
        node: node.into(),
        stream: "s".into(),
        from,
        until,
        lacks: None,
        is_outage: false,
    };
    let batch = FlowBatch { gaps: vec![gap("gate"), gap("other")], ..Batch::empty(until).into() };
    for data in crate::codec::Encoder::new(0, &layout, from).encode_exact(&batch) {
        inbox.receive(data).unwrap();
    }
    assert_eq!(inbox.take().unwrap().unwrap().gaps, [gap("gate"), gap("relay")]);
}
