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
