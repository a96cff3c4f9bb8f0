//! Conditions in the form in which they are shared and indexed.

use std::sync::Arc;

use fogcep_model::rules::{Comparison, Expr, ExprKind, Function};
use fogcep_model::{Type, Value};
use foldhash::HashMap;

/// Tests that the subject is in the set. Any condition can be a BOOL subject that must be true.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Test {
    /// The subject reads source 0.
    pub(super) subject: Expr,
    pub(super) set: Set,
}

/// Numbers of every type stand here as their [`rank`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Set {
    /// Both bounds are included.
    Range(i64, i64),
    /// The numbers are sorted, without repeats.
    Numbers(Vec<i64>),
    /// The texts are sorted, without repeats.
    Texts(Vec<Arc<str>>),
}

/// Up to this many parts, an `OR` is quickest as one expression.
const FEW_ALTERNATIVES: usize = 4;

const EMPTY: Set = Set::Range(1, 0);

/// Maps floats to integers in the same order.
#[inline]
pub(super) fn rank(float: f64) -> i64 {
    let bits = (float + 0.0).to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Test {
    /// Turns a conjunction into tests. Tests of plain fields come first, by field, because they are
    /// the cheapest and the most likely to be shared.
    pub(super) fn all_of(conditions: &[&Expr]) -> Vec<Self> {
        let mut tests: Vec<Self> = Vec::new();
        for conjunct in conditions.iter().flat_map(|condition| condition.conjuncts()) {
            let mut conjunct = conjunct.clone();
            conjunct.rewrite(&mut |part| {
                if let ExprKind::Field { source, .. } = &mut part.kind {
                    *source = 0;
                }
            });
            let test =
                Self::of(&conjunct).unwrap_or(Self { subject: conjunct, set: Set::Range(1, 1) });
            if !tests.iter_mut().any(|earlier| earlier.narrow(&test)) {
                tests.push(test);
            }
        }
        tests.sort_by_key(|test| match test.subject.kind {
            ExprKind::Field { column, .. } => (false, Some(column)),
            _ => (true, None),
        });
        tests
    }

    /// Turns a condition into alternatives, each of which is a conjunction of tests. There are
    /// several only for a long `OR`, whose parts can then be indexed like the conditions of rules.
    pub(super) fn alternatives_of(condition: &Expr) -> Vec<Vec<Self>> {
        let mut conjuncts = condition.conjuncts();
        let lengths = conjuncts.iter().map(|conjunct| match Self::of(conjunct) {
            Some(_) => 1,
            None => disjuncts(conjunct).len(),
        });
        let longest = lengths.zip(0..).max().filter(|&(length, _)| length > FEW_ALTERNATIVES);
        let Some((_, longest)) = longest else { return vec![Self::all_of(&conjuncts)] };

        let (mut alternatives, mut ranges) = (Vec::new(), HashMap::<Expr, Vec<_>>::default());
        for disjunct in disjuncts(conjuncts.remove(longest)) {
            let mut tests = Self::all_of(&[disjunct]);
            if let [Self { subject, set: Set::Range(low, high) }] = &tests[..] {
                ranges.entry(subject.clone()).or_default().push((*low, *high));
            } else {
                // Equalities go first, because they leave the fewest rows.
                tests.sort_by_key(|test| matches!(test.set, Set::Range(low, high) if low < high));
                alternatives.push(tests);
            }
        }
        // A row would pay for each of the ranges that hold it, so those that overlap become one.
        for (subject, mut ranges) in ranges {
            ranges.sort_unstable();
            ranges.dedup_by(|later, earlier| {
                let overlaps = later.0 <= earlier.1;
                earlier.1 = if overlaps { earlier.1.max(later.1) } else { earlier.1 };
                overlaps
            });
            let test = |(low, high)| Self { subject: subject.clone(), set: Set::Range(low, high) };
            alternatives.extend(ranges.into_iter().map(|range| vec![test(range)]));
        }
        let common = Self::all_of(&conjuncts);
        alternatives.into_iter().map(|own| common.iter().cloned().chain(own).collect()).collect()
    }

    fn of(condition: &Expr) -> Option<Self> {
        let ExprKind::Call(function, parts) = &condition.kind else { return None };
        match (*function, &parts[..]) {
            (Function::Not, [subject]) => {
                Some(Self { subject: subject.clone(), set: Set::Range(0, 0) })
            }
            (Function::Compare(comparison), [left, right]) => match (&left.kind, &right.kind) {
                (_, ExprKind::Literal(value)) => Self::comparing(left, comparison, value),
                (ExprKind::Literal(value), _) => {
                    Self::comparing(right, comparison.flipped(), value)
                }
                _ => None,
            },
            (Function::Or, _) => Self::any_of(parts),
            _ => None,
        }
    }

    fn comparing(subject: &Expr, comparison: Comparison, value: &Value) -> Option<Self> {
        let test = |set| Some(Self { subject: subject.clone(), set });
        let number = match value {
            Value::Text(text) if comparison == Comparison::Equal => {
                return test(Set::Texts(vec![text.clone()]));
            }
            Value::Int(int) => *int,
            Value::Bool(truth) => i64::from(*truth),
            Value::Time(time) => time.micros(),
            Value::Duration(duration) => duration.micros(),
            Value::Float(float) => rank(*float),
            _ => return None,
        };
        test(match comparison {
            Comparison::Equal => Set::Range(number, number),
            Comparison::Less => number.checked_sub(1).map_or(EMPTY, |n| Set::Range(i64::MIN, n)),
            Comparison::LessOrEqual => Set::Range(i64::MIN, number),
            Comparison::Greater => number.checked_add(1).map_or(EMPTY, |n| Set::Range(n, i64::MAX)),
            Comparison::GreaterOrEqual => Set::Range(number, i64::MAX),
            Comparison::NotEqual => return None,
        })
    }

    /// Recognises what `IN` becomes: equalities of one subject under `OR`.
    fn any_of(alternatives: &[Expr]) -> Option<Self> {
        let subject = Self::of(alternatives.first()?)?.subject;
        let (mut numbers, mut texts) = (Vec::new(), Vec::new());
        for alternative in alternatives {
            match Self::of(alternative).filter(|test| test.subject == subject)?.set {
                Set::Range(low, high) if low == high => numbers.push(low),
                Set::Range(..) => return None,
                Set::Numbers(more) => numbers.extend(more),
                Set::Texts(more) => texts.extend(more),
            }
        }
        numbers.sort_unstable();
        numbers.dedup();
        texts.sort_unstable();
        texts.dedup();
        let set = if subject.ty == Type::Text { Set::Texts(texts) } else { Set::Numbers(numbers) };
        Some(Self { subject, set })
    }

    /// Merges the other test into this one, if one test can stand for both.
    fn narrow(&mut self, other: &Self) -> bool {
        match (&mut self.set, &other.set) {
            _ if self.subject != other.subject => false,
            (Set::Range(low, high), Set::Range(other_low, other_high)) => {
                (*low, *high) = ((*low).max(*other_low), (*high).min(*other_high));
                true
            }
            (own, other) => own == other,
        }
    }
}

/// The parts between a condition's top-level `OR`s.
fn disjuncts(condition: &Expr) -> Vec<&Expr> {
    match &condition.kind {
        ExprKind::Call(Function::Or, parts) => parts.iter().flat_map(disjuncts).collect(),
        _ => vec![condition],
    }
}
