//! The cores of a whole fleet, in one thread and in virtual time.

mod agenda;
mod broker;
mod changes;
mod host;
mod network;
mod observe;
mod record;
mod turn;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use fogcep_formats::Parcel;
use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time, Value};
use fogcep_node_core::{Error, Node, ResultBatch};
use fogcep_plan::CLOUD;
use fogcep_proto::RuleReport;
use fogcep_store::{Disk, MemoryDisk};

use self::agenda::Agenda;
use self::broker::Content;
use self::host::Host;
pub use self::network::{Bytes, Transit};
use self::network::{CLOUD_HOST, Network};
use self::record::Recorder;
use crate::check::Log;
use crate::{Change, ChangeReport, NodeSpec, Options};

/// Longer than any pause between a node's dials, so a fleet that is quiet for this long stays so.
const QUIET: Duration = Duration::from_seconds(90);
/// How long [`Fleet::apply`] gives nodes to attach, and then to follow their orders.
const ROLLOUT: Duration = Duration::from_seconds(5);

/// A coordinator and its nodes, with their links, brokers and disks.
///
/// Nothing happens between calls. A method that takes a node's name panics if there is no such node.
pub struct Fleet {
    options: Options,
    now: Time,
    rng: fastrand::Rng,
    hosts: Vec<Host>,
    numbers: BTreeMap<Name, usize>,
    agenda: Agenda,
    network: Network,
    wrap_disk: Box<dyn Fn(MemoryDisk) -> Box<dyn Disk>>,
    input_ended: bool,
    turns_left: u64,
    /// What an operator has asked of the coordinator, and asks again until it is done.
    commands: VecDeque<(Name, Change)>,

    log: Log,
    /// Each version of the rules, and when the coordinator took it.
    programs: Vec<(Time, Arc<Program>)>,
    emissions: Vec<(Time, ResultBatch)>,
    deliveries: Vec<Delivery>,
    changes: Vec<ChangeReport>,
    refusals: Vec<String>,
    recorder: Option<Recorder>,
}

/// A result that a sink was given.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// When.
    pub at: Time,
    /// By which node.
    pub node: Name,
    /// To which of its sinks.
    pub sink: Name,
    /// What.
    pub parcel: Parcel,
}

impl Delivery {
    /// The rule's `TOPIC`, filled in.
    pub fn topic(&self) -> Option<String> {
        Some(self.parcel.topic(None).ok()??.text())
    }

    /// The rule's `BODY`, filled in.
    pub fn body(&self) -> Option<String> {
        String::from_utf8(self.parcel.body(None, None).ok()?.0).ok()
    }
}

/// Why a simulation cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A core failed although nothing was done to its disk.
    #[error("{node} failed at {at}: {error}")]
    #[allow(missing_docs, reason = "the message says it all")]
    Core { node: Name, at: Time, error: Error },
    /// The coordinator refused rules.
    #[error("the coordinator refused the rules: {0}")]
    Rules(String),
    /// The nodes work without end.
    #[error("the fleet is in a livelock at {at}: {node} is still taking turns")]
    #[allow(missing_docs, reason = "the message says it all")]
    Livelock { node: Name, at: Time },
}

impl Fleet {
    /// Those nodes at that time, each about to start unless it is absent. A cloud is added if none
    /// of them is called `cloud`.
    pub fn new(mut nodes: Vec<NodeSpec>, options: Options, now: Time) -> Self {
        let cloud = nodes.iter().position(NodeSpec::is_cloud).map(|cloud| nodes.remove(cloud));
        nodes.insert(CLOUD_HOST, cloud.unwrap_or_else(|| NodeSpec::new(CLOUD, &[])));
        let mut agenda = Agenda::new(nodes.len());
        (0..nodes.len()).for_each(|host| agenda.wake(host, now));
        Self {
            now,
            rng: fastrand::Rng::with_seed(options.seed),
            options,
            numbers: nodes.iter().map(|node| node.name.clone()).zip(0..).collect(),
            agenda,
            network: Network::new(nodes.len()),
            hosts: nodes.into_iter().map(Host::new).collect(),
            wrap_disk: Box::new(|disk| Box::new(disk)),
            input_ended: false,
            turns_left: u64::MAX,
            commands: VecDeque::new(),
            log: Log::default(),
            programs: Vec::new(),
            emissions: Vec::new(),
            deliveries: Vec::new(),
            changes: Vec::new(),
            refusals: Vec::new(),
            recorder: None,
        }
    }

    /// Shows `intercept` each message as it is sent, and lets it change that.
    pub fn intercept(&mut self, intercept: impl FnMut(&mut Transit) + 'static) {
        self.network.interceptor = Some(Box::new(intercept));
    }

    /// From now on a node that starts reaches its disk through what `wrap` makes of it.
    pub fn wrap_disks(&mut self, wrap: impl Fn(MemoryDisk) -> Box<dyn Disk> + 'static) {
        self.wrap_disk = Box::new(wrap);
    }

    /// More turns than that, of all nodes together, are a [`Failure::Livelock`].
    pub fn limit_turns(&mut self, turns: u64) {
        self.turns_left = turns;
    }

    /// Runs everything that is due before that time, which it then is.
    pub fn run_until(&mut self, time: Time) -> Result<(), Failure> {
        /// No backlog takes so many turns without any time passing.
        const MAX_TURNS_AT_ONCE: u64 = 1_000_000;
        let mut turns_at_once = 0;
        while let Some((at, host)) = self.agenda.next_before(time) {
            turns_at_once = if at > self.now { 0 } else { turns_at_once + 1 };
            self.now = self.now.max(at);
            if turns_at_once > MAX_TURNS_AT_ONCE || self.turns_left == 0 {
                return Err(Failure::Livelock { node: self.hosts[host].spec.name.clone(), at });
            }
            self.turns_left -= 1;
            self.record_frames();
            self.turn(host)?;
            self.record_turn(host);
        }
        self.now = self.now.max(time);
        Ok(())
    }

    /// Runs for that long.
    pub fn run_for(&mut self, span: Duration) -> Result<(), Failure> {
        self.run_until(self.now + span)
    }

    /// Applies rules as an operator would: five seconds from now, and waiting five more.
    pub fn apply(&mut self, rules: &str) -> Result<(), Failure> {
        self.run_for(ROLLOUT)?;
        self.command(CLOUD, Change::Apply(rules.into()));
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
        events.push(EventId { time: self.now, origin: Origin::default(), ordinal: 0 }, values);
        self.emit_events(node, events);
    }

    /// Publishes events of one time as one message. At a node that has not joined or has left,
    /// they never happen.
    pub fn emit_events(&mut self, node: &str, mut events: Events) {
        let number = self.number(node);
        let host = &mut self.hosts[number];
        if host.is_member() {
            events.origins.fill(Origin::new(node));
            let is_old = events.times.first().is_some_and(|&time| time < self.now);
            let logged = self.log.add(&events, is_old || host.is_newcomer && !host.was_ready);
            host.broker.publish(Content::Events(events, logged));
            self.agenda.wake(number, self.now);
        }
    }

    /// Publishes an MQTT message for the node to decode. The central run does not see it.
    pub fn publish(&mut self, node: &str, topic: &str, payload: &[u8]) {
        let number = self.number(node);
        let (topic, payload) = (topic.into(), payload.into());
        self.hosts[number].broker.publish(Content::Message { topic, payload });
        self.agenda.wake(number, self.now);
    }

    /// Ends the feeds as a recording ends: each node's streams are complete once it has drained
    /// its broker.
    pub fn end_input(&mut self) {
        self.input_ended = true;
        (0..self.hosts.len()).for_each(|host| self.agenda.wake(host, self.now));
    }

    /// After [`end_input`](Self::end_input): runs until every result is final and stored, or until
    /// nothing has moved for longer than any rule waits.
    pub fn settle(&mut self) -> Result<(), Failure> {
        let began = self.now;
        loop {
            self.run_for(QUIET)?;
            let last_result = self.emissions.last().map_or(began, |&(at, _)| at);
            let quiet = self.now - began.max(last_result).max(self.network.last_data);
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
        let Some(cloud) = self.hosts[CLOUD_HOST].node() else { return true };
        let mut below = self.hosts[1..].iter().filter_map(Host::node);
        let is_copied = |node: &Node| {
            let name = &node.settings().name;
            self.hosts[self.number(name)].is_retired
                || cloud.copied_from(name) == node.last_cursor()
        };
        let active = self.hosts.iter().filter(|host| !host.is_retired).filter_map(Host::node);
        // A rule that no node feeds never moves.
        let is_done = |rule: RuleReport| {
            rule.position == Time::MAX.micros() || rule.blind && rule.absent.is_empty()
        };
        let mut rules = active.flat_map(|node| node.report().rules);
        self.commands.is_empty() && rules.all(is_done) && below.all(is_copied)
    }

    fn number(&self, node: &str) -> usize {
        *self.numbers.get(node).unwrap_or_else(|| panic!("the fleet has no node called `{node}`"))
    }
}
