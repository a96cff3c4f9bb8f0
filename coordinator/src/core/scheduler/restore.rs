//! The first start after a restore from a backup.
//!
//! The restored stages simply subscribe again from their old positions. But the fleet has moved on
//! since the backup: nodes hold later orders, stages have had later incarnations, and origins may
//! have joined that the restored membership does not list. So the cloud's stages wait for a while,
//! until those origins have reconnected.

use fogcep_model::{Duration, Time};
use fogcep_proto::{catalog, message};
use fogcep_store::{Error, Journal};

const NOTE: &str = "catalog/restoration";

#[derive(Default)]
struct Note {
    restored_micros: u64,
    wait: Option<Duration>,
}

message!(Note as catalog::Restoration { restored_micros, wait });

/// Stages the note that makes the next start the first after a restore. The cloud's stages will
/// then stand still for `wait`.
pub fn mark_restored(journal: &mut Journal, now: Time, wait: Duration) {
    journal.put_note(NOTE, &Note { restored_micros: now.micros() as u64, wait: Some(wait) });
}

pub(in crate::core) struct Restore {
    restored_micros: u64,
    /// The steady time at which the cloud's stages go on.
    waits_until: Option<Time>,
}

impl Restore {
    /// A wait that a crash has cut short begins again.
    pub(super) fn load(now: Time, journal: &mut Journal) -> Result<Self, Error> {
        let Note { restored_micros, wait } = journal.read_note(NOTE)?.pop().unwrap_or_default();
        if let Some(seconds) = wait.map(Duration::seconds) {
            tracing::warn!(seconds, "restored; rules wait for the nodes to return");
        }
        Ok(Self { restored_micros, waits_until: wait.map(|wait| now + wait) })
    }

    /// The time of the last restore, or 0 if there was none.
    pub(super) fn restored_micros(&self) -> u64 {
        self.restored_micros
    }

    pub(in crate::core) fn is_waiting(&self) -> bool {
        self.waits_until.is_some()
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.waits_until
    }

    /// Tells whether the wait has just ended.
    pub(super) fn end_if_due(&mut self, now: Time, journal: &mut Journal) -> bool {
        let has_ended = self.waits_until.take_if(|until| *until <= now).is_some();
        if has_ended {
            tracing::info!("the rules go on from where the backup left them");
            journal.put_note(NOTE, &Note { restored_micros: self.restored_micros, wait: None });
        }
        has_ended
    }
}
