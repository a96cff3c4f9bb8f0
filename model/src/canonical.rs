//! The canonical form: the bytes that stand for a value wherever it is hashed or packed.
//!
//! Rule versions and result ids are hashes of these bytes, so the form of a value never changes.
//! Each type lists its fields and numbers its variants by hand, and the layout of the Rust type plays
//! no part.
//!
//! | value | bytes |
//! |---|---|
//! | `u8`, `bool` | one byte |
//! | other integers | LEB128, after zigzag if they are signed |
//! | a float | IEEE 754, little-endian |
//! | a text, a list | its length, and then its items |
//! | an option | 0; or 1 and then the value |
//! | a struct, a tuple | its fields |
//! | an enum | the variant's number, and then its fields |

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Duration, Field, Point, Time, Type, Value};

/// A stored value may hold lists and records this deep, which is more than a rule can build.
const MAX_DEPTH: usize = 256;

/// A type that has a canonical form.
pub trait Canonical {
    /// Appends the canonical form to `bytes`.
    fn write(&self, bytes: &mut Vec<u8>);

    /// The canonical form.
    fn canonical(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }

    /// A hash of the canonical form, which is the same on every machine and in every release.
    fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.canonical())
    }
}

/// Implements [`Canonical`] for each listed type: `Name { fields }` or `enum Name { 0 => Variant }`.
///
/// A field must be listed, or else be named after a `;` to stay out of the form. So the compiler
/// asks whoever adds a field whether it may change ids.
#[macro_export]
macro_rules! canonical {
    () => {};
    (enum $ty:ty { $($number:literal => $variant:ident
        $(($($item:ident),*))? $({$($field:ident),*})?),* $(,)? } $($rest:tt)*) => {
        impl $crate::Canonical for $ty {
            fn write(&self, bytes: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($($item),*))? $({$($field),*})? => {
                        $crate::Canonical::write(&($number as u32), bytes);
                        $($($crate::Canonical::write($item, bytes);)*)?
                        $($($crate::Canonical::write($field, bytes);)*)?
                    })*
                }
            }
        }
        $crate::canonical!($($rest)*);
    };
    ($ty:ident { $($field:ident),* $(; $($ignored:ident),*)? } $($rest:tt)*) => {
        impl $crate::Canonical for $ty {
            fn write(&self, bytes: &mut Vec<u8>) {
                let Self { $($field,)* $($($ignored: _),*)? } = self;
                $($crate::Canonical::write($field, bytes);)*
            }
        }
        $crate::canonical!($($rest)*);
    };
}

canonical! {
    Field { name, ty }
    Point { latitude, longitude }
    enum Type {
        0 => Int, 1 => Float, 2 => Text, 3 => Bool, 4 => Time, 5 => Point, 6 => Duration,
        7 => Bytes, 8 => List(item), 9 => Record(fields),
    }
    enum Value {
        0 => Null, 1 => Int(int), 2 => Float(float), 3 => Text(text), 4 => Bool(truth),
        5 => Time(time), 6 => Point(point), 7 => Duration(duration), 8 => Bytes(data),
        9 => List(items), 10 => Record(fields),
    }
}

macro_rules! forms {
    ($($([$($generics:tt)*])? for $ty:ty: |$value:pat_param, $bytes:ident| $write:expr;)*) => {$(
        impl<$($($generics)*)?> Canonical for $ty {
            #[inline]
            fn write(&self, $bytes: &mut Vec<u8>) {
                let $value = self;
                $write;
            }
        }
    )*};
}

forms! {
    for u8: |&byte, bytes| bytes.push(byte);
    for bool: |&truth, bytes| bytes.push(truth.into());
    for u16: |&number, bytes| write_varint(number.into(), bytes);
    for u32: |&number, bytes| write_varint(number.into(), bytes);
    for u64: |&number, bytes| write_varint(number.into(), bytes);
    for usize: |&number, bytes| write_varint(number as u128, bytes);
    for u128: |&number, bytes| write_varint(number, bytes);
    for i32: |&int, bytes| i128::from(int).write(bytes);
    for i64: |&int, bytes| write_varint(zigzag(int).into(), bytes);
    for i128: |&int, bytes| write_varint((int << 1 ^ int >> 127) as u128, bytes);
    for f64: |float, bytes| bytes.extend(float.to_le_bytes());
    for Time: |time, bytes| time.micros().write(bytes);
    for Duration: |duration, bytes| duration.micros().write(bytes);
    for str: |text, bytes| { text.len().write(bytes); bytes.extend(text.as_bytes()) };
    for String: |text, bytes| text.as_str().write(bytes);
    [T: Canonical] for [T]: |items, bytes| write_all(items.iter(), bytes);
    [T: Canonical] for Vec<T>: |items, bytes| write_all(items.iter(), bytes);
    [K: Canonical, V: Canonical] for BTreeMap<K, V>: |map, bytes| write_all(map.iter(), bytes);
    [T: Canonical] for Option<T>: |option, bytes| write_all(option.iter(), bytes);
    [T: Canonical + ?Sized] for &T: |value, bytes| T::write(value, bytes);
    [T: Canonical + ?Sized] for Box<T>: |value, bytes| T::write(value, bytes);
    [T: Canonical + ?Sized] for Arc<T>: |value, bytes| T::write(value, bytes);
}

macro_rules! tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        #[allow(non_snake_case, reason = "the types' names serve for their values")]
        impl<$first: Canonical, $($rest: Canonical),+> Canonical for ($first, $($rest),+) {
            #[inline]
            fn write(&self, bytes: &mut Vec<u8>) {
                let ($first, $($rest),+) = self;
                $first.write(bytes);
                $($rest.write(bytes);)+
            }
        }
        tuples!($($rest)+);
    };
}

tuples!(A B C D E F G);

fn write_all(items: impl ExactSizeIterator<Item = impl Canonical>, bytes: &mut Vec<u8>) {
    items.len().write(bytes);
    items.for_each(|item| item.write(bytes));
}

#[inline]
pub(crate) fn zigzag(int: i64) -> u64 {
    (int << 1 ^ int >> 63) as u64
}

#[inline]
pub(crate) fn write_varint(mut number: u128, bytes: &mut impl Extend<u8>) {
    while number >= 0x80 {
        bytes.extend([number as u8 | 0x80]);
        number >>= 7;
    }
    bytes.extend([number as u8]);
}

/// Bytes that are not the form of what was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is malformed")]
pub struct Malformed;

/// A type that can be read back from its canonical form.
pub trait Take: Sized {
    /// Reads a value from the front of `bytes`, and steps past it.
    fn take(bytes: &mut &[u8]) -> Result<Self, Malformed>;

    /// The value whose canonical form is the whole of `bytes`.
    fn from_canonical(mut bytes: &[u8]) -> Result<Self, Malformed> {
        Self::take(&mut bytes).ok().filter(|_| bytes.is_empty()).ok_or(Malformed)
    }
}

macro_rules! readers {
    ($($([$($generics:tt)*])? for $ty:ty: |$bytes:ident| $take:expr;)*) => {$(
        impl<$($($generics)*)?> Take for $ty {
            #[inline]
            fn take($bytes: &mut &[u8]) -> Result<Self, Malformed> {
                Ok($take)
            }
        }
    )*};
}

readers! {
    for u8: |bytes| *bytes.split_off_first().ok_or(Malformed)?;
    for bool: |bytes| *[false, true].get(usize::from(u8::take(bytes)?)).ok_or(Malformed)?;
    for u32: |bytes| narrow(take_varint(bytes)?)?;
    for u64: |bytes| narrow(take_varint(bytes)?)?;
    for usize: |bytes| narrow(take_varint(bytes)?)?;
    for u128: |bytes| take_varint(bytes)?;
    for i32: |bytes| narrow(i128::take(bytes)?)?;
    for i64: |bytes| narrow(i128::take(bytes)?)?;
    for i128: |bytes| take_varint(bytes).map(|word| (word >> 1) as i128 ^ -((word & 1) as i128))?;
    for f64: |bytes| take_float(bytes)?;
    for Time: |bytes| Time::from_micros(i64::take(bytes)?);
    for Duration: |bytes| Duration::from_micros(i64::take(bytes)?);
    for Point: |bytes| Point { latitude: f64::take(bytes)?, longitude: f64::take(bytes)? };
    for Arc<[u8]>: |bytes| take_bytes(bytes)?.into();
    for Arc<str>: |bytes| str::from_utf8(take_bytes(bytes)?).map_err(|_| Malformed)?.into();
    for Value: |bytes| take_value(bytes, 0)?;
    [T: Take] for Vec<T>: |bytes| take_all(bytes, T::take)?;
    [A: Take, B: Take] for (A, B): |bytes| (A::take(bytes)?, B::take(bytes)?);
}

#[inline]
fn narrow<T: TryFrom<Wide>, Wide>(number: Wide) -> Result<T, Malformed> {
    number.try_into().map_err(|_| Malformed)
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Result<u128, Malformed> {
    let mut number = 0;
    for shift in (0..u128::BITS).step_by(7) {
        let byte = u8::take(bytes)?;
        number |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Malformed)
}

fn take_float(bytes: &mut &[u8]) -> Result<f64, Malformed> {
    let (bits, rest) = bytes.split_first_chunk().ok_or(Malformed)?;
    *bytes = rest;
    Some(f64::from_le_bytes(*bits)).filter(|float| float.is_finite()).ok_or(Malformed)
}

fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = usize::take(bytes)?;
    bytes.split_off(..length).ok_or(Malformed)
}

/// The list grows as its items are read, so a false length costs no memory.
fn take_all<T, List: FromIterator<T>>(
    bytes: &mut &[u8],
    take: impl Fn(&mut &[u8]) -> Result<T, Malformed>,
) -> Result<List, Malformed> {
    (0..usize::take(bytes)?).map(|_| take(bytes)).collect()
}

fn take_value(bytes: &mut &[u8], depth: usize) -> Result<Value, Malformed> {
    let inner = |bytes: &mut &[u8]| take_value(bytes, depth + 1);
    Ok(match u8::take(bytes)? {
        0 => Value::Null,
        1 => Value::Int(Take::take(bytes)?),
        2 => Value::Float(Take::take(bytes)?),
        3 => Value::Text(Take::take(bytes)?),
        4 => Value::Bool(Take::take(bytes)?),
        5 => Value::Time(Take::take(bytes)?),
        6 => Value::Point(Take::take(bytes)?),
        7 => Value::Duration(Take::take(bytes)?),
        8 => Value::Bytes(Take::take(bytes)?),
        9 if depth < MAX_DEPTH => Value::List(take_all(bytes, inner)?),
        10 if depth < MAX_DEPTH => {
            Value::Record(take_all(bytes, |bytes| Ok((Take::take(bytes)?, inner(bytes)?)))?)
        }
        _ => return Err(Malformed),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_value_has_its_pinned_bytes_and_is_read_back() {
        let record = Value::Record([("a".into(), Value::List([Value::Null].into()))].into());
        let point = Point { latitude: 2.0, longitude: -2.0 };
        let pinned: [(Value, &[u8]); 9] = [
            (Value::Int(-65), &[1, 0x81, 1]),
            (Value::Float(2.0), &[2, 0, 0, 0, 0, 0, 0, 0, 0x40]),
            ("é".into(), &[3, 2, 0xc3, 0xa9]),
            (true.into(), &[4, 1]),
            (Time::from_micros(64).into(), &[5, 0x80, 1]),
            (point.into(), &[6, 0, 0, 0, 0, 0, 0, 0, 0x40, 0, 0, 0, 0, 0, 0, 0, 0xc0]),
            (Duration::from_micros(-1).into(), &[7, 1]),
            (Value::Bytes([255].into()), &[8, 1, 255]),
            (record, &[10, 1, 1, b'a', 9, 1, 0]),
        ];
        for (value, bytes) in pinned {
            assert_eq!(value.canonical(), bytes);
            assert_eq!(Value::from_canonical(bytes), Ok(value));
            assert_eq!(Value::from_canonical(&bytes[..bytes.len() - 1]), Err(Malformed));
        }
    }

    #[test]
    fn endless_nesting_and_false_lengths_are_refused() {
        assert_eq!(Value::from_canonical(&[9, 1].repeat(100_000)), Err(Malformed));
        assert_eq!(Vec::<Value>::from_canonical(&u64::MAX.canonical()), Err(Malformed));
    }
}
