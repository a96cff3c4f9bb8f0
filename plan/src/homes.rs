//! Where the keys of a rule without `AT` are decided.

use std::collections::BTreeSet;

use fogcep_model::Name;

/// A key's *home* is the one gateway at which it has been seen. The cloud decides all other keys.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyHomes {
    /// Every gateway runs the rule on its own events.
    Housed {
        /// The gateways that have seen a key without a home, and which the cloud therefore reads.
        read: BTreeSet<Name>,
    },
    /// The cloud has taken over all keys.
    Leaving {
        /// Why it has, in words.
        reason: String,
        /// The gateways that have yet to say how far they came.
        gateways: BTreeSet<Name>,
    },
    /// No key has a home.
    Cloud {
        /// Why not, in words.
        reason: String,
    },
}

impl KeyHomes {
    /// Whether that gateway has a stage for the rule.
    pub fn includes(&self, gateway: &str) -> bool {
        match self {
            Self::Housed { .. } => true,
            Self::Leaving { gateways, .. } => gateways.contains(gateway),
            Self::Cloud { .. } => false,
        }
    }
}
