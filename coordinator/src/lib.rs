//! The root of a fleet: catalog, membership, planning and the API.

pub mod core;
pub mod shell;
