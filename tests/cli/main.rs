//! The `fogcep` command, as its users run it.

mod cases;
mod check;
mod run;
mod sandbox;
