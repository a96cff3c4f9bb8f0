//! The state of a query: what it remembers of its input, then its joins, and then its window.

use fogcep_model::Malformed;
use fogcep_model::rules::{Query, Slicing};
use fogcep_proto::checkpoint::{Kind, Sections};

use super::state::{Partitions, Result, convert_input};
use super::{join, slices, window};
use crate::v1::{Input, get};

pub(super) fn convert(state: &[u8], query: &Query, to: &mut Sections) -> Result {
    let bytes = &mut { state };
    convert_input(&get(bytes)?, &get(bytes)?, to)?;
    if let Some(readings) = get::<Option<Partitions>>(bytes)? {
        readings.convert(Kind::Readings, to)?;
    }
    for number in 0..get(bytes)? {
        join::convert(bytes, number, to)?;
    }
    finish(bytes, query, to)
}

/// A query that takes slice rows has slices in place of all that stands before its window.
pub(super) fn sliced(state: &[u8], query: &Query, slicing: &Slicing, to: &mut Sections) -> Result {
    let bytes = &mut { state };
    slices::convert(bytes, slicing, to)?;
    finish(bytes, query, to)
}

fn finish(bytes: &mut Input, query: &Query, to: &mut Sections) -> Result {
    window::convert(bytes, query.window.as_ref(), to)?;
    if bytes.is_empty() { Ok(()) } else { Err(Malformed) }
}
