//! Coordinators that replace each other.

use fogcep_coordinator::core::mark_restored;
use fogcep_plan::DiskId;
use fogcep_proto::node::StoredOrders;
use fogcep_proto::{Down, Plain, down};
use fogcep_simulations::Transit;
use fogcep_store::{Disk, Journal, Limits, MemoryDisk};

use super::*;

const REPLACED: &str = "it refused orders from a coordinator that a newer one has replaced";

fn copy(from: &MemoryDisk, to: &MemoryDisk) {
    let (mut from, mut to) = (from.clone(), to.clone());
    to.list().unwrap().iter().for_each(|(file, _)| to.remove(file).unwrap());
    for (file, length) in from.list().unwrap() {
        let mut bytes = vec![0; length as usize];
        from.read(&file, 0, &mut bytes).unwrap();
        to.append(&file, &bytes).and_then(|()| to.sync(&file)).unwrap();
    }
}

/// In these tests, each coordinator is recognised by the one rule that it has the gateways run.
impl History {
    fn ruled_by(rule: &str) -> Self {
        Self::of(two_gateways(), &format!("RULE {rule} SELECT v FROM A AT EACH NODE;"))
    }

    fn wait(&mut self) -> &mut Self {
        self.run_for(Duration::from_seconds(60)).unwrap();
        self
    }

    fn rule_by(&mut self, rule: &str) -> &mut Self {
        let text = format!("{STREAMS} RULE {rule} SELECT v FROM A AT EACH NODE;");
        let change = Edit { prune: true, ..edit(&text) };
        self.then("cloud", Change::Apply(change.into())).wait()
    }

    fn rulers(&self) -> [String; 2] {
        ["one", "two"].map(|node| self.status(node).unwrap().rules[0].rule.clone())
    }

    fn snapshot(&self) -> MemoryDisk {
        let snapshot = MemoryDisk::default();
        copy(self.disk("cloud"), &snapshot);
        snapshot
    }

    /// Replaces the coordinator by one that starts on this disk.
    fn start_on(&mut self, disk: &MemoryDisk) -> &mut Self {
        copy(disk, self.then("cloud", Change::Kill).disk("cloud"));
        self.then("cloud", Change::Restart).wait()
    }

    /// Runs `fogcep restore` on a machine whose clock is that many days behind, and starts the result.
    fn restore(&mut self, backup: &MemoryDisk, days_behind: i64) -> &mut Self {
        let (disk, now) =
            (MemoryDisk::default(), self.now() - Duration::from_seconds(days_behind * DAY));
        copy(backup, &disk);
        let mut journal =
            Journal::open(Box::new(disk.clone()), Limits::default(), DiskId(0)).unwrap();
        mark_restored(&mut journal, now, Duration::from_seconds(10));
        journal.commit(now).unwrap();
        self.start_on(&disk)
    }

    /// The stale coordinator is refused by both gateways, and `ruler`'s then works as before.
    #[track_caller]
    fn assert_fenced(&mut self, stale: &MemoryDisk, ruler: &str) {
        let current = self.snapshot();
        self.start_on(stale).rule_by("stale");
        assert_eq!(self.rulers(), [ruler; 2]);
        assert!(self.problems("one").contains(REPLACED), "{}", self.problems("one"));
        assert!(
            self.problems("cloud").contains("2 nodes follow a newer coordinator"),
            "{}",
            self.problems("cloud")
        );

        assert_eq!(self.start_on(&current).rule_by("next").rulers(), ["next"; 2]);
        assert_eq!(["cloud", "one", "two"].map(|node| self.problems(node)), [""; 3]);
    }
}

#[test]
fn a_restored_coordinator_takes_over_whatever_its_clock_and_fences_the_old_one() {
    for days_behind in [0, 10_000] {
        let mut fleet = History::ruled_by("saved");
        let backup = fleet.snapshot();
        let old = fleet
            .rule_by("old")
            .then("cloud", Change::Kill)
            .then("cloud", Change::Restart)
            .wait()
            .snapshot();
        assert_eq!(fleet.restore(&backup, days_behind).rulers(), ["saved"; 2]);
        fleet.assert_fenced(&old, "saved");
    }
}

#[test]
fn the_later_of_two_restores_wins_even_if_the_only_witness_of_the_first_returns_late() {
    for further in 0..4 {
        let mut fleet = History::ruled_by("saved");
        let backup = fleet.snapshot();
        fleet.then("two", Change::Cut).restore(&backup, 0).rule_by("first");
        // Each further restore puts the witness's epoch further ahead of the backup's.
        for _ in 0..further {
            let latest = fleet.snapshot();
            fleet.restore(&latest, 0);
        }
        let first = fleet.snapshot();
        fleet
            .then("one", Change::Cut)
            .then("two", Change::Heal)
            .restore(&backup, 100)
            .rule_by("second");
        assert_eq!(fleet.rulers(), ["first", "second"]);
        assert_eq!(fleet.then("one", Change::Heal).wait().rulers(), ["second"; 2]);
        fleet.assert_fenced(&first, "second");
    }
}

#[test]
fn a_new_coordinator_fences_the_old_one_once_it_has_rules() {
    let mut fleet = History::ruled_by("old");
    let old = fleet.snapshot();
    assert_eq!(fleet.start_on(&MemoryDisk::default()).rule_by("new").rulers(), ["new"; 2]);
    fleet.assert_fenced(&old, "new");
}

#[test]
fn a_start_on_an_empty_folder_by_mistake_fences_nobody() {
    let mut fleet = History::ruled_by("right");
    let right = fleet.snapshot();
    assert_eq!(fleet.start_on(&MemoryDisk::default()).status("one").unwrap().rules, []);
    assert_eq!(fleet.start_on(&right).rulers(), ["right"; 2]);
}

#[test]
fn a_node_that_joined_later_also_fences_the_old_coordinator() {
    let late = NodeSpec { is_absent: true, ..gateway("two", &["cloud"]) };
    let mut fleet = History::of(vec![gateway("one", &["cloud"]), late], "");
    let old = fleet.rule_by("saved").snapshot();
    fleet.restore(&old, 0).then("two", Change::Join).wait();
    fleet
        .then("two", Change::Crash)
        .then("two", Change::Restart)
        .wait()
        .assert_fenced(&old, "saved");
}

#[test]
fn orders_with_an_older_serial_are_refused() {
    let mut fleet = History::ruled_by("current");
    fleet.intercept(|message| {
        if let Transit::Down(Down { body: Some(down::Body::Orders(orders)) }) = message {
            orders.serial = 1;
        }
    });
    assert_eq!(fleet.rule_by("late").rulers(), ["current"; 2]);
    assert!(fleet.problems("one").contains("it refused orders that are older than its own"));
    // An idle node reads its clock only when something wakes it.
    assert_eq!(fleet.at(1000).event("one", "A", 0, 0).at(1001).problems("one"), "");
}

/// Format 1 stored orders without an epoch, and a catalog without one.
#[test]
fn a_fleet_from_before_epochs_takes_orders_and_can_fence() {
    let mut fleet = History::ruled_by("old");
    for node in ["cloud", "one", "two"] {
        let disk = fleet.then(node, Change::Kill).disk(node).clone();
        let mut journal = Journal::open(Box::new(disk), Limits::default(), DiskId(0)).unwrap();
        journal.forget_note("catalog/epoch");
        for Plain(stored) in journal.read_note::<Plain<StoredOrders>>("orders").unwrap() {
            journal.put_note(
                "orders",
                &Plain(StoredOrders { epoch: None, serial: u64::MAX, ..stored }),
            );
        }
        journal.commit(fleet.now()).unwrap();
        fleet.then(node, Change::Restart);
    }
    let backup = fleet.snapshot();
    assert_eq!(fleet.rule_by("upgraded").rulers(), ["upgraded"; 2]);
    let upgraded = fleet.snapshot();
    fleet.restore(&backup, 0).assert_fenced(&upgraded, "old");
}
