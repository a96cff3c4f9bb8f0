//! Expressions over the events of a pattern's variables.

use std::sync::Arc;

use fogcep_model::rules::{Aggregate, Column, Expr, ExprKind, Pick, Program};
use fogcep_model::{Field, Time, Type, Value};
use smallvec::SmallVec;

use crate::aggregate::{Aggregator, Leaving};
use crate::expr::{CellIndex, Compiled, Env};
use crate::pattern::search::{Bindings, Context, Missing, Trial};
use crate::pattern::set::Set;
use crate::pattern::store::{Buffer, Term};
use crate::state::Cell;

/// A variable, and which of its events an expression reads. None means all of them.
pub(crate) type Read = (usize, Option<Pick>);

/// Compiles expressions, and makes the buffers keep the columns that they read.
pub(crate) struct Compiler<'a> {
    pub(crate) program: &'a Program,
    pub(crate) buffers: &'a mut [Buffer],
    pub(crate) buffer_of: Vec<usize>,
    /// The variable whose current event comes from another buffer, and that buffer.
    pub(crate) current_from: Option<(usize, usize)>,
    /// Each candidate binds at least one of these variables. Each comes with its key fields.
    pub(crate) key_holders: Vec<(usize, Vec<usize>)>,
}

impl Compiler<'_> {
    pub(crate) fn formula(&mut self, expr: &Expr) -> Formula {
        let mut inputs = Inputs::default();
        let compiled = self.compile(expr, &mut inputs);
        Formula { inputs, compiled }
    }

    /// Compiles one of several expressions that are evaluated together.
    pub(crate) fn compile(&mut self, expr: &Expr, inputs: &mut Inputs) -> Compiled {
        inputs.reads.extend(reads(expr));
        Compiled::new(expr, self.program, &mut |part| {
            if let ExprKind::Field { source, pick, column } = part.kind {
                let known = inputs.events.iter().position(|&own| own == (source, pick));
                let row = known.unwrap_or_else(|| {
                    inputs.events.push((source, pick));
                    inputs.events.len() - 1
                });
                return Some(CellIndex { row: 1 + row, cell: self.place(source, pick, column) });
            }
            inputs.derived.push(self.derive(part)?);
            Some(CellIndex { row: 0, cell: inputs.derived.len() - 1 })
        })
    }

    /// The expression as a term, if it reads one event and nothing else.
    pub(super) fn term(&mut self, expr: &Expr) -> Option<Arc<Term>> {
        let [(variable, Some(_))] = reads(expr)[..] else { return None };
        let plain = of_one_event(expr);
        plain.reads_only(|_| true).then(|| {
            Arc::new(Term { variable, expr: plain, compiled: self.formula(expr).compiled })
        })
    }

    fn place(&mut self, variable: usize, pick: Pick, column: Column) -> usize {
        let other = self.current_from.filter(|&(own, _)| own == variable && pick == Pick::Current);
        self.buffers[other.map_or(self.buffer_of[variable], |(_, buffer)| buffer)].place(column)
    }

    fn derive(&mut self, expr: &Expr) -> Option<Derived> {
        Some(match &expr.kind {
            ExprKind::Key(key) => {
                let holders = self.key_holders.clone().into_iter().map(|(variable, keys)| {
                    (variable, self.place(variable, Pick::First, Column::Field(keys[*key])))
                });
                Derived::Key(holders.collect())
            }
            ExprKind::Aggregate { function: Aggregate::Count, source, argument: None } => {
                Derived::Count(*source)
            }
            ExprKind::Aggregate { function, source, argument: Some(argument) } => {
                let aggregator = Aggregator::new(function, Some(&argument.ty), Leaving::Never);
                Derived::Aggregate(*source, aggregator, Box::new(self.formula(argument)))
            }
            ExprKind::Event(variable) => {
                let (record, is_list) = match &expr.ty {
                    Type::List(record) => (&**record, true),
                    record => (record, false),
                };
                let Type::Record(fields) = record else { unreachable!("an event is a record") };
                Derived::Event {
                    variable: *variable,
                    fields: self.record(*variable, fields),
                    is_list,
                }
            }
            _ => return None,
        })
    }

    /// A record holds the stream's fields, and then the time unless a field has taken its name.
    fn record(&mut self, variable: usize, fields: &[Field]) -> Vec<(Field, usize)> {
        let declared = self.buffers[self.buffer_of[variable]].fields.len();
        let column = |field| if field < declared { Column::Field(field) } else { Column::Time };
        let places =
            (0..fields.len()).map(|field| self.place(variable, Pick::First, column(field)));
        fields.iter().cloned().zip(places).collect()
    }
}

/// What the expression reads, without repeats.
pub(crate) fn reads(expr: &Expr) -> Vec<Read> {
    let mut all = Vec::new();
    expr.walk(&mut |part| {
        let read = match part.kind {
            ExprKind::Field { source, pick, .. } => (source, Some(pick)),
            ExprKind::Aggregate { source, .. } | ExprKind::Event(source) => (source, None),
            _ => return,
        };
        let is_aggregated =
            matches!(read.1, Some(Pick::Current | Pick::Previous)) && all.contains(&(read.0, None));
        if !is_aggregated && !all.contains(&read) {
            all.push(read);
        }
    });
    all
}

/// The expression with every field read from the current event of source 0.
pub(crate) fn of_one_event(expr: &Expr) -> Expr {
    let mut plain = expr.clone();
    plain.rewrite(&mut |part| {
        if let ExprKind::Field { source, pick, .. } = &mut part.kind {
            (*source, *pick) = (0, Pick::Current);
        }
    });
    plain
}

pub(crate) struct Formula {
    inputs: Inputs,
    compiled: Compiled,
}

impl Formula {
    pub(crate) fn reads(&self) -> &[Read] {
        &self.inputs.reads
    }

    pub(crate) fn names(&self) -> Set {
        self.reads().iter().map(|&(variable, _)| variable).collect()
    }

    /// Whether the formula is true of an event on trial, with tables as that event sees them.
    #[inline]
    pub(crate) fn test(
        &self,
        cx: &Context<'_>,
        known: &impl Bindings,
        trial: &Trial<'_>,
    ) -> Result<bool, Missing> {
        self.inputs.strictly(cx, known, Some(trial), trial.time, |env| self.compiled.holds(env))
    }

    /// Lends the formula's value, which must not depend on a table.
    #[inline]
    pub(crate) fn with_value<T>(
        &self,
        cx: &Context<'_>,
        known: &impl Bindings,
        trial: Option<&Trial<'_>>,
        read: impl FnOnce(&Cell) -> T,
    ) -> Result<T, Missing> {
        self.inputs.strictly(cx, known, trial, Time::MIN, |env| self.compiled.with_cell(env, read))
    }

    /// Whether the formula is true of a whole candidate, whose unbound variables are null.
    pub(crate) fn holds(&self, cx: &Context<'_>, known: &impl Bindings, time: Time) -> bool {
        self.inputs.with_nulls(cx, known, None, time, |env| self.compiled.holds(env))
    }
}

/// The rows that compiled expressions are given: first the derived values, then each event.
#[derive(Default)]
pub(crate) struct Inputs {
    derived: Vec<Derived>,
    events: SmallVec<[(usize, Pick); 2]>,
    reads: Vec<Read>,
}

enum Derived {
    /// A partition key, as some variables and the cell that holds the key in their events.
    Key(Vec<(usize, usize)>),
    Count(usize),
    Aggregate(usize, Aggregator, Box<Formula>),
    /// A whole event as a record. Each field comes with its cell.
    Event {
        variable: usize,
        fields: Vec<(Field, usize)>,
        is_list: bool,
    },
}

impl Inputs {
    /// Evaluates only if every event that is read is bound.
    #[inline]
    fn strictly<T>(
        &self,
        cx: &Context<'_>,
        known: &impl Bindings,
        trial: Option<&Trial<'_>>,
        time: Time,
        evaluate: impl FnOnce(&Env<'_>) -> T,
    ) -> Result<T, Missing> {
        let row = |(variable, pick)| cx.cells(known, trial, variable, pick);
        match (&self.derived[..], &self.events[..]) {
            ([], &[only]) => Ok(evaluate(&cx.env(time, &[&[], row(only)?]))),
            ([], &[first, second]) => {
                Ok(evaluate(&cx.env(time, &[&[], row(first)?, row(second)?])))
            }
            _ => {
                for &(variable, pick) in &self.reads {
                    match pick {
                        Some(pick) => drop(row((variable, pick))?),
                        None => drop(known.elements(variable)?),
                    }
                }
                Ok(self.with_nulls(cx, known, trial, time, evaluate))
            }
        }
    }

    /// Evaluates with nulls for whatever is unbound.
    #[inline]
    pub(crate) fn with_nulls<T>(
        &self,
        cx: &Context<'_>,
        known: &impl Bindings,
        trial: Option<&Trial<'_>>,
        time: Time,
        evaluate: impl FnOnce(&Env<'_>) -> T,
    ) -> T {
        let mut derived = SmallVec::<[Cell; 4]>::new();
        self.derived.iter().for_each(|one| derived.push(one.value(cx, known, trial, time)));
        let mut rows = SmallVec::<[&[Cell]; 8]>::new();
        rows.push(&derived);
        for &(variable, pick) in &self.events {
            rows.push(cx.cells(known, trial, variable, pick).unwrap_or_default());
        }
        evaluate(&cx.env(time, &rows))
    }
}

impl Derived {
    fn value(
        &self,
        cx: &Context<'_>,
        known: &impl Bindings,
        outer: Option<&Trial<'_>>,
        time: Time,
    ) -> Cell {
        let elements = |variable: usize| known.elements(variable).unwrap_or_default();
        match self {
            Self::Key(holders) => {
                let held = holders.iter().find_map(|&(variable, place)| {
                    cx.cells(known, None, variable, Pick::First).ok().map(|row| row[place].clone())
                });
                held.unwrap_or_default()
            }
            Self::Count(variable) => Cell::Int(elements(*variable).len() as i64),
            Self::Aggregate(variable, aggregator, argument) => {
                let mut previous = Err(Missing::Unbound);
                let series = elements(*variable).iter().map(|&position| {
                    let previous = std::mem::replace(&mut previous, Ok(position));
                    let trial = Trial { outer, ..cx.trial(*variable, position, previous) };
                    let value = |env: &Env<'_>| argument.compiled.cell(env);
                    (trial.time, argument.inputs.with_nulls(cx, known, Some(&trial), time, value))
                });
                cx.count_work(series.len());
                aggregator.fold(series, cx.faults)
            }
            Self::Event { variable, fields, is_list } => {
                let mut records = elements(*variable).iter().map(|&position| {
                    let row = cx.buffer(*variable).log().cells(position);
                    let value = |(field, place): &(Field, usize)| {
                        (field.name.clone(), row[*place].to_value(&field.ty))
                    };
                    Value::Record(fields.iter().map(value).collect())
                });
                let value =
                    if *is_list { Some(Value::List(records.collect())) } else { records.next() };
                value.map_or(Cell::Null, |value| Cell::Other(Box::new(value)))
            }
        }
    }
}
