//! Indexes the rows of a log by partition alone, which is what most searches ask for.

use std::cell::{Cell, OnceCell};

use smallvec::SmallVec;

use super::chains::Chains;
use super::{Head, KeyHash, Lists, Span};
use crate::state::{Position, Ring};

/// The most rows that one search takes from a chain.
const MAX_FOUND: usize = 32;
/// Finding a span in a list, and listing one row, cost as much as following this many links.
const LINKS_PER_LOOKUP: u64 = 4;
const LINKS_PER_ROW: u64 = 8;
/// A short log may run up the debt of a log with this many more rows.
const SPARE_ROWS: u64 = 256;
/// Lists that no search needs are kept while the log turns over so many times.
const IDLE_TURNS: u64 = 16;

/// Room for the rows that a search finds.
pub(crate) type Found = SmallVec<[Position; MAX_FOUND]>;

/// Uses [`Chains`], which are cheap to maintain, until searches would do better with [`Lists`].
///
/// Each link that a search follows adds to a debt, and each row that need not be listed pays some
/// off. Lists are built, in the middle of a step, when the debt is what they cost, and dropped when
/// it is paid. So all costs stay within a constant factor of those of lists alone.
#[derive(Default)]
pub(crate) struct Partitions {
    chains: Chains,
    /// While there are lists, the chains are empty.
    lists: OnceCell<Box<Lists>>,
    /// The debt is counted in links.
    debt: Cell<u64>,
    /// The rows before this position are indexed.
    seen: Position,
}

impl Partitions {
    /// Indexes the log's new rows. The rows before `ordered_from` may be out of order.
    #[inline]
    pub(super) fn file(&mut self, log: &Ring<Head>, ordered_from: Position) {
        let new = self.seen.max(log.start())..log.end();
        let debt = self.debt.get().min(IDLE_TURNS * price_of_lists(log));
        self.debt.set(debt.saturating_sub((new.end - new.start) * LINKS_PER_ROW));
        if log.start() < ordered_from {
            self.lists(log);
        } else if self.debt.get() == 0 {
            self.lists.take();
        }
        if let Some(lists) = self.lists.get_mut() {
            self.chains = Chains::default();
            lists.sweep(log.start(), log.end());
            for position in new {
                lists.file(log.header(position).partition, position, log, ordered_from);
            }
        } else {
            self.chains.extend(log);
        }
        self.seen = log.end();
    }

    /// Returns false only if the partition has no row.
    #[inline]
    pub(super) fn may_have(&self, partition: KeyHash, log: &Ring<Head>) -> bool {
        self.lists.get().is_some() || self.chains.latest(partition, log.start()).is_some()
    }

    /// The partition's rows in a span, in order.
    #[inline]
    pub(super) fn find<'a>(
        &'a self,
        (partition, span): (KeyHash, &Span),
        log: &Ring<Head>,
        found: &'a mut Found,
    ) -> &'a [Position] {
        let listed = match self.lists.get() {
            Some(lists) => lists.get(partition),
            None if self.follow((partition, span), log, found) => return found,
            None => self.lists(log).get(partition),
        };
        let rows = span.narrow(listed, log);
        self.charge(if rows.len() > MAX_FOUND { u64::MAX } else { listed.len() as u64 });
        rows
    }

    /// Builds the lists if need be, for a reader that holds on to rows or when chains will not do.
    #[inline]
    pub(super) fn lists(&self, log: &Ring<Head>) -> &Lists {
        self.debt.set(u64::MAX);
        self.lists.get_or_init(|| {
            let mut lists = Box::new(Lists::new(1));
            for position in log.start()..self.seen {
                lists.with_room(log.header(position).partition, log.start()).push(position);
            }
            lists
        })
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.chains.memory_bytes() + self.lists.get().map_or(0, |lists| lists.memory_bytes())
    }

    /// Collects the rows from their chain. Returns false if it is time to build lists.
    #[inline]
    fn follow(
        &self,
        (partition, span): (KeyHash, &Span),
        log: &Ring<Head>,
        found: &mut Found,
    ) -> bool {
        found.clear();
        let (mut next, mut links) = (self.chains.latest(partition, log.start()), 0);
        while let Some(position) = next {
            let head = log.header(position);
            if head.partition == partition {
                if span.from.is_past(head) {
                    break;
                }
                if span.to.is_past(head) {
                    if found.len() == MAX_FOUND {
                        return false;
                    }
                    found.push(position);
                }
            }
            (next, links) = (self.chains.before(position, log.start()), links + 1);
        }
        found.reverse();
        self.charge(links) <= price_of_lists(log)
    }

    /// Adds a search through so many links to the debt, and returns the debt.
    #[inline]
    fn charge(&self, links: u64) -> u64 {
        self.debt.update(|debt| debt.saturating_add(links.saturating_sub(LINKS_PER_LOOKUP)));
        self.debt.get()
    }
}

#[inline]
fn price_of_lists(log: &Ring<Head>) -> u64 {
    (log.len() as u64 + SPARE_ROWS) * LINKS_PER_ROW
}

#[cfg(test)]
mod tests {
    use fogcep_model::Time;

    use super::*;
    use fogcep_model::columns::{EventId, Origin};

    const WINDOW_ROWS: usize = 300;

    /// Each row's time is its position, counted from `first`.
    struct Filed {
        log: Ring<Head>,
        first: Position,
        partitions: Partitions,
    }

    impl Filed {
        fn starting_at(first: Position) -> Self {
            Self { log: Ring::starting_at(0, first), first, partitions: Partitions::default() }
        }

        fn time(&self, position: Position) -> Time {
            Time::from_micros((position - self.first) as i64)
        }

        /// Takes some rows of so many keys, and holds as many searches against a plain scan.
        fn step(&mut self, keys: u64, random: &mut fastrand::Rng) {
            (WINDOW_ROWS..self.log.len()).for_each(|_| self.log.pop());
            let rows = random.u32(1..50);
            for _ in 0..rows {
                let time = self.time(self.log.end());
                let id = EventId { time, origin: Origin::default(), ordinal: 0 };
                self.log.push(Head::new(id, 0, KeyHash(random.u64(..keys), 0)), |_| {});
            }
            self.partitions.file(&self.log, 0);
            for _ in 0..rows {
                let from = random.u64(self.log.start()..self.log.end());
                let (to, key) = (random.u64(from..self.log.end()), KeyHash(random.u64(..keys), 0));
                let wanted: Vec<_> =
                    (from..=to).filter(|&at| self.log.header(at).partition == key).collect();
                let span = Span::during(self.time(from), self.time(to));
                assert!(wanted.is_empty() || self.partitions.may_have(key, &self.log));
                assert_eq!(
                    self.partitions.find((key, &span), &self.log, &mut Found::new()),
                    wanted
                );
            }
        }
    }

    #[test]
    fn lists_come_and_go_with_long_chains_and_change_no_answer() {
        // The second log passes the place where 32 bits of a position wrap.
        for first in [0, (1 << 32) - 2_000] {
            let (mut filed, mut random) = (Filed::starting_at(first), fastrand::Rng::with_seed(1));
            for (keys, steps, has_lists) in [(200, 200, false), (2, 30, true), (200, 500, false)] {
                (0..steps).for_each(|_| filed.step(keys, &mut random));
                assert_eq!(filed.partitions.lists.get().is_some(), has_lists, "{keys} keys");
            }
        }
    }
}
