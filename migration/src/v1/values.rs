//! Types and events. The packed columns of events are the same in both versions.

use fogcep_model::Malformed;
use fogcep_proto::values::field::Kind;
use fogcep_proto::values::{Batch, Events, Field};

use super::{Decoded, Input, blob, decoders, get, records, variant};

records! {
    Events { stream, fields, packed: blob }
    Batch { streams, until }
}

decoders! {
    for Field: |bytes| Self { name: get(bytes)?, ..field_type(bytes)? };
}

/// Reads a type, as a field without a name.
pub(crate) fn field_type(bytes: &mut Input) -> Decoded<Field> {
    let of = |kind| Field { kind, ..Field::default() };
    Ok(match variant(bytes)? {
        scalar @ 0..=7 => of(scalar),
        8 => {
            let item = field_type(bytes)?;
            Field { list_depth: item.list_depth + 1, ..item }
        }
        9 => Field { members: get(bytes)?, ..of(Kind::Record.into()) },
        _ => return Err(Malformed),
    })
}
