//! Whole fleets in virtual time.

mod scenarios;
mod scripts;
