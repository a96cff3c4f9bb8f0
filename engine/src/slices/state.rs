//! The states of one partial, and its columns in a slice row.

use fogcep_model::columns::{Column, EventId, Origin};
use fogcep_model::rules::{Measure, Partial};
use fogcep_model::{Canonical, Duration, Take, Type, Value};

use crate::aggregate::{ExactSum, Side};
use crate::state::{Cell, make_room, vec_bytes};

/// One state for each group. Each kind has its own vector, so that no state is wider than needed.
#[derive(Clone)]
pub(super) enum States {
    Count(Vec<i64>),
    Ints(Vec<Option<i128>>),
    Floats(Vec<Option<ExactSum>>),
    Squares(Vec<Option<ExactSum>>),
    Extreme(Side, Vec<Cell>),
    /// The value of the event with the least or the greatest id.
    Pick(Side, Vec<Option<(EventId, Cell)>>),
}

impl States {
    pub(super) fn new(partial: &Partial) -> Self {
        match partial.measure {
            Measure::Count => Self::Count(Vec::new()),
            Measure::Sum if partial.argument.ty == Type::Float => Self::Floats(Vec::new()),
            Measure::Sum => Self::Ints(Vec::new()),
            Measure::Squares => Self::Squares(Vec::new()),
            Measure::Min => Self::Extreme(Side::Least, Vec::new()),
            Measure::Max => Self::Extreme(Side::Greatest, Vec::new()),
            Measure::First => Self::Pick(Side::Least, Vec::new()),
            Measure::Last => Self::Pick(Side::Greatest, Vec::new()),
        }
    }

    /// Adds empty groups until there are so many.
    pub(super) fn open(&mut self, groups: usize) {
        fn open<T: Default>(states: &mut Vec<T>, groups: usize) {
            make_room(states, groups - states.len());
            states.resize_with(groups, T::default);
        }
        match self {
            Self::Count(counts) => open(counts, groups),
            Self::Ints(sums) => open(sums, groups),
            Self::Floats(sums) | Self::Squares(sums) => open(sums, groups),
            Self::Extreme(_, best) => open(best, groups),
            Self::Pick(_, picked) => open(picked, groups),
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, group: usize, value: &Cell, id: impl FnOnce() -> EventId) {
        match (self, value) {
            (_, Cell::Null) => {}
            (Self::Count(counts), _) => counts[group] += 1,
            (Self::Ints(sums), &Cell::Int(int)) => *sums[group].get_or_insert(0) += i128::from(int),
            (Self::Floats(sums), &Cell::Float(float)) => {
                sums[group].get_or_insert_default().add(float);
            }
            (Self::Squares(sums), &Cell::Float(float)) => {
                sums[group].get_or_insert_default().add_product(float, float);
            }
            (Self::Extreme(side, best), _) => {
                if best[group].is_null() || side.prefers(value, &best[group]) {
                    best[group].clone_from(value);
                }
            }
            (Self::Pick(side, picked), _) => match (&mut picked[group], id()) {
                (none @ None, id) => *none = Some((id, value.clone())),
                (Some((best_id, best)), id) if side.prefers(&id, best_id) => {
                    *best_id = id;
                    best.clone_from(value);
                }
                _ => {}
            },
            _ => unreachable!("a value is of its argument's type"),
        }
    }

    /// Merges the slice row with that id into a group. `columns` start with this partial's.
    pub(super) fn merge(&mut self, group: usize, columns: &[Column], row: usize, id: EventId) {
        let mut value = Cell::Null;
        value.load(&columns[0], row);
        let rest = || match columns[1].value(row, &Type::Bytes) {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        };
        match (&mut *self, &value) {
            (Self::Count(counts), &Cell::Int(more)) => {
                counts[group] = counts[group].saturating_add(more);
            }
            (Self::Ints(sums), &Cell::Int(near)) => {
                let rest = rest().and_then(|bytes| i128::from_canonical(&bytes).ok());
                let part = i128::from(near).saturating_add(rest.unwrap_or(0));
                sums[group] = Some(sums[group].unwrap_or(0).saturating_add(part));
            }
            (Self::Floats(sums) | Self::Squares(sums), &Cell::Float(near)) => {
                let sum = sums[group].get_or_insert_default();
                sum.add_parts(near, rest().as_deref().unwrap_or_default());
            }
            _ => self.add(group, &value, || picked_id(columns, row, id)),
        }
    }

    /// Appends a group's state to the slice row with that id. `columns` start with this partial's.
    pub(super) fn append_to(&self, group: usize, columns: &mut [Column], id: EventId) {
        let mut push = |values: &[Value]| {
            columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        };
        let bytes = |rest: Vec<u8>| (!rest.is_empty()).then(|| Value::Bytes(rest.into())).into();
        match self {
            Self::Count(counts) => push(&[Value::Int(counts[group])]),
            Self::Ints(sums) => push(&match sums[group].map(|sum| (sum, i64::try_from(sum))) {
                None => [Value::Null, Value::Null],
                Some((_, Ok(sum))) => [sum.into(), Value::Null],
                Some((sum, _)) => [0.into(), bytes(sum.canonical())],
            }),
            Self::Floats(sums) | Self::Squares(sums) => {
                push(&match sums[group].as_ref().map(ExactSum::to_parts) {
                    None => [Value::Null, Value::Null],
                    Some((near, rest)) => [near.into(), bytes(rest)],
                });
            }
            Self::Extreme(_, best) => best[group].append_to(&mut columns[0]),
            Self::Pick(_, picked) => {
                let (own, value) = picked[group].clone().unwrap_or((id, Cell::Null));
                value.append_to(&mut columns[0]);
                columns[1].push(&(id.time - own.time).into());
                columns[2].push(&(own.origin != id.origin).then(|| own.origin.name()).into());
                columns[3].push(&(i64::from(id.ordinal) - i64::from(own.ordinal)).into());
            }
        }
    }

    /// About how much memory a group's state points to.
    #[inline(always)]
    pub(super) fn heap_bytes(&self, group: usize) -> usize {
        match self {
            Self::Extreme(_, best) => best[group].heap_bytes(),
            Self::Pick(_, picked) => picked[group].as_ref().map_or(0, |own| own.1.heap_bytes()),
            _ => 0,
        }
    }

    /// The memory of the states, without what they point to.
    pub(super) fn memory_bytes(&self) -> usize {
        match self {
            Self::Count(counts) => vec_bytes(counts),
            Self::Ints(sums) => vec_bytes(sums),
            Self::Floats(sums) | Self::Squares(sums) => vec_bytes(sums),
            Self::Extreme(_, best) => vec_bytes(best),
            Self::Pick(_, picked) => vec_bytes(picked),
        }
    }
}

/// The id of the event that gave a first or a last value to the row with that id.
fn picked_id(columns: &[Column], row: usize, id: EventId) -> EventId {
    let difference = |column: usize| match columns[column].value(row, &Type::Int) {
        Value::Int(difference) => difference,
        _ => 0,
    };
    EventId {
        time: id.time - Duration::from_micros(difference(1)),
        origin: match columns[2].value(row, &Type::Text) {
            Value::Text(name) => Origin::new(&name),
            _ => id.origin,
        },
        ordinal: id.ordinal.wrapping_sub(difference(3) as u32),
    }
}
