//! What follows from a pattern's shape alone.

use fogcep_model::rules::{Shape, Times};

use crate::pattern::set::Set;

/// How one variable relates to the others. Within a repeated `SEQ`, no variable is before another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Relations {
    /// The variables whose events all precede this one's.
    pub(crate) before: Set,
    pub(crate) after: Set,
    /// The earlier variables that contiguity counts from. A `SEQ` inside an `AND` looks only at its
    /// own steps.
    pub(crate) follows: Set,
    /// The variables in other members of an `AND`. No other bound events can lie between its steps.
    pub(crate) rivals: Set,
    /// Whether the variable or a `SEQ` around it has a quantifier.
    pub(crate) is_quantified: bool,
    /// Whether a `SEQ` around the variable has several copies.
    pub(crate) is_copied: bool,
}

pub(super) fn relations_of(shape: &Shape, count: usize) -> Vec<Relations> {
    let mut all = vec![Relations::default(); count];
    place(shape, Relations::default(), &mut all);
    all
}

fn place(shape: &Shape, mut around: Relations, all: &mut [Relations]) {
    match shape {
        Shape::Step(variable, times) => {
            around.is_quantified |= *times != Times::ONCE;
            all[*variable] = around;
        }
        Shape::Seq(parts, times) => {
            around.is_quantified |= *times != Times::ONCE;
            around.is_copied |= times.max != Some(1);
            let (mut earlier, mut later) = (Set::EMPTY, variables(shape));
            for part in parts {
                later = later - variables(part);
                let mut own = around;
                if !around.is_copied {
                    own.before |= earlier;
                    own.follows |= earlier;
                    own.after |= later;
                }
                place(part, own, all);
                earlier |= variables(part);
            }
        }
        Shape::And(parts) => {
            for part in parts {
                let rivals = around.rivals | (variables(shape) - variables(part));
                place(part, Relations { rivals, follows: Set::EMPTY, ..around }, all);
            }
        }
        Shape::Or(parts) => parts.iter().for_each(|part| place(part, around, all)),
    }
}

pub(crate) fn variables(shape: &Shape) -> Set {
    match shape {
        Shape::Step(variable, _) => Set::of(*variable),
        Shape::Seq(parts, _) | Shape::And(parts) | Shape::Or(parts) => {
            parts.iter().map(variables).collect()
        }
    }
}

/// The variables that no binding of the shape leaves out.
pub(crate) fn required(shape: &Shape) -> Set {
    match shape {
        Shape::Step(_, Times { min: 0, .. })
        | Shape::Seq(_, Times { min: 0, .. })
        | Shape::Or(_) => Set::EMPTY,
        Shape::Step(variable, _) => Set::of(*variable),
        Shape::Seq(parts, _) | Shape::And(parts) => parts.iter().map(required).collect(),
    }
}

/// Expands the shape's unquantified `OR`s into alternatives, in the order of the text.
pub(crate) fn alternatives(shape: &Shape) -> Vec<Shape> {
    let each_choice = |parts: &[Shape]| {
        parts.iter().map(alternatives).fold(vec![Vec::new()], |starts, choices| {
            let extend = |start: Vec<Shape>| {
                choices
                    .iter()
                    .map(move |choice| [&start[..], std::slice::from_ref(choice)].concat())
            };
            starts.into_iter().flat_map(extend).collect()
        })
    };
    match shape {
        Shape::Or(parts) => parts.iter().flat_map(alternatives).collect(),
        Shape::And(parts) => each_choice(parts).into_iter().map(Shape::And).collect(),
        Shape::Seq(parts, Times::ONCE) => {
            each_choice(parts).into_iter().map(|parts| Shape::Seq(parts, Times::ONCE)).collect()
        }
        Shape::Seq(..) | Shape::Step(..) => vec![shape.clone()],
    }
}

/// What a shape may begin and end with.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ends {
    pub(crate) firsts: Set,
    pub(crate) lasts: Set,
    /// Whether a binding may have no event after some `NOT`.
    pub(crate) may_stay_open: bool,
    may_be_empty: bool,
}

impl Ends {
    pub(crate) fn of(shape: &Shape, negated: Set) -> Self {
        let fold = |parts: &[Shape], combine: fn(Self, Self) -> Self| {
            parts.iter().map(|part| Self::of(part, negated)).reduce(combine).unwrap_or_default()
        };
        match shape {
            Shape::Step(variable, _) if negated.contains(*variable) => {
                Self { may_stay_open: true, may_be_empty: true, ..Self::default() }
            }
            Shape::Step(variable, times) => {
                let own = Set::of(*variable);
                Self { firsts: own, lasts: own, may_stay_open: false, may_be_empty: times.min == 0 }
            }
            Shape::Seq(parts, times) => {
                let once = fold(parts, Self::then);
                Self { may_be_empty: once.may_be_empty || times.min == 0, ..once }
            }
            Shape::And(parts) => fold(parts, |a, b| a.or(b, a.may_be_empty && b.may_be_empty)),
            Shape::Or(parts) => fold(parts, |a, b| a.or(b, a.may_be_empty || b.may_be_empty)),
        }
    }

    fn then(self, next: Self) -> Self {
        let if_empty = |part: Self, set| if part.may_be_empty { set } else { Set::EMPTY };
        Self {
            firsts: self.firsts | if_empty(self, next.firsts),
            lasts: next.lasts | if_empty(next, self.lasts),
            may_stay_open: next.may_stay_open || next.may_be_empty && self.may_stay_open,
            may_be_empty: self.may_be_empty && next.may_be_empty,
        }
    }

    fn or(self, other: Self, may_be_empty: bool) -> Self {
        Self {
            firsts: self.firsts | other.firsts,
            lasts: self.lasts | other.lasts,
            may_stay_open: self.may_stay_open || other.may_stay_open,
            may_be_empty,
        }
    }
}

/// The steps of a shape that is one sequence, without groups that repeat or branch.
pub(crate) fn flat_steps(shape: &Shape) -> Option<Vec<(usize, Times)>> {
    match shape {
        Shape::Step(variable, times) => Some(vec![(*variable, *times)]),
        Shape::Seq(parts, Times::ONCE) => {
            parts.iter().map(flat_steps).collect::<Option<Vec<_>>>().map(|parts| parts.concat())
        }
        _ => None,
    }
}
