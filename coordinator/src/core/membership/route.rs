//! The links over which a node is reached.

use fogcep_node_core::Node;
use fogcep_plan::MAX_DEPTH;
use fogcep_proto::Member;

/// The disk, boot and attachment of each node between a node and the root.
pub(in crate::core) type Route = Vec<(u64, u32, u32)>;

/// A message is lost only together with a link on its way, and a lost link changes the route.
pub(in crate::core) fn route(member: &Member, root: &Node) -> Route {
    let upward = std::iter::successors(Some(member), |member| root.links().member(&member.parent));
    upward.take(MAX_DEPTH).map(|member| (member.disk, member.boot, member.attachment)).collect()
}
