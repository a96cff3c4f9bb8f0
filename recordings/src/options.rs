//! How a recording is read, and how far the reading has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// How a recording is read.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The first rejected row is an error.
    pub strict: bool,
    /// Read each file once, as it lies, at the risk of [`Disorder`](crate::Error::Disorder). Rows that are only a
    /// little out of place are put right. Ignored for pipes, which cannot be read again.
    pub assume_sorted: bool,
    /// Where another thread can watch the work.
    pub progress: Arc<Progress>,
    /// A batch waits for this many events, unless they are large.
    pub min_batch_events: usize,
    /// How many bytes of events are sorted in memory at a time; 8 MiB if none.
    pub sort_memory_bytes: Option<usize>,
}

/// How far a recording has been read.
#[derive(Debug, Default)]
pub struct Progress {
    total_bytes: AtomicU64,
    pub(crate) read_bytes: AtomicU64,
    /// Of a recording that is sorted first: the share of its bytes whose events have been given.
    pub(crate) merged_bytes: AtomicU64,
    /// 1, or 2 if the recording is sorted first.
    passes: AtomicU64,
}

impl Progress {
    pub(crate) fn start(&self, total_bytes: u64, passes: u64) {
        self.total_bytes.store(total_bytes, Ordering::Relaxed);
        self.read_bytes.store(0, Ordering::Relaxed);
        self.merged_bytes.store(0, Ordering::Relaxed);
        self.passes.store(passes, Ordering::Relaxed);
    }

    /// The size of all files as they lie on disk, and of what pipes have given so far.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes.load(Ordering::Relaxed).max(self.read_bytes.load(Ordering::Relaxed))
    }

    /// How much of that is done. Where the input is sorted first, reading it counts for half.
    pub fn done_bytes(&self) -> u64 {
        let [read, merged, passes] = [&self.read_bytes, &self.merged_bytes, &self.passes]
            .map(|counter| counter.load(Ordering::Relaxed));
        (read + merged) / passes.max(1)
    }
}
