//! Aggregate functions.
//!
//! An [`Aggregator`] turns each event's value into an *input*. That is where `increase`, `duration`
//! and `integral` look back beyond their window, so an [`Accumulator`] needs nothing but the inputs
//! in its window. No result depends on the order of additions and removals.

mod accumulator;
mod bag;
mod exact;
mod groups;
mod moments;
mod saved;

use fogcep_model::eval::{Fault, kernel};
use fogcep_model::rules::Aggregate;
use fogcep_model::{Time, Type, Value};

pub(crate) use self::accumulator::{Accumulator, Side};
use self::bag::Bag;
pub(crate) use self::exact::ExactSum;
use self::exact::{scale, to_float};
pub(crate) use self::groups::{AggregateColumn, Groups};
use self::moments::Area;
pub(crate) use self::moments::Moments;
use crate::expr::Faults;
use crate::state::Cell;

/// Which inputs leave a window, other than all at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leaving {
    Never,
    Oldest,
    Any,
}

/// One aggregate of a rule.
#[derive(Clone, Debug)]
pub(crate) struct Aggregator {
    function: Aggregate,
    /// The type of the argument.
    ty: Type,
    leaving: Leaving,
}

impl Aggregator {
    /// `argument` is None for `count(*)`, which is given a constant that is not null.
    pub(crate) fn new(function: &Aggregate, argument: Option<&Type>, leaving: Leaving) -> Self {
        Self { function: function.clone(), ty: argument.cloned().unwrap_or(Type::Int), leaving }
    }

    /// The aggregate of a whole series, whose window runs from its first time to its last.
    pub(crate) fn fold(&self, series: impl Iterator<Item = (Time, Cell)>, faults: &Faults) -> Cell {
        let (mut accumulator, mut reading) = (self.accumulator(), Cell::Null);
        let mut input = [const { Cell::Null }; Area::INPUT_WIDTH];
        let (mut start, mut end) = (Time::MAX, Time::MIN);
        for ((time, value), serial) in series.zip(0..) {
            (start, end, input[0]) = (start.min(time), time, value);
            self.prepare(time, &mut reading, &mut input, faults);
            accumulator.add(&input, serial);
        }
        self.finish(&mut accumulator, start, end, faults)
    }

    pub(crate) fn function(&self) -> &Aggregate {
        &self.function
    }

    /// Whether the aggregate needs the partition's previous reading, and so
    /// [`Aggregator::prepare`].
    pub(crate) fn looks_back(&self) -> bool {
        self.function == Aggregate::Increase || self.is_timed()
    }

    /// Whether the aggregate's value depends on where the window starts and ends.
    pub(crate) fn is_timed(&self) -> bool {
        matches!(self.function, Aggregate::Duration | Aggregate::Integral)
    }

    pub(crate) fn input_width(&self) -> usize {
        self.input_types().len()
    }

    /// The type of each cell of an input.
    pub(crate) fn input_types(&self) -> &[Type] {
        if self.is_timed() {
            &[Type::Float, Type::Float, Type::Time]
        } else {
            std::slice::from_ref(&self.ty)
        }
    }

    /// Turns an event's value, in the first cell, into its input. `reading` is what the partition
    /// remembers for this aggregate, and starts as null.
    pub(crate) fn prepare(
        &self,
        time: Time,
        reading: &mut Cell,
        input: &mut [Cell],
        faults: &Faults,
    ) {
        if self.is_timed() {
            input[1].clone_from(reading);
            if let Some(value) = input[0].float().or(input[0].int().map(|truth| truth as f64)) {
                *reading = Cell::Float(value);
            }
            input[0].clone_from(reading);
            input[2] = time.into();
        } else if self.function == Aggregate::Increase && !input[0].is_null() {
            input[0] = faults.or_null(rise(reading, &input[0])).unwrap_or_default();
        }
    }

    /// Makes an empty accumulator.
    pub(crate) fn accumulator(&self) -> Accumulator {
        use {Accumulator as State, Aggregate as A};
        let side = if self.function == A::Min { Side::Least } else { Side::Greatest };
        match (&self.function, self.leaving) {
            (A::Count, _) => State::Count(0),
            (A::Sum | A::Avg | A::Increase, _) => match self.ty {
                Type::Float => State::Floats(0, Default::default()),
                _ => State::Ints(0, 0),
            },
            (A::Stddev, _) => State::Moments(Box::default()),
            (A::Duration | A::Integral, _) => State::Area(Box::default()),
            (A::Min | A::Max, Leaving::Never) => State::Extreme(side, Cell::Null),
            (A::Min | A::Max, Leaving::Oldest) => State::Monotonic(side, Default::default()),
            (A::Min | A::Max | A::CountDistinct | A::Percentile(_), _) => {
                State::Bag(Box::default())
            }
            (A::First | A::Last | A::List, Leaving::Any) => State::Serials(Default::default(), 0),
            (A::First, Leaving::Never) => State::First(Cell::Null),
            (A::Last, _) => State::Last(Cell::Null, 0),
            (A::First | A::List, _) => State::Queue(Default::default()),
        }
    }

    /// Computes the aggregate over a window with those bounds.
    #[inline(always)]
    pub(crate) fn finish(
        &self,
        state: &mut Accumulator,
        start: Time,
        end: Time,
        faults: &Faults,
    ) -> Cell {
        use {Accumulator as State, Aggregate as A};
        match (&self.function, &*state) {
            (_, State::Count(count)) => Cell::Int(*count),
            (_, State::Ints(_, 0) | State::Floats(0, _) | State::Last(_, 0)) => Cell::Null,
            (A::Avg, &State::Ints(sum, count)) if matches!(self.ty, Type::Int) => {
                Cell::Float(to_float(sum) / count as f64)
            }
            (A::Avg, State::Floats(count, sum)) => {
                let (sum, exponent) = sum.round_scaled();
                Cell::Float(scale(sum / *count as f64, exponent))
            }
            _ => faults.or_null(self.finish_any(state, start, end)).unwrap_or_default(),
        }
    }

    fn finish_any(&self, state: &mut Accumulator, start: Time, end: Time) -> Result<Cell, Fault> {
        use {Accumulator as State, Aggregate as A};
        let float = |float: Option<f64>| {
            float.map_or(Ok(Cell::Null), |f| kernel::finite(f).map(Cell::Float))
        };
        let copy = |cell: Option<&Cell>| Ok(cell.cloned().unwrap_or_default());
        match (&self.function, state) {
            (A::Avg, &mut State::Ints(sum, count)) => {
                // This rounds to the nearest microsecond, and away from zero on a tie.
                let count = i128::from(count);
                Ok(Cell::Int(((2 * sum + sum.signum() * count) / (2 * count)) as i64))
            }
            (_, State::Ints(sum, _)) => i64::try_from(*sum).map(Cell::Int).or(Err(Fault::Overflow)),
            (_, State::Floats(_, sum)) => float(Some(sum.round())),
            (_, State::Moments(moments)) => float(moments.deviation()),
            (A::Integral, State::Area(area)) => float(area.between(start, end, 1e6)),
            (_, State::Area(area)) => {
                Ok(area.between(start, end, 1.0).map_or(Cell::Null, |us| Cell::Int(us as i64)))
            }
            (_, State::Extreme(_, cell) | State::First(cell) | State::Last(cell, _)) => {
                copy(Some(cell))
            }
            (A::List, State::Queue(queue)) => Ok(self.list(queue.values.iter())),
            (_, State::Queue(queue) | State::Monotonic(_, queue)) => copy(queue.values.front()),
            (A::List, State::Serials(values, _)) => Ok(self.list(values.values())),
            (A::First, State::Serials(values, _)) => copy(values.values().next()),
            (_, State::Serials(values, _)) => copy(values.values().next_back()),
            (A::Min, State::Bag(bag)) => copy(bag.least()),
            (A::Max, State::Bag(bag)) => copy(bag.greatest()),
            (A::Percentile(Value::Float(part)), State::Bag(bag)) => float(percentile(bag, *part)),
            (_, State::Bag(bag)) => Ok(Cell::Int(bag.distinct() as i64)),
            (_, State::Count(count)) => Ok(Cell::Int(*count)),
        }
    }

    fn list<'a>(&self, values: impl Iterator<Item = &'a Cell>) -> Cell {
        Cell::Other(Box::new(Value::List(values.map(|value| value.to_value(&self.ty)).collect())))
    }

    /// For a timed aggregate, the reading that stands at the end of the accumulator's window.
    pub(crate) fn standing(state: &Accumulator) -> Option<Cell> {
        let Accumulator::Area(area) = state else { return None };
        Some(area.standing.map_or(Cell::Null, Cell::Float))
    }

    /// For a timed aggregate, the value over a window in which that reading stands throughout.
    pub(crate) fn flat(&self, standing: &Cell, start: Time, end: Time, faults: &Faults) -> Cell {
        let mut state = Accumulator::Area(Box::new(Area::flat(standing.float())));
        self.finish(&mut state, start, end, faults)
    }
}

/// Returns what a counter's new value adds. A fall of less than a tenth is discarded as noise, and
/// a greater fall is a restart from zero.
fn rise(accepted: &mut Cell, value: &Cell) -> Result<Cell, Fault> {
    let rise = match (&*accepted, value) {
        (&Cell::Int(old), &Cell::Int(new)) if new < old => {
            if 10 * i128::from(new) > 9 * i128::from(old) {
                return Ok(Cell::Int(0));
            }
            Ok(Cell::Int(new.max(0)))
        }
        (&Cell::Float(old), &Cell::Float(new)) if new < old => {
            if new > 0.9 * old {
                return Ok(Cell::Float(0.0));
            }
            Ok(Cell::Float(new.max(0.0)))
        }
        (&Cell::Int(old), &Cell::Int(new)) => kernel::subtract_int(new, old).map(Cell::Int),
        (&Cell::Float(old), &Cell::Float(new)) => kernel::subtract_float(new, old).map(Cell::Float),
        (_, Cell::Int(_)) => Ok(Cell::Int(0)),
        _ => Ok(Cell::Float(0.0)),
    };
    accepted.clone_from(value);
    rise
}

fn percentile(bag: &mut Bag, fraction: f64) -> Option<f64> {
    let position = fraction * bag.len().checked_sub(1)? as f64;
    let low = bag.nth(position as u64).float()?;
    if position.fract() == 0.0 {
        return Some(low);
    }
    Some(interpolate(low, bag.nth(position as u64 + 1).float()?, position.fract()))
}

/// The float at that fraction of the way from one to the other.
pub(crate) fn interpolate(from: f64, to: f64, fraction: f64) -> f64 {
    match to - from {
        distance if distance.is_finite() => from + distance * fraction,
        _ => from * (1.0 - fraction) + to * fraction,
    }
}
