//! Lists of positions, by key.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Head, KeyHash};
use crate::state::{Position, Ring};

/// A sweep for fewer expired rows than this, and less memory than that, would not pay.
const SWEEP_ROWS: u64 = 32;
const SWEEP_BYTES: usize = 4096;
const PATIENT_TURNS: u64 = 16;

type List = SmallVec<[Position; 2]>;

/// Holds a list of *entries* for each key. An entry is `width` positions.
///
/// An entry is dead once its first position lies before the `start` of its log. Dead entries stay
/// until their list is full or the log has turned over, so readers must skip them.
pub(crate) struct Lists {
    table: HashMap<KeyHash, List>,
    width: usize,
    heap_bytes: usize,
    swept_to: Position,
}

impl Lists {
    pub(crate) fn new(width: usize) -> Self {
        Self { table: HashMap::default(), width, heap_bytes: 0, swept_to: 0 }
    }

    #[inline]
    pub(crate) fn get(&self, key: KeyHash) -> &[Position] {
        self.table.get(&key).map_or(&[], |list| list)
    }

    /// The key's list, with room for one more entry.
    #[inline]
    pub(crate) fn with_room(&mut self, key: KeyHash, start: Position) -> &mut List {
        let list = self.table.entry(key).or_default();
        if list.len() + self.width > list.capacity() {
            make_room(list, self.width, start, &mut self.heap_bytes);
        }
        list
    }

    /// Lists a row of a log, whose rows before `ordered_from` may be out of order.
    #[inline]
    pub(super) fn file(
        &mut self,
        key: KeyHash,
        row: Position,
        log: &Ring<Head>,
        ordered_from: Position,
    ) {
        let list = self.with_room(key, log.start());
        if row >= ordered_from {
            list.push(row);
        } else {
            let is_earlier =
                |&own: &Position| own < log.start() || log.header(own).precedes(log.header(row));
            list.insert(list.iter().rposition(is_earlier).map_or(0, |at| at + 1), row);
        }
    }

    /// Keeps the key's entries that `keep` accepts.
    #[inline]
    pub(crate) fn retain(&mut self, key: KeyHash, keep: impl FnMut(&[Position]) -> bool) {
        if let Some(list) = self.table.get_mut(&key) {
            retain(list, self.width, keep);
        }
    }

    /// Drops dead entries and idle keys once the log has turned over, or after several turns while
    /// the keys are few. Idle keys thus take no more room than live ones could, at a constant cost
    /// for each event.
    #[inline]
    pub(crate) fn sweep(&mut self, start: Position, end: Position) {
        let (expired, live) = (start - self.swept_to, end - start);
        let pays = expired >= SWEEP_ROWS || expired > 0 && self.heap_bytes > SWEEP_BYTES;
        let turns = if self.table.len() as u64 <= 2 * live { PATIENT_TURNS } else { 1 };
        if pays && expired >= turns * live {
            self.sweep_now(start);
        }
    }

    fn sweep_now(&mut self, start: Position) {
        (self.swept_to, self.heap_bytes) = (start, 0);
        self.table.retain(|_, list| {
            drop_dead(list, self.width, start);
            if !list.is_empty() && list.len() * 8 < list.capacity() {
                list.shrink_to_fit();
            }
            self.heap_bytes += if list.is_empty() { 0 } else { heap_bytes(list) };
            !list.is_empty()
        });
        self.table.shrink_to(self.table.len() * 4 + 2 * SWEEP_ROWS as usize);
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.table.capacity() * (size_of::<(KeyHash, List)>() + 1) * 8 / 7 + self.heap_bytes
    }
}

#[inline(never)]
fn make_room(list: &mut List, width: usize, start: Position, counted_bytes: &mut usize) {
    drop_dead(list, width, start);
    let wanted = (2 * list.len()).max(list.len() + width);
    if wanted > list.capacity() {
        *counted_bytes -= heap_bytes(list);
        list.reserve(wanted - list.len());
        *counted_bytes += heap_bytes(list);
    }
}

#[inline]
fn drop_dead(list: &mut List, width: usize, start: Position) {
    if width > 1 {
        return retain(list, width, |entry| entry[0] >= start);
    }
    // This loop has no branch, which would be mispredicted once in each list.
    let (positions, mut kept) = (&mut list[..], 0);
    for at in 0..positions.len() {
        positions[kept] = positions[at];
        kept += usize::from(positions[at] >= start);
    }
    list.truncate(kept);
}

#[inline]
fn retain(list: &mut List, width: usize, mut keep: impl FnMut(&[Position]) -> bool) {
    let (positions, mut kept) = (&mut list[..], 0);
    for at in (0..positions.len()).step_by(width) {
        if keep(&positions[at..at + width]) {
            if at > kept {
                positions.copy_within(at..at + width, kept);
            }
            kept += width;
        }
    }
    list.truncate(kept);
}

fn heap_bytes(list: &List) -> usize {
    if list.spilled() { list.capacity() * size_of::<Position>() } else { 0 }
}
