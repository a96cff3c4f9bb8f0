//! What another release wrote or says is upgraded, or else refused in words that say what to do.

use std::fs::{self, File};

use fogcep_proto::{Hello, Members, Message, Up};
use fogcep_store::Folder;

use crate::harness::{Fleet, text};
use crate::security::impostors::{identity, refusal};

#[test]
fn a_child_of_another_protocol_is_told_which_node_to_upgrade() {
    let mut fleet = Fleet::secure(&[]);
    let gate = identity(&mut fleet, "gate");
    for (protocol, words) in [
        (1, "upgrade fogcep on gate, which keeps journalling its events until then"),
        (3, "upgrade fogcep on cloud"),
    ] {
        let hello = Hello { protocol, name: "gate".into(), ..Hello::default() };
        let said = refusal(&fleet, "cloud", Some(&gate), vec![hello.into()]);
        assert_eq!(said, format!("cloud speaks protocol 2, not {protocol}: {words}"));
    }
}

/// A child sends both at once. Version 1 must read the first, and pass over the second.
#[test]
fn hello_has_the_bytes_of_protocol_1_and_members_a_number_that_it_does_not_know() {
    let hello = Hello { protocol: 2, name: "g".into(), disk: 1 };
    assert_eq!(Up::from(hello).encode_to_vec(), b"\x12\x0e\x08\x02\x12\x01g\x19\x01\0\0\0\0\0\0\0");
    assert_eq!(Up::from(Members::default()).encode_to_vec(), [9 << 3 | 2, 0]);
}

/// Version 1 can then restore the backup, which is the way back from an upgrade.
#[test]
fn a_folder_of_version_1_is_backed_up_as_it_is_and_upgraded_by_the_restore() {
    let fleet = Fleet::new(&[]);
    let unpack = |archive: File, folder| {
        let archive = zstd::Decoder::new(archive).unwrap();
        tar::Archive::new(archive).unpack(fleet.path(folder)).unwrap();
    };
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1.tar.zst");
    unpack(File::open(fixture).unwrap(), "old");
    let files = |folder: &str| {
        let read = |file| fs::read(fleet.path(folder).join(file)).unwrap();
        ["version", "log", "0000000000.segment", "trust/registry"].map(read)
    };
    let old = files("old/cloud");

    fleet.run(&["backup", "backup", "--data", "old/cloud"]);
    unpack(File::open(fleet.path("backup")).unwrap(), "copy");
    assert!(files("old/cloud") == old && files("copy") == old);
    assert_eq!(fs::read(fleet.path("copy/fogcep-backup")).unwrap(), b"1\n");

    let said = text(&fleet.attempt(&["restore", "backup", "--data", "new"]).stderr);
    let stored = fs::read_to_string(fleet.path("old/stored.jsonl")).unwrap().lines().count();
    assert!(said.contains(&format!("with the results up to cursor {stored};")), "{said}");
    assert_eq!(files("new")[0], b"fogcep data 2\n");
}

#[test]
fn a_later_folder_or_backup_is_refused_untouched() {
    let mut fleet = Fleet::new(&[]);
    fleet.apply("STREAM air (ppm INT);");
    fleet.kill("cloud");
    fleet.run(&["backup", "backup", "--data", "cloud"]);
    let mut archive = zstd::decode_all(&fs::read(fleet.path("backup")).unwrap()[..]).unwrap();
    // The first entry's contents follow its header.
    archive[512] += 1;
    fs::write(fleet.path("backup"), zstd::encode_all(&archive[..], 1).unwrap()).unwrap();
    fleet.write("cloud/version", &format!("fogcep data {}\n", Folder::VERSION + 1));
    let log = fs::read(fleet.path("cloud/log")).unwrap();

    for arguments in [
        "coordinator --insecure --listen 0 --data cloud",
        "backup another --data cloud",
        "restore backup --data new",
    ] {
        let output = fleet.attempt(&Vec::from_iter(arguments.split(' ')));
        let said = text(&output.stderr);
        let is_clear = said.contains("has format version") && said.contains("upgrade fogcep");
        assert!(output.status.code() == Some(1) && is_clear, "{arguments}: {said}");
    }
    assert_eq!(fs::read(fleet.path("cloud/log")).unwrap(), log);
}
