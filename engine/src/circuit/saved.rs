//! A circuit's part of a checkpoint.

use fogcep_model::rules::{self, Rule, Version};
use fogcep_model::{Name, Time};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::running::Health;
use super::{Circuit, Node, SavedRule};
use crate::state::Slot;
use crate::table::Table;

/// A written table in a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedTable {
    name: Name,
    /// Of its fields, its key and the rows of its file.
    fingerprint: u64,
    table: Table,
}

fn fingerprint(table: &rules::Table) -> postcard::Result<u64> {
    Ok(xxh3_64(&postcard::to_stdvec(&(&table.fields, &table.key, &table.rows))?))
}

impl Circuit {
    pub(crate) fn save_rules(&self) -> impl Iterator<Item = (&Rule, postcard::Result<SavedRule>)> {
        self.rules().map(|(node, running)| (&*running.rule, running.save(self.agenda.counts[node])))
    }

    pub(crate) fn save_tables(&self) -> impl Iterator<Item = postcard::Result<SavedTable>> {
        let written = self.nodes.iter().filter_map(|node| match node {
            // One that still awaits its history must await it after a restore too.
            Node::Table(writes) if !writes.is_dropped && !writes.catches_up => Some(writes),
            _ => None,
        });
        written.map(|writes| {
            let (name, table) = (writes.definition.name.clone(), self.tables[writes.table].clone());
            Ok(SavedTable { name, fingerprint: fingerprint(&writes.definition)?, table })
        })
    }

    /// Restores each rule for which `find` has a state of its version, and each table from the first of `tables`
    /// that fits it. The other rules begin at `begins`.
    pub(crate) fn restore(
        &mut self,
        find: &mut dyn FnMut(&Name) -> Option<(Version, SavedRule)>,
        tables: &[&SavedTable],
        begins: Time,
    ) -> postcard::Result<()> {
        for (number, node) in self.nodes.iter_mut().enumerate() {
            match node {
                Node::Rule(running) => {
                    running.begins = begins;
                    match find(&running.rule.name) {
                        Some((version, saved)) if version == running.rule.version => {
                            self.agenda.counts[number] = running.restore(saved)?;
                        }
                        Some((_, saved)) => running.inherit(&saved)?,
                        None => {}
                    }
                    // Its next step tells its deadline.
                    let is_well = matches!(running.health, Health::Well(_));
                    self.timers
                        .set(number as Slot, if is_well { running.begins } else { Time::MAX });
                }
                Node::Table(writes) => {
                    let wanted = (&writes.definition.name, fingerprint(&writes.definition)?);
                    match tables.iter().find(|t| (&t.name, t.fingerprint) == wanted) {
                        Some(saved) => self.tables[writes.table] = saved.table.clone(),
                        None => writes.catches_up = true,
                    }
                }
            }
        }
        Ok(())
    }
}
