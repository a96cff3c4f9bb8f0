//! A damaged journal gives an error, a gap or the events that were written, and never others.
//!
//! The input is a list of patches to a sound journal: a file, two bytes of offset and a new byte.
//! If its first byte is odd, the checksums are then made right, so that the damage gets past them.

use std::sync::{Arc, LazyLock};

use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::{Field, Time, Type, Value};
use fogcep_plan::DiskId;
use fogcep_proto::Plain;
use fogcep_store::{Disk, Journal, Limits, MemoryDisk};

const ID: DiskId = DiskId(7);
const SECONDS: i64 = 24;
const HEADER_BYTES: usize = 16;

fn open(disk: MemoryDisk) -> Result<Journal, fogcep_store::Error> {
    Journal::open(Box::new(disk), Limits { tail_bytes: 600, ..Limits::default() }, ID)
}

fn values(second: i64) -> [Value; 3] {
    let float = if second % 3 == 0 { Value::Null } else { Value::Float(second as f64 / 4.0) };
    [second.into(), float, format!("é{}", second % 2).into()]
}

/// The files of a journal with segments, a log, waiting events and a note.
static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let field = |(name, ty): (&str, Type)| Field { name: name.into(), ty };
    let fields = [("n", Type::Int), ("x", Type::Float), ("s", Type::Text)].map(field);
    let (fields, mut disk): (Arc<[_]>, _) = (fields.into(), MemoryDisk::default());
    let mut journal = open(disk.clone()).unwrap();
    journal.put_note("note", &Plain(String::from("text")));
    for second in 0..=SECONDS {
        let (mut events, time) =
            (Events::new("s".into(), fields.clone()), Time::from_seconds(second));
        events.push(EventId { time, origin: Origin::new("n"), ordinal: 0 }, &values(second));
        journal.append(events);
        journal.advance(&"s".into(), time, true);
        journal.commit(time).unwrap();
    }
    let files = disk.list().unwrap();
    assert!(files.len() > 1, "some events are in a segment");
    let read = |(name, length): (String, u64)| {
        let mut bytes = vec![0; length as usize];
        disk.read(&name, 0, &mut bytes).unwrap();
        (name, bytes)
    };
    files.into_iter().map(read).collect()
});

fn mend_checksums(file: &mut [u8]) {
    let mut rest = &mut file[HEADER_BYTES..];
    while let Some((head, body)) = rest.split_first_chunk_mut::<8>() {
        let length = u32::from_le_bytes([head[0], head[1], head[2], head[3]]);
        let Some((payload, after)) = body.split_at_mut_checked(length as usize) else { return };
        let checksum = crc32fast::hash(&[&ID.0.to_le_bytes(), &*payload].concat());
        head[4..].copy_from_slice(&checksum.to_le_bytes());
        rest = after;
    }
}

pub(crate) fn run(input: &[u8]) -> bool {
    let Some((mode, patches)) = input.split_first() else { return false };
    let (mut files, is_forged) = (FILES.clone(), mode % 2 == 1);
    for &[file, high, low, byte] in patches.as_chunks().0 {
        let bytes = &mut files[usize::from(file) % FILES.len()].1;
        let offset = usize::from(u16::from_be_bytes([high, low])) % bytes.len();
        bytes[offset] = byte;
    }
    let mut disk = MemoryDisk::default();
    for (name, mut bytes) in files {
        if is_forged {
            mend_checksums(&mut bytes);
        }
        disk.append(&name, &bytes).unwrap();
    }
    let Ok(mut journal) = open(disk) else { return false };
    _ = journal.read_note::<Plain<String>>("note");
    let (mut from, mut count) = (Time::MIN, 0);
    while let Ok(Some(read)) = journal.read("s", from) {
        assert!(read.until > from, "a reader moves on");
        from = read.until;
        let Some(events) = read.events else { continue };
        crate::events::inspect(&events);
        for row in (0..events.len()).filter(|_| !is_forged) {
            assert_eq!(events.values(row), values(events.times[row].micros() / 1_000_000));
        }
        count += events.len() as i64;
    }
    let end = Time::from_seconds(SECONDS + 1);
    journal.advance(&"s".into(), end, true);
    journal.commit(end).is_ok() && count == SECONDS
}

/// Each seed patches every file with a byte that it already has, so the journal stays valid.
pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let patch = |(file, (_, bytes)): (u8, &(String, Vec<u8>))| [file, 0, 40, bytes[40]];
    let patches = Vec::from_iter((0..).zip(&*FILES).flat_map(patch));
    [0, 1].map(|mode| [&[mode], &patches[..]].concat()).into()
}
