//! What an operator can ask of the coordinator. A refused command changes nothing, and an accepted
//! one is on disk, whole, after the next `work`.

use fogcep_language::Errors;
use fogcep_model::{Duration, Name};
use fogcep_node_core::{Settings, how_to_add_sink};
use fogcep_plan::CLOUD;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::roster::Moment;
use super::rulebook::Draft;
use super::{Change, Coordinator, Difference, Error, Version};

/// Why a command was refused.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    /// The rules, as they would then be, do not check.
    #[error(transparent)]
    Rules(#[from] Errors),
    /// It names something that the fleet does not have.
    #[error("the fleet has no {kind} `{name}`")]
    Unknown {
        /// `rule`, `node`, `sink` or `version`.
        kind: &'static str,
        /// As given.
        name: String,
    },
    /// It cannot be done, for this reason.
    #[error("{0}")]
    Impossible(String),
    /// The data folder failed.
    #[error(transparent)]
    Store(#[from] Error),
}

fn unknown(kind: &'static str, name: impl ToString) -> Refused {
    Refused::Unknown { kind, name: name.to_string() }
}

/// What a change of the rules did, or would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// The current version. A change that changes nothing makes no new one.
    pub version: u64,
    /// What changed.
    #[serde(flatten)]
    pub difference: Difference,
}

impl Coordinator {
    /// Adds or changes streams, tables and rules as one version.
    pub fn apply(&mut self, change: &Change) -> Result<Applied, Refused> {
        let draft = self.rulebook.with_change(change)?;
        if change.dry_run {
            draft.check_sinks(self.node.settings())?;
            return Ok(Applied { version: self.rulebook.version(), difference: draft.difference });
        }
        self.adopt(draft, "apply".into(), change.since)
    }

    /// Removes rules, streams or tables that nothing else needs.
    pub fn remove(&mut self, names: &[Name]) -> Result<Applied, Refused> {
        if let Some(name) = names.iter().find(|name| !self.rulebook.has(name)) {
            return Err(unknown("rule", name));
        }
        let program = &self.rulebook.program;
        for rule in program.rules.iter().filter(|rule| !names.contains(&rule.name)) {
            if let Some(name) =
                rule.streams().into_iter().chain(rule.tables()).find(|read| names.contains(read))
            {
                return Err(Refused::Impossible(format!(
                    "`{}` reads `{name}`; remove or change it first",
                    rule.name
                )));
            }
        }
        self.adopt(self.rulebook.without(names)?, "remove".into(), None)
    }

    /// Makes a new version that equals an earlier one; by default, the one before the current.
    pub fn rollback(&mut self, version: Option<u64>) -> Result<Applied, Refused> {
        let number = version.unwrap_or(self.rulebook.version().saturating_sub(1));
        let draft = self
            .rulebook
            .as_of(number, self.node.journal())?
            .ok_or_else(|| unknown("version", number))??;
        self.adopt(draft, format!("rollback to {number}"), None)
    }

    fn adopt(
        &mut self,
        draft: Draft,
        cause: String,
        since: Option<Duration>,
    ) -> Result<Applied, Refused> {
        draft.check_sinks(self.node.settings())?;
        let (difference, time) = (draft.difference.clone(), self.time());
        self.rulebook.adopt(draft, cause, time, self.node.journal());
        self.replan(since.unwrap_or_default())?;
        Ok(Applied { version: self.rulebook.version(), difference })
    }

    /// The versions that can be rolled back to, oldest first.
    pub fn history(&self) -> &[Version] {
        &self.rulebook.history
    }

    /// The current version as one rule file.
    pub fn text(&self) -> String {
        self.rulebook.text()
    }

    /// Stops a rule where it is. Rules that read it wait.
    pub fn pause(&mut self, rule: &str) -> Result<(), Refused> {
        self.set_paused(rule, true)
    }

    /// Lets a rule go on from where it was paused, so that it misses nothing which journals still hold.
    pub fn resume(&mut self, rule: &str) -> Result<(), Refused> {
        self.set_paused(rule, false)
    }

    fn set_paused(&mut self, rule: &str, is_paused: bool) -> Result<(), Refused> {
        let name =
            self.rulebook.program.rule(rule).ok_or_else(|| unknown("rule", rule))?.name.clone();
        let paused = &mut self.rulebook.paused;
        if if is_paused { paused.insert(name) } else { paused.remove(&name) } {
            self.rulebook.save(self.node.journal());
            self.issue_orders()?;
        }
        Ok(())
    }

    /// Stops waiting for a node, for good. What stages have not read of it becomes a gap. If it
    /// starts again it joins as a new origin.
    pub fn retire(&mut self, node: &str) -> Result<(), Refused> {
        let name = self.fog_node(node)?;
        let (time, last_incarnation) = (self.time(), self.register.last_incarnation);
        self.roster
            .retire(&name, Moment { time, program: &self.rulebook.program, last_incarnation });
        self.roster.save(self.node.journal());
        Ok(self.replan(Duration::ZERO)?)
    }

    /// Tells a node to prefer another parent, given by its name or by its URL.
    pub fn move_node(&mut self, node: &str, to: &str) -> Result<(), Refused> {
        let name = self.fog_node(node)?;
        let address = match self.roster.active().find(|(name, _)| &***name == to) {
            Some(_) if self.roster.topology().is_within(to, node) => {
                return Err(Refused::Impossible(format!(
                    "`{to}` is `{node}` or lies below it; move `{to}` first"
                )));
            }
            Some((_, parent)) if parent.address.is_empty() => {
                return Err(Refused::Impossible(format!(
                    "`{to}` has no address for children; give it --advertise URL, or --listen with a host"
                )));
            }
            Some((_, parent)) => parent.address.as_str().into(),
            None if to.contains("://") => to.into(),
            None => return Err(unknown("node", to)),
        };
        self.roster.nodes.entry(name).and_modify(|entry| entry.moved_to = Some(address));
        self.roster.save(self.node.journal());
        Ok(self.issue_orders()?)
    }

    fn fog_node(&self, name: &str) -> Result<Name, Refused> {
        match self.roster.nodes.get_key_value(name) {
            Some(_) if name == CLOUD => {
                Err(Refused::Impossible(format!("`{CLOUD}` is the coordinator itself")))
            }
            Some((name, _)) => Ok(name.clone()),
            None => Err(unknown("node", name)),
        }
    }
}

impl Draft {
    /// The sinks of `AT` rules are their homes', which say in their status if they lack one.
    pub(super) fn check_sinks(&self, cloud: &Settings) -> Result<(), Refused> {
        let rules = self.program.rules.iter();
        for rule in rules.filter(|rule| rule.at.is_none() && cloud.recording.is_none()) {
            if let Some(send) = rule.sends.iter().find(|send| !cloud.sinks.contains(&send.sink)) {
                let way_out = how_to_add_sink(&send.sink, &cloud.sinks);
                let (rule, sink) = (&rule.name, &send.sink);
                return Err(Refused::Impossible(format!(
                    "`{rule}` sends to `{sink}`, and the coordinator has no such sink: {way_out}, \
                     or let an AT clause run the rule on a node that has it"
                )));
            }
        }
        Ok(())
    }
}
