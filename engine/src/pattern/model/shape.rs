//! What follows from a pattern's shape alone.

use fogcep_model::rules::{Shape, Times};

use crate::pattern::set::Set;

/// How one variable stands to the others. Within a repeated `SEQ`, none is before another.
#[derive(Clone, Copy, Default)]
pub(in crate::pattern) struct Standing {
    /// Those whose events all precede its own.
    pub(in crate::pattern) before: Set,
    pub(in crate::pattern) after: Set,
    /// Those before it that its gap starts from: a `SEQ` inside an `AND` looks only at its own steps.
    pub(in crate::pattern) gap_from: Set,
    /// Those in other members of an `AND`. Only their events can lie in its gaps.
    pub(in crate::pattern) rivals: Set,
    /// Whether it or a `SEQ` around it has a quantifier.
    pub(in crate::pattern) is_quantified: bool,
    /// Whether a `SEQ` around it has several copies.
    pub(in crate::pattern) is_copied: bool,
}

/// The standing of each of that many variables.
pub(super) fn standings(shape: &Shape, count: usize) -> Vec<Standing> {
    let mut all = vec![Standing::default(); count];
    place(shape, Standing::default(), &mut all);
    all
}

fn place(shape: &Shape, mut around: Standing, all: &mut [Standing]) {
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
                    own.gap_from |= earlier;
                    own.after |= later;
                }
                place(part, own, all);
                earlier |= variables(part);
            }
        }
        Shape::And(parts) => {
            for part in parts {
                let rivals = around.rivals | (variables(shape) - variables(part));
                place(part, Standing { rivals, gap_from: Set::EMPTY, ..around }, all);
            }
        }
        Shape::Or(parts) => parts.iter().for_each(|part| place(part, around, all)),
    }
}

pub(in crate::pattern) fn variables(shape: &Shape) -> Set {
    match shape {
        Shape::Step(variable, _) => Set::of(*variable),
        Shape::Seq(parts, _) | Shape::And(parts) | Shape::Or(parts) => {
            parts.iter().map(variables).collect()
        }
    }
}

/// The variables that no binding of the shape leaves out.
pub(in crate::pattern) fn required(shape: &Shape) -> Set {
    match shape {
        Shape::Step(_, Times { min: 0, .. })
        | Shape::Seq(_, Times { min: 0, .. })
        | Shape::Or(_) => Set::EMPTY,
        Shape::Step(variable, _) => Set::of(*variable),
        Shape::Seq(parts, _) | Shape::And(parts) => parts.iter().map(required).collect(),
    }
}

/// The shape with each choice among its unquantified `OR`s, in the order of the text.
pub(in crate::pattern) fn alternatives(shape: &Shape) -> Vec<Shape> {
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
pub(in crate::pattern) struct Ends {
    pub(in crate::pattern) firsts: Set,
    pub(in crate::pattern) lasts: Set,
    /// Whether it may have nothing bound after some `NOT`.
    pub(in crate::pattern) may_stay_open: bool,
    may_be_empty: bool,
}

impl Ends {
    pub(in crate::pattern) fn of(shape: &Shape, negated: Set) -> Self {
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
pub(in crate::pattern) fn flat_steps(shape: &Shape) -> Option<Vec<(usize, Times)>> {
    match shape {
        Shape::Step(variable, times) => Some(vec![(*variable, *times)]),
        Shape::Seq(parts, Times::ONCE) => {
            parts.iter().map(flat_steps).collect::<Option<Vec<_>>>().map(|parts| parts.concat())
        }
        _ => None,
    }
}
