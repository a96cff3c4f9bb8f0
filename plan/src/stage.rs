//! Stages: where rules end, and where history is kept.

use fogcep_language::rules::Program;
use fogcep_language::{Duration, Name};
use serde::{Deserialize, Serialize};

use crate::Flow;

/// Rules that read a flow and write their results to a node's journal, at one position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// That of its first rule by name. Its state is stored under it.
    pub name: Name,
    /// One rule, or the rules of a cycle through a table, with the streams and tables they read.
    pub program: Program,
    /// All that they read.
    pub input: Flow,
    /// How far before its position it subscribes.
    ///
    /// A partial match may have held back events that the next plan must then deliver, so this is
    /// the pattern's window wherever some plan could use one.
    pub look_back: Duration,
}

/// A program placed on a tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The coordinator's stages, each after those whose results it reads.
    pub stages: Vec<Stage>,
}
