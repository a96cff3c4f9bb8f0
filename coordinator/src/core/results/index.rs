//! An index of the result log by rule. It can always be rebuilt from the log.

use std::io;

use fogcep_model::columns::Cursor;
use fogcep_node_core::{Node, ResultBatch};
use fogcep_store::{Error, Index};

/// The index is brought up to date in steps of about this many results.
const STEP: usize = 4096;
/// This key holds the disk's id and the cursor up to which the index is complete. No rule's name
/// begins with a zero.
const INDEXED_KEY: &[u8] = b"\0mark";

/// Each result batch has one key: the name of its rule, a zero, and its last cursor.
pub(super) struct RuleIndex {
    index: Box<dyn Index>,
    indexed: Cursor,
    /// What `indexed` was at the last sweep.
    swept: Cursor,
}

fn key(rule: &str, cursor: Cursor) -> Vec<u8> {
    [rule.as_bytes(), &[0], &cursor.0.to_be_bytes()].concat()
}

fn cursor_after(prefix: &[u8], bytes: &[u8]) -> Option<Cursor> {
    Some(Cursor(u64::from_be_bytes(bytes.strip_prefix(prefix)?.try_into().ok()?)))
}

fn failed(cause: io::Error) -> Error {
    Error::Io { file: "index".into(), cause }
}

impl RuleIndex {
    pub(super) fn open(mut index: Box<dyn Index>, root: &Node) -> Result<Self, Error> {
        let stored = index.seek(INDEXED_KEY).map_err(failed)?.filter(|(key, _)| key == INDEXED_KEY);
        let indexed = stored
            .and_then(|(_, value)| cursor_after(&root.links().own().disk.to_be_bytes(), &value));
        let indexed = indexed.filter(|&cursor| cursor <= root.last_cursor());
        if indexed.is_none() {
            index.clear().map_err(failed)?;
        }
        Ok(Self { index, indexed: indexed.unwrap_or_default(), swept: Cursor::START })
    }

    /// Whether a step's worth of results waits to be indexed.
    pub(super) fn is_behind(&self, root: &Node) -> bool {
        self.indexed + STEP <= root.last_cursor()
    }

    pub(super) fn index_step(&mut self, root: &mut Node) -> Result<(), Error> {
        let batches = root.results(self.indexed, STEP)?;
        self.indexed = batches.last().map_or(root.last_cursor(), ResultBatch::last_cursor);
        let entry = |batch: &ResultBatch| {
            (key(&batch.events.stream, batch.last_cursor()), Some(Vec::new()))
        };
        let stored = [root.links().own().disk.to_be_bytes(), self.indexed.0.to_be_bytes()].concat();
        let changes = batches.iter().map(entry).chain([(INDEXED_KEY.into(), Some(stored))]);
        self.index.write(changes.collect()).map_err(failed)?;
        if self.indexed >= self.swept + STEP {
            self.swept = self.indexed;
            let oldest = root.results(Cursor::START, 1)?;
            let first = oldest.first().map_or(Cursor(u64::MAX), |batch| batch.cursor);
            self.sweep(first).map_err(failed)?;
        }
        Ok(())
    }

    /// Removes keys before the cursor `first`, whose results the journal has dropped. One sweep
    /// removes more keys than one step adds, so the index stays bounded.
    fn sweep(&mut self, first: Cursor) -> io::Result<()> {
        let (mut from, mut dropped) = (vec![1], Vec::new());
        while dropped.len() < 4 * STEP
            && let Some((key, _)) = self.index.seek(&from)?
            && let Some((rule, cursor)) = key.split_last_chunk()
        {
            if u64::from_be_bytes(*cursor) < first.0 {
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
        root: &mut Node,
        rule: &str,
        mut after: Cursor,
        max_results: usize,
    ) -> Result<Vec<ResultBatch>, Error> {
        while self.indexed < root.last_cursor() {
            self.index_step(root)?;
        }
        let (prefix, mut found) = ([rule.as_bytes(), &[0]].concat(), Vec::<ResultBatch>::new());
        while found.iter().map(|batch| batch.ids.len()).sum::<usize>() < max_results
            && let Some((next, _)) = self.index.seek(&key(rule, after.next())).map_err(failed)?
            && let Some(last) = cursor_after(&prefix, &next)
        {
            let batches = root.results(last.previous(), max_results)?;
            if batches.first().is_none_or(|first| first.last_cursor() != last) {
                // The journal has dropped this batch.
                self.index.write(vec![(next, None)]).map_err(failed)?;
                continue;
            }
            after = batches.last().map_or(last, ResultBatch::last_cursor);
            found.extend(batches.into_iter().filter(|batch| &*batch.events.stream == rule));
        }
        Ok(found)
    }
}

#[test]
fn a_sweep_removes_the_dropped_results_of_every_rule_and_nothing_else() {
    let mut index = Box::new(fogcep_store::MemoryIndex::default());
    let key = |rule, cursor| key(rule, Cursor(cursor));
    let keys =
        [INDEXED_KEY.into(), key("a", 1), key("a", 4), key("ab", 2), key("b", 3), key("b", 5)];
    index.write(keys.iter().map(|key| (key.clone(), Some(Vec::new()))).collect()).unwrap();
    let mut results = RuleIndex { index, indexed: Cursor(5), swept: Cursor::START };
    results.sweep(Cursor(4)).unwrap();
    let is_kept = |key: Vec<u8>| results.index.seek(&key).unwrap().unwrap().0 == key;
    assert_eq!(keys.map(is_kept), [true, false, true, false, false, true]);
}
