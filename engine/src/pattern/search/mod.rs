//! The parts from which all three mechanisms are built: what a search sees and may spend, the
//! tests of gaps and absences, and the joining of more variables to those that are bound.

mod check;
mod context;
mod gaps;
mod link;
mod scene;
mod window;

pub(super) use self::check::{Check, Direction, Test};
pub(super) use self::context::{Context, Flow, Stop};
pub(super) use self::gaps::{Access, Gaps, Truth};
pub(super) use self::link::{Link, Scan, Verdict, Visit};
pub(super) use self::scene::{Missing, Scene, Seen, Skeleton, Trial};
pub(super) use self::window::{Floor, Window};
