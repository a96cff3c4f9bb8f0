//! The events that nodes have lately refused.

use fogcep_model::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::core::Coordinator;

/// An event that a node did not take in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rejected {
    /// When it arrived.
    pub arrival: String,
    /// Where.
    pub node: String,
    /// Whose event it would have been.
    pub stream: String,
    /// Its topic, or `HTTP`.
    pub place: String,
    /// Why not.
    pub reason: String,
}

impl Coordinator {
    /// The latest rejects of every node, oldest first.
    pub fn rejects(&self) -> Vec<Rejected> {
        let reports = self.all_reports();
        let mut all: Vec<_> = reports
            .iter()
            .flat_map(|(node, report)| report.rejects.iter().map(move |r| (node, r)))
            .collect();
        all.sort_by_key(|(_, reject)| reject.arrival);
        let describe = |(node, reject): (&&str, &fogcep_proto::Reject)| Rejected {
            arrival: Time::from_micros(reject.arrival).to_string(),
            node: node.to_string(),
            stream: reject.stream.clone(),
            place: reject.place.clone(),
            reason: reject.reason.clone(),
        };
        all.into_iter().map(describe).collect()
    }
}
