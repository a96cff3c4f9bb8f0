//! The parts of a node that a running flow uses.

use super::subscribers::Subscribers;
use crate::children::Children;
use crate::clock::Clock;
use crate::settings::Settings;
use crate::streams::Streams;

/// A flow gets its input from the node's own streams, from its children, or from a shared flow.
pub(crate) struct FlowContext<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) clock: &'a Clock,
    pub(crate) streams: &'a mut Streams,
    pub(crate) children: &'a mut Children,
    pub(crate) subscribers: &'a mut Subscribers,
    /// A flow sets this when it has advanced, so that the node works another round.
    pub(crate) moved: &'a mut bool,
}
