//! The stored record of a rule whose keys have homes, or once had.

use std::sync::Arc;

use fogcep_model::rules::{Program, Rule, Version};
use fogcep_model::{Field, Name, Time};
use fogcep_plan::{Digest, KeyHomes, Source};
use fogcep_proto::{message, node as pb};

/// A home that was cut off brings results of earlier versions. So many sets of columns are understood.
const MAX_VERSIONS: usize = 16;

#[derive(Clone, PartialEq)]
pub(super) struct Tenure {
    /// Each stream that the rule reads, with only the fields of the key.
    pub(super) keyspace: Vec<Source>,
    /// The present version is the last.
    versions: Vec<Arc<Rule>>,
    /// The incarnation and the start of the cloud's stage. They are set once a gateway is there.
    pub(super) incarnation: Option<u64>,
    pub(super) start: Time,
    /// The gateways that the cloud's stage reads, sorted.
    pub(super) read: Vec<Name>,
    /// The version whose `EXPECT` table has been compared with the keys that were seen.
    pub(super) expected: Option<Version>,
    pub(super) ending: Option<Ending>,
    /// Whether any version has looked up rows, so that a home waits for those of each key.
    pub(super) looks_up_rows: bool,
}

/// The cloud decides all keys of the rule again.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Ending {
    pub(super) reason: String,
    /// The position at which its stage took over, once it has.
    pub(super) position: Option<Time>,
    /// The gateways that have yet to say how far they came.
    pub(super) gateways: Vec<Name>,
    /// Whether nothing more is needed of any gateway.
    pub(super) is_over: bool,
    /// Whether an edit has ended the homes. No key is replayed then, so their earlier results count.
    pub(super) is_edit: bool,
}

message! {
    Tenure as pb::Tenure { keyspace, versions, incarnation, start, read, expected, ending, looks_up_rows }
    Ending as pb::Ending { reason, position, gateways, is_over, is_edit }
}

/// The keyspace of a rule whose keys are independent. To a rule without state, keys mean nothing.
pub(super) fn keyspace(rule: &Rule, program: &Program) -> Option<Vec<Source>> {
    let source = |(stream, columns): (Name, Vec<usize>)| {
        let fields = program.fields(&stream)?;
        Some(Source::whole(stream, columns.iter().map(|&column| fields[column].clone()).collect()))
    };
    if rule.is_stateless(program) {
        return rule.streams().into_iter().map(|stream| source((stream, Vec::new()))).collect();
    }
    rule.key_columns(program)?.into_iter().map(source).collect()
}

impl Tenure {
    pub(super) fn new(rule: &Arc<Rule>, keyspace: Vec<Source>) -> Self {
        let (versions, start) = (vec![rule.clone()], Time::MIN);
        let (incarnation, read, expected, ending, looks_up_rows) = Default::default();
        Self { keyspace, versions, incarnation, start, read, expected, ending, looks_up_rows }
    }

    pub(super) fn rule(&self) -> &Arc<Rule> {
        self.versions.last().expect("a rule has a version")
    }

    /// How many of a result's first columns the homes go by.
    pub(super) fn key_count(&self) -> usize {
        self.keyspace.first().map_or(0, |source| source.fields.len())
    }

    pub(super) fn is_stateless(&self) -> bool {
        self.key_count() == 0
    }

    pub(super) fn set_rule(&mut self, rule: &Arc<Rule>) {
        self.versions.retain(|earlier| earlier.fields != rule.fields);
        self.versions.drain(..self.versions.len().saturating_sub(MAX_VERSIONS - 1));
        self.versions.push(rule.clone());
    }

    /// The latest version whose results have those columns.
    pub(super) fn version_with(&self, fields: &[Field]) -> Option<&Arc<Rule>> {
        self.versions.iter().find(|rule| *rule.fields == *fields)
    }

    pub(super) fn directory_name(&self) -> Digest {
        Digest::of(&(&self.keyspace, self.start))
    }

    /// The name of its directory, while the rule needs one.
    pub(super) fn directory(&self) -> Option<Digest> {
        let is_over = self.ending.as_ref().is_some_and(|ending| ending.is_over);
        (self.incarnation.is_some() && !is_over).then(|| self.directory_name())
    }

    /// The keys that are first seen from this time on mean nothing to the homes.
    pub(super) fn end(&self) -> Time {
        self.ending.as_ref().and_then(|ending| ending.position).unwrap_or(Time::MAX)
    }

    /// Lets the cloud's stage read that gateway, and returns whether it did not yet.
    pub(super) fn add_read(&mut self, node: &Name) -> bool {
        self.read
            .binary_search(node)
            .map_err(|place| self.read.insert(place, node.clone()))
            .is_err()
    }

    pub(super) fn layout(&self) -> KeyHomes {
        match self.ending.clone() {
            None => KeyHomes::Housed { read: self.read.iter().cloned().collect() },
            Some(Ending { reason, is_over: true, .. } | Ending { reason, is_edit: true, .. }) => {
                KeyHomes::Cloud { reason }
            }
            Some(Ending { reason, gateways, .. }) => {
                KeyHomes::Leaving { reason, gateways: gateways.into_iter().collect() }
            }
        }
    }
}
