//! What can go wrong in an expression.

/// Why an operation has no value. The expression gives null in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// `x / 0` or `x % 0`.
    #[error("division by zero")]
    DivisionByZero,
    /// The result does not fit its type.
    #[error("overflow")]
    Overflow,
    /// `sqrt(-1)`, the 30th of February, a cast of `'abc'` to INT.
    #[error("an argument that the function cannot take")]
    Invalid,
}
