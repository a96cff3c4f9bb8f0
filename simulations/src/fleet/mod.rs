//! The cores of a whole fleet, in one thread and in virtual time.

mod agenda;
mod bill;
mod broker;
mod changes;
mod cluster;
mod host;
mod liveness;
mod network;
mod record;
mod turn;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use fogcep_coordinator::core::Coordinator;
use fogcep_formats::ResultRow;
use fogcep_model::columns::{EventId, Events, Origin, ResultId};
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Time, Value};
use fogcep_node_core::{Core, Node};
use fogcep_plan::CLOUD;
use fogcep_proto::{Report, RuleReport};
use fogcep_store::{Disk, MemoryDisk};

use self::broker::Content;
use self::cluster::Cluster;
pub use self::cluster::Failure;
use self::host::{Host, Process};
use self::network::CLOUD_HOST;
pub use self::network::{Bytes, Transit};
use self::record::Recorder;
use crate::spec::{Change, NodeSpec, Options};
use crate::timeline::{Timeline, Traffic};
use crate::trace::Trace;

/// This is longer than any pause between pings or dials, so a fleet that is quiet for this long stays so.
const QUIET: Duration = Duration::from_seconds(240);
/// How long [`Fleet::apply`] gives nodes to attach, and then to follow their orders.
const ROLLOUT: Duration = Duration::from_seconds(5);

/// A coordinator and its nodes, with their links, brokers and disks.
///
/// Nothing happens between calls. A method that takes a node's name panics if there is no such node.
pub struct Fleet {
    pub(crate) cluster: Cluster,
    turns_left: u64,
    recorder: Option<Recorder>,
}

impl Fleet {
    /// Sets up the nodes at that time. Each is about to start, unless it is absent. A cloud is
    /// added if no node is called `cloud`.
    pub fn new(nodes: Vec<NodeSpec>, options: Options, now: Time) -> Self {
        Self { cluster: Cluster::new(nodes, options, now), turns_left: u64::MAX, recorder: None }
    }

    /// Shows each message to `intercept` as it is sent, and lets it change the message.
    pub fn intercept(&mut self, intercept: impl FnMut(&mut Transit) + 'static) {
        self.cluster.network.interceptor = Some(Box::new(intercept));
    }

    /// Nodes that start from now on reach their disk through the wrapper that `wrap` makes.
    pub fn wrap_disks(&mut self, wrap: impl Fn(MemoryDisk) -> Box<dyn Disk> + 'static) {
        self.cluster.wrap_disk = Box::new(wrap);
    }

    /// Makes it a [`Failure::Livelock`] if all nodes together take more turns than this.
    pub fn limit_turns(&mut self, turns: u64) {
        self.turns_left = turns;
    }

    /// Runs everything that is due before `time`, and sets the clock to `time`.
    pub fn run_until(&mut self, time: Time) -> Result<(), Failure> {
        /// No backlog takes so many turns without any time passing.
        const MAX_TURNS_AT_ONCE: u64 = 1_000_000;
        let mut turns_at_once = 0;
        while let Some((at, host)) = self.cluster.agenda.next_before(time) {
            turns_at_once = if at > self.cluster.now { 0 } else { turns_at_once + 1 };
            self.cluster.now = self.cluster.now.max(at);
            if turns_at_once > MAX_TURNS_AT_ONCE || self.turns_left == 0 {
                return Err(Failure::Livelock {
                    node: self.cluster.hosts[host].spec.name.clone(),
                    at,
                });
            }
            self.turns_left -= 1;
            self.recorder.iter_mut().for_each(|recorder| recorder.before_turn(&self.cluster));
            self.cluster.turn(host)?;
            self.recorder.iter_mut().for_each(|recorder| recorder.after_turn(&self.cluster, host));
        }
        self.cluster.now = self.cluster.now.max(time);
        Ok(())
    }

    /// Runs for that long.
    pub fn run_for(&mut self, span: Duration) -> Result<(), Failure> {
        self.run_until(self.cluster.now + span)
    }

    /// Applies rules as an operator would: five seconds from now, and waiting five more.
    pub fn apply(&mut self, rules: &str) -> Result<(), Failure> {
        self.run_for(ROLLOUT)?;
        self.cluster.command(CLOUD, Change::Apply(rules.into()));
        self.run_for(ROLLOUT)
    }

    /// Publishes one event of this instant to the node's broker, with a value for each field.
    ///
    /// # Panics
    /// If the rules have no such stream.
    pub fn emit(&mut self, node: &str, stream: &str, values: &[Value]) {
        let program = self.program();
        let fields = program.fields(stream).unwrap_or_else(|| panic!("no stream `{stream}`"));
        let mut events = Events::new(stream.into(), fields.clone());
        events.push(
            EventId { time: self.cluster.now, origin: Origin::default(), ordinal: 0 },
            values,
        );
        self.emit_events(node, events);
    }

    /// Publishes events of one time as one message. They are dropped if the node has not joined or
    /// has left.
    pub fn emit_events(&mut self, node: &str, mut events: Events) {
        let number = self.cluster.number(node);
        let host = &mut self.cluster.hosts[number];
        if host.is_member() {
            events.origins.fill(Origin::new(node));
            let is_old = events.times.first().is_some_and(|&time| time < self.cluster.now);
            let logged = self
                .cluster
                .trace
                .events
                .add(&events, is_old || host.is_newcomer && !host.was_ready);
            host.broker.publish(Content::Events(events, logged));
            self.cluster.agenda.wake(number, self.cluster.now);
        }
    }

    /// Publishes an MQTT message for the node to decode. The central run does not see it.
    pub fn publish(&mut self, node: &str, topic: &str, payload: &[u8]) {
        let number = self.cluster.number(node);
        let (topic, payload) = (topic.into(), payload.into());
        self.cluster.hosts[number].broker.publish(Content::Message { topic, payload });
        self.cluster.agenda.wake(number, self.cluster.now);
    }

    /// Ends the feeds as a recording ends: each node's streams are complete once it has drained
    /// its broker.
    pub fn end_input(&mut self) {
        self.cluster.input_ended = true;
        (0..self.cluster.hosts.len())
            .for_each(|host| self.cluster.agenda.wake(host, self.cluster.now));
    }

    /// After [`end_input`](Self::end_input): runs until every result is final and stored, or until
    /// nothing has moved for longer than any rule waits.
    pub fn settle(&mut self) -> Result<(), Failure> {
        let began = self.cluster.now;
        loop {
            self.run_for(QUIET)?;
            let last_result = self.cluster.trace.batches.last().map_or(began, |&(at, _)| at);
            let quiet =
                self.cluster.now - began.max(last_result).max(self.cluster.network.last_data);
            let give_up = self.program().rules.iter().map(|rule| rule.give_up).max();
            // Each rule of a chain may wait its time without a sign.
            let rules = self.program().rules.len() as i64;
            let longest =
                Duration::from_micros(give_up.unwrap_or_default().micros() * rules.min(4));
            if quiet >= QUIET && (self.is_settled() || quiet > longest + QUIET) {
                return Ok(());
            }
        }
    }

    /// Whether every running stage has read all its input, and the coordinator has its results.
    pub fn is_settled(&self) -> bool {
        let Some(Process::Coordinator(cloud)) = &self.cluster.hosts[CLOUD_HOST].process else {
            return true;
        };
        let active = || self.cluster.hosts.iter().filter(|host| !host.is_retired);
        let is_copied =
            |node: &Node| cloud.copied_from(&node.settings().name) == node.last_cursor();
        // A rule that no node feeds never advances.
        let is_done = |rule: RuleReport| {
            rule.position == Time::MAX.micros() && rule.correcting == 0
                || rule.blind && rule.absent.is_empty()
        };
        self.cluster.commands.is_empty()
            && active().filter_map(Host::status).flat_map(|status| status.rules).all(is_done)
            && active().skip(1).filter_map(Host::node).all(is_copied)
    }

    /// Makes a change now. One that needs the coordinator waits until that is running.
    pub fn change(&mut self, node: &str, change: Change) {
        self.cluster.change(node, change);
    }

    /// Starts to keep a timeline of that span, for [`Fleet::take_timeline`].
    pub fn record(&mut self, times: RangeInclusive<Time>) {
        self.recorder = Some(Recorder::new(times, &self.cluster));
    }

    /// Ends the timeline, if [`Fleet::record`] began one.
    pub fn take_timeline(&mut self) -> Option<(Timeline, Traffic)> {
        Some(self.recorder.take()?.finish(&self.cluster))
    }

    /// The virtual time.
    pub fn now(&self) -> Time {
        self.cluster.now
    }

    /// The results, deliveries and changes so far.
    pub fn trace(&self) -> &Trace {
        &self.cluster.trace
    }

    /// Every result that the coordinator has stored, in its order.
    pub fn results(&self) -> impl Iterator<Item = ResultRow<'_>> {
        self.trace().batches.iter().flat_map(|(_, batch)| batch.rows())
    }

    /// The ids of the results that say that a node is away or back, which one machine would not give.
    pub fn alarms_about_nodes(&self) -> BTreeSet<ResultId> {
        let batches = self.trace().batches.iter().filter(|(_, own)| own.about_node().is_some());
        batches.flat_map(|(_, own)| &own.ids).copied().collect()
    }

    /// The rules that the coordinator last took.
    pub fn program(&self) -> Arc<Program> {
        self.trace().program()
    }

    /// What the links have carried.
    pub fn bytes(&self) -> Bytes {
        self.cluster.network.bytes(self.now())
    }

    /// The node's core, if it is running.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.cluster.host(name).node()
    }

    /// The node's status, if it is running. Asking costs no bytes.
    pub fn status(&self, node: &str) -> Option<Report> {
        self.cluster.host(node).status()
    }

    /// The node's disk.
    pub fn disk(&self, node: &str) -> &MemoryDisk {
        &self.cluster.host(node).disk
    }

    /// The coordinator's core, if it is running, for its status and its commands. It gets a turn
    /// as soon as the fleet runs on.
    pub fn coordinator(&mut self) -> Option<&mut Coordinator> {
        let Cluster { now, hosts, agenda, .. } = &mut self.cluster;
        agenda.wake(CLOUD_HOST, *now);
        let clocks = hosts[CLOUD_HOST].clocks(*now);
        let Process::Coordinator(cloud) = hosts[CLOUD_HOST].process.as_mut()? else { return None };
        cloud.node().handle_time(clocks);
        Some(cloud)
    }
}
