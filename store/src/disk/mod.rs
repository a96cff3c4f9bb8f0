//! What the journal needs of a file system.

mod folder;
mod memory;

use std::io;

pub use folder::Folder;
pub use memory::MemoryDisk;

/// A flat set of named files.
///
/// A crash may keep, lose or garble any byte that was appended after the file's last `sync`.
/// It touches nothing else.
pub trait Disk: Send {
    /// The name and length of every file.
    fn list(&mut self) -> io::Result<Vec<(String, u64)>>;

    /// Fills `buffer` from that offset, or fails.
    fn read(&mut self, file: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Appends to a file, creating it if need be.
    fn append(&mut self, file: &str, bytes: &[u8]) -> io::Result<()>;

    /// Makes the file's contents durable.
    fn sync(&mut self, file: &str) -> io::Result<()>;

    /// Cuts a file short, durably.
    fn truncate(&mut self, file: &str, length: u64) -> io::Result<()>;

    /// Renames a synced file over any other of that name, at once and durably.
    fn rename(&mut self, from: &str, to: &str) -> io::Result<()>;

    /// Removes a file. A crash may bring it back.
    fn remove(&mut self, file: &str) -> io::Result<()>;
}
