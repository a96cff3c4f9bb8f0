//! Internal to fogcep: places rules on a tree of nodes.
//!
//! [`Plan::new`] cuts a program into stages and lists the *ways* in which each could get its events:
//! filtered, matched on a lower node, pulled, as slices of windows, or through an edge filter. It
//! estimates the bytes of each way from the nodes' [`Statistics`], picks the cheapest combination, and
//! builds the flows, of which all readers of a stream share one. [`Plan::fallbacks`] does the same for
//! each likely change of the tree, and [`Explanation`] prints the outcome.

mod choose;
mod cost;
mod cut;
mod demand;
mod explain;
mod fallback;
mod flows;
mod group;
mod hosts;
mod plan;
mod relax;
mod stages;
mod staging;
mod statistics;
mod strategy;
#[cfg(test)]
mod tests;
mod topology;
mod ways;

pub use choose::Search;
pub use explain::{Duty, Explanation, Outline};
pub use fallback::Fallback;
pub use plan::Plan;
pub use stages::{Homes, Placed};
pub use statistics::Statistics;
pub use strategy::{Chooser, Strategy};
pub use topology::{Node, Topology, TopologyError};

/// Appends an item unless the list has it already.
fn add_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
