//! Upgrades the folders that the released version 1 left in `tests/fixtures`, on disks in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use fogcep_model::Time;
use fogcep_plan::DiskId;
use fogcep_store::{Disk, Error, Journal, Limits, MemoryDisk};

use super::files::{Files, HEADER_BYTES};
use super::upgrade_disks;

const SEGMENT: &str = "0000000000.segment";

/// The bytes of each file of a data folder, by its path there.
type Snapshot = BTreeMap<String, Vec<u8>>;

fn released(node: &str) -> Snapshot {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/fleet-1.tar.zst");
    let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(path).unwrap()).unwrap());
    let mut files = Snapshot::new();
    for mut entry in archive.entries().unwrap().map(Result::unwrap) {
        let path = entry.path().unwrap().into_owned();
        if let (Ok(name), true) = (path.strip_prefix(node), entry.header().entry_type().is_file()) {
            entry.read_to_end(files.entry(name.display().to_string()).or_default()).unwrap();
        }
    }
    files.retain(|name, _| !name.starts_with("index/"));
    files
}

/// A data folder, and the folder `trust` in it.
struct Disks([MemoryDisk; 2]);

impl Disks {
    fn with(files: &Snapshot) -> Self {
        let mut disks = <[MemoryDisk; 2]>::default();
        for (path, bytes) in files {
            let (disk, name) = path.strip_prefix("trust/").map_or((0, &**path), |name| (1, name));
            disks[disk].append(name, bytes).unwrap();
            disks[disk].sync(name).unwrap();
        }
        Self(disks)
    }

    fn upgrade(&mut self) -> Result<(), Error> {
        let [data, trust] = &mut self.0;
        upgrade_disks(data, Some(trust))
    }

    fn snapshot(&mut self) -> Snapshot {
        let mut snapshot = Snapshot::new();
        for (disk, prefix) in self.0.iter_mut().zip(["", "trust/"]) {
            let mut files = Files::list(disk).unwrap();
            for name in files.names() {
                snapshot.insert(format!("{prefix}{name}"), files.rest(&name, 0).unwrap());
            }
        }
        snapshot
    }

    fn journal(&self) -> Result<Journal, Error> {
        Journal::open(Box::new(self.0[0].clone()), Limits::default(), DiskId(0))
    }
}

fn upgraded(old: &Snapshot) -> Snapshot {
    let mut disks = Disks::with(old);
    disks.upgrade().unwrap();
    disks.snapshot()
}

fn size_bytes(files: &Snapshot) -> usize {
    files.values().map(Vec::len).sum()
}

/// Appends a group with that one entry to a log of version 1.
fn append_group(files: &mut Snapshot, entry: &[u8]) {
    let mut disks = Disks::with(files);
    let id = Files::list(&mut disks.0[0]).unwrap().header("log").unwrap().unwrap().id;
    [entry, &[0]].iter().for_each(|payload| id.push_frame(payload, files.get_mut("log").unwrap()));
}

#[test]
fn a_crash_at_any_write_leaves_a_folder_that_is_upgraded_to_the_same_bytes() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (node, failing) in [("east", 0), ("east", 1), ("cloud", 0), ("cloud", 1)] {
        let old = released(node);
        let new = upgraded(&old);
        let segments = new.iter().filter(|(name, _)| name.ends_with(".segment"));
        let largest_segment = segments.map(|(_, bytes)| bytes.len()).max().unwrap();
        let room = size_bytes(&old).max(size_bytes(&new)) + new["log"].len() + largest_segment;

        let crashes = (0..).take_while(|&writes| {
            let mut disks = Disks::with(&old);
            disks.0[failing].fail_after(writes);
            let Err(error) = disks.upgrade() else { return false };
            assert!(matches!(error, Error::Io { .. }), "{error}");
            assert!(size_bytes(&disks.snapshot()) <= room, "{node} took too much room");
            disks.0.iter().for_each(|disk| disk.crash(&mut rng));

            let left = disks.snapshot();
            let is_whole = old.iter().all(|(name, bytes)| left[name] == *bytes);
            assert!(is_whole || left["version"] == b"fogcep data 2\n", "version 1 would start");
            assert!(Disks::with(&left).journal().is_err(), "a journal opened halfway");
            disks.upgrade().unwrap();
            // A finished upgrade must have synced all that it wrote.
            disks.0.iter().for_each(|disk| disk.crash(&mut rng));
            assert!(disks.snapshot() == new, "{node}, after {writes} writes");
            true
        });
        assert!(crashes.count() >= 5);
    }
}

#[test]
fn an_upgraded_folder_is_not_written_again() {
    let mut disks = Disks::with(&upgraded(&released("cloud")));
    disks.0.iter().for_each(|disk| disk.fail_after(0));
    disks.upgrade().unwrap();
}

#[test]
fn a_node_that_has_enrolled_and_has_no_log_is_upgraded() {
    let mut old = released("west");
    let mut new = upgraded(&old);
    assert_ne!(new["trust/bulletin"], old["trust/bulletin"]);
    for files in [&mut old, &mut new] {
        files.retain(|name, _| name == "version" || name.starts_with("trust/"));
    }
    assert!(upgraded(&old) == new);
}

#[test]
fn a_torn_write_is_cut_off() {
    let old = released("west");
    let (new, mut longer) = (upgraded(&old), old.clone());
    // It forgets the note `orders`.
    append_group(&mut longer, b"\x05\x06orders");
    assert!(upgraded(&longer) != new);
    for end in old["log"].len()..longer["log"].len() {
        let (mut cut, mut garbled) = (longer.clone(), longer.clone());
        cut.get_mut("log").unwrap().truncate(end);
        garbled.get_mut("log").unwrap()[end] ^= 1;
        assert!(upgraded(&cut) == new && upgraded(&garbled) == new, "at byte {end}");
    }
}

#[test]
fn a_folder_that_cannot_be_read_is_left_as_it_was() {
    let [mut damaged, mut unknown, mut bulletin] = ["west"; 3].map(released);
    damaged.get_mut("log").unwrap()[HEADER_BYTES as usize + 4] ^= 1;
    append_group(&mut unknown, b"\x04\x03odd\x01\x01");
    bulletin.get_mut("trust/bulletin").unwrap().pop();
    for (old, words) in [
        (damaged, "`log` in the data folder is damaged at byte 16"),
        (unknown, "`odd` in the data folder: version 1 had no such note"),
        (bulletin, "`trust/bulletin` in the data folder: it is malformed"),
    ] {
        let mut disks = Disks::with(&old);
        let said = disks.upgrade().unwrap_err().to_string();
        assert!(said.contains(words), "{said}");
        assert!(disks.snapshot() == old, "{said}");
    }
}

#[test]
fn damage_to_a_segment_loses_only_what_it_touched() {
    let old = released("east");
    // For each stream: how many events can be read, and whether the journal reports a loss.
    let read = |damaged_byte: Option<usize>| {
        let mut files = old.clone();
        damaged_byte.inspect(|&byte| files.get_mut(SEGMENT).unwrap()[byte] ^= 0x10);
        let mut journal = Disks::with(&upgraded(&files)).journal().unwrap();
        ["door", "heat", "meter", "rain", "wind"].map(|stream| {
            let (mut from, mut events, mut is_lost) = (Time::MIN, 0, false);
            while let Some(read) = journal.read(stream, from).unwrap() {
                events += read.events.map_or(0, |events| events.len());
                (from, is_lost) = (read.until, is_lost || read.lost);
            }
            (events, is_lost)
        })
    };
    let whole = read(None);
    assert!(whole.iter().all(|&(events, is_lost)| events > 0 && !is_lost));
    assert_eq!(read(Some(0)), whole, "a header holds nothing that is needed");

    let lossy = |damaged_byte| {
        let changed = read(Some(damaged_byte)).into_iter().zip(whole).filter(|(a, b)| a != b);
        changed.inspect(|((events, is_lost), all)| assert!(*is_lost && *events < all.0)).count()
    };
    assert_eq!(lossy(HEADER_BYTES as usize + 4), whole.len(), "the list of all chunks");
    assert_eq!(lossy(old[SEGMENT].len() - 1), 1, "the last chunk");
}
