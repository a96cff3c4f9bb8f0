//! Operators and scalar functions.

use serde::{Deserialize, Serialize};

/// An operator or a scalar function. A null argument gives null, except where a variant says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Function {
    /// Two INTs, two FLOATs, two durations, or a time and a duration in that order.
    Add,
    /// As [`Function::Add`], and two times.
    Subtract,
    /// Two INTs, two FLOATs, or a duration and a FLOAT in that order.
    Multiply,
    /// Two FLOATs, two durations (a FLOAT), or a duration and a FLOAT (a duration).
    Divide,
    /// Two INTs or two FLOATs; the sign is that of the first.
    Remainder,
    /// An INT, a FLOAT or a duration.
    Negate,
    /// Two values of one type.
    Compare(Comparison),
    /// Two or more BOOLs, three-valued.
    And,
    /// Two or more BOOLs, three-valued.
    Or,
    /// A BOOL.
    Not,
    /// Any value; never null.
    IsNull,
    /// The first of its arguments, all of one type, that is not null.
    Coalesce,
    /// `||` on two or more texts.
    Concat,
    /// A text and a pattern with `%` and `_`.
    Like,
    /// Any value, to the type of the expression.
    Cast,
    /// The first of two values of one type, or null if they are equal.
    NullIf,
    /// The least of its arguments that are not null.
    Least,
    /// The greatest of its arguments that are not null.
    Greatest,
    /// Mathematics.
    Math(Math),
    /// The bits of INTs.
    Bits(Bits),
    /// Texts.
    Text(Text),
    /// Bytes, and numbers packed in them.
    Bytes(Bytes),
    /// Times and dates.
    Calendar(Calendar),
    /// Places.
    Geo(Geo),
    /// The field of that number in a whole event, as an earlier pattern gave it.
    Member(u16),
}

/// Declares a family of functions, whose names and types are in `eval::signature`.
macro_rules! family {
    ($(#[$doc:meta])* $family:ident { $($member:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[allow(missing_docs, reason = "the manual describes each under its name")]
        pub enum $family {
            $($member),*
        }
    };
}

family! {
    /// Mathematical functions. Angles are in radians.
    Math {
        Abs, Sign, Round, Floor, Ceil, Trunc, Div, Sqrt, Cbrt, Power, Exp, Ln, Log10, Log2, Log,
        Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Degrees, Radians, Pi,
    }
}

family! {
    /// Functions on the 64 bits of an INT. Bit 0 is the lowest.
    Bits { And, Or, Xor, Not, ShiftLeft, ShiftRight, Test }
}

family! {
    /// Functions on texts. Positions count characters, from 1.
    Text {
        Length, Lower, Upper, Trim, TrimStart, TrimEnd, Substring, Left, Right, Replace, SplitPart,
        Position, StartsWith, EndsWith, Contains, Extract, Matches,
    }
}

family! {
    /// Functions on bytes. Offsets count from 0.
    Bytes {
        FromHex, FromBase64, ToHex, ToBase64, IntBigEndian, IntLittleEndian, UintBigEndian,
        UintLittleEndian, FloatBigEndian, FloatLittleEndian,
    }
}

family! {
    /// Functions on times and durations.
    Calendar {
        MakeTime, ParseTime, FormatTime, Year, Month, Day, Hour, Minute, Second, Weekday,
        DayOfYear, Week, Epoch, Seconds,
    }
}

family! {
    /// Functions on points.
    Geo { Point, Latitude, Longitude, Distance, Inside }
}

/// How two values of one type are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}
