//! Finds stored results: all of them in the ledger, and one rule's through an index.

use std::io;

use fogcep_node_core::{Node, ResultBatch};
use fogcep_store::{Error, Index};

/// The index is brought up to date in steps of about this many results.
const STEP: usize = 4096;
/// Holds the disk's id and the cursor up to which the index is complete. No rule's key begins so.
const MARK: &[u8] = b"\0mark";

/// The index has a key for each emission: its rule's name, a zero, and its last cursor.
pub(super) struct Results {
    index: Box<dyn Index>,
    indexed: u64,
    /// What `indexed` was at the last sweep.
    swept: u64,
}

fn key(rule: &str, cursor: u64) -> Vec<u8> {
    [rule.as_bytes(), &[0], &cursor.to_be_bytes()].concat()
}

fn cursor_after(prefix: &[u8], bytes: &[u8]) -> Option<u64> {
    Some(u64::from_be_bytes(bytes.strip_prefix(prefix)?.try_into().ok()?))
}

fn failed(cause: io::Error) -> Error {
    Error::Io { file: "index".into(), cause }
}

impl Results {
    pub(super) fn open(mut index: Box<dyn Index>, node: &Node) -> Result<Self, Error> {
        let mark = index.seek(MARK).map_err(failed)?.filter(|(key, _)| key == MARK);
        let indexed =
            mark.and_then(|(_, value)| cursor_after(&node.disk().0.to_be_bytes(), &value));
        let indexed = indexed.filter(|&cursor| cursor <= node.last_cursor());
        if indexed.is_none() {
            index.clear().map_err(failed)?;
        }
        Ok(Self { index, indexed: indexed.unwrap_or(0), swept: 0 })
    }

    /// Whether a step's worth of results waits to be indexed.
    pub(super) fn is_behind(&self, node: &Node) -> bool {
        self.indexed + STEP as u64 <= node.last_cursor()
    }

    pub(super) fn index_step(&mut self, node: &mut Node) -> Result<(), Error> {
        let emissions = node.emissions(self.indexed, STEP)?;
        self.indexed = emissions.last().map_or(node.last_cursor(), ResultBatch::last_cursor);
        let entry = |emission: &ResultBatch| {
            (key(&emission.events.stream, emission.last_cursor()), Some(Vec::new()))
        };
        let mark = [node.disk().0.to_be_bytes(), self.indexed.to_be_bytes()].concat();
        let changes = emissions.iter().map(entry).chain([(MARK.into(), Some(mark))]);
        self.index.write(changes.collect()).map_err(failed)?;
        if self.indexed >= self.swept + STEP as u64 {
            self.swept = self.indexed;
            let first = node.emissions(0, 1)?.first().map_or(u64::MAX, |first| first.cursor);
            self.sweep(first).map_err(failed)?;
        }
        Ok(())
    }

    /// Removes keys before that cursor, whose results the ring has dropped: more than a step adds.
    fn sweep(&mut self, first: u64) -> io::Result<()> {
        let (mut from, mut dropped) = (vec![1], Vec::new());
        while dropped.len() < 4 * STEP
            && let Some((key, _)) = self.index.seek(&from)?
            && let Some((rule, cursor)) = key.split_last_chunk()
        {
            if u64::from_be_bytes(*cursor) < first {
                from = [&key[..], &[0]].concat();
                dropped.push((key, None));
            } else {
                from = [rule, &[u8::MAX; 8]].concat();
            }
        }
        self.index.write(dropped)
    }

    pub(super) fn of_rule(
        &mut self,
        node: &mut Node,
        rule: &str,
        mut after: u64,
        max_results: usize,
    ) -> Result<Vec<ResultBatch>, Error> {
        while self.indexed < node.last_cursor() {
            self.index_step(node)?;
        }
        let (prefix, mut found) = ([rule.as_bytes(), &[0]].concat(), Vec::<ResultBatch>::new());
        while found.iter().map(|emission| emission.ids.len()).sum::<usize>() < max_results
            && let Some((next, _)) =
                self.index.seek(&key(rule, after.saturating_add(1))).map_err(failed)?
            && let Some(last) = cursor_after(&prefix, &next)
        {
            let emissions = node.emissions(last - 1, max_results)?;
            if emissions.first().is_none_or(|first| first.last_cursor() != last) {
                // The ring has dropped it.
                self.index.write(vec![(next, None)]).map_err(failed)?;
                continue;
            }
            after = emissions.last().map_or(last, ResultBatch::last_cursor);
            found.extend(emissions.into_iter().filter(|emission| &*emission.events.stream == rule));
        }
        Ok(found)
    }
}

#[test]
fn a_sweep_removes_the_dropped_results_of_every_rule_and_nothing_else() {
    let mut index = Box::new(fogcep_store::MemoryIndex::default());
    let keys = [MARK.into(), key("a", 1), key("a", 4), key("ab", 2), key("b", 3), key("b", 5)];
    index.write(keys.iter().map(|key| (key.clone(), Some(Vec::new()))).collect()).unwrap();
    let mut results = Results { index, indexed: 5, swept: 0 };
    results.sweep(4).unwrap();
    let is_kept = |key: Vec<u8>| results.index.seek(&key).unwrap().unwrap().0 == key;
    assert_eq!(keys.map(is_kept), [true, false, true, false, false, true]);
}
