//! Places rules on a tree of nodes.
//!
//! [`Plan::new`] cuts a program into stages, works out what each needs of each stream, and builds
//! the flow that brings it there: filters and projections at the origins, partial matches at the
//! lowest node that covers their inputs, and merges above. [`Plan::fallbacks`] does the same for
//! each likely change of the tree, and [`Explanation`] prints the outcome.

mod demand;
mod explain;
mod fallback;
mod partial;
mod place;
mod plan;
mod stages;
mod strategy;
#[cfg(test)]
mod tests;
mod topology;

pub use explain::Explanation;
pub use fallback::Fallback;
pub use plan::{Homes, Placed, Plan};
pub use strategy::Strategy;
pub use topology::{Node, Topology, TopologyError};
