//! Regexes, zones and polygons, compiled once for each thread.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::Fault;

/// Texts that come from events may all differ, so a full cache starts again.
const MAX_ENTRIES: usize = 4096;

/// A cache of compiled patterns by their text. It also remembers the texts that failed.
pub(super) struct Cache<T> {
    compile: fn(&str) -> Result<T, String>,
    entries: RefCell<HashMap<Arc<str>, Option<T>>>,
}

impl<T> Cache<T> {
    pub(super) fn new(compile: fn(&str) -> Result<T, String>) -> Self {
        Self { compile, entries: RefCell::default() }
    }

    /// Calls `apply` with what `source` compiles to.
    pub(super) fn using<R>(
        &self,
        source: &Arc<str>,
        apply: impl FnOnce(&T) -> R,
    ) -> Result<R, Fault> {
        let mut entries = self.entries.borrow_mut();
        if let Some(entry) = entries.get(source) {
            return entry.as_ref().map(apply).ok_or(Fault::Invalid);
        }
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        let entry = entries.entry(source.clone()).or_insert((self.compile)(source).ok());
        entry.as_ref().map(apply).ok_or(Fault::Invalid)
    }
}
