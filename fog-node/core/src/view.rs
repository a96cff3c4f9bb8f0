//! What the coordinator and a driver may see of a node.

use fogcep_model::{Name, Time};
use fogcep_plan::{DiskId, Gap};
use fogcep_proto::Member;
use fogcep_store::{Error, Journal};

use super::ledger::{self, ResultBatch};
use super::stage::Stage;
use super::{Node, Settings};

impl Node {
    /// How it was set up.
    pub fn settings(&self) -> &Settings {
        &self.cx.settings
    }

    /// The steady time of this turn, and the time of day if it trusts its clock.
    pub fn time(&self) -> (Time, Option<Time>) {
        (self.cx.clock.steady(), self.cx.clock.time())
    }

    /// Which journal it has.
    pub fn disk(&self) -> DiskId {
        self.cx.journal.id()
    }

    /// For whoever keeps notes that must be committed together with the node's.
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.cx.journal
    }

    /// The names from the topmost node that it can reach down to its parent.
    pub fn path(&self) -> &[String] {
        self.uplink.path()
    }

    /// The node itself, and every node that it can reach below itself.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        std::iter::once(&self.status.member).chain(self.cx.children.members())
    }

    /// Itself, or a node that it can reach below itself.
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.cx
            .children
            .member(name)
            .or((name == self.status.member.name).then_some(&self.status.member))
    }

    /// Grows whenever the members below it change.
    pub fn members_revision(&self) -> u64 {
        self.cx.children.revision()
    }

    /// Each of its stages by name, with its position.
    pub fn positions(&self) -> impl Iterator<Item = (Name, Time)> {
        self.stages.iter().map(|stage| (stage.id().0, stage.position()))
    }

    /// Every span that one of its stages will never evaluate.
    pub fn gaps(&self) -> Vec<Gap> {
        self.stages.iter().flat_map(Stage::gaps).collect()
    }

    /// The cursor of the last result in its ledger; 0 if there is none.
    pub fn last_cursor(&self) -> u64 {
        ledger::last_cursor(&self.cx.journal)
    }

    /// At the root: the cursor, in that node's ledger, of the last result copied from it.
    pub fn copied_from(&self, node: &str) -> u64 {
        self.mirrors.copied(node)
    }

    /// The next emissions that hold a result after that cursor: about `max_results` results, unless
    /// there are no more. The first may begin at or before the cursor.
    pub fn emissions(&mut self, after: u64, max_results: usize) -> Result<Vec<ResultBatch>, Error> {
        ledger::read(&mut self.cx.journal, after, max_results)
    }
}
