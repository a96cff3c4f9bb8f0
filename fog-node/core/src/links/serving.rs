//! The flows that a node runs for its parent.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use fogcep_model::Time;
use fogcep_plan::{Cover, Digest, Flow};
use fogcep_proto::{CREDIT_BYTES, Credit, Define, Fetch, MAX_SLOTS, Subscribe, Wire};
use fogcep_store::Error;

use super::flow_cache::FlowCache;
use super::slow_start::SlowStart;
use crate::children::layout;
use crate::clock::earliest;
use crate::codec::{BadData, Data, Encoder, Layout, Terms, Want, next_idle_step};
use crate::flow::{FlowContext, RunningFlow};

/// The most subscriptions that a parent may hold.
const MAX_SUBSCRIPTIONS: usize = 100_000;
/// A link that follows a lost one starts slowly, until it has taken this much data.
const SLOW_START_BYTES: usize = 1 << 20;

/// Subscriptions take turns on the link, one message each, so a backlog starves no other flow.
#[derive(Default)]
pub(crate) struct Serving {
    pub(crate) cache: FlowCache,
    slots: BTreeMap<u32, Slot>,
    subscriptions: BTreeMap<u64, Subscription>,
    last_served: u64,
    /// How much more data this link must take before batches go whole.
    slow_bytes: usize,
    /// The furthest start of any subscription to each flow and cover, on this link or an earlier one.
    starts: BTreeMap<[Digest; 2], Time>,
    /// Whether the parent has subscribed from further on than before, since this was last taken.
    pub(super) has_advanced: bool,
}

/// A flow and a cover that the parent has named, and where it last subscribed to them.
#[derive(Clone)]
struct Slot {
    flow: Digest,
    cover: Cover,
    from: Time,
}

struct Subscription {
    slot: Slot,
    terms: Terms,
    credit_bytes: i64,
    encoder: Encoder,
    slow_start: SlowStart,
    wanted: Option<Time>,
    state: State,
    queue: VecDeque<Data>,
}

enum State {
    Fetching,
    Running(Box<RunningFlow>),
    /// A pull whose last messages are in the queue.
    Complete,
}

impl Serving {
    /// Returns a request for the flow's definition if it is not cached.
    pub(crate) fn handle_subscribe(
        &mut self,
        message: Subscribe,
        cx: &mut FlowContext,
    ) -> Result<Option<Fetch>, String> {
        let Subscribe { subscription, slot, flow, cover, terms, credit_bytes } = message;
        if self.subscriptions.len() >= MAX_SUBSCRIPTIONS || slot as usize >= MAX_SLOTS {
            return Err(format!(
                "it asked for more than {MAX_SUBSCRIPTIONS} flows, or {MAX_SLOTS} kinds"
            ));
        }
        if !flow.is_empty() {
            let flow = Digest(flow.try_into().map_err(|_| "it named a flow by no hash")?);
            let cover =
                Cover::from_wire(cover).map_err(|error| format!("cannot read a cover: {error}"))?;
            self.slots.insert(slot, Slot { flow, cover, from: Time::MIN });
        }
        let slot = self.slots.get_mut(&slot).ok_or("it asked for a flow that it had not named")?;
        let terms = Terms::read(&terms, slot.from).map_err(|_| "its terms are malformed")?;
        slot.from = terms.from;
        if self.starts.len() > MAX_SLOTS {
            self.starts.clear();
        }
        let furthest = self.starts.entry([slot.flow, slot.cover.digest()]).or_insert(terms.from);
        self.has_advanced |= terms.from > *furthest;
        *furthest = terms.from.max(*furthest);
        let new = Subscription {
            slot: slot.clone(),
            credit_bytes: credit_bytes.unwrap_or(CREDIT_BYTES) as i64,
            encoder: Encoder::new(subscription, &Layout::default(), terms.from),
            terms,
            slow_start: SlowStart::new(None),
            wanted: None,
            state: State::Fetching,
            queue: VecDeque::new(),
        };
        self.handle_unsubscribe(subscription, cx);
        let own = self.subscriptions.entry(subscription).or_insert(new);
        let Some(flow) = self.cache.get(own.slot.flow).cloned() else {
            return Ok(Some(Fetch { subscription }));
        };
        self.cache.remember(&flow);
        own.start(&flow, cx);
        Ok(None)
    }

    pub(crate) fn handle_define(
        &mut self,
        message: Define,
        cx: &mut FlowContext,
    ) -> Result<(), String> {
        let flow = Flow::from_wire(message.flow)
            .map_err(|error| format!("cannot read a flow: {error}"))?;
        let waiting = self.subscriptions.get_mut(&message.subscription);
        let Some(own) = waiting.filter(|own| matches!(own.state, State::Fetching)) else {
            return Ok(());
        };
        if flow.id() != own.slot.flow {
            return Err("it defined another flow than it had named".into());
        }
        self.cache.remember(&flow);
        own.start(&flow, cx);
        Ok(())
    }

    pub(crate) fn handle_unsubscribe(&mut self, subscription: u64, cx: &mut FlowContext) {
        self.subscriptions.remove(&subscription).into_iter().for_each(|mut own| own.stop(cx));
    }

    pub(crate) fn handle_want(&mut self, want: &[u8]) -> Result<(), BadData> {
        let want = Want::parse(want)?;
        if let Some(own) = self.subscriptions.get_mut(&want.subscription) {
            own.wanted = Some(own.encoder.wanted(&want)?);
        }
        Ok(())
    }

    pub(crate) fn handle_credit(&mut self, Credit { subscription, bytes }: Credit) {
        if let Some(own) = self.subscriptions.get_mut(&subscription) {
            own.credit_bytes = own.credit_bytes.saturating_add_unsigned(bytes);
        }
    }

    /// Ends all subscriptions, because their link has ended.
    pub(crate) fn clear(&mut self, cx: &mut FlowContext) {
        if !self.slots.is_empty() {
            self.slow_bytes = SLOW_START_BYTES;
        }
        self.slots.clear();
        std::mem::take(&mut self.subscriptions).into_values().for_each(|mut own| own.stop(cx));
    }

    /// Polls each flow that has credit once.
    pub(crate) fn work(&mut self, cx: &mut FlowContext) -> Result<(), Error> {
        let is_slow = self.slow_bytes > 0;
        self.subscriptions
            .values_mut()
            .filter(|own| own.credit_bytes > 0)
            .try_for_each(|own| own.work(is_slow, cx))
    }

    pub(super) fn has_data(&self) -> bool {
        self.subscriptions.values().any(|own| !own.queue.is_empty())
    }

    pub(crate) fn poll(&mut self) -> Option<Data> {
        let later = self.subscriptions.range((Bound::Excluded(self.last_served), Bound::Unbounded));
        let mut in_turn = later.chain(self.subscriptions.range(..=self.last_served));
        self.last_served = *in_turn.find(|(_, own)| !own.queue.is_empty())?.0;
        let own = self.subscriptions.get_mut(&self.last_served)?;
        let data = own.queue.pop_front();
        self.slow_bytes =
            self.slow_bytes.saturating_sub(data.as_ref().map_or(0, Data::encoded_len));
        if own.queue.is_empty() && matches!(own.state, State::Complete) {
            self.subscriptions.remove(&self.last_served);
        }
        data
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let queued = self.subscriptions.values().flat_map(|own| &own.queue).map(Data::encoded_len);
        let running = self.subscriptions.values().map(|own| match &own.state {
            State::Running(running) => running.memory_bytes(),
            State::Fetching | State::Complete => 0,
        });
        queued.chain(running).sum()
    }
}

impl Subscription {
    fn start(&mut self, flow: &Flow, cx: &mut FlowContext) {
        let (cover, from) = (&self.slot.cover, self.terms.from);
        self.encoder.set_layout(&layout(flow, cover));
        self.slow_start = SlowStart::new(flow.slices());
        let mut running =
            RunningFlow::idle(from).paced(flow.gathers().next().and_then(|gather| gather.pace));
        running.read((flow, cover), from, &self.terms.clone().into(), cx);
        self.state = State::Running(running.into());
    }

    fn stop(&mut self, cx: &mut FlowContext) {
        if let State::Running(running) = std::mem::replace(&mut self.state, State::Complete) {
            running.close(cx);
        }
    }

    fn work(&mut self, is_slow: bool, cx: &mut FlowContext) -> Result<(), Error> {
        let State::Running(running) = &mut self.state else { return Ok(()) };
        let end = self.terms.until();
        let unanswered = |position: Time| {
            earliest([self.wanted.filter(|&own| own > position), end, next_idle_step(position)])
        };
        running.set_wanted(unanswered(self.encoder.position()));
        if let Some(mut next) = running.poll(cx)? {
            let end = end.filter(|&end| end <= next.batch.until);
            if let Some(end) = end {
                next.batch = next.batch.take_before(end);
            }
            let (slow_start, encoder) = (&mut self.slow_start, &mut self.encoder);
            let mut messages =
                if is_slow { slow_start.encode_front(&mut next, encoder) } else { Vec::new() };
            let rest =
                if end.is_some() { encoder.encode_exact(&next) } else { encoder.encode(&next) };
            slow_start.count(&rest);
            messages.extend(rest);
            self.credit_bytes -= messages.iter().map(Data::encoded_len).sum::<usize>() as i64;
            self.queue.extend(messages);
            if end.is_some() {
                self.stop(cx);
                return Ok(());
            }
            running.set_wanted(unanswered(self.encoder.position()));
        }
        running.want(cx);
        Ok(())
    }
}
