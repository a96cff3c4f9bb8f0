//! Internal to fogcep: fuzz targets for everything that reads bytes from outside.
//!
//! `fuzz/run` drives them with libFuzzer, and `tests/fuzz.rs` with a few seeded mutations.

mod events;
mod files;
mod journal;
mod link;
mod messages;
mod rules;

/// One reader under test.
pub struct Target {
    /// What `fuzz/run` calls it.
    pub name: &'static str,
    /// Panics if the reader breaks an invariant, and tells whether the reader accepted the input.
    pub run: fn(&[u8]) -> bool,
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every fuzz target.
pub const TARGETS: [Target; 6] = [
    Target { name: "rules", run: rules::run, seeds: rules::seeds },
    Target { name: "messages", run: messages::run, seeds: messages::seeds },
    Target { name: "files", run: files::read, seeds: files::seeds },
    Target { name: "inference", run: files::infer, seeds: files::samples },
    Target { name: "journal", run: journal::run, seeds: journal::seeds },
    Target { name: "link", run: link::run, seeds: link::seeds },
];
