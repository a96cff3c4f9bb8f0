//! Keeps sorted runs in a temporary file, which has no name and so cannot outlive the process.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use fogcep_model::Time;
use fogcep_model::columns::Events;

/// Writes runs one after another. A block is its length, its watermark, and the packed events of
/// each stream.
#[derive(Default)]
pub(crate) struct Spill {
    file: Option<Arc<File>>,
    /// Where in the file the current run lies.
    run: Range<u64>,
    packed: Vec<u8>,
}

impl Spill {
    pub(crate) fn write(&mut self, all: &[Events], until: Time) -> io::Result<()> {
        self.packed.clear();
        all.iter().for_each(|events| events.pack(&[], &mut self.packed));
        let head = [self.packed.len() as i64, until.micros()].map(i64::to_le_bytes);
        let mut file: &File = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
        };
        file.write_all(head.as_flattened())?;
        file.write_all(&self.packed)?;
        self.run.end += (size_of_val(&head) + self.packed.len()) as u64;
        Ok(())
    }

    /// Ends a run of the blocks written since the last call. It may be read once all writing is
    /// done.
    pub(crate) fn end_run(&mut self) -> Option<SpilledRun> {
        let range = self.run.clone();
        self.run.start = self.run.end;
        Some(SpilledRun { file: self.file.clone()?, range })
    }
}

pub(crate) struct SpilledRun {
    file: Arc<File>,
    range: Range<u64>,
}

impl SpilledRun {
    /// Reads the next block, whose streams are those of `like`. Returns `None` at the end.
    pub(crate) fn read(&mut self, like: &[Events]) -> io::Result<Option<(Vec<Events>, Time)>> {
        if self.range.is_empty() {
            return Ok(None);
        }
        let (mut file, mut head) = (&*self.file, [[0; 8]; 2]);
        file.seek(SeekFrom::Start(self.range.start))?;
        file.read_exact(head.as_flattened_mut())?;
        let [length, until] = head.map(i64::from_le_bytes);
        let mut packed = vec![0; length as usize];
        file.read_exact(&mut packed)?;
        self.range.start += (size_of_val(&head) + packed.len()) as u64;
        let rest = &mut &packed[..];
        let unpack = |like: &Events| like.empty_like().unpack(&[], rest).map_err(io::Error::other);
        Ok(Some((like.iter().map(unpack).collect::<io::Result<_>>()?, Time::from_micros(until))))
    }
}
