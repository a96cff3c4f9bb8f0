//! Which variable a conjunct of a pattern's `WHERE` belongs to.

use std::collections::BTreeSet;

use crate::errors::{Result, Span};
use fogcep_model::rules::{Column, Expr, ExprKind, Pick, Shape, Variable};

/// The variables that a condition names, by how it names them.
#[derive(Default)]
pub(super) struct Mentions {
    all: BTreeSet<usize>,
    /// Bare or through `prev`, outside any aggregate over them.
    one_by_one: BTreeSet<usize>,
    /// Through `last` or an aggregate.
    as_a_whole: BTreeSet<usize>,
}

impl Mentions {
    pub(super) fn of(condition: &Expr) -> Self {
        let mut mentions = Self::default();
        // The walk meets an aggregate's argument right after the aggregate.
        let mut left_in_aggregate = 0_usize;
        condition.walk(&mut |part| {
            let in_aggregate = left_in_aggregate > 0;
            left_in_aggregate = left_in_aggregate.saturating_sub(1);
            match &part.kind {
                ExprKind::Aggregate { source, argument, .. } => {
                    argument.iter().for_each(|a| a.walk(&mut |_| left_in_aggregate += 1));
                    mentions.all.insert(*source);
                    mentions.as_a_whole.insert(*source);
                }
                ExprKind::Field { source, pick, .. } => {
                    mentions.all.insert(*source);
                    match pick {
                        Pick::Last => mentions.as_a_whole.insert(*source),
                        Pick::First => false,
                        _ => !in_aggregate && mentions.one_by_one.insert(*source),
                    };
                }
                _ => {}
            }
        });
        mentions
    }

    /// The variable that owns the condition, if it names any.
    pub(super) fn owner(&self, variables: &[Variable]) -> Option<usize> {
        let negated = self.all.iter().find(|source| variables[**source].negated);
        let repeated = self.one_by_one.iter().find(|source| variables[**source].repeated);
        negated.or(repeated).or(self.all.last()).copied()
    }

    /// Refuses a condition that `owner` could not test on one event at a time.
    pub(super) fn check(
        &self,
        owner: usize,
        variables: &[Variable],
        shape: &Shape,
        span: Span,
    ) -> Result<()> {
        let name = |source: usize| &variables[source].name;
        let claims = |source: &usize| {
            let Variable { negated, repeated, .. } = variables[*source];
            *source != owner && (negated || repeated && self.one_by_one.contains(source))
        };
        if let Some(rival) = self.all.iter().copied().find(claims) {
            let (owner, t) = (name(owner), name(rival));
            let help = match variables[rival].negated {
                true => "a condition on a negated step names no other negated one".into(),
                false => format!("write `first({t})`, `last({t})` or an aggregate over `{t}`"),
            };
            let message = format!("this condition has two owners, `{owner}` and `{t}`");
            return Err(span.error(message).help(help));
        }
        if self.as_a_whole.contains(&owner) {
            let t = name(owner);
            let message = format!("this condition tests each event of `{t}`, but needs them all");
            return Err(span.error(message).help("`last` and aggregates of it belong in HAVING"));
        }
        let named = self.all.iter().copied().chain([owner]).collect();
        if let Err((a, b)) = one_branch(shape, &named) {
            let (a, b) = (name(a), name(b));
            let message = format!("`{a}` and `{b}` are alternatives of one OR, and never meet");
            return Err(span.error(message).help("give each its own condition, joined by AND"));
        }
        Ok(())
    }
}

/// One of the `named` variables within `shape`; or, as the error, two in different alternatives.
fn one_branch(shape: &Shape, named: &BTreeSet<usize>) -> Result<Option<usize>, (usize, usize)> {
    let parts = match shape {
        Shape::Step(variable, _) => return Ok(named.get(variable).copied()),
        Shape::Seq(parts, _) | Shape::And(parts) | Shape::Or(parts) => parts,
    };
    let mut found = None;
    for part in parts {
        match (found, one_branch(part, named)?) {
            (Some(a), Some(b)) if matches!(shape, Shape::Or(_)) => return Err((a, b)),
            (_, here) => found = found.or(here),
        }
    }
    Ok(found)
}

/// Reads keys from the owner's own event, so that the condition can be tested far from any state.
pub(super) fn on_own_keys(mut condition: Expr, source: usize, owner: &Variable) -> Expr {
    condition.rewrite(&mut |part| {
        if let ExprKind::Key(key) = part.kind
            && let Some(field) = owner.keys.get(key)
        {
            part.kind =
                ExprKind::Field { source, pick: Pick::Current, column: Column::Field(*field) };
        }
    });
    condition
}
