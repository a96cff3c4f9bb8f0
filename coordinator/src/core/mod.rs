//! The coordinator without IO: the root node, and the parts that tell all nodes what to do.
//!
//! - The `catalog` holds the streams, tables and rules, with their earlier versions.
//! - The `membership` holds every node of the fleet, reachable or not.
//! - The `scheduler` plans the catalog's rules on those nodes, and sends each node its orders.
//! - The `results` are views of the root's result log: by rule, by alarm and by match.
//! - The `status` describes all of these to an operator, and `requests` ask the nodes for more.
//!
//! The first three keep their state in notes of the root's own journal, so a change is committed
//! together with its effect on the cloud's stages. Plans and orders are derived, and never stored.

pub(crate) mod catalog;
mod coordinator;
pub(crate) mod membership;
mod refusal;
mod requests;
pub(crate) mod results;
pub(crate) mod scheduler;
pub(crate) mod status;
pub(crate) mod trial;

pub use self::catalog::change::{Applied, Change, Difference, TableFile};
pub use self::catalog::{Catalog, Version};
pub use self::coordinator::{Coordinator, Settings};
pub use self::refusal::Refused;
pub use self::scheduler::Scheduler;
pub use self::scheduler::placement::{Placement, Share};
pub use self::scheduler::restore::mark_restored;
pub use self::scheduler::routing::Switch;
pub use self::status::nodes::{NodeState, NodeStatus};
pub use self::status::rejects::Rejected;
pub use self::status::rules::{RuleState, RuleStatus};
pub use self::status::sinks::{Failed, SetAside, SinkState, SinkStatus};
