//! Times of a recording that have two readings, of which later rows may yet show the right one.
//!
//! Such a time is read in the way that the file could confirm. If it never does, it is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use jiff::civil;

use super::Misfit;
use super::digits::DAY_NUMBERS;
use crate::Time;

/// A line, and what is wrong with it unless the file shows more.
type Doubt = (u64, Misfit);

/// The open doubts of one file.
#[derive(Debug, Default)]
pub struct Doubts {
    line: AtomicU64,
    open: Mutex<Open>,
}

#[derive(Debug, Default)]
struct Open {
    /// The first number that was taken for seconds, and may be a spreadsheet's day.
    day_number: Option<Doubt>,
    /// For each offset that may be an interval's end, the clocks before it. There is no doubt once
    /// three have had that offset, because few intervals share their end.
    offsets: BTreeMap<i32, Option<(BTreeSet<civil::Time>, Doubt)>>,
}

impl Doubts {
    /// Notes the line whose times are read next.
    #[inline]
    pub fn set_line(&self, line: u64) {
        self.line.store(line, Ordering::Relaxed);
    }

    /// Lets the times of further events, stream by stream, settle a doubted number. It counts
    /// seconds if they run on beyond the range of day numbers. It is refused if dates follow.
    pub fn weigh<'a>(&self, streams: impl Iterator<Item = &'a [Time]>) -> Result<(), Doubt> {
        let mut open = self.open();
        let Some(doubt) = &open.day_number else { return Ok(()) };
        // In place of a missing date, a spreadsheet may hold 0, a day of 1900, or the last of 9999.
        let tells = |second: &i64| *second >= DAY_NUMBERS.end && *second != 2_958_465;
        let mut is_settled = false;
        for times in streams {
            match times.iter().map(|time| time.micros() / 1_000_000).find(tells) {
                Some(..31_536_000) => is_settled = true,
                Some(_) => return Err(doubt.clone()),
                None => {}
            }
        }
        open.day_number.take_if(|_| is_settled);
        Ok(())
    }

    /// The first doubt that nothing has settled.
    pub fn first(&self) -> Option<Doubt> {
        let open = self.open();
        let offsets = open.offsets.values().flatten().map(|(_, doubt)| doubt);
        offsets.chain(&open.day_number).min_by_key(|(line, _)| line).cloned()
    }

    pub(super) fn add_day_number(&self, misfit: Misfit) {
        self.open().day_number.get_or_insert((self.line.load(Ordering::Relaxed), misfit));
    }

    /// Notes a clock with an offset. `misfit` is `None` if the time is sure by itself.
    pub(super) fn add_offset(&self, clock: civil::Time, offset: i32, misfit: Option<Misfit>) {
        let (line, mut open) = (self.line.load(Ordering::Relaxed), self.open());
        match (open.offsets.get_mut(&offset), misfit) {
            (Some(known), _) => {
                known.take_if(|(clocks, _)| clocks.insert(clock) && clocks.len() == 3);
            }
            (None, Some(misfit)) => {
                _ = open.offsets.insert(offset, Some(([clock].into(), (line, misfit))))
            }
            (None, None) => {}
        }
    }

    fn open(&self) -> MutexGuard<'_, Open> {
        self.open.lock().expect("a panic ends the process")
    }
}
