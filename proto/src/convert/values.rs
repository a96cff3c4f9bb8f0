//! Types, values and events.

use fogcep_model::columns::{Batch, Cursor, EventId, Events, Origin, ResultId};
use fogcep_model::{Canonical, Duration, Field, Malformed, Take, Time, Type, Value};

use crate::values::field::Kind;
use crate::{Wire, convert, message, scalar, values as pb};

/// A rule cannot nest lists deeper than this.
const MAX_LIST_DEPTH: u32 = 64;

scalar!(Time as i64: |time| time.micros(), |micros| Self::from_micros(micros));
scalar!(Duration as i64: |duration| duration.micros(), |micros| Self::from_micros(micros));
scalar!(Cursor as u64: |cursor| cursor.0, |number| Self(number));
scalar!(Origin as String: |origin| origin.name().into(), |name| Self::new(&name));
scalar!(Value as Vec<u8>: |value| value.canonical(), |bytes| Self::from_canonical(&bytes)?);
scalar!(Vec<Value> as Vec<u8>: |row| row.canonical(), |bytes| Self::from_canonical(&bytes)?);
scalar!(ResultId as Vec<u8>:
    |id| id.0.to_le_bytes().into(),
    |bytes| Self(u128::from_le_bytes(bytes.try_into().map_err(|_| Malformed)?)),
);

message! {
    EventId as pb::EventId { time, origin, ordinal }
    Batch as pb::Batch { streams, until }
}

convert!(Events as pb::Events:
    |events| {
        let mut packed = Vec::new();
        events.pack(&[], &mut packed);
        pb::Events { stream: events.stream.to_wire(), fields: events.fields.to_wire(), packed }
    },
    |pb::Events { stream, fields, packed }| {
        Self::new(stream.into(), Wire::from_wire(fields)?).unpack(&[], &mut &packed[..])?
    },
);

convert!(Field as pb::Field:
    |field| pb::Field { name: field.name.to_wire(), ..type_to_wire(&field.ty) },
    |wire| Self { name: wire.name.as_str().into(), ty: type_from_wire(wire)? },
);

convert!(Type as pb::Field: |ty| type_to_wire(ty), |wire| type_from_wire(wire)?);

fn type_to_wire(ty: &Type) -> pb::Field {
    let of = |kind: Kind| pb::Field { kind: kind.into(), ..Default::default() };
    match ty {
        Type::Int => of(Kind::Int),
        Type::Float => of(Kind::Float),
        Type::Text => of(Kind::Text),
        Type::Bool => of(Kind::Bool),
        Type::Time => of(Kind::Time),
        Type::Point => of(Kind::Point),
        Type::Duration => of(Kind::Duration),
        Type::Bytes => of(Kind::Bytes),
        Type::Record(fields) => pb::Field { members: fields.to_wire(), ..of(Kind::Record) },
        Type::List(item) => {
            let item = type_to_wire(item);
            pb::Field { list_depth: item.list_depth + 1, ..item }
        }
    }
}

fn type_from_wire(wire: pb::Field) -> Result<Type, Malformed> {
    let kind = Kind::try_from(wire.kind).ok().filter(|_| wire.list_depth <= MAX_LIST_DEPTH);
    let item = match kind.ok_or(Malformed)? {
        Kind::Int => Type::Int,
        Kind::Float => Type::Float,
        Kind::Text => Type::Text,
        Kind::Bool => Type::Bool,
        Kind::Time => Type::Time,
        Kind::Point => Type::Point,
        Kind::Duration => Type::Duration,
        Kind::Bytes => Type::Bytes,
        Kind::Record => Type::Record(Wire::from_wire(wire.members)?),
    };
    Ok((0..wire.list_depth).fold(item, |item, _| Type::List(item.into())))
}
