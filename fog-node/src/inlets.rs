//! Starts a node's inlets, and carries what they bring to the core.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::Context;
use fogcep_connectors::mqtt::MqttInlet;
use fogcep_connectors::{Arrival, Controls, Dock, Inlet, Message, dock};
use fogcep_model::{Name, Time};
use tracing::{Instrument, info_span};

use super::handle::{Handle, Input};
use super::inputs::Inputs;
use fogcep_node_core::{Incoming, Node};

/// One for each of the core's brokers, in their order.
pub(super) struct Inlets(Vec<Berth>);

struct Berth {
    controls: Controls,
    /// In order. They wait here while the node does not take them.
    arrivals: VecDeque<Arrival>,
    /// How many the node has taken in this turn.
    taken: u64,
}

impl Inlets {
    pub(super) fn start<C: 'static>(
        inputs: &Inputs,
        data: &Path,
        node: &Node,
        handle: &Handle<C>,
    ) -> anyhow::Result<Self> {
        let (mut inlets, name) = (Self(Vec::new()), &*node.settings().name);
        for (number, broker) in inputs.mqtt.iter().enumerate() {
            let file = data.join(format!("subscriptions-{number}"));
            let inlet = MqttInlet::new(broker.clone(), name, file.clone())
                .with_context(|| format!("cannot read {}", file.display()))?;
            tokio::spawn(
                inlet.run(inlets.dock(handle)).instrument(info_span!("inlet", node = name)),
            );
        }
        #[cfg(feature = "cloud")]
        if let Some(cluster) = &inputs.kafka {
            let inlet =
                fogcep_connectors::kafka::KafkaInlet::new(cluster.clone(), name, node.cursors());
            tokio::spawn(
                inlet.run(inlets.dock(handle)).instrument(info_span!("inlet", node = name)),
            );
        }
        Ok(inlets)
    }

    fn dock<C: 'static>(&mut self, handle: &Handle<C>) -> Dock {
        let (broker, arrivals, troubles) = (self.0.len(), handle.clone(), handle.clone());
        let (controls, dock) = dock(
            move |arrival| arrivals.send(Input::Arrival(broker, arrival)),
            move |cause| troubles.send(Input::Trouble(broker, cause)),
        );
        self.0.push(Berth { controls, arrivals: VecDeque::new(), taken: 0 });
        dock
    }

    pub(super) fn queue(&mut self, broker: usize, arrival: Arrival) {
        self.0[broker].arrivals.push_back(arrival);
    }

    /// Whether something waits that the node would take now.
    pub(super) fn has_work(&self, node: &Node) -> bool {
        let mut berths = self.0.iter().enumerate();
        berths.any(|(broker, berth)| !berth.arrivals.is_empty() && node.takes_from(broker))
    }

    /// Hands the node all that it takes.
    pub(super) fn offer(&mut self, node: &mut Node) {
        for (broker, berth) in self.0.iter_mut().enumerate() {
            while berth.arrivals.front().is_some_and(|arrival| offer(node, broker, arrival)) {
                berth.arrivals.pop_front();
                berth.taken += 1;
            }
        }
    }

    /// What the node took is on disk now.
    pub(super) fn settle(&mut self) {
        for berth in self.0.iter_mut().filter(|berth| berth.taken > 0) {
            berth.controls.settle(std::mem::take(&mut berth.taken));
        }
    }

    pub(super) fn subscribe(&self, broker: usize, topics: Vec<Name>) {
        self.0[broker].controls.subscribe(topics);
    }

    pub(super) fn publish_marker(&self, marker: Time) {
        self.0.iter().for_each(|berth| berth.controls.publish_marker(marker));
    }
}

/// Whether the node took it.
fn offer(node: &mut Node, broker: usize, arrival: &Arrival) -> bool {
    match arrival {
        &Arrival::Message(Message { ref topic, ref payload, retained, packet, redelivered }) => {
            let message = Incoming { topic, payload, retained, packet, redelivered };
            return node.handle_message(broker, message).is_ok();
        }
        Arrival::Record(record) => return node.handle_record(broker, record).is_ok(),
        Arrival::Dropped(topic) => node.handle_dropped(broker, topic),
        Arrival::Marker(marker) => node.handle_marker(broker, *marker),
        Arrival::Subscribed { topics, session_survived } => {
            node.handle_subscribed(broker, topics, *session_survived);
        }
    }
    true
}
