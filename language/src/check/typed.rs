//! An expression while it is being checked.

use fogcep_model::rules::{Expr, ExprKind};
use fogcep_model::{Type, Value};

use crate::errors::Span;

/// A checked expression and its place.
#[derive(Clone)]
pub(super) struct Typed {
    pub(super) expr: Expr,
    /// Whether its type is still to come from its context: that of `NULL`, or of a raw piece.
    pub(super) open: bool,
    pub(super) span: Span,
}

impl Typed {
    pub(super) fn new(ty: Type, kind: ExprKind, span: Span) -> Self {
        Self::of(Expr { ty, kind }, span)
    }

    pub(super) fn of(expr: Expr, span: Span) -> Self {
        Self { expr, open: false, span }
    }

    /// An expression that is TEXT unless its context wants something else.
    pub(super) fn open(kind: ExprKind, span: Span) -> Self {
        Self { expr: Expr { ty: Type::Text, kind }, open: true, span }
    }

    pub(super) fn literal(&self) -> Option<&Value> {
        match &self.expr.kind {
            ExprKind::Literal(value) => Some(value),
            _ => None,
        }
    }
}
