//! Patterns, windows, joins and alarms over ordered events.

pub mod columns;
