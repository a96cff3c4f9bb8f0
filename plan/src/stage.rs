//! Stages: where rules end, and where history is kept.

use std::sync::Arc;

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time, Value};

use crate::{Cover, Flow, Gap, Op};

/// Rules that read a flow and write their results to a node's journal, at one position.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// The [`scoped`](crate::scoped) name of its first rule. The stage's state is stored under this name.
    pub name: Name,
    /// The node that runs it.
    pub home: Name,
    /// The node or the label value that it serves, if its rules have `AT`.
    pub scope: Option<Name>,
    /// One rule, or the rules of a cycle through a table, with the streams and tables they read.
    pub program: Arc<Program>,
    /// The flow of all events that the rules read.
    pub input: Flow,
    /// The journals from which that flow is computed.
    pub cover: Cover,
    /// The journals whose late events it takes, where those differ. A rule without state leaves the late
    /// events of its homes to the cloud.
    pub late_cover: Option<Cover>,
    /// How far before its position the stage subscribes.
    ///
    /// A plan may have held back events that the next must then deliver, so this is as late as any
    /// plan could make one.
    pub look_back: Duration,
}

impl Stage {
    /// Whether anything can ever move it.
    pub fn has_input(&self) -> bool {
        self.cover.streams().next().is_some() || matches!(self.input.op(), Op::Clock(_))
    }

    /// The journals whose late events it takes.
    pub fn late_suppliers(&self) -> &Cover {
        self.late_cover.as_ref().unwrap_or(&self.cover)
    }

    /// Whether it runs a rule without `AT` for the keys that have their home on its node.
    pub fn is_at_home(&self) -> bool {
        self.scope.is_some() && self.program.rules[0].at.is_none()
    }

    /// The name of the stage that [does so](Self::is_at_home) for that rule on that node.
    pub fn name_at_home(rule: &str, node: &str) -> Name {
        format!("{rule}@{node}/keys").into()
    }
}

/// A stage, and what the coordinator's catalog says about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// What to run.
    pub stage: Stage,
    /// Tells this stage from an earlier one of its name, whose state it must not take over.
    pub incarnation: u64,
    /// Where the stage begins if it is new. [`Time::MIN`] stands for the first event.
    pub start: Time,
    /// A paused stage keeps its state and its position, and reads nothing.
    pub paused: bool,
    /// Inputs that were retired or wiped. Whatever it has not read of these spans is lost.
    pub departed: Vec<Gap>,
    /// The keys that have left this home, each with the time from which the cloud gives its results.
    pub moved: Vec<DatedKey>,
    /// If the rule looks up rows at this home, the keys whose rows it has. Any other key waits for them.
    pub granted: Option<Vec<DatedKey>>,
    /// If the cloud takes over all keys, the position at which this home stops and says how far it came.
    pub ends: Option<Time>,
}

/// A key, and a time from which something holds for it.
#[derive(Clone, Debug, PartialEq)]
pub struct DatedKey {
    /// The key's values.
    pub key: Vec<Value>,
    /// The time.
    pub from: Time,
}

impl Assignment {
    /// Whether the stage replaces one whose state it could not take over.
    pub fn has_predecessor(&self) -> bool {
        self.departed.iter().any(|gap| gap.stream == self.stage.name)
    }
}
