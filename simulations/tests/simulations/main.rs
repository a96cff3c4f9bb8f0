//! Whole fleets in virtual time.

mod failures;
mod overload;
mod random_plans;
mod scenarios;
mod scripts;
mod search;
