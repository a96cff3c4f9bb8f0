//! What can be seen of a fleet. Looking changes nothing and costs no bytes.

use std::sync::Arc;

use fogcep_coordinator::core::Coordinator;
use fogcep_formats::ResultRow;
use fogcep_model::Time;
use fogcep_model::rules::Program;
use fogcep_node_core::{Node, ResultBatch};
use fogcep_store::MemoryDisk;

use super::host::Process;
use super::{Bytes, CLOUD_HOST, Delivery, Fleet};
use crate::check::Log;
use crate::{ChangeReport, NodeReport, NodeSpec, Options};

impl Fleet {
    /// The virtual time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// All that the coordinator has emitted, in its order.
    pub fn results(&self) -> impl Iterator<Item = ResultRow<'_>> {
        self.emissions.iter().flat_map(|(_, emission)| emission.rows())
    }

    /// The same results, with the times of their emission.
    pub fn emissions(&self) -> &[(Time, ResultBatch)] {
        &self.emissions
    }

    /// All that the nodes have given to their [sinks](NodeSpec::sinks).
    pub fn deliveries(&self) -> &[Delivery] {
        &self.deliveries
    }

    /// What the links have carried.
    pub fn bytes(&self) -> Bytes {
        self.network.bytes(self.now)
    }

    /// Each change so far, and how the fleet got over it.
    pub fn changes(&self) -> &[ChangeReport] {
        &self.changes
    }

    /// The rules that the coordinator last took.
    pub fn program(&self) -> Arc<Program> {
        self.programs.last().map(|(_, program)| program.clone()).unwrap_or_default()
    }

    /// The node's core, if it is running.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.hosts[self.number(name)].node()
    }

    /// How the node is doing by its own account, if it is running.
    pub fn status(&self, node: &str) -> Option<fogcep_proto::Report> {
        self.node(node).map(Node::report)
    }

    /// The node's disk.
    pub fn disk(&self, node: &str) -> &MemoryDisk {
        &self.hosts[self.number(node)].disk
    }

    /// The coordinator's core, if it is running, for its status and its commands. It gets a turn
    /// as soon as the fleet runs on.
    pub fn coordinator(&mut self) -> Option<&mut Coordinator> {
        self.agenda.wake(CLOUD_HOST, self.now);
        let clocks = self.hosts[CLOUD_HOST].clocks(self.now);
        let process = self.hosts[CLOUD_HOST].process.as_mut()?;
        process.core().node().handle_time(clocks);
        if let Process::Coordinator(coordinator) = process { Some(coordinator) } else { None }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &NodeSpec> {
        self.hosts.iter().map(|host| &host.spec)
    }

    pub(crate) fn log(&self) -> &Log {
        &self.log
    }

    pub(crate) fn programs(&self) -> &[(Time, Arc<Program>)] {
        &self.programs
    }

    pub(crate) fn refusals(&self) -> &[String] {
        &self.refusals
    }

    pub(crate) fn is_newcomer(&self, node: &str) -> bool {
        self.hosts[self.number(node)].is_newcomer
    }

    pub(crate) fn is_reachable(&self, node: &str) -> bool {
        self.hosts[CLOUD_HOST].node().is_some_and(|cloud| cloud.member(node).is_some())
    }

    pub(crate) fn node_reports(&self) -> Vec<NodeReport> {
        let report = |host: &super::Host| NodeReport {
            name: host.spec.name.clone(),
            peak_memory_bytes: host.peak_memory_bytes,
            syncs: host.disk.syncs(),
        };
        self.hosts.iter().map(report).collect()
    }
}
