//! Where a matcher's candidates go.

use fogcep_model::Time;

use super::Candidate;
use crate::Overload;
use crate::pattern::model::Side;
use crate::pattern::search::{Context, Floor, Flow};
use crate::pattern::store::{Head, KeyHash};

/// Takes what a matcher finds, one completion after another.
pub(crate) trait Sink {
    /// What the skips of earlier results leave to the partition.
    fn floor(&self, partition: KeyHash) -> Option<Floor>;

    /// Whether candidates with that first event are skipped.
    fn refuses_start(&self, first: &Head) -> bool;

    /// Starts on the candidates that complete at one event, or at one partition's deadline.
    fn begin(&mut self, time: Time, side: Side);

    /// Takes a candidate that respects the floor. The same candidate may be offered more than once.
    fn offer(&mut self, cx: &Context<'_>, alternative: usize, candidate: Candidate<'_>) -> Flow;

    fn finish(&mut self, cx: &Context<'_>) -> Result<(), Overload>;
}
