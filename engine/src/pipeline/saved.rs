//! A pipeline's rules and tables in a checkpoint.

use fogcep_model::{Canonical, Time, rules};
use fogcep_proto::checkpoint;

use super::runner::State;
use super::{Node, Pipeline};
use crate::snapshot::{Chosen, Loader, Restored, Saver};
use crate::state::Slot;
use crate::table::Table;

/// A table keeps its saved rows only while its fields, its key and its file stay the same.
fn fingerprint(table: &rules::Table) -> u64 {
    (&table.fields, &table.key, &table.rows).fingerprint()
}

impl Pipeline {
    pub(crate) fn save_rules(&self, chosen: Chosen<'_>) -> impl Iterator<Item = checkpoint::Rule> {
        self.rules().map(move |(node, runner)| {
            runner.save(self.agenda.counts[node], Saver::new(self.watermark, chosen))
        })
    }

    /// Any key's rule may look up any row, so tables are always saved whole.
    pub(crate) fn save_tables(&self) -> impl Iterator<Item = checkpoint::Table> {
        let written = self.nodes.iter().filter_map(|node| match node {
            // A table that still awaits its history must await it after a restore too.
            Node::Table(writes) if !writes.is_dropped && !writes.catches_up => Some(writes),
            _ => None,
        });
        written.map(|writes| {
            let mut saver = Saver::new(self.watermark, &|_| true);
            self.tables[writes.table].save(&mut saver);
            let (name, fingerprint) =
                (writes.definition.name.to_string(), fingerprint(&writes.definition));
            checkpoint::Table { pipeline: 0, name, fingerprint, sections: saver.finish() }
        })
    }

    /// Restores each rule that `find` has, with the watermark at which it was saved, and each table from
    /// the first of `tables` that fits it. New and changed rules begin at `begins`.
    pub(crate) fn restore<'a>(
        &mut self,
        find: impl Fn(&str) -> Option<(&'a checkpoint::Rule, Time)>,
        tables: &[&checkpoint::Table],
        begins: Time,
    ) -> Restored {
        for (number, node) in self.nodes.iter_mut().enumerate() {
            match node {
                Node::Rule(runner) => {
                    runner.begins = begins;
                    if let Some((saved, watermark)) = find(&runner.rule.name) {
                        self.agenda.counts[number] = runner.restore(saved, watermark)?;
                    }
                    // The rule's next step tells its deadline.
                    let is_running = matches!(runner.state, State::Running(_));
                    self.timers
                        .set(number as Slot, if is_running { runner.begins } else { Time::MAX });
                }
                Node::Table(writes) => {
                    let wanted = (&*writes.definition.name, fingerprint(&writes.definition));
                    match tables.iter().find(|table| (&*table.name, table.fingerprint) == wanted) {
                        Some(saved) => {
                            let loader = Loader::new(begins, &saved.sections);
                            self.tables[writes.table] = Table::restore(&writes.definition, loader)?;
                        }
                        None => writes.catches_up = true,
                    }
                }
            }
        }
        Ok(())
    }
}
