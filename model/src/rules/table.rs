//! Tables.

use std::sync::Arc;

use crate::{Field, Name, Value};

/// Rows by key: those of its file, then changed by its writers' results.
///
/// A table is thus a function of streams, and every engine that reads it keeps its own copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// Unique among streams, tables and rules.
    pub name: Name,
    /// All columns, the key's included.
    pub fields: Arc<[Field]>,
    /// The numbers of the key's columns.
    pub key: Vec<usize>,
    /// The rows at the start, with different keys, none null.
    pub rows: Vec<Vec<Value>>,
    /// Sorted by name, which is the order in which writes of equal time apply.
    pub writers: Vec<Writer>,
}

/// A rule that changes a table. A result of time t is seen by events later than t.
#[derive(Clone, Debug, PartialEq)]
pub struct Writer {
    /// The name of the rule whose results are written.
    pub rule: Name,
    /// Whether a result upserts its row or deletes it.
    pub write: Write,
    /// For each of the table's columns, the result's column of that name and type.
    pub columns: Vec<Option<usize>>,
}

/// What a result does to the row of its key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    /// Adds it, or sets the columns that the result has and keeps the others.
    Upsert,
    /// Removes it.
    Delete,
}
