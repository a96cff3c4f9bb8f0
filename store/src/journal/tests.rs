use std::sync::Arc;

use fogcep_model::columns::{EventId, Origin};
use fogcep_model::{Field, Type, Value};

use fogcep_model::Duration;
use fogcep_proto::Plain;

use super::tail::READ_BYTES;
use super::*;
use crate::{Folder, MemoryDisk};

/// Small enough that a few dozen events seal a segment and rewrite the log.
const SMALL: Limits = Limits { size_bytes: u64::MAX, age: None, tail_bytes: 600 };

fn at(second: i64) -> Time {
    Time::from_seconds(second)
}

fn open(disk: &MemoryDisk, limits: Limits) -> Result<Journal, Error> {
    Journal::open(Box::new(disk.clone()), limits, DiskId(7))
}

fn events_of(field: &str, rows: &[(i64, i64)]) -> Events {
    let fields: Arc<[Field]> = [Field { name: field.into(), ty: Type::Int }].into();
    let mut events = Events::new("s".into(), fields);
    for &(second, value) in rows {
        events.push(
            EventId { time: at(second), origin: Origin::new("n"), ordinal: 0 },
            &[value.into()],
        );
    }
    events
}

fn write(journal: &mut Journal, rows: &[(i64, i64)], until: i64) -> Result<(), Error> {
    journal.append(events_of("v", rows));
    journal.advance(&"s".into(), at(until), false);
    journal.commit(at(until))
}

/// (second, ordinal, value) of every event from a position, and the spans that were lost.
type Contents = (Vec<(i64, u32, i64)>, Vec<(Time, Time)>);

fn contents(journal: &mut Journal, mut from: Time) -> Contents {
    let (mut rows, mut lost) = (Vec::new(), Vec::new());
    while let Some(read) = journal.read("s", from).unwrap() {
        for (events, row) in read.events.iter().flat_map(|e| (0..e.len()).map(move |row| (e, row)))
        {
            let Value::Int(value) = events.value(row, 0) else { panic!("an INT was stored") };
            rows.push((events.times[row].micros() / 1_000_000, events.ordinals[row], value));
        }
        lost.extend(read.lost.then_some((from, read.until)));
        from = read.until;
    }
    (rows, lost)
}

fn flip(disk: &MemoryDisk, file: &str, offset: u64) {
    let mut disk = disk.clone();
    let (_, length) = disk.list().unwrap().into_iter().find(|(name, _)| name == file).unwrap();
    let mut bytes = vec![0; length as usize];
    disk.read(file, 0, &mut bytes).unwrap();
    bytes[offset as usize] ^= 0x10;
    disk.truncate(file, 0).unwrap();
    disk.append(file, &bytes).unwrap();
}

fn results(cursor: u64, count: usize) -> ResultBatch {
    ResultBatch { cursor, ids: vec![vec![7; 16]; count], ..ResultBatch::default() }
}

/// The first cursor of every batch that holds a result after that cursor.
fn cursors(journal: &mut Journal, after: u64) -> Vec<u64> {
    let (mut firsts, mut after) = (Vec::new(), Cursor(after));
    while let (batches, _) = journal.read_results(after, 5).unwrap()
        && let Some(last) = batches.last()
    {
        assert!(batches.len() <= 3, "a read stops at about the number that was asked for");
        after = results::last_cursor(last);
        firsts.extend(batches.iter().map(|batch| batch.cursor));
    }
    firsts
}

fn filled(disk: &MemoryDisk, limits: Limits) -> Journal {
    let mut journal = open(disk, limits).unwrap();
    (0..200).for_each(|second| write(&mut journal, &[(second, second)], second + 1).unwrap());
    journal
}

#[test]
fn events_are_released_by_time_and_then_by_arrival() {
    let mut journal = open(&MemoryDisk::default(), Limits::default()).unwrap();
    write(&mut journal, &[(5, 1), (3, 2), (9, 3)], 0).unwrap();
    write(&mut journal, &[(2, 4), (5, 5)], 6).unwrap();
    assert_eq!(contents(&mut journal, Time::MIN).0, [(2, 0, 4), (3, 0, 2), (5, 0, 1), (5, 1, 5)]);
    assert_eq!(contents(&mut journal, at(4)).0, [(5, 0, 1), (5, 1, 5)]);
    assert_eq!(journal.first_waiting("s"), Some(at(9)));
}

#[test]
fn nothing_staged_is_visible_and_a_group_takes_one_sync() {
    let disk = MemoryDisk::default();
    let mut journal = open(&disk, Limits::default()).unwrap();
    let syncs = disk.syncs();
    (0..100).for_each(|value| journal.append(events_of("v", &[(1, value % 2)])));
    journal.advance(&"s".into(), at(2), true);
    assert!(journal.read("s", Time::MIN).unwrap().is_none());
    journal.commit(at(2)).unwrap();
    assert_eq!(contents(&mut journal, Time::MIN).0, [(1, 0, 0), (1, 1, 1)], "repeats are dropped");
    assert_eq!(disk.syncs(), syncs + 1);
}

#[test]
fn a_read_never_splits_an_instant() {
    let mut journal = open(&MemoryDisk::default(), Limits::default()).unwrap();
    let rows: Vec<_> = (0..9_000).map(|value| (value / 3_000, value)).collect();
    write(&mut journal, &rows, 3).unwrap();
    let read = journal.read("s", Time::MIN).unwrap().unwrap();
    assert_eq!((read.events.unwrap().len(), read.until), (6_000, at(2)));
}

#[test]
fn large_events_are_read_a_few_at_a_time_from_the_log_and_from_segments() {
    for tail_bytes in [usize::MAX / 4, 0] {
        let (disk, limits) = (MemoryDisk::default(), Limits { tail_bytes, ..SMALL });
        let mut journal = open(&disk, limits).unwrap();
        let fields: Arc<[Field]> = [Field { name: "v".into(), ty: Type::Text }].into();
        let text = Value::from(&*"x".repeat(READ_BYTES / 3));
        for second in 0..10 {
            let mut events = Events::new("s".into(), fields.clone());
            let id = EventId { time: at(second), origin: Origin::new("n"), ordinal: 0 };
            events.push(id, std::slice::from_ref(&text));
            journal.append(events);
        }
        write(&mut journal, &[], 10).unwrap();
        let (mut journal, mut from, mut counts) = (open(&disk, limits).unwrap(), Time::MIN, vec![]);
        while let Some(read) = journal.read("s", from).unwrap() {
            counts.push(read.events.unwrap().len());
            from = read.until;
        }
        assert_eq!(counts, [3, 3, 3, 1]);
    }
}

#[test]
fn events_keep_the_fields_that_they_were_stored_under() {
    let mut journal = open(&MemoryDisk::default(), Limits::default()).unwrap();
    write(&mut journal, &[(1, 1)], 2).unwrap();
    journal.append(events_of("renamed", &[(2, 2)]));
    write(&mut journal, &[], 3).unwrap();
    let mut field =
        |from| journal.read("s", from).unwrap().unwrap().events.unwrap().fields[0].name.clone();
    assert_eq!((&*field(at(1)), &*field(at(2))), ("v", "renamed"));
}

#[test]
fn a_crash_at_any_write_keeps_every_acknowledged_group_and_no_part_of_another() {
    const GROUPS: i64 = 40;
    let mut crashes = 0;
    for writes in 0.. {
        let mut rng = fastrand::Rng::with_seed(writes);
        let disk = MemoryDisk::default();
        disk.fail_after(writes);
        // Each group holds two events that a later one releases, two results, and notes that count it.
        let run = |acknowledged: &mut i64| -> Result<Journal, Error> {
            let mut journal = open(&disk, SMALL)?;
            let stored = journal.read_note::<Plain<i64>>("groups")?.pop().unwrap_or_default().0;
            assert!(stored == *acknowledged || stored == *acknowledged + 1, "{writes} writes");
            for group in stored..GROUPS {
                journal.put_note("groups", &Plain(group + 1));
                journal.append_note("all", &Plain(group));
                journal.append_results(results(2 * group as u64 + 1, 2));
                write(&mut journal, &[(group + 2, group), (group + 1, -group)], group)?;
                *acknowledged = group + 1;
            }
            write(&mut journal, &[], GROUPS + 2)?;
            Ok(journal)
        };
        let mut acknowledged = 0;
        if run(&mut acknowledged).is_ok() {
            break;
        }
        crashes += 1;
        disk.crash(&mut rng);
        let mut journal = run(&mut acknowledged).unwrap();

        let mut expected: Vec<_> = (0..GROUPS).map(|g| (g + 2, 0, g)).collect();
        expected.extend((0..GROUPS).map(|g| (g + 1, u32::from(g > 0), -g)));
        expected.sort();
        assert_eq!(contents(&mut journal, Time::MIN), (expected, vec![]), "{writes} writes");
        let all = journal.read_note("all").unwrap().into_iter().map(|Plain::<i64>(group)| group);
        assert!(all.eq(0..GROUPS), "{writes} writes");
        assert_eq!(cursors(&mut journal, 0), Vec::from_iter((1..2 * GROUPS as u64).step_by(2)));
    }
    assert!(crashes > 2 * GROUPS + 10, "sealing and rewriting were among the writes");
}

#[test]
fn damage_before_the_last_group_of_the_log_is_refused() {
    let disk = MemoryDisk::default();
    drop(filled(&disk, Limits::default()));
    flip(&disk, "log", 500);
    assert!(matches!(open(&disk, SMALL), Err(Error::Damaged { offset: 400..=500, .. })));
}

#[test]
fn a_flipped_byte_in_a_segment_loses_only_a_reported_span() {
    let length = |disk: &MemoryDisk| disk.clone().list().unwrap()[1].1;
    for in_contents in [true, false] {
        let disk = MemoryDisk::default();
        drop(filled(&disk, SMALL));
        flip(&disk, "0000000001.segment", if in_contents { 30 } else { length(&disk) - 2 });
        let (rows, lost) = contents(&mut open(&disk, SMALL).unwrap(), Time::MIN);
        let [(from, until)] = lost[..] else { panic!("one span is lost, not {lost:?}") };
        let kept = (0..200).filter(|&second| !(from..until).contains(&at(second)));
        assert_eq!(rows, kept.map(|second| (second, 0, second)).collect::<Vec<_>>());
        assert!((150..200).contains(&rows.len()));
    }
}

#[test]
fn the_ring_drops_its_oldest_events_by_size_and_by_age_and_says_so() {
    let by_size = Limits { size_bytes: 1_000, ..SMALL };
    let by_age = Limits { age: Some(Duration::from_seconds(60)), ..SMALL };
    for limits in [by_size, by_age] {
        let mut journal = filled(&MemoryDisk::default(), limits);
        let (rows, lost) = contents(&mut journal, Time::MIN);
        assert_eq!(lost, [(Time::MIN, at(rows[0].0))]);
        assert_eq!(rows.len() as i64, 200 - rows[0].0);
        assert!(journal.segments.size_bytes < limits.size_bytes);
    }
}

#[test]
fn results_are_read_by_cursor_and_a_reader_passes_over_those_that_are_lost() {
    let (disk, limits) = (MemoryDisk::default(), Limits { size_bytes: 1_000, ..SMALL });
    let mut journal = open(&disk, limits).unwrap();
    for cursor in (1..400).step_by(2) {
        journal.append_results(results(cursor, 2));
        assert_eq!(journal.last_cursor(), Cursor(cursor - 1), "nothing staged is visible");
        journal.commit(at(0)).unwrap();
    }
    let mut journal = open(&disk, limits).unwrap();
    let kept = cursors(&mut journal, 0);
    assert!(kept[0] > 1 && kept.iter().copied().eq((kept[0]..400).step_by(2)), "{kept:?}");
    assert_eq!(cursors(&mut journal, 397), [397, 399], "a batch may begin before the cursor");
    assert_eq!((journal.last_cursor(), cursors(&mut journal, 400)), (Cursor(400), vec![]));

    let (oldest, length) = disk.clone().list().unwrap().remove(0);
    flip(&disk, &oldest, length - 2);
    let rest = cursors(&mut journal, 0);
    assert!(rest.len() < kept.len() && !rest.is_empty() && kept.ends_with(&rest), "{rest:?}");
}

#[test]
fn a_trickle_of_events_expires_too_without_new_writes_and_across_restarts() {
    let limits = Limits { age: Some(Duration::from_seconds(800)), ..Limits::default() };
    let disk = MemoryDisk::default();
    write(&mut open(&disk, limits).unwrap(), &[(0, 7)], 1).unwrap();
    let kept_at = |second: i64| {
        let mut journal = open(&disk, limits).unwrap();
        if journal.needs_commit(at(second)) {
            journal.commit(at(second)).unwrap();
        }
        assert!(!journal.needs_commit(at(second)));
        !contents(&mut journal, Time::MIN).0.is_empty()
    };
    let last = (1..1000).filter(|&second| kept_at(second)).max().unwrap();
    assert!((801..=902).contains(&last), "{last}");
    assert_eq!(disk.clone().list().unwrap().len(), 1, "only the log is left");
}

#[test]
fn a_log_or_a_segment_from_a_later_release_is_refused() {
    for file in ["log", "0000000001.segment"] {
        let disk = MemoryDisk::default();
        drop(filled(&disk, SMALL));
        flip(&disk, file, 7);
        let error = open(&disk, SMALL).err().unwrap().to_string();
        let words = [file, "format version 18", "upgrade"];
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}

#[test]
fn opening_a_folder_of_an_earlier_version_leaves_its_version() {
    let path = tempfile::tempdir().unwrap();
    drop(Folder::open(path.path()).unwrap());
    assert_eq!(Folder::version(path.path()).unwrap(), Some(Folder::VERSION));
    std::fs::write(path.path().join("version"), "fogcep data 1\n").unwrap();
    drop(Folder::open(path.path()).unwrap());
    assert_eq!(Folder::version(path.path()).unwrap(), Some(1));
}

#[test]
fn a_real_folder_is_locked_and_comes_back_whole() {
    let path = tempfile::tempdir().unwrap();
    let open = |id| Journal::open(Box::new(Folder::open(path.path()).unwrap()), SMALL, DiskId(id));
    let mut journal = open(1).unwrap();
    (0..60).for_each(|second| write(&mut journal, &[(second, second)], second + 1).unwrap());
    assert_eq!(Folder::open(path.path()).err().unwrap().kind(), std::io::ErrorKind::ResourceBusy);
    drop(journal);
    let mut journal = open(2).unwrap();
    assert_eq!((journal.id(), contents(&mut journal, Time::MIN).0.len()), (DiskId(1), 60));
}
