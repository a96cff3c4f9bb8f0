//! What comes from a later release is refused, in words that say what to do.

use std::fs;

use fogcep_model::Time;
use fogcep_node_core::{Node, Settings};
use fogcep_proto::{Hello, PROTOCOL, down};
use fogcep_store::{Folder, MemoryDisk};

use crate::harness::{Fleet, text};

#[test]
fn a_child_that_speaks_a_later_protocol_is_told_so() {
    let (disk, now) = (Box::new(MemoryDisk::default()), Time::from_seconds(0).into());
    let mut relay = Node::open(Settings::new("relay"), disk, 1, now).unwrap();
    let link = relay.handle_accepted();
    let hello = Hello { protocol: PROTOCOL + 1, name: "gate".into(), ..Hello::default() };
    relay.handle_up(link, hello.into());
    let answer = relay.poll_down(link).unwrap().body;
    let Some(down::Body::Refusal(refusal)) = answer else { panic!("{answer:?}") };
    let words = format!("protocol {PROTOCOL}, not {}: upgrade", PROTOCOL + 1);
    assert!(refusal.reason.contains(&words), "{}", refusal.reason);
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
