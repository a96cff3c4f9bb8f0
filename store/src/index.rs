//! Ordered maps that can be rebuilt from the journal.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::Path;

/// sled would otherwise take a gibibyte.
const CACHE_BYTES: u64 = 8 << 20;

/// A key and its value.
type Entry = (Vec<u8>, Vec<u8>);

/// An ordered map of bytes. A crash may lose its latest writes, or all of them, but no part of one.
pub trait Index: Send {
    /// Sets each key to its value, or removes it, all at once.
    fn write(&mut self, changes: Vec<(Vec<u8>, Option<Vec<u8>>)>) -> io::Result<()>;

    /// The entry with the least key that is not less than `key`.
    fn seek(&self, key: &[u8]) -> io::Result<Option<Entry>>;

    /// Removes everything.
    fn clear(&mut self) -> io::Result<()>;
}

/// An [`Index`] on disk.
pub struct SledIndex(sled::Db);

impl SledIndex {
    /// Opens the index in that folder. One that cannot be read is replaced by an empty one.
    pub fn open(path: &Path) -> io::Result<Self> {
        let open = || sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open();
        match open() {
            Ok(db) => Ok(Self(db)),
            Err(error) => {
                tracing::warn!(%error, "the index is unreadable, and will be rebuilt");
                std::fs::remove_dir_all(path)?;
                Ok(Self(open()?))
            }
        }
    }
}

impl Index for SledIndex {
    fn write(&mut self, changes: Vec<(Vec<u8>, Option<Vec<u8>>)>) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            }
        }
        Ok(self.0.apply_batch(batch)?)
    }

    fn seek(&self, key: &[u8]) -> io::Result<Option<Entry>> {
        let entry = self.0.range(key..).next().transpose()?;
        Ok(entry.map(|(key, value)| (key.to_vec(), value.to_vec())))
    }

    fn clear(&mut self) -> io::Result<()> {
        Ok(self.0.clear()?)
    }
}

/// An [`Index`] for tests and simulations, which a crash loses whole.
#[derive(Default)]
pub struct MemoryIndex(BTreeMap<Vec<u8>, Vec<u8>>);

impl Index for MemoryIndex {
    fn write(&mut self, changes: Vec<(Vec<u8>, Option<Vec<u8>>)>) -> io::Result<()> {
        for (key, value) in changes {
            match value {
                Some(value) => self.0.insert(key, value),
                None => self.0.remove(&key),
            };
        }
        Ok(())
    }

    fn seek(&self, key: &[u8]) -> io::Result<Option<Entry>> {
        let mut rest = self.0.range::<[u8], _>((Bound::Included(key), Bound::Unbounded));
        Ok(rest.next().map(|(key, value)| (key.clone(), value.clone())))
    }

    fn clear(&mut self) -> io::Result<()> {
        self.0.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_indexes_seek_write_and_clear_alike() {
        let folder = tempfile::tempdir().unwrap();
        let sled = SledIndex::open(folder.path()).unwrap();
        for mut index in [Box::new(sled) as Box<dyn Index>, Box::new(MemoryIndex::default())] {
            index.write(vec![(vec![1], Some(vec![10])), (vec![3], Some(vec![30]))]).unwrap();
            assert_eq!(index.seek(&[1]).unwrap(), Some((vec![1], vec![10])));
            index.write(vec![(vec![1], None)]).unwrap();
            assert_eq!(index.seek(&[0]).unwrap(), Some((vec![3], vec![30])));
            assert_eq!(index.seek(&[4]).unwrap(), None);
            index.clear().unwrap();
            assert_eq!(index.seek(&[]).unwrap(), None);
        }
    }
}
