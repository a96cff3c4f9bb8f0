//! Places rules on a tree of nodes.
