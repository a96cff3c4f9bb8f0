//! The first half of an external merge sort: cuts files in any order into sorted runs.

use std::collections::VecDeque;
use std::sync::Arc;

use fogcep_model::Time;
use fogcep_model::columns::Events;
use fogcep_model::rules::Stream;

use crate::file::FileReader;
use crate::merge::{Block, Merge, Run, no_events};
use crate::options::Options;
use crate::report::{Error, Report};
use crate::spill::Spill;

const SORT_MEMORY_BYTES: usize = 8 << 20;
/// A merge holds one block of each run.
const BLOCK_BYTES: usize = 64 << 10;
const MAX_MERGED_RUNS: usize = 128;

/// Reads the files to their ends. Returns few enough runs to merge at once, and the number of
/// events.
pub(crate) fn into_runs(
    readers: impl Iterator<Item = Result<FileReader, Error>>,
    streams: &Arc<[Arc<Stream>]>,
    options: &Options,
    report: &mut Report,
) -> Result<(Vec<Run>, u64), Error> {
    let memory_bytes = options.sort_memory_bytes.unwrap_or(SORT_MEMORY_BYTES);
    let mut spill = Spill::default();
    let mut runs = Vec::new();
    let mut held = no_events(streams);
    let mut chunk = no_events(streams);
    let (mut held_bytes, mut count) = (0, 0);
    for reader in readers {
        let mut reader = reader?;
        let mut more = true;
        while more {
            more = reader.read(&mut chunk, report)?;
            for (to, from) in held.iter_mut().zip(&mut chunk) {
                count += from.len() as u64;
                held_bytes += from.size_bytes();
                to.append(from);
                from.truncate(0);
            }
            if held_bytes > memory_bytes {
                blocks(&held)
                    .try_for_each(|(block, until)| spill.write(&block, until))
                    .map_err(Error::Spill)?;
                runs.extend(spill.end_run().map(Run::Spilled));
                held.iter_mut().for_each(|events| events.truncate(0));
                held_bytes = 0;
            }
        }
    }
    runs.push(Run::Memory(blocks(&held).collect::<VecDeque<_>>()));
    drop(held);

    while runs.len() > MAX_MERGED_RUNS {
        let mut spill = Spill::default();
        let mut short = std::mem::take(&mut runs).into_iter().peekable();
        while short.peek().is_some() {
            let mut merge = Merge::new(short.by_ref().take(MAX_MERGED_RUNS).collect(), streams, 0);
            while let Some((events, until)) = merge.next(report)? {
                for (block, own_until) in blocks(&events) {
                    spill.write(&block, own_until.min(until)).map_err(Error::Spill)?;
                }
            }
            runs.extend(spill.end_run().map(Run::Spilled));
        }
    }
    Ok((runs, count))
}

/// Sorts events into blocks, and never parts equal times. The last block's watermark is
/// [`Time::MAX`].
fn blocks(all: &[Events]) -> impl Iterator<Item = Block> {
    let numbered = all.iter().zip(0_u32..).flat_map(|(events, stream)| {
        events.times.iter().zip(0_u32..).map(move |(&time, row)| (time, stream, row))
    });
    let mut order: Vec<_> = numbered.collect();
    order.sort_by_key(|&(time, ..)| time);
    let bytes: usize = all.iter().map(Events::size_bytes).sum();
    let block_events = (BLOCK_BYTES / (bytes / order.len().max(1)).max(1)).max(1);
    let mut start = 0;
    let mut rows = vec![Vec::new(); all.len()];
    std::iter::from_fn(move || {
        let rest = &order[start..];
        let &(last, ..) = rest.get(block_events - 1).or(rest.last())?;
        let (block, after) = rest.split_at(rest.partition_point(|&(time, ..)| time <= last));
        start += block.len();
        rows.iter_mut().for_each(Vec::clear);
        block.iter().for_each(|&(_, stream, row)| rows[stream as usize].push(row as usize));
        let selected =
            all.iter().zip(&rows).map(|(events, rows)| events.select(rows.iter().copied()));
        Some((selected.collect(), after.first().map_or(Time::MAX, |&(time, ..)| time)))
    })
}
