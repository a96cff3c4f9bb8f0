//! Reads files of recorded events as if they were sorted by time, reads the files of tables, and
//! [infers](Inference) streams from samples. All but [`compile_sources`] and
//! [`compile_noting_skips`] is internal to fogcep.
//!
//! Memory is bounded whatever the files' length and order. A [`Recording`] either sorts its input
//! first, spilling to a temporary file, or assumes that it is sorted and fails if it is not.

mod buffer;
mod content;
mod csv;
mod document;
mod dump;
mod encoding;
mod file;
mod fold;
mod guard;
mod infer;
mod input;
mod jsonl;
mod layout;
mod merge;
mod options;
mod parquet;
mod report;
mod retime;
mod rows;
mod sort;
mod spill;
mod table;
mod targets;
mod workbook;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use fogcep_model::columns::Batch;
use fogcep_model::rules::{Program, Stream};

pub use self::parquet::ParquetWriter;
pub use document::MAX_DOCUMENT_BYTES;
use file::FileReader;
pub use infer::Inference;
pub use input::{Input, Source};
use merge::{Merge, Run};
pub use options::{Options, Progress};
pub use report::{Error, RejectedRow, Report};
pub use rows::{Row, Rows};
pub use table::{compile_noting_skips, compile_sources, table_rows};

/// More files than this are sorted one after another, and not read side by side.
const MAX_OPEN_FILES: usize = 64;

/// Reads some files as [`Batch`]es in time order. Events of equal time share a batch and are
/// numbered, and `DISTINCT` streams lose their repeats.
pub struct Recording {
    streams: Arc<[Arc<Stream>]>,
    merge: Merge,
    report: Report,
    progress: Arc<Progress>,
    /// How many events were sorted, if any were.
    sorted_events: Option<u64>,
}

impl Recording {
    /// Opens the inputs. Unless they are assumed to be sorted, this reads them to their ends.
    pub fn open(program: &Program, inputs: &[Input], options: &Options) -> Result<Self, Error> {
        let takes_input = |stream: &&Arc<Stream>| stream.intake().is_some();
        let streams: Arc<[_]> = program.streams.iter().filter(takes_input).cloned().collect();
        let files = input::files(inputs, &streams)?;
        let one_pass = options.assume_sorted
            && files.len() <= MAX_OPEN_FILES
            && files.iter().all(|file| file.size_bytes.is_some());

        let progress = options.progress.clone();
        progress.start(input::total_bytes(&files), if one_pass { 1 } else { 2 });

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

    /// Returns the next batch, which is never empty. The last batch's watermark lies just after the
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
