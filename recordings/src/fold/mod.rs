//! Keeps the two passes of a repeated local hour apart.
//!
//! When the clocks go back, a file in local time shows an hour twice. One row does not tell which
//! pass it is of, but the rows in and around that hour do, by their order and their repeats. So
//! they are held back until the file has left the hour well behind.

mod hour;
mod order;

use fogcep_formats::mapping::Mapping;
use fogcep_model::columns::{Data, Events};
use fogcep_model::eval::Fold;
use fogcep_model::rules::{Expr, ExprKind, Function};
use fogcep_model::{Duration, Time, Type, Value, Zone};

use order::Window;

/// A denser hour is read in parts, each of which follows from the rows before it.
const MAX_HELD_BYTES: usize = 64 << 20;
/// So many rows on each side of an hour show how the file is ordered.
const CONTEXT_ROWS: usize = 1024;
/// The rows of one round of readings may lie this far apart, in any order.
const JITTER: Duration = Duration::from_seconds(120);

/// An event, with its time as the local clock gave it.
#[derive(Clone, Copy)]
struct Row {
    /// Its number among the window's events.
    at: usize,
    /// In a repeated hour, this is the first pass.
    time: Time,
    fold: Option<Fold>,
}

impl Row {
    fn latest(&self) -> Time {
        self.fold.map_or(self.time, |fold| fold.second)
    }
}

/// Follows the streams of one file through its repeated hours.
pub(crate) struct Folds(Vec<Option<Follower>>);

/// Follows one stream.
struct Follower {
    zone: Zone,
    /// What `TIME FROM` adds to the local time, or `None` if that differs from row to row.
    shift: Option<Duration>,
    /// The latest events that were passed on, and then those that are held back.
    events: Events,
    /// For each event that is held back, its two times if it has two.
    held: Vec<Option<Fold>>,
    /// Whether the events that were passed on end within a repeated hour.
    is_mid_hour: bool,
}

impl Folds {
    pub(crate) fn new(mappings: &[Mapping]) -> Self {
        Self(mappings.iter().map(Follower::of).collect())
    }

    /// Corrects the events that a chunk has added to each stream's old length, and holds back those
    /// that are still in doubt. The error is a message for the user.
    pub(crate) fn settle(
        &mut self,
        all: &mut [Events],
        old_lengths: &[usize],
        has_more: bool,
    ) -> Result<(), String> {
        for ((follower, events), &first) in self.0.iter_mut().zip(all).zip(old_lengths) {
            follower.iter_mut().try_for_each(|own| own.settle(events, first, has_more))?;
        }
        Ok(())
    }
}

impl Follower {
    /// Returns `None` if the stream has no local clock.
    fn of(mapping: &Mapping) -> Option<Self> {
        let Mapping { stream, intake, zone, .. } = mapping;
        intake.zone.is_some().then(|| Self {
            zone: zone.clone(),
            shift: intake.time.as_ref().map_or(Some(Duration::ZERO), |from| shift(&from.value)),
            events: Events::new(stream.name.clone(), stream.fields.clone()),
            held: Vec::new(),
            is_mid_hour: false,
        })
    }

    fn settle(&mut self, events: &mut Events, first: usize, has_more: bool) -> Result<(), String> {
        let (has_met_fold, new) = (self.zone.take_met_fold(), first..events.len());
        let Some(shift) = self.shift.filter(|_| has_met_fold || !self.held.is_empty()) else {
            // With a varying shift, each row has taken the pass nearest the row before it.
            if has_met_fold && order::is_shuffled(&events.times[first..]) {
                return Err(self.refusal(None));
            }
            self.events.extend(events, first.max(new.end.saturating_sub(CONTEXT_ROWS))..new.end);
            self.forget(2 * CONTEXT_ROWS);
            return Ok(());
        };
        let fold = |&time: &Time| has_met_fold.then(|| self.zone.fold_at(time - shift)).flatten();
        self.held.extend(events.times[first..].iter().map(fold));
        self.events.extend(events, new);
        events.truncate(first);

        let is_open = has_more && self.held.iter().rev().take(CONTEXT_ROWS).any(Option::is_some);
        if is_open && self.events.size_bytes() <= MAX_HELD_BYTES {
            return Ok(());
        }
        let held = self.events.len() - self.held.len()..self.events.len();
        let folds = std::iter::repeat_n(None, held.start).chain(self.held.drain(..));
        let rows = Vec::from_iter(folds.enumerate().map(|(at, fold): (_, Option<Fold>)| Row {
            at,
            time: fold.map_or(self.events.times[at] - shift, |it| it.first),
            fold,
        }));
        if let Some(doubted) = rows.iter().find(|row| row.fold.is_some()) {
            let window = Window { events: &self.events, is_whole: !is_open && !self.is_mid_hour };
            let times = window.times(&rows).ok_or_else(|| self.refusal(Some(doubted.time)))?;
            for (row, time) in rows.iter().zip(times).filter(|(row, _)| row.fold.is_some()) {
                set_time(&mut self.events, row.at, time + shift, shift);
            }
        }
        self.is_mid_hour = is_open;
        events.extend(&self.events, held);
        self.forget(CONTEXT_ROWS);
        Ok(())
    }

    /// Keeps only the latest events, if there are more than `most`.
    fn forget(&mut self, most: usize) {
        let count = self.events.len();
        if count > most {
            self.events = self.events.select(count - CONTEXT_ROWS..count);
        }
    }

    fn refusal(&self, time: Option<Time>) -> String {
        let time = time.and_then(|time| self.zone.local(time));
        let time = time.map_or("an hour".into(), |local| local.strftime("%F %T").to_string());
        format!(
            "the clocks of `{}` show {time} twice, and the order of the rows does not tell the two \
             passes apart; save the file with offsets or in UTC, or keep each device's rows in the \
             order in which they were measured",
            self.events.stream
        )
    }
}

/// The duration that an expression adds to a time. Returns `None` if that is not constant.
fn shift(expr: &Expr) -> Option<Duration> {
    if let ExprKind::Call(function, parts) = &expr.kind
        && let [time, Expr { kind: ExprKind::Literal(Value::Duration(by)), .. }] = &parts[..]
    {
        match function {
            Function::Add => return Some(shift(time)? + *by),
            Function::Subtract => {
                return Some(shift(time)? + Duration::from_micros(by.micros().saturating_neg()));
            }
            _ => {}
        }
    }
    let mut is_shifted = false;
    expr.walk(&mut |part| {
        is_shifted |= part.ty == Type::Time
            && matches!(part.kind, ExprKind::Call(Function::Add | Function::Subtract, _));
    });
    (!is_shifted).then_some(Duration::ZERO)
}

fn distance(a: Time, b: Time) -> Duration {
    a.max(b) - a.min(b)
}

/// Moves an event, and with it each TIME field that holds its time, with or without the shift.
fn set_time(events: &mut Events, row: usize, time: Time, shift: Duration) {
    let old = std::mem::replace(&mut events.times[row], time);
    for (field, column) in events.fields.iter().zip(&mut events.columns) {
        if let (Type::Time, Data::Int(micros)) = (&field.ty, &mut column.data)
            && [old.micros(), (old - shift).micros()].contains(&micros[row])
        {
            micros[row] += (time - old).micros();
        }
    }
}
