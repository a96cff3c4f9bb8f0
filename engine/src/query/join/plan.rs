//! Splits `ON` into a key and the remaining conditions.

use fogcep_model::rules::{self, Column, Comparison, Expr, ExprKind, Function, JoinKind};

use super::buffer::{Buffers, Newest, Recent, Schema};
use crate::expr::Compiled;
use crate::input::{Kept, Layout};

pub(super) struct Join {
    /// The source number of the join's right side.
    pub(super) source: usize,
    pub(super) outer: bool,
    /// The expressions that must be equal on both sides. For a table they are its whole key or
    /// none.
    pub(super) left_key: Vec<Compiled>,
    pub(super) right_key: Vec<Compiled>,
    pub(super) conditions: Vec<Compiled>,
    /// The cells of the sources before the join, and the cells of its right side.
    pub(super) left: Kept,
    pub(super) right: Kept,
    /// If the right side is a table, its number and the field of each cell of `right`.
    pub(super) table: Option<(usize, Vec<usize>)>,
    pub(super) schema: Schema,
}

impl Join {
    /// Also returns the conditions that the shared filters can test on the right side's events.
    pub(super) fn new<'e>(
        join: &'e rules::Join,
        source: usize,
        layout: &mut Layout<'_>,
    ) -> (Self, Vec<&'e Expr>) {
        let tables = &layout.program.tables;
        let table = tables.iter().position(|table| table.name == join.right);
        let (mut pairs, mut shared, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for conjunct in join.condition.conjuncts() {
            let is_right_only = conjunct.reads_only(|own| own == source);
            match equated(conjunct, source) {
                _ if is_right_only && matches!(join.kind, JoinKind::Within(_)) => {
                    shared.push(conjunct)
                }
                Some(pair) if table.is_some() => {
                    pairs.push(pair);
                    rest.push(conjunct);
                }
                Some(pair) => pairs.push(pair),
                None => rest.push(conjunct),
            }
        }
        if let Some(table) = table {
            let pair_of = |&field: &usize| {
                let is_field = |right: &Expr| matches!(right.kind, ExprKind::Field { column, .. } if column == Column::Field(field));
                pairs.iter().copied().find(|(_, right)| is_field(right))
            };
            pairs =
                tables[table].key.iter().map(pair_of).collect::<Option<_>>().unwrap_or_default();
        }
        let join = Self {
            source,
            outer: join.outer,
            left_key: pairs.iter().map(|(left, _)| layout.compile(left)).collect(),
            right_key: pairs.iter().map(|(_, right)| layout.compile(right)).collect(),
            conditions: rest.into_iter().map(|conjunct| layout.compile(conjunct)).collect(),
            left: Kept::default(),
            right: Kept::default(),
            table: table.map(|table| (table, Vec::new())),
            schema: Schema {
                index: source - 1,
                key_types: pairs.iter().map(|(left, _)| left.ty.clone()).collect(),
                partition: (0..layout.key_count())
                    .map(|key| pairs.iter().position(|(left, _)| *left == layout.leaf(key)))
                    .collect(),
                ..Schema::default()
            },
        };
        (join, shared)
    }

    /// Finds the join's cells in the complete layout, and makes its buffers.
    pub(super) fn finish(&mut self, kind: JoinKind, layout: &Layout<'_>) -> Buffers {
        let left = layout.columns(|source| source < self.source);
        self.left.cells = left.into_iter().map(|(cell, _)| cell).collect();
        for (cell, column) in layout.columns(|source| source == self.source) {
            self.right.cells.push(cell);
            if let (Some((_, fields)), Column::Field(field)) = (&mut self.table, column) {
                fields.push(field);
            }
        }
        self.schema.left_types = layout.types(self.left.cells.iter().copied());
        self.schema.right_types = layout.types(self.right.cells.iter().copied());
        let (key, left, right) =
            (self.left_key.len(), self.left.cells.len(), self.right.cells.len());
        match kind {
            JoinKind::Within(within) => Buffers::Within(Box::new((
                Recent::new(within, key, left),
                Recent::new(within, key, right),
            ))),
            JoinKind::Latest(within) => Buffers::Latest(Box::new(Newest::new(within, key, right))),
            JoinKind::Table => Buffers::None,
        }
    }
}

/// Returns the left and the right side of an equality between earlier sources and `source`.
fn equated(conjunct: &Expr, source: usize) -> Option<(&Expr, &Expr)> {
    let ExprKind::Call(Function::Compare(Comparison::Equal), sides) = &conjunct.kind else {
        return None;
    };
    let mut orders = [(&sides[0], &sides[1]), (&sides[1], &sides[0])].into_iter();
    orders.find(|(left, right)| {
        let reads_source = right.reads_only(|own| own == source) && !right.reads_only(|_| false);
        reads_source && left.reads_only(|own| own < source)
    })
}
