//! `PATTERN` rules.

use super::Expr;
use crate::{Duration, Name};

/// What a `PATTERN` rule looks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    /// The variables, in the order in which they stand in the text.
    pub variables: Vec<Variable>,
    /// How the variables are arranged.
    pub shape: Shape,
    /// The most that a candidate's last event may be later than its first.
    pub within: Duration,
    /// `KEEP`.
    pub keep: Keep,
    /// `AFTER MATCH SKIP`.
    pub skip: Option<Skip>,
    /// `HAVING`.
    pub having: Option<Expr>,
}

/// One step of a pattern.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// The name that the rule gives it.
    pub name: Name,
    /// The stream or rule whose events it binds.
    pub stream: Name,
    /// The numbers of the `PARTITION BY` fields in that stream. Their types agree across variables.
    /// A schedule has none: its ticks reach every partition that holds state.
    pub keys: Vec<usize>,
    /// Whether it stands after `NOT`.
    pub negated: bool,
    /// Whether it, or a `SEQ` around it, has a quantifier other than `?`.
    pub repeated: bool,
    /// The contiguity before this step: its own, or else that of `MATCH`. Its position may make it `ANY`.
    /// A negated variable has `ANY` or `STRICT`.
    pub contiguity: Contiguity,
    /// The contiguity between the elements that its own quantifier repeats.
    pub between: Contiguity,
    /// `UNTIL`.
    pub until: Option<Expr>,
    /// The conjuncts of `WHERE` that it owns.
    pub conditions: Vec<Expr>,
}

/// The arrangement of a pattern's variables.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// The variable of that number.
    Step(usize, Times),
    /// Parts one after another.
    Seq(Vec<Shape>, Times),
    /// Parts in any order.
    And(Vec<Shape>),
    /// Any one of the parts.
    Or(Vec<Shape>),
}

/// A quantifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Times {
    /// At least so many.
    pub min: u32,
    /// The most repetitions, if there is a bound.
    pub max: Option<u32>,
}

impl Times {
    /// No quantifier.
    pub const ONCE: Self = Self { min: 1, max: Some(1) };
}

/// Which events may lie between a step's event and the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Contiguity {
    /// Any events may.
    Any,
    /// Only events that do not qualify for the step may.
    Next,
    /// No event may.
    Strict,
}

/// Which candidates stay, among those that bind the same events to their unquantified variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keep {
    /// The one with most events.
    Longest,
    /// Every candidate.
    All,
}

/// Which later candidates a result removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Skip {
    /// Every candidate that does not begin after the result's last event.
    PastLast,
    /// Every candidate that starts with the same event as the result.
    ToNext,
    /// Every candidate with an event before the result's first event of this variable.
    ToFirst(usize),
    /// Every candidate with an event before the result's last event of this variable.
    ToLast(usize),
}

impl Pattern {
    /// Every expression in it.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let owned = self.variables.iter().flat_map(|v| v.conditions.iter().chain(&v.until));
        owned.chain(&self.having)
    }
}
