//! The parts from which all three mechanisms are built: what a search sees and may spend, the tests
//! of contiguity and absences, and the joining of more variables to those that are bound.

mod bindings;
mod check;
mod constraints;
mod context;
mod link;
mod window;

pub(super) use self::bindings::{Bindings, Missing, Seen, Skeleton, Trial};
pub(super) use self::check::{Check, Direction, Test};
pub(super) use self::constraints::{Access, Constraints, Truth};
pub(super) use self::context::{Context, Flow, Stop};
pub(super) use self::link::{Link, Scan, Verdict, Visit};
pub(super) use self::window::{Floor, Window};
