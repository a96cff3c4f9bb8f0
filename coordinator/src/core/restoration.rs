//! What a coordinator does about having been restored from a backup.
//!
//! Its stages just subscribe again from their old positions. But the fleet has moved on: nodes hold
//! orders with later serials, stages have had later incarnations, and origins may have joined that
//! the restored roster does not know to wait for.

use fogcep_model::{Duration, Time};
use fogcep_plan::CLOUD;
use fogcep_store::{Error, Journal};
use serde::{Deserialize, Serialize};

use super::Coordinator;
use super::roster::Moment;

const NOTE: &str = "catalog/restoration";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Restoration {
    /// When it was last restored. Nodes take orders of another epoch whatever their serial.
    pub(super) epoch: u64,
    /// How long the cloud's stages stand still after a start, until they once have.
    wait: Option<Duration>,
    /// The steady time at which that ends.
    #[serde(skip)]
    pub(super) held_until: Option<Time>,
}

impl Restoration {
    /// Stages the note that makes the next start the first after a restore.
    pub(crate) fn mark(journal: &mut Journal, now: Time, wait: Duration) {
        let epoch = now.micros() as u64;
        journal.set_note(NOTE, &Self { epoch, wait: Some(wait), held_until: None });
    }

    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        Ok(journal.note(NOTE)?.pop().unwrap_or_default())
    }
}

impl Coordinator {
    /// Before the first plan of a start.
    pub(super) fn begin_restoration(&mut self) {
        let Some(wait) = self.restoration.wait else { return };
        tracing::warn!(seconds = wait.seconds(), "restored; rules wait for the nodes to return");
        self.restoration.held_until = Some(self.steady() + wait);
        let (time, last_incarnation) = (self.time(), self.register.last_incarnation);
        self.register.last_incarnation = last_incarnation.max(self.restoration.epoch);
        // What the coordinator itself took in after the backup was in no other journal.
        let moment = Moment { time, program: &self.rulebook.program, last_incarnation };
        self.roster.lose_events(&CLOUD.into(), moment);
        self.roster.save(self.node.journal());
    }

    pub(super) fn end_restoration_if_due(&mut self) -> Result<(), Error> {
        let now = self.steady();
        if self.restoration.held_until.take_if(|until| *until <= now).is_none() {
            return Ok(());
        }
        tracing::info!("the rules go on from where the backup left them");
        self.restoration.wait = None;
        self.node.journal().set_note(NOTE, &self.restoration);
        self.register.save(self.node.journal());
        self.command_cloud()
    }
}
