//! Evaluates the conditions that all rules have on single events, and shares the work.
//!
//! The conditions on each stream form a tree. Its root selects every event, and each other
//! *selection* applies one test to the rows of its parent, so rules that start with the same tests
//! share them. The tests of one subject under one parent form a [`Fork`], which indexes their
//! constants. Only selections that get rows are visited, so a rule that no event satisfies costs
//! nothing.

mod fork;
mod intervals;
mod single;
mod test;

use fogcep_model::columns::Events;
use fogcep_model::rules::Expr;
use foldhash::HashMap;
use smallvec::SmallVec;

use self::fork::{Fork, Scratch, Taken};
pub use self::single::Filter;
use self::test::{Set, Test};
use crate::expr::Faults;

/// Names the events of one stream that meet some conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subscription {
    stream: u32,
    selection: u32,
}

impl Subscription {
    /// Streams are numbered by name, which is also the order of their events at equal times.
    #[inline]
    pub(crate) fn stream(self) -> usize {
        self.stream as usize
    }
}

/// What the filters tell their subscribers.
pub(crate) trait Subscribers {
    /// One of the node's subscriptions has that many rows.
    fn wake(&mut self, node: usize, rows: usize);
    /// The node's conditions met that many faults.
    fn count_faults(&mut self, node: usize, faults: u64);
}

/// The trees of all streams. The selection with a stream's number is its root.
pub(crate) struct Filters {
    selections: Vec<Selection>,
    forks: Vec<Fork>,
    /// For each fork, the nodes that subscribe below it.
    dependants: Vec<Vec<u32>>,
    taken: Taken,
    /// How many of the touched selections have been visited.
    visited: usize,
    scratch: Scratch,
    draft: Draft,
}

#[derive(Clone, Default)]
struct Selection {
    subscribers: SmallVec<[u32; 4]>,
    forks: SmallVec<[u32; 4]>,
}

/// Holds what is needed only until the forks are built.
#[derive(Default)]
struct Draft {
    forks: Vec<(Expr, Vec<(Set, u32)>)>,
    fork_of: HashMap<(u32, Expr), u32>,
    selection_of: HashMap<(u32, Set), u32>,
}

impl Filters {
    pub(crate) fn new(stream_count: usize) -> Self {
        Self {
            selections: vec![Selection::default(); stream_count],
            forks: Vec::new(),
            dependants: Vec::new(),
            taken: Taken::default(),
            visited: 0,
            scratch: Scratch::default(),
            draft: Draft::default(),
        }
    }

    /// Wakes the node for each event of the stream that meets all the conditions.
    pub(crate) fn subscribe(
        &mut self,
        node: usize,
        stream: usize,
        conditions: &[&Expr],
    ) -> Subscription {
        self.subscribe_to(node, stream, Test::all_of(conditions))
    }

    /// As [`Filters::subscribe`], for tests that are applied in the given order.
    fn subscribe_to(&mut self, node: usize, stream: usize, tests: Vec<Test>) -> Subscription {
        let Self { selections, dependants, draft, .. } = self;
        let mut selection = stream as u32;
        for Test { subject, set } in tests {
            let fork = *draft.fork_of.entry((selection, subject.clone())).or_insert_with(|| {
                selections[selection as usize].forks.push(draft.forks.len() as u32);
                draft.forks.push((subject, Vec::new()));
                dependants.push(Vec::new());
                draft.forks.len() as u32 - 1
            });
            if dependants[fork as usize].last() != Some(&(node as u32)) {
                dependants[fork as usize].push(node as u32);
            }
            selection = *draft.selection_of.entry((fork, set.clone())).or_insert_with(|| {
                draft.forks[fork as usize].1.push((set, selections.len() as u32));
                selections.push(Selection::default());
                selections.len() as u32 - 1
            });
        }
        selections[selection as usize].subscribers.push(node as u32);
        Subscription { stream: stream as u32, selection }
    }

    /// Builds the indexes, after the last subscription.
    pub(crate) fn seal(&mut self) {
        let draft = std::mem::take(&mut self.draft);
        self.forks = draft.forks.iter().map(|(subject, sets)| Fork::new(subject, sets)).collect();
        self.taken.rows = vec![Vec::new(); self.selections.len()];
    }

    /// Selects from a stream's events. It may run once for each stream before [`Filters::clear`].
    pub(crate) fn run(&mut self, stream: usize, events: &Events, to: &mut impl Subscribers) {
        let root = &self.selections[stream];
        if root.subscribers.is_empty() && root.forks.is_empty() {
            return;
        }
        self.taken.rows[stream].extend(0..events.len() as u32);
        self.taken.touched.push(stream as u32);
        while let Some(&number) = self.taken.touched.get(self.visited) {
            self.visited += 1;
            let selection = &self.selections[number as usize];
            let rows = std::mem::take(&mut self.taken.rows[number as usize]);
            selection.subscribers.iter().for_each(|&node| to.wake(node as usize, rows.len()));
            for fork in selection.forks.iter().map(|&fork| fork as usize) {
                let faults = Faults::default();
                self.forks[fork].run(events, &rows, &faults, &mut self.scratch, &mut self.taken);
                if faults.count() > 0 {
                    let dependants = self.dependants[fork].iter();
                    dependants.for_each(|&node| to.count_faults(node as usize, faults.count()));
                }
            }
            self.taken.rows[number as usize] = rows;
        }
    }

    /// The rows that the subscription selects in this step, ascending.
    #[inline]
    pub(crate) fn rows(&self, subscription: Subscription) -> &[u32] {
        &self.taken.rows[subscription.selection as usize]
    }

    /// Ends a step.
    pub(crate) fn clear(&mut self) {
        let Taken { rows, touched } = &mut self.taken;
        touched.drain(..).for_each(|selection| rows[selection as usize].clear());
        self.visited = 0;
    }
}
