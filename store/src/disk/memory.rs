//! A disk in memory that fails as real ones do.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use super::Disk;

/// A [`Disk`] for tests and simulations. Clones are the same disk, so one can outlive a node.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    files: BTreeMap<String, File>,
    writes_left: Option<u64>,
    syncs: u64,
}

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    synced: usize,
}

impl MemoryDisk {
    /// Cuts the power: each file keeps some of its unsynced bytes, one of them perhaps garbled.
    pub fn crash(&self, rng: &mut fastrand::Rng) {
        let mut state = self.state();
        state.writes_left = None;
        for file in state.files.values_mut() {
            let whole = file.bytes.len();
            let kept = if rng.bool() { whole } else { rng.usize(file.synced..=whole) };
            file.bytes.truncate(kept);
            if kept > file.synced && rng.bool() {
                file.bytes[rng.usize(file.synced..kept)] ^= 1 << rng.u8(..8);
            }
            file.synced = kept;
        }
    }

    /// Lets so many more writing operations succeed, and none after them until the next crash.
    pub fn fail_after(&self, writes: u64) {
        self.state().writes_left = Some(writes);
    }

    /// How often a file was synced.
    pub fn syncs(&self) -> u64 {
        self.state().syncs
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of the lock panics")
    }

    fn for_writing(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if let Some(left) = &mut state.writes_left {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        }
        Ok(state)
    }
}

impl State {
    fn file(&mut self, name: &str) -> io::Result<&mut File> {
        self.files.get_mut(name).ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Disk for MemoryDisk {
    fn list(&mut self) -> io::Result<Vec<(String, u64)>> {
        let state = self.state();
        Ok(state.files.iter().map(|(name, file)| (name.clone(), file.bytes.len() as u64)).collect())
    }

    fn read(&mut self, file: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut state = self.state();
        let rest = state.file(file)?.bytes.get(offset as usize..).unwrap_or_default();
        io::Read::read_exact(&mut { rest }, buffer)
    }

    fn append(&mut self, file: &str, bytes: &[u8]) -> io::Result<()> {
        self.for_writing()?.files.entry(file.into()).or_default().bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn sync(&mut self, file: &str) -> io::Result<()> {
        let mut state = self.for_writing()?;
        state.syncs += 1;
        let file = state.file(file)?;
        file.synced = file.bytes.len();
        Ok(())
    }

    fn truncate(&mut self, file: &str, length: u64) -> io::Result<()> {
        let mut state = self.for_writing()?;
        let file = state.file(file)?;
        file.bytes.truncate(length as usize);
        file.synced = file.bytes.len();
        Ok(())
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.for_writing()?;
        let file = state.files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&mut self, file: &str) -> io::Result<()> {
        self.for_writing()?.files.remove(file).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }
}
