//! The machines of a simulated fleet, and the network between them.

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::{Name, Time};
use fogcep_node_core::{Bounds, Error};
use fogcep_plan::CLOUD;
use fogcep_store::{Disk, MemoryDisk};

use super::agenda::Agenda;
use super::host::Host;
use super::network::{CLOUD_HOST, Network};
use crate::spec::{Change, NodeSpec, Options};
use crate::trace::Trace;

pub(crate) struct Cluster {
    pub(crate) options: Options,
    pub(super) now: Time,
    pub(super) rng: fastrand::Rng,
    pub(crate) hosts: Vec<Host>,
    pub(super) numbers: BTreeMap<Name, usize>,
    pub(super) agenda: Agenda,
    pub(super) network: Network,
    pub(super) wrap_disk: Box<dyn Fn(MemoryDisk) -> Box<dyn Disk>>,
    pub(super) input_ended: bool,
    /// The operator's commands. Each is repeated until the coordinator has stored it.
    pub(super) commands: VecDeque<(Name, Change)>,
    pub(super) trace: Trace,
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

impl Cluster {
    pub(super) fn new(mut nodes: Vec<NodeSpec>, options: Options, now: Time) -> Self {
        let cloud = nodes.iter().position(NodeSpec::is_cloud).map(|cloud| nodes.remove(cloud));
        nodes.insert(CLOUD_HOST, cloud.unwrap_or_else(|| NodeSpec::new(CLOUD, &[])));
        let mut agenda = Agenda::new(nodes.len());
        (0..nodes.len()).for_each(|host| agenda.wake(host, now));
        let span = options.recording.clone().unwrap_or(Time::MIN..=Time::MAX);
        let bounds = Bounds { first_event: *span.start(), last_event: *span.end(), ..Bounds::NONE };
        Self {
            now,
            rng: fastrand::Rng::with_seed(options.seed),
            options,
            numbers: nodes.iter().map(|node| node.name.clone()).zip(0..).collect(),
            agenda,
            network: Network::new(nodes.len()),
            hosts: nodes.into_iter().map(|spec| Host::new(spec, bounds)).collect(),
            wrap_disk: Box::new(|disk| Box::new(disk)),
            input_ended: false,
            commands: VecDeque::new(),
            trace: Trace::default(),
        }
    }

    pub(super) fn number(&self, node: &str) -> usize {
        *self.numbers.get(node).unwrap_or_else(|| panic!("the fleet has no node called `{node}`"))
    }

    pub(crate) fn host(&self, node: &str) -> &Host {
        &self.hosts[self.number(node)]
    }

    /// The time of the recording's last event. Without a recording there is no end.
    pub(crate) fn last_event(&self) -> Time {
        self.hosts[CLOUD_HOST].bounds.last_event
    }

    /// Queues a command for the coordinator.
    pub(crate) fn command(&mut self, node: &str, command: Change) {
        self.commands.push_back((node.into(), command));
        self.agenda.wake(CLOUD_HOST, self.now);
    }
}
