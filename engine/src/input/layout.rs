//! Where each part of an event lies in its row.

use fogcep_model::Type;
use fogcep_model::rules::{Column, Expr, ExprKind, Pick, Program};

use crate::expr::{CellIndex, Compiled};
use crate::state::{Cell, intern};

/// Lays out the row in which a query or an alarm sees an event. The keys come first, and then each
/// field, `prev` and `last` that an expression reads.
pub(crate) struct Layout<'a> {
    pub(crate) program: &'a Program,
    key_count: usize,
    /// For each cell, the leaf that it holds.
    leaves: Vec<Expr>,
    /// An inner lookback comes before the one around it.
    pub(super) lookbacks: Vec<Lookback>,
}

/// A `prev(x)` or a `last(x)`.
pub(super) struct Lookback {
    pub(super) cell: usize,
    pub(super) argument: Compiled,
    /// Whether the event's own x counts.
    pub(super) is_newest: bool,
}

impl<'a> Layout<'a> {
    pub(crate) fn new(program: &'a Program, keys: &[Expr]) -> Self {
        Self { program, key_count: keys.len(), leaves: keys.to_vec(), lookbacks: Vec::new() }
    }

    pub(crate) fn width(&self) -> usize {
        self.leaves.len()
    }

    pub(crate) fn key_count(&self) -> usize {
        self.key_count
    }

    /// Whether anything compiled so far has a `prev` or a `last`.
    pub(crate) fn looks_back(&self) -> bool {
        !self.lookbacks.is_empty()
    }

    pub(crate) fn leaf(&self, cell: usize) -> &Expr {
        &self.leaves[cell]
    }

    pub(crate) fn types(&self, cells: impl IntoIterator<Item = usize>) -> Vec<Type> {
        cells.into_iter().map(|cell| self.leaves[cell].ty.clone()).collect()
    }

    pub(crate) fn key_types(&self) -> Vec<Type> {
        self.types(0..self.key_count)
    }

    /// Compiles an expression for an [`Env`](crate::expr::Env) whose first row is the event's.
    pub(crate) fn compile(&mut self, expr: &Expr) -> Compiled {
        Compiled::new(expr, self.program, &mut |part| {
            Some(CellIndex { row: 0, cell: self.cell(part)? })
        })
    }

    /// The cell of a part of the event, which is added if it is new.
    pub(crate) fn cell(&mut self, part: &Expr) -> Option<usize> {
        let recalled = match &part.kind {
            ExprKind::Key(key) => return Some(*key),
            ExprKind::Field { pick: Pick::Current, .. } => None,
            ExprKind::Previous(argument) => Some((argument, false)),
            ExprKind::Newest(argument) => Some((argument, true)),
            _ => return None,
        };
        if let Some(cell) = self.leaves.iter().position(|leaf| leaf == part) {
            return Some(cell);
        }
        let cell = self.leaves.len();
        self.leaves.push(part.clone());
        if let Some((argument, is_newest)) = recalled {
            let argument = self.compile(argument);
            self.lookbacks.push(Lookback { cell, argument, is_newest });
        }
        Some(cell)
    }

    /// The cells that hold parts of the sources that `wanted` accepts, each with its column.
    pub(crate) fn columns(&self, wanted: impl Fn(usize) -> bool) -> Vec<(usize, Column)> {
        let columns = self.leaves.iter().enumerate().filter_map(|(cell, leaf)| match leaf.kind {
            ExprKind::Field { source, column, .. } if wanted(source) => Some((cell, column)),
            _ => None,
        });
        columns.collect()
    }
}

/// The cells of an event's row that are kept for a result that comes later.
#[derive(Default)]
pub(crate) struct Kept {
    pub(crate) cells: Vec<usize>,
}

impl Kept {
    /// Returns where a cell of the event's row lies in the kept row, and adds the cell if it is
    /// new.
    pub(crate) fn place(&mut self, cell: usize) -> usize {
        intern(&mut self.cells, &cell)
    }

    /// Overwrites the first cells of `kept`.
    #[inline(always)]
    pub(crate) fn copy(&self, event: &[Cell], kept: &mut [Cell]) {
        for (to, &cell) in kept.iter_mut().zip(&self.cells) {
            to.clone_from(&event[cell]);
        }
    }

    /// Puts kept cells back into an event's row.
    pub(crate) fn put_back(&self, kept: &[Cell], event: &mut [Cell]) {
        kept.iter().zip(&self.cells).for_each(|(from, &cell)| event[cell].clone_from(from));
    }
}
