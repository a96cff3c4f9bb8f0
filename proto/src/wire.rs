//! Conversions between working types and the messages that stand for them.
//!
//! The macros here convert field by field, by name. They name every field of both types, so a field
//! that is added to one side does not compile until somebody has decided what becomes of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use fogcep_model::Malformed;
use prost::Message;

/// A working type that is sent or stored as `M`, which is a message or the type of a message's field.
pub trait Wire<M>: Sized {
    /// What stands for this value.
    fn to_wire(&self) -> M;

    /// The value that `wire` stands for.
    fn from_wire(wire: M) -> Result<Self, Malformed>;
}

/// A working type that is sent or stored as a whole message. [`message!`] and [`oneof!`] implement it.
pub trait Stored: Sized {
    /// The bytes of its message.
    fn to_bytes(&self) -> Vec<u8>;

    /// The value that the bytes of a message stand for.
    fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed>;
}

/// A message that is stored as it is, without a working type.
#[derive(Default)]
pub struct Plain<M>(pub M);

impl<M: Message + Default> Stored for Plain<M> {
    fn to_bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        M::decode(bytes).map(Self).map_err(|_| Malformed)
    }
}

/// Converts a type to a message with the two given expressions, and makes it [`Stored`].
///
/// `convert!(Working as Message: |value| message, |message| value)`. The second may use `?`. A field of
/// that message type converts too, and is malformed if it is absent.
#[macro_export]
macro_rules! convert {
    ($ty:ty as $message:ty: |$value:pat_param| $to:expr, |$wire:pat_param| $from:expr $(,)?) => {
        $crate::scalar!($ty as $message: |$value| $to, |$wire| $from);
        $crate::scalar!($ty as Option<$message>:
            |value| Some($crate::Wire::<$message>::to_wire(value)),
            |wire| $crate::Wire::<$message>::from_wire(wire.ok_or($crate::Malformed)?)?
        );

        impl $crate::Stored for $ty {
            fn to_bytes(&self) -> Vec<u8> {
                $crate::Plain::<$message>($crate::Wire::to_wire(self)).to_bytes()
            }

            fn from_bytes(bytes: &[u8]) -> Result<Self, $crate::Malformed> {
                $crate::Wire::from_wire($crate::Plain::<$message>::from_bytes(bytes)?.0)
            }
        }
    };
}

/// As [`convert!`], for a type that is sent as a number, a text or bytes.
#[macro_export]
macro_rules! scalar {
    ($ty:ty as $scalar:ty: |$value:pat_param| $to:expr, |$wire:pat_param| $from:expr $(,)?) => {
        impl $crate::Wire<$scalar> for $ty {
            fn to_wire(&self) -> $scalar {
                let $value = self;
                $to
            }

            #[allow(clippy::needless_question_mark, reason = "only some conversions can fail")]
            fn from_wire($wire: $scalar) -> Result<Self, $crate::Malformed> {
                Ok($from)
            }
        }
    };
}

/// Converts structs to messages: `Working as module::Message { field, field: message_field }`.
///
/// Fields after a `;` are not stored, and come back with their default values.
#[macro_export]
macro_rules! message {
    ($($ty:ty as $($message:ident)::+ {
        $($field:ident $(: $renamed:ident)?),* $(,)? $(; $($transient:ident),*)?
    })*) => {$(
        $crate::convert!($ty as $($message)::+:
            |value| {
                let Self { $($field,)* $($($transient: _),*)? } = value;
                $(let $field = $crate::Wire::to_wire($field);)*
                $($message)::+ { $($($renamed:)? $field),* }
            },
            |$($message)::+ { $($($renamed:)? $field),* }| Self {
                $($field: $crate::Wire::from_wire($field)?,)*
                $($($transient: Default::default()),*)?
            }
        );
    )*};
}

/// Converts an enum to a message that is one `oneof kind`: `Working as Message, Kind { arms }`.
///
/// | arm | the `oneof`'s field of that name |
/// |---|---|
/// | `Variant` | is a `google.protobuf.Empty` |
/// | `Variant(value)` | is that value |
/// | `Variant(a, b) => Inner`, `Variant { a, b } => Inner` | is the message `Inner` with those fields |
#[macro_export]
macro_rules! oneof {
    ($($ty:ty as $message:ty, $kind:ty {
        $($variant:ident $(($($item:ident),*))? $({$($field:ident),*})? $(=> $($inner:ident)::+)?),* $(,)?
    })*) => {$(
        const _: () = {
            type Kind = $kind;
            type Outer = $message;
            $crate::convert!($ty as Outer:
                |value| Outer { kind: Some(match value {
                    $(Self::$variant $(($($item),*))? $({$($field),*})? => {
                        $($(let $item = $crate::Wire::to_wire($item);)*)?
                        $($(let $field = $crate::Wire::to_wire($field);)*)?
                        Kind::$variant($crate::arm!($($($inner)::+)?; $($($item)*)? $($($field)*)?))
                    })*
                }) },
                |wire| match wire.kind.ok_or($crate::Malformed)? {
                    $(Kind::$variant($crate::arm!($($($inner)::+)?; $($($item)*)? $($($field)*)?)) => {
                        Self::$variant
                            $(($($crate::Wire::from_wire($item)?),*))?
                            $({$($field: $crate::Wire::from_wire($field)?),*})?
                    })*
                }
            );
        };
    )*};
}

/// What one arm of [`oneof!`] holds, as an expression or as a pattern.
#[doc(hidden)]
#[macro_export]
macro_rules! arm {
    (;) => { () };
    (; $only:ident) => { $only };
    ($($inner:ident)::+; $($field:ident)*) => { $($inner)::+ { $($field),* } };
}

/// Converts enums without fields to protobuf enums: `Working as Enum { Variant, Variant }`.
#[macro_export]
macro_rules! enumeration {
    ($($ty:ty as $wire:ty { $($variant:ident),* $(,)? })*) => {$(
        const _: () = {
            type Numbered = $wire;
            $crate::scalar!($ty as i32:
                |value| match value { $(Self::$variant => Numbered::$variant as i32),* },
                |number| match Numbered::try_from(number).map_err(|_| $crate::Malformed)? {
                    $(Numbered::$variant => Self::$variant),*
                }
            );
        };
    )*};
}

macro_rules! numbers {
    ($($same:ty),*; $($narrow:ty as $wide:ty),*) => {
        $(scalar!($same as $same: |&number| number, |number| number);)*
        $(scalar!($narrow as $wide: |&n| n as $wide, |n| n.try_into().map_err(|_| Malformed)?);)*
    };
}

numbers!(bool, u8, u32, u64, i32, i64, f32, f64; u8 as u32, u16 as u32, usize as u64);
scalar!(String as String: |text| text.clone(), |text| text);
scalar!(Arc<str> as String: |text| text.to_string(), |text| text.into());

macro_rules! containers {
    ($($list:ty $(where $bound:path)?),*; $($pointer:ty),*) => {
        $(impl<T: Wire<M> $(+ $bound)?, M> Wire<Vec<M>> for $list {
            fn to_wire(&self) -> Vec<M> {
                self.iter().map(T::to_wire).collect()
            }

            fn from_wire(wire: Vec<M>) -> Result<Self, Malformed> {
                wire.into_iter().map(T::from_wire).collect()
            }
        })*

        $(impl<T: Wire<M>, M> Wire<M> for $pointer {
            fn to_wire(&self) -> M {
                T::to_wire(self)
            }

            fn from_wire(wire: M) -> Result<Self, Malformed> {
                T::from_wire(wire).map(Self::new)
            }
        })*
    };
}

containers!(Vec<T>, VecDeque<T>, Arc<[T]>, BTreeSet<T> where Ord; Arc<T>, Box<T>);

impl<T: Wire<M>, M> Wire<Option<M>> for Option<T> {
    fn to_wire(&self) -> Option<M> {
        self.as_ref().map(T::to_wire)
    }

    fn from_wire(wire: Option<M>) -> Result<Self, Malformed> {
        wire.map(T::from_wire).transpose()
    }
}

impl<K: Wire<L> + Ord, V: Wire<M>, L: Ord, M> Wire<BTreeMap<L, M>> for BTreeMap<K, V> {
    fn to_wire(&self) -> BTreeMap<L, M> {
        self.iter().map(|(key, value)| (key.to_wire(), value.to_wire())).collect()
    }

    fn from_wire(wire: BTreeMap<L, M>) -> Result<Self, Malformed> {
        wire.into_iter()
            .map(|(key, value)| Ok((K::from_wire(key)?, V::from_wire(value)?)))
            .collect()
    }
}
