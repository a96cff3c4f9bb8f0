//! The rules and the nodes for which homes are decided.

use std::collections::BTreeSet;

use fogcep_model::Name;
use fogcep_model::rules::{Program, Rule};
use fogcep_plan::{CLOUD, DiskId, Source, Takes};

use super::tenure;

/// A node that may take in events.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Its name.
    pub node: Name,
    /// The identity of its journal.
    pub disk: DiskId,
    /// The streams that it takes in.
    pub takes: Takes,
    /// Whether it plays a recording, so that its clock says nothing of other nodes' events.
    pub events_clock: bool,
}

impl Origin {
    pub(super) fn feeds(&self, keyspace: &[Source]) -> bool {
        keyspace.iter().any(|source| self.takes.contains(&source.stream))
    }
}

/// What the coordinator is about to plan for.
pub struct Setting<'a> {
    /// The streams, tables and rules.
    pub program: &'a Program,
    /// The nodes that are not retired.
    pub origins: Vec<Origin>,
    /// The rules that already have stages.
    pub running: BTreeSet<&'a Name>,
    /// Whether the strategy lets gateways decide.
    pub is_allowed: bool,
}

impl Setting<'_> {
    /// The rule's keyspace, or why its keys can have no homes.
    pub(super) fn keyspace(&self, rule: &Rule) -> Result<Vec<Source>, String> {
        if !self.is_allowed {
            return Err("the strategy is not `auto`".into());
        }
        rule.home_obstacle(self.program).map_or(Ok(()), Err)?;
        let keyspace = tenure::keyspace(rule, self.program).expect("its keys are independent");
        let feeding = || self.origins.iter().filter(|own| own.feeds(&keyspace));
        let takes_all =
            |own: &Origin| keyspace.iter().all(|source| own.takes.contains(&source.stream));
        let gateways = || feeding().filter(|own| &*own.node != CLOUD);
        if let Some(origin) = feeding().find(|own| own.events_clock) {
            Err(format!("{} plays a recording", origin.node))
        } else if !rule.is_stateless(self.program)
            && gateways().next().is_some()
            && !gateways().any(takes_all)
        {
            Err("no gateway takes in all its streams".into())
        } else {
            Ok(keyspace)
        }
    }

    pub(super) fn gateways(&self, keyspace: &[Source]) -> Vec<Name> {
        let gateways = self.origins.iter().filter(|own| &*own.node != CLOUD && own.feeds(keyspace));
        gateways.map(|own| own.node.clone()).collect()
    }
}
