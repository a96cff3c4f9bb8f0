//! Evaluates an expression for many events at once.

use fogcep_model::columns::{Column, Data, Events, as_range};
use fogcep_model::rules::{self, Expr, ExprKind, Program};

use super::{CellIndex, Compiled, Env, Faults};
use crate::state::{Cell, Projection};

/// Computes a column from the columns of some events. A field or a constant INT takes one plain
/// loop.
pub(crate) enum Formula {
    Field(usize),
    Int(i64),
    Computed(Compiled, Projection, Vec<Cell>),
}

impl Formula {
    /// The expression may read one event, and tables.
    pub(crate) fn new(expr: &Expr, program: &Program) -> Self {
        let mut projection = Projection::default();
        let compiled = Compiled::new(expr, program, &mut |part| match part.kind {
            ExprKind::Field { column, .. } => {
                Some(CellIndex { row: 0, cell: projection.place(column) })
            }
            _ => None,
        });
        match (&compiled, projection.columns()) {
            (Compiled::Leaf(_), &[rules::Column::Field(field)]) => Self::Field(field),
            (&Compiled::Constant(Cell::Int(int)), _) => Self::Int(int),
            (_, columns) => {
                let cells = vec![Cell::Null; columns.len()];
                Self::Computed(compiled, projection, cells)
            }
        }
    }

    /// Overwrites a cell with the value for one event. The formula must read no table.
    #[inline(always)]
    pub(crate) fn load(&mut self, events: &Events, row: usize, faults: &Faults, to: &mut Cell) {
        match self {
            Self::Field(field) => to.load(&events.columns[*field], row),
            Self::Int(int) => *to = Cell::Int(*int),
            Self::Computed(value, projection, cells) => {
                projection.load(events, row, cells);
                let time = events.times[row];
                value.store(&Env { rows: &[cells], time, tables: &[], faults }, to);
            }
        }
    }

    /// Appends the value for each of those rows, which must ascend. `env` lends its tables and faults.
    pub(crate) fn append(&mut self, events: &Events, rows: &[u32], env: Env<'_>, to: &mut Column) {
        if let (Self::Field(field), Some(range)) = (&*self, as_range(rows)) {
            return to.extend_range(&events.columns[*field], range);
        }
        let rows = rows.iter().map(|&row| row as usize);
        match (self, &mut to.data) {
            (Self::Field(field), _) => to.extend(&events.columns[*field], rows),
            (Self::Int(int), Data::Int(ints)) => ints.resize(ints.len() + rows.len(), *int),
            (Self::Int(_), _) => unreachable!("a column is of its formula's type"),
            (Self::Computed(value, projection, cells), _) => {
                for row in rows {
                    projection.load(events, row, cells);
                    let env = Env { rows: &[cells], time: events.times[row], ..env };
                    value.with_cell(&env, |cell| cell.append_to(to));
                }
            }
        }
    }
}
