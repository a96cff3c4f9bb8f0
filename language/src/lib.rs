//! The fogcep rule language: text to checked rules.
//!
//! What `fogcep-engine` re-exports of this crate is supported. The rest is internal to fogcep.

mod check;
mod compile;
mod errors;
pub mod files;
mod limits;
mod syntax;

pub use compile::{
    Declaration, DeclarationKind, SourceFile, compile, compile_sources, declarations, table_files,
};
pub use errors::{Errors, Mistake, Place};
