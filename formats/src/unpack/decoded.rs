//! Events that are already decoded, as [`write_event`](crate::write_event) writes them.

use fogcep_model::Time;
use fogcep_model::columns::Events;

use crate::json::Json;
use crate::mapping::{Mapping, append_value};
use crate::record::{json_value, row_time};
use crate::refusal::Refusal;
use crate::write::DECODED_FIELDS;

/// Whether a row holds a decoded event.
pub fn is_decoded(row: Json) -> bool {
    row.exact_member(DECODED_FIELDS).is_some()
}

/// Appends a decoded event's fields, and returns its time and their size in bytes.
pub(super) fn append(
    mapping: &Mapping,
    row: Json,
    events: &mut Events,
) -> Result<(Time, usize), Refusal> {
    let fields = row.exact_member(DECODED_FIELDS).ok_or("`$fields` is missing")?;
    let mut bytes = 0;
    for (field, column) in mapping.stream.fields.iter().zip(&mut events.columns) {
        let value =
            fields.member(&field.name).map(|json| json_value(json, &field.ty, &mapping.zone));
        let value = value.transpose().map_err(|misfit| Refusal::misfit(&field.name, &misfit))?;
        bytes += append_value(&value.unwrap_or_default(), column);
    }
    let time = row_time(row, &mapping.zone).map_err(|misfit| Refusal::misfit("time", &misfit))?;
    Ok((time.ok_or("`ts` is missing")?, bytes))
}
