//! Types and events. The packed columns of events are the same in both versions.

use fogcep_model::Malformed;
use fogcep_proto::values::field::Kind;
use fogcep_proto::values::{Batch, Events, Field};

use super::{Decoded, Input, blob, decoders, get, list, records, variant};

/// No rule could build a type as deep as this. The limit keeps bad bytes from overflowing the stack.
const MAX_DEPTH: usize = 256;

records! {
    Events { stream, fields, packed: blob }
    Batch { streams, until }
}

decoders! {
    for Field: |bytes| Self { name: get(bytes)?, ..field_type(bytes)? };
}

/// Reads a type, as a field without a name.
pub(crate) fn field_type(bytes: &mut Input) -> Decoded<Field> {
    nested_type(bytes, 0)
}

fn nested_type(bytes: &mut Input, depth: usize) -> Decoded<Field> {
    let of = |kind| Field { kind, ..Field::default() };
    let member =
        |bytes: &mut Input| Ok(Field { name: get(bytes)?, ..nested_type(bytes, depth + 1)? });
    Ok(match variant(bytes)? {
        scalar @ 0..=7 => of(scalar),
        8 if depth < MAX_DEPTH => {
            let item = nested_type(bytes, depth + 1)?;
            Field { list_depth: item.list_depth + 1, ..item }
        }
        9 if depth < MAX_DEPTH => {
            Field { members: list(bytes, member)?, ..of(Kind::Record.into()) }
        }
        _ => return Err(Malformed),
    })
}

#[test]
fn a_type_without_end_is_malformed() {
    assert_eq!(field_type(&mut &[8, 8, 2][..]).map(|ty| (ty.list_depth, ty.kind)), Ok((2, 2)));
    for level in [&[8][..], &[9, 1, 0]] {
        assert_eq!(field_type(&mut &level.repeat(100_000)[..]), Err(Malformed));
    }
}
