//! Expressions compiled to closures over buffered rows.
//!
//! The owner of an expression decides in which row and cell each of its leaves lies, and passes
//! those rows to each evaluation. Numbers flow unboxed through the model's own kernels.

mod calls;
mod formula;

use fogcep_model::eval::Fault;
use fogcep_model::rules::{Expr, ExprKind, Program};
use fogcep_model::{Time, Type, Value};
use smallvec::SmallVec;

pub(crate) use self::formula::Formula;
use crate::state::Cell;
use crate::table::Tables;

/// What an expression is evaluated in.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    /// The rows that a [`CellIndex`] points into. The cells that a short row lacks are null.
    pub(crate) rows: &'a [&'a [Cell]],
    /// Tables are read as an event of this time sees them.
    pub(crate) time: Time,
    pub(crate) tables: &'a Tables,
    pub(crate) faults: &'a Faults,
}

/// Where the value of a leaf lies in [`Env::rows`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CellIndex {
    pub(crate) row: usize,
    pub(crate) cell: usize,
}

impl CellIndex {
    #[inline(always)]
    fn read<'a>(self, env: &Env<'a>) -> &'a Cell {
        static NULL: Cell = Cell::Null;
        env.rows[self.row].get(self.cell).unwrap_or(&NULL)
    }
}

/// Counts the operations that gave null because they failed, such as a division by zero.
#[derive(Debug, Default)]
pub(crate) struct Faults(std::cell::Cell<u64>);

impl Faults {
    pub(crate) fn count(&self) -> u64 {
        self.0.get()
    }

    pub(crate) fn add(&self, count: u64) {
        self.0.set(self.0.get() + count);
    }

    /// Returns the value, or counts a fault and returns None.
    #[inline]
    pub(crate) fn or_null<T>(&self, outcome: Result<T, Fault>) -> Option<T> {
        outcome.inspect_err(|_| self.add(1)).ok()
    }
}

type Closure<T> = Box<dyn Fn(&Env<'_>) -> T + Send + Sync>;

/// Says in which cell a part of an expression lies. It is asked about every part but literals,
/// outermost first, and must answer for all but calls, `CASE` and lookups.
pub(crate) type Resolve<'a> = dyn FnMut(&Expr) -> Option<CellIndex> + 'a;

/// A compiled expression. Reading a leaf or a constant takes no call.
pub(crate) enum Compiled {
    Leaf(CellIndex),
    Constant(Cell),
    /// Gives any type that a [`Cell::Int`] holds.
    Int(Closure<Option<i64>>),
    Float(Closure<Option<f64>>),
    Any(Closure<Cell>),
}

impl Compiled {
    /// Compiles an expression of the program, which is needed for its tables.
    pub(crate) fn new(expr: &Expr, program: &Program, resolve: &mut Resolve<'_>) -> Self {
        if let ExprKind::Literal(value) = &expr.kind {
            return Self::Constant(value.into());
        }
        if let Some(place) = resolve(expr) {
            return Self::Leaf(place);
        }
        let mut compile = |part: &Expr| Self::new(part, program, resolve);
        match &expr.kind {
            ExprKind::Call(function, parts) => {
                calls::compile(*function, parts, parts.iter().map(compile).collect(), &expr.ty)
            }
            ExprKind::Case(arms, otherwise) => {
                let arms = arms.iter().map(|(when, then)| (compile(when), compile(then))).collect();
                Self::case(arms, compile(otherwise))
            }
            ExprKind::Lookup { table, key, column } => {
                let table = program.tables.iter().position(|own| own.name == *table);
                let key = key.iter().map(compile).collect();
                Self::lookup(table.expect("a program is closed"), key, *column)
            }
            leaf => unreachable!("{leaf:?} has no place in this kind of rule"),
        }
    }

    fn case(arms: Vec<(Self, Self)>, otherwise: Self) -> Self {
        Self::Any(Box::new(move |env| {
            let chosen = arms.iter().find(|(when, _)| when.holds(env));
            chosen.map_or(&otherwise, |(_, then)| then).cell(env)
        }))
    }

    fn lookup(table: usize, key: Vec<Self>, column: usize) -> Self {
        Self::Any(Box::new(move |env| {
            let read = |key: &[Cell]| {
                env.tables[table].get(key, env.time).map_or(Cell::Null, |row| row[column].clone())
            };
            match &key[..] {
                [only] => only.with_cell(env, |cell| read(std::slice::from_ref(cell))),
                _ => read(&key.iter().map(|part| part.cell(env)).collect::<SmallVec<[_; 4]>>()),
            }
        }))
    }

    /// Whether a condition is true, and so neither false nor null.
    #[inline(always)]
    pub(crate) fn holds(&self, env: &Env<'_>) -> bool {
        self.int(env) == Some(1)
    }

    #[inline(always)]
    pub(crate) fn all_hold(conditions: &[Self], env: &Env<'_>) -> bool {
        conditions.is_empty() || conditions.iter().all(|condition| condition.holds(env))
    }

    /// The value of an INT; of a BOOL as 0 or 1; of a time or a duration in microseconds.
    #[inline(always)]
    pub(crate) fn int(&self, env: &Env<'_>) -> Option<i64> {
        match self {
            Self::Leaf(place) => place.read(env).int(),
            Self::Int(closure) => closure(env),
            Self::Constant(cell) => cell.int(),
            Self::Any(_) | Self::Float(_) => self.cell(env).int(),
        }
    }

    #[inline(always)]
    pub(crate) fn float(&self, env: &Env<'_>) -> Option<f64> {
        match self {
            Self::Leaf(place) => place.read(env).float(),
            Self::Float(closure) => closure(env),
            Self::Constant(cell) => cell.float(),
            Self::Any(_) | Self::Int(_) => self.cell(env).float(),
        }
    }

    /// Lends the value, which for a leaf or a constant saves a copy.
    #[inline(always)]
    pub(crate) fn with_cell<T>(&self, env: &Env<'_>, read: impl FnOnce(&Cell) -> T) -> T {
        read(self.lend(env, &mut None))
    }

    /// As [`Compiled::with_cell`], with the caller's room for a value that must be computed.
    #[inline(always)]
    pub(crate) fn lend<'a>(&'a self, env: &Env<'a>, computed: &'a mut Option<Cell>) -> &'a Cell {
        match self {
            Self::Leaf(place) => place.read(env),
            Self::Constant(cell) => cell,
            _ => computed.insert(self.cell(env)),
        }
    }

    /// Overwrites a cell with the value.
    #[inline(always)]
    pub(crate) fn store(&self, env: &Env<'_>, cell: &mut Cell) {
        cell.clone_from(self.lend(env, &mut None));
    }

    #[inline]
    pub(crate) fn cell(&self, env: &Env<'_>) -> Cell {
        match self {
            Self::Leaf(place) => place.read(env).clone(),
            Self::Constant(cell) => cell.clone(),
            Self::Int(closure) => closure(env).map_or(Cell::Null, Cell::Int),
            Self::Float(closure) => closure(env).map_or(Cell::Null, Cell::Float),
            Self::Any(closure) => closure(env),
        }
    }

    /// The value, given the expression's type.
    pub(crate) fn value(&self, env: &Env<'_>, ty: &Type) -> Value {
        self.with_cell(env, |cell| cell.to_value(ty))
    }
}

/// Whether some part of the expression is of a kind that `is_sought` accepts.
pub(crate) fn contains(expr: &Expr, is_sought: impl Fn(&ExprKind) -> bool) -> bool {
    let mut is_found = false;
    expr.walk(&mut |part| is_found |= is_sought(&part.kind));
    is_found
}
