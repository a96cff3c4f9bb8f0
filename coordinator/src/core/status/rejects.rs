//! The events that nodes have lately refused.

use fogcep_model::Time;
use fogcep_proto::Reject;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::core::membership::Fleet;

/// An event that a node did not take in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rejected {
    /// When the event arrived.
    pub arrival: String,
    /// The node that refused the event.
    pub node: String,
    /// The stream that the event was meant for.
    pub stream: String,
    /// The event's topic, or `HTTP`.
    pub place: String,
    /// Why the event was refused.
    pub reason: String,
}

impl Rejected {
    /// The latest rejects of every node, oldest first.
    pub(crate) fn all(fleet: &Fleet) -> Vec<Self> {
        let reports = fleet.values().filter_map(|node| node.report.as_deref());
        let rejects = reports.flat_map(|it| it.rejects.iter().map(|reject| (&it.node, reject)));
        let mut rejects = Vec::from_iter(rejects);
        rejects.sort_by_key(|(_, reject)| reject.arrival);
        let describe = |(node, reject): (&String, &Reject)| Self {
            arrival: Time::from_micros(reject.arrival).to_string(),
            node: node.clone(),
            stream: reject.stream.clone(),
            place: reject.place.clone(),
            reason: reject.reason.clone(),
        };
        rejects.into_iter().map(describe).collect()
    }
}
