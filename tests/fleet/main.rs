//! Whole fleets of real processes.
//!
//! The tests that are ignored by default need mosquitto, PostgreSQL, aiosmtpd, libfaketime or
//! Chromium, or root and iproute2 and nftables:
//! `cargo test --test fleet -- --ignored`.

mod backup;
mod bytes;
mod commands;
mod console;
mod corrections;
mod demo;
mod exact;
mod fixtures;
mod harness;
mod inputs;
mod late;
mod links;
mod live;
mod metrics;
mod operations;
mod playback;
mod process;
mod security;
mod sinks;
mod versions;
