//! How an engine is set up.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use fogcep_model::{Name, Time};

/// How a [`Runtime`](crate::Runtime) runs its rules. Start from the default, as more may be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// What finds the candidates of patterns. It never changes a result.
    pub mechanism: Mechanism,
    /// The most that one rule's state may take, and likewise the results that it gives for one
    /// advance. A rule that needs more is stopped as overloaded. 512 MiB by default.
    pub rule_memory_bytes: usize,
    /// When the rules begin; by default at the first event. Earlier events only write tables.
    pub start: Option<Time>,
    /// Whether each rule that has a [`Slicing`](fogcep_model::rules::Slicing) also takes slice
    /// rows. Such a rule runs alike under every mechanism. A restored engine keeps the saved
    /// setting.
    #[doc(hidden)]
    pub takes_slices: bool,
    /// For benchmarks: the names of pattern variables, in the order in which they are to be joined.
    /// If it is not empty, no pattern changes its plan, and `Auto` means `Nfa`.
    #[doc(hidden)]
    pub order: Vec<Name>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mechanism: Mechanism::Auto,
            rule_memory_bytes: 512 << 20,
            start: None,
            takes_slices: false,
            order: Vec::new(),
        }
    }
}

/// What finds the candidates of patterns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum Mechanism {
    /// Whichever suits the rates that the engine measures.
    #[default]
    Auto,
    /// An automaton.
    Nfa,
    /// A tree of buffered joins.
    Tree,
    /// One multi-way join.
    Join,
    /// The language written out plainly and slowly, for every kind of rule.
    Reference,
}

impl Mechanism {
    /// Every mechanism.
    #[doc(hidden)]
    pub const ALL: [Self; 5] = [Self::Auto, Self::Nfa, Self::Tree, Self::Join, Self::Reference];

    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Nfa => "nfa",
            Self::Tree => "tree",
            Self::Join => "join",
            Self::Reference => "reference",
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is not that of a [`Mechanism`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no mechanism `{0}`; there are auto, nfa, tree, join and reference")]
pub struct UnknownMechanism(String);

impl FromStr for Mechanism {
    type Err = UnknownMechanism;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| UnknownMechanism(name.into()))
    }
}
