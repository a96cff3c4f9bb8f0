//! Reads version 1's encoding into version 2's messages.
//!
//! Version 1 wrote its Rust types with postcard: the fields of a struct in order and without names, and
//! an enum as the number of its variant and then that variant's fields. Its numbers, texts and values
//! are still the canonical form of `fogcep_model`. So each list of fields or variants in this module
//! is in version 1's order, and must stay so.

mod plan;
mod rules;
pub(crate) mod values;

use std::collections::BTreeMap;

use fogcep_model::{Malformed, Take};

/// The bytes that are still to be read.
pub(crate) type Input<'a> = &'a [u8];
pub(crate) type Decoded<T> = Result<T, Malformed>;

/// A type that can be read from version 1's bytes.
pub(crate) trait Decode: Sized {
    /// Reads a value from the front of `bytes`, and steps past it.
    fn decode(bytes: &mut Input) -> Decoded<Self>;
}

/// Reads the value that is the whole of `bytes`.
pub(crate) fn decode<T: Decode>(mut bytes: Input) -> Decoded<T> {
    T::decode(&mut bytes).ok().filter(|_| bytes.is_empty()).ok_or(Malformed)
}

/// Reads a note, a result batch or a trust file. Version 1 began each with the byte 1.
#[cfg(feature = "folders")]
pub(crate) fn versioned<T: Decode>(bytes: Input) -> Decoded<T> {
    decode(bytes.strip_prefix(&[1]).ok_or(Malformed)?)
}

pub(crate) fn get<T: Decode>(bytes: &mut Input) -> Decoded<T> {
    T::decode(bytes)
}

/// Reads a message that version 1 always had. Protobuf makes every such field optional.
pub(crate) fn some<T: Decode>(bytes: &mut Input) -> Decoded<Option<T>> {
    get(bytes).map(Some)
}

/// Reads an enum without fields. Its protobuf enum has the same numbers.
pub(crate) fn variant(bytes: &mut Input) -> Decoded<i32> {
    u8::take(bytes).map(i32::from)
}

/// Reads a `u8` into protobuf's smallest number.
fn byte(bytes: &mut Input) -> Decoded<u32> {
    u8::take(bytes).map(u32::from)
}

/// Reads a length and that many bytes.
pub(crate) fn blob<'a, T: From<&'a [u8]>>(bytes: &mut Input<'a>) -> Decoded<T> {
    let length = usize::take(bytes)?;
    bytes.split_off(..length).map(T::from).ok_or(Malformed)
}

/// Reads a length and that many items.
pub(crate) fn list<T, List: FromIterator<T>>(
    bytes: &mut Input,
    mut item: impl FnMut(&mut Input) -> Decoded<T>,
) -> Decoded<List> {
    (0..usize::take(bytes)?).map(|_| item(bytes)).collect()
}

/// Reads a value or a row, whose bytes version 2 keeps as they are.
pub(crate) fn verbatim<T: Take>(bytes: &mut Input) -> Decoded<Vec<u8>> {
    let start = *bytes;
    T::take(bytes)?;
    Ok(start[..start.len() - bytes.len()].into())
}

/// Implements [`Decode`] with an expression: `for Type: |bytes| value;`.
macro_rules! decoders {
    ($($([$($generics:tt)*])? for $ty:ty: |$bytes:pat_param| $value:expr;)*) => {$(
        impl<$($($generics)*)?> $crate::v1::Decode for $ty {
            #[allow(clippy::needless_question_mark, reason = "only some decoders end in a `?`")]
            fn decode($bytes: &mut &[u8]) -> Result<Self, fogcep_model::Malformed> {
                Ok($value)
            }
        }
    )*};
}

/// Reads with the function that is given, or else by the type that is expected.
macro_rules! read {
    ($bytes:ident) => {
        $crate::v1::Decode::decode($bytes)?
    };
    ($bytes:ident, $reader:expr) => {
        $reader($bytes)?
    };
}

/// Implements [`Decode`] for structs: `Message { field, field: reader }`. Other fields keep their defaults.
macro_rules! records {
    ($($ty:ty { $($field:ident $(: $reader:expr)?),* $(,)? })*) => {$(
        $crate::v1::decoders! {
            for $ty: |bytes| {
                let mut message = Self::default();
                $(message.$field = $crate::v1::read!(bytes $(, $reader)?);)*
                message
            };
        }
    )*};
}

/// Implements [`Decode`] for messages that are one `oneof kind`: `Message, Kind { Arm, Arm: reader }`.
macro_rules! choices {
    ($($ty:ty, $kind:ty { $($arm:ident $(: $reader:expr)?),* $(,)? })*) => {$(
        $crate::v1::decoders! {
            for $ty: |bytes| {
                type OneOf = $kind;
                type Arm = fn(&mut &[u8]) -> Result<OneOf, fogcep_model::Malformed>;
                let arms: &[Arm] = &[$(|bytes| Ok(OneOf::$arm($crate::v1::read!(bytes $(, $reader)?)))),*];
                let arm = arms.get(<usize as fogcep_model::Take>::take(bytes)?);
                Self { kind: Some(arm.ok_or(fogcep_model::Malformed)?(bytes)?) }
            };
        }
    )*};
}

pub(crate) use {choices, decoders, read, records};

decoders! {
    for (): |_| ();
    for bool: |bytes| Take::take(bytes)?;
    for u8: |bytes| Take::take(bytes)?;
    for u32: |bytes| Take::take(bytes)?;
    for u64: |bytes| Take::take(bytes)?;
    for i32: |bytes| Take::take(bytes)?;
    for i64: |bytes| Take::take(bytes)?;
    for f64: |bytes| Take::take(bytes)?;
    for String: |bytes| String::from_utf8(blob(bytes)?).map_err(|_| Malformed)?;
    [T: Decode] for Option<T>: |bytes| if get(bytes)? { some(bytes)? } else { None };
    [T: Decode] for Vec<T>: |bytes| list(bytes, get)?;
    [K: Decode + Ord, V: Decode] for BTreeMap<K, V>: |bytes| list(bytes, get::<(K, V)>)?;
    [A: Decode, B: Decode] for (A, B): |bytes| (get(bytes)?, get(bytes)?);
}
