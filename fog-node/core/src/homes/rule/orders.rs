//! What each home must know of a rule beyond its stage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::key::KeyHash;
use fogcep_model::rules::{Program, Table};
use fogcep_model::{Name, Time};
use fogcep_plan::{Assignment, DatedKey, Stage};

use super::HousedRule;
use crate::homes::Origin;
use crate::homes::directory::Directory;

/// The part of one home's assignment that the plan does not decide.
#[derive(Default)]
pub struct HomeOrders {
    moved: Vec<DatedKey>,
    granted: Option<Vec<DatedKey>>,
    ends: Option<Time>,
    /// The numbers of the rows that its own keys need, by table.
    rows: BTreeMap<Name, BTreeSet<usize>>,
}

impl HomeOrders {
    /// Completes the home's assignment with the rows of that program.
    pub fn add_to(self, assignment: &mut Assignment, program: &Program) {
        let Self { moved, granted, ends, rows } = self;
        (assignment.moved, assignment.granted, assignment.ends) = (moved, granted, ends);
        for (name, numbers) in rows {
            let tables = &mut Arc::make_mut(&mut assignment.stage.program).tables;
            if let Some((own, all)) =
                tables.iter_mut().find(|own| own.name == name).zip(program.table(&name))
            {
                *own = Arc::new(
                    all.with_rows(numbers.into_iter().map(|row| all.rows[row].clone()).collect()),
                );
            }
        }
    }
}

impl HousedRule {
    /// Adds the orders of each home, by the name of its stage.
    pub(in crate::homes) fn add_orders(
        &self,
        (program, origins): (&Program, &[Origin]),
        directory: &Directory,
        all: &mut BTreeMap<Name, HomeOrders>,
    ) {
        let (rule, is_gated) = (self.tenure.rule(), self.tenure.looks_up_rows);
        if self.tenure.ending.as_ref().is_some_and(|ending| ending.is_edit) {
            return;
        }
        let ends = self.tenure.ending.as_ref().map(|ending| match self.tenure.is_stateless() {
            true => ending.position.unwrap_or(Time::MAX),
            // The cloud replays each key from wherever its home stops.
            false => Time::MIN,
        });
        let blank =
            || HomeOrders { granted: is_gated.then(Vec::new), ends, ..HomeOrders::default() };
        // The directory may not know yet of a gateway that has just joined, or has lost its disk.
        let mut homes =
            BTreeMap::from_iter(origins.iter().map(|own| ((&own.node, own.disk.0), blank())));
        let home = |id| (&directory.place(id).node, directory.place(id).disk.0);

        for (key, moved) in self.keys.moved().iter().filter(|_| ends.is_none()) {
            for id in directory.gateways_of(key) {
                homes.entry(home(id)).and_modify(|own| own.moved.push(moved.clone()));
            }
        }
        let expected =
            rule.expected().map(|table| (table.clone(), (0..rule.key_count()).collect()));
        let uses = rule.own_rows(program).unwrap_or_default().into_iter().chain(expected);
        let uses =
            Vec::from_iter(uses.filter_map(|(name, parts)| {
                Some((row_numbers(program.table(&name)?), name, parts))
            }));
        // Only the gateway that has told of a key first is sent its rows.
        for seen in directory.keys.values().filter(|_| is_gated || !uses.is_empty()) {
            let (id, from) = seen.at[0];
            let Some(home) = homes.get_mut(&home(id)) else { continue };
            home.granted
                .iter_mut()
                .for_each(|all| all.push(DatedKey { key: seen.key.clone(), from }));
            for (numbers, table, parts) in &uses {
                if let Some(&row) =
                    numbers.get(&KeyHash::of(parts.iter().map(|&part| &seen.key[part])))
                {
                    home.rows.entry(table.clone()).or_default().insert(row);
                }
            }
        }
        all.extend(
            homes
                .into_iter()
                .map(|((node, _), orders)| (Stage::name_at_home(&rule.name, node), orders)),
        );
    }
}

fn row_numbers(table: &Table) -> BTreeMap<KeyHash, usize> {
    table.rows.iter().map(|row| KeyHash::of(&table.key_of(row))).zip(0..).collect()
}
