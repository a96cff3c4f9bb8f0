//! Where an event was taken in.

use std::cmp::Ordering;
use std::fmt;

use internment::Intern;

/// The name of the node, or the place on the command line, that took an event in.
///
/// It is one word wide and orders by name. Each different name is kept for the life of the process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin(Intern<Interned>);

#[derive(PartialEq, Eq, Hash)]
struct Interned {
    name: Box<str>,
    digest: u64,
}

impl Origin {
    /// The origin of that name.
    pub fn new(name: &str) -> Self {
        let digest = xxhash_rust::xxh3::xxh3_64(name.as_bytes());
        Self(Intern::new(Interned { name: name.into(), digest }))
    }

    /// Its name.
    #[inline]
    pub fn name(self) -> &'static str {
        &self.0.as_ref().name
    }

    /// A hash of the name that is the same on every machine.
    #[inline]
    pub fn digest(self) -> u64 {
        self.0.digest
    }
}

/// The nameless origin of results, ticks and events pushed by an embedding program.
impl Default for Origin {
    #[inline]
    fn default() -> Self {
        static NAMELESS: std::sync::LazyLock<Origin> = std::sync::LazyLock::new(|| Origin::new(""));
        *NAMELESS
    }
}

impl Ord for Origin {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.name().cmp(other.name()) }
    }
}

impl PartialOrd for Origin {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
