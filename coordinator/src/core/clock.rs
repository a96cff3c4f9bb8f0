//! The two clocks of the root node.

use fogcep_model::Time;
use fogcep_node_core::Node;

pub(super) fn steady(root: &Node) -> Time {
    root.time().0
}

pub(super) fn time_of_day(root: &Node) -> Time {
    let (steady, time_of_day) = root.time();
    time_of_day.unwrap_or(steady)
}
