//! How a recording is read, and how far the reading has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// How a recording is read.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The first rejected row is an error.
    pub strict: bool,
    /// Reads each file once without sorting, at the risk of [`Disorder`](crate::Error::Disorder).
    /// Rows that are only a little out of order are put right. Pipes ignore this, because they
    /// cannot be read again.
    pub assume_sorted: bool,
    /// Where another thread can watch the work.
    pub progress: Arc<Progress>,
    /// A batch waits for this many events, unless they are large.
    pub min_batch_events: usize,
    /// How many bytes of events are sorted in memory at a time. The default is 8 MiB.
    pub sort_memory_bytes: Option<usize>,
}

/// How far a recording has been read.
#[derive(Debug, Default)]
pub struct Progress {
    total_bytes: AtomicU64,
    pub(crate) read_bytes: AtomicU64,
    /// In the second pass of a sort, the share of the input's bytes whose events have been
    /// returned.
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

    /// The size of all files on disk, plus what pipes have given so far.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes.load(Ordering::Relaxed).max(self.read_bytes.load(Ordering::Relaxed))
    }

    /// How much of the total is done. If the input is sorted first, reading it counts for half.
    pub fn done_bytes(&self) -> u64 {
        let [read, merged, passes] = [&self.read_bytes, &self.merged_bytes, &self.passes]
            .map(|counter| counter.load(Ordering::Relaxed));
        (read + merged) / passes.max(1)
    }
}
