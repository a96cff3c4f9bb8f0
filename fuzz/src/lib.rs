//! Internal to fogcep: fuzz targets for everything that reads bytes from outside.
//!
//! `fuzz/run` drives them with libFuzzer, and `tests/fuzz.rs` with a few seeded mutations.

mod files;
mod journal;
mod link;
mod messages;
mod rules;

/// One reader under test.
pub struct Target {
    /// What `fuzz/run` calls it.
    pub name: &'static str,
    /// Panics if the reader breaks a promise, and tells whether it found the input sound.
    pub run: fn(&[u8]) -> bool,
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// All of them.
pub const TARGETS: [Target; 6] = [
    Target { name: "rules", run: rules::run, seeds: rules::seeds },
    Target { name: "messages", run: messages::run, seeds: messages::seeds },
    Target { name: "files", run: files::read, seeds: files::seeds },
    Target { name: "inference", run: files::infer, seeds: files::samples },
    Target { name: "journal", run: journal::run, seeds: journal::seeds },
    Target { name: "link", run: link::run, seeds: link::seeds },
];

/// Reads every value, as a rule might.
fn inspect(events: &fogcep_model::columns::Events) {
    let mut json = Vec::new();
    (0..events.len()).for_each(|row| fogcep_formats::write_event(&mut json, events, row));
}
