//! Whole fleets in virtual time.

mod failures;
mod scenarios;
mod scripts;
mod search;
