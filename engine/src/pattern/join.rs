//! `join`: one multi-way join, which stores nothing.
//!
//! The join starts at the pin, binds one variable after another straight from the buffers, and
//! backtracks. It costs nothing while no pin comes, and repeats all its work for each pin.

use super::model::{Goal, Model};
use super::search::{Context, Flow, Link, Scan, Visit, Window};
use super::set::Set;
use super::store::Buffer;
use crate::state::Position;

/// Binds some variables, in a fixed order.
pub(crate) struct Join {
    scans: Vec<Scan>,
}

impl Join {
    pub(super) fn new(
        goal: &Goal,
        model: &Model,
        mut bound: Set,
        order: &[usize],
        buffers: &mut [Buffer],
    ) -> Self {
        let scan = |&variable: &usize| {
            let link = Link::new(goal, model, bound, Set::of(variable));
            bound |= Set::of(variable);
            Scan::new(link, model, buffers)
        };
        Self { scans: order.iter().map(scan).collect() }
    }

    /// The variable that the join binds first, if it looks that up by partition alone.
    pub(super) fn first_by_partition(&self) -> Option<usize> {
        self.scans.first()?.by_partition()
    }

    /// Visits each way to extend the binding.
    #[inline]
    pub(super) fn run(
        &self,
        cx: &Context<'_>,
        window: &Window<'_>,
        binding: &mut [Position],
        visit: &mut Visit<'_>,
    ) -> Flow {
        descend(&self.scans, cx, window, binding, visit)
    }
}

/// The recursion is no deeper than the pattern has variables.
fn descend(
    scans: &[Scan],
    cx: &Context<'_>,
    window: &Window<'_>,
    binding: &mut [Position],
    visit: &mut Visit<'_>,
) -> Flow {
    match scans {
        [] => visit(binding),
        [last] => last.run(cx, window, binding, visit),
        [next, rest @ ..] => {
            next.run(cx, window, binding, &mut |binding| descend(rest, cx, window, binding, visit))
        }
    }
}
