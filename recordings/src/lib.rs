//! Files of recorded events, read as if they were sorted by time.
//!
//! Memory is bounded whatever the files' length and order. A [`Recording`] either sorts its input
//! first, spilling to a temporary file, or takes it to be sorted, and says so if it is not.

mod buffer;
mod charset;
mod csv;
mod file;
mod infer;
mod input;
mod jsonl;
mod layout;
mod merge;
mod report;
mod retime;
mod rows;
mod sort;
mod spill;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fogcep_model::Time;
use fogcep_model::columns::{Batch, Events};
use fogcep_model::rules::{Program, Stream};

use file::FileReader;
pub use infer::Inference;
pub use input::{Input, Source};
use merge::{Merge, Run};
pub use report::{RejectedRow, Report};
pub use rows::{Row, Rows};

/// More files than this are sorted one after another, and not read side by side.
const MAX_OPEN_FILES: usize = 64;

/// Why a recording cannot be read on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input names no file, or no stream.
    #[error("{0}")]
    Usage(String),
    /// A file cannot be read, or is not what its stream declares.
    #[error("{file}: {problem}")]
    File {
        /// Which file.
        file: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A row was rejected under [`Options::strict`], or has two readings.
    #[error("{0}")]
    Row(RejectedRow),
    /// The events of one instant do not fit in memory.
    #[error("the events near {0} are over the limit for one instant, 256 MiB")]
    Crowded(Time),
    /// The temporary file failed.
    #[error("cannot sort in the temporary folder; TMPDIR chooses another: {0}")]
    Spill(io::Error),
    /// [`Options::assume_sorted`] was wrong. Forget all batches, and open the recording without it.
    #[error("the input is not sorted by time")]
    Disorder,
}

/// How a recording is read.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The first rejected row is an error.
    pub strict: bool,
    /// Read each file once, as it lies, at the risk of [`Error::Disorder`]. Rows that are only a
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
    read_bytes: AtomicU64,
    /// Of a recording that is sorted first: the share of its bytes whose events have been given.
    merged_bytes: AtomicU64,
    /// 1, or 2 if the recording is sorted first.
    passes: AtomicU64,
}

impl Progress {
    fn start(&self, files: &[input::File], passes: u64) {
        let total_bytes = files.iter().filter_map(|file| file.size_bytes).sum();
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

/// Gives the events of some files as [`Batch`]es of whole instants, in order, without the repeats
/// of `DISTINCT` streams, and numbered.
pub struct Recording {
    streams: Arc<[Arc<Stream>]>,
    merge: Merge,
    report: Report,
    progress: Arc<Progress>,
    /// How many events were sorted, if any were.
    sorted_events: Option<u64>,
}

impl Recording {
    /// Opens the inputs. Unless they are taken to be sorted, this reads them to their ends.
    pub fn open(program: &Program, inputs: &[Input], options: &Options) -> Result<Self, Error> {
        let takes_input = |stream: &&Arc<Stream>| stream.intake().is_some();
        let streams: Arc<[_]> = program.streams.iter().filter(takes_input).cloned().collect();
        let files = input::files(inputs, &streams)?;
        let one_pass = options.assume_sorted
            && files.len() <= MAX_OPEN_FILES
            && files.iter().all(|file| file.size_bytes.is_some());

        let progress = options.progress.clone();
        progress.start(&files, if one_pass { 1 } else { 2 });

        let mut report = Report::default();
        let readers = files.iter().map(|file| FileReader::open(file, &streams, options));
        let (runs, sorted_events) = if one_pass {
            let runs = readers.map(|reader| Ok(Run::File(Box::new(reader?))));
            (runs.collect::<Result<_, Error>>()?, None)
        } else {
            let (runs, events) = sort::into_runs(readers, &streams, options, &mut report)?;
            (runs, Some(events))
        };
        Ok(Self {
            merge: Merge::new(runs, &streams, options.min_batch_events),
            streams,
            report,
            progress,
            sorted_events,
        })
    }

    /// Whether [`Recording::next_batch`] may yet give [`Error::Disorder`].
    pub fn is_tentative(&self) -> bool {
        self.sorted_events.is_none()
    }

    /// The next events; none at the end. No batch is empty, and the last ends right after the
    /// last event.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        let Some((mut all, until)) = self.merge.next(&mut self.report)? else { return Ok(None) };
        for (events, stream) in all.iter_mut().zip(&*self.streams) {
            if stream.intake().is_some_and(|intake| intake.distinct) {
                let with_repeats = events.len();
                events.drop_repeats();
                self.report.repeats += (with_repeats - events.len()) as u64;
            }
            events.number();
        }
        all.retain(|events| !events.is_empty());
        let batch = Batch { streams: all, until };
        self.report.events += batch.len() as u64;
        self.report.first_time = self.report.first_time.or(batch.first_time());
        self.report.last_time = batch.last_time();
        if let Some(sorted) = self.sorted_events {
            let share = (self.report.events + self.report.repeats) as f64 / sorted as f64;
            let merged_bytes = share * self.progress.total_bytes() as f64;
            self.progress.merged_bytes.store(merged_bytes as u64, Ordering::Relaxed);
        }
        Ok(Some(batch))
    }

    /// What has been read so far.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

/// One entry for each stream.
fn no_events(streams: &[Arc<Stream>]) -> Vec<Events> {
    streams.iter().map(|stream| Events::new(stream.name.clone(), stream.fields.clone())).collect()
}

/// Sorts by time, and says whether that changed anything. Files are always taken in the order of
/// their origins, so that is the order of equal times too.
fn sort_by_time(events: &mut Events) -> bool {
    if events.times.is_sorted() {
        return false;
    }
    let mut order: Vec<(Time, usize)> = events.times.iter().copied().zip(0..).collect();
    order.sort_by_key(|&(time, _)| time);
    *events = events.select(order.iter().map(|&(_, row)| row));
    true
}
