//! Keeps the two passes of a repeated local hour apart.
//!
//! When the clocks go back, a file in local time shows an hour twice. One row does not tell which
//! pass it is of, but the rows of that hour together do, by their order and their repeats. So they
//! are held back until the file has left the hour.

use std::collections::HashMap;
use std::ops::Range;

use fogcep_formats::mapping::Mapping;
use fogcep_model::columns::{Data, Events};
use fogcep_model::eval::Fold;
use fogcep_model::rules::{ExprKind, Function};
use fogcep_model::{Duration, Time, Type, Zone};

/// An hour of more events than this is dense, so that each follows from the row before it.
const MAX_HELD_BYTES: usize = 64 << 20;
/// The rows of one round of readings may lie this far apart, in any order.
const JITTER: Duration = Duration::from_seconds(120);

/// Follows the streams of one file through its repeated hours.
pub(crate) struct Folds(Vec<Option<Follower>>);

/// Follows one stream.
struct Follower {
    zone: Zone,
    /// The rows of a repeated hour that the file has not yet left.
    held: Option<Events>,
    /// The last round of readings outside a repeated hour.
    before: Option<Round>,
    /// Whether the last step between two rounds went back in time.
    is_falling: bool,
}

/// Consecutive rows of about one time.
#[derive(Clone, Copy)]
struct Round {
    time: Time,
    rows: usize,
    /// How many of them have just that time.
    exact_rows: usize,
}

impl Folds {
    pub(crate) fn new(mappings: &[Mapping]) -> Self {
        Self(mappings.iter().map(Follower::of).collect())
    }

    /// Corrects the events that a chunk has added to each stream's old length, and holds back those
    /// that are still in doubt.
    pub(crate) fn settle(&mut self, all: &mut [Events], old_lengths: &[usize], has_more: bool) {
        for ((follower, events), &first) in self.0.iter_mut().zip(all).zip(old_lengths) {
            follower.iter_mut().for_each(|follower| follower.settle(events, first, has_more));
        }
    }
}

impl Follower {
    /// Returns `None` if the stream's times do not stand on a local clock as they were written.
    fn of(mapping: &Mapping) -> Option<Self> {
        let mut is_shifted = false;
        mapping.intake.time.iter().for_each(|from| {
            from.value.walk(&mut |part| {
                is_shifted |= part.ty == Type::Time
                    && matches!(part.kind, ExprKind::Call(Function::Add | Function::Subtract, _));
            });
        });
        let zone = mapping.zone.clone();
        (mapping.intake.zone.is_some() && !is_shifted).then_some(Self {
            zone,
            held: None,
            before: None,
            is_falling: false,
        })
    }

    fn settle(&mut self, events: &mut Events, first: usize, has_more: bool) {
        if !self.zone.take_met_fold() && self.held.is_none() {
            return self.pass(&events.times[first..]);
        }
        if let Some(mut held) = self.held.take() {
            held.extend(events, first..events.len());
            events.truncate(first);
            events.append(&held);
        }
        let folds = Vec::from_iter(events.times[first..].iter().map(|&at| self.zone.fold_at(at)));
        let mut start = first;
        for run in folds.chunk_by(is_same_hour) {
            let (rows, end) = (start..start + run.len(), start + run.len());
            start = end;
            let Some(run) = run.iter().copied().collect::<Option<Vec<_>>>() else {
                self.pass(&events.times[rows]);
                continue;
            };
            if end == events.len() && has_more {
                if events.size_bytes() <= MAX_HELD_BYTES {
                    self.held = Some(events.select(rows.clone()));
                    events.truncate(rows.start);
                }
                return;
            }
            let after = first_round(events.times[end..].iter());
            let hour =
                Hour { events, first_row: rows.start, folds: &run, before: self.before, after };
            let times = hour.times(self.is_falling);
            rows.zip(times).for_each(|(row, time)| set_time(events, row, time));
        }
    }

    /// Notes how rows outside a repeated hour end.
    fn pass(&mut self, times: &[Time]) {
        let Some(mut last) = first_round(times.iter().rev()) else { return };
        let earlier = times[..times.len() - last.rows].last().copied();
        match (earlier, self.before) {
            (None, Some(before)) if distance(before.time, last.time) <= JITTER => {
                last.rows += before.rows;
                last.exact_rows += if before.time == last.time { before.exact_rows } else { 0 };
            }
            (earlier, before) => {
                let earlier = earlier.or(before.map(|round| round.time));
                self.is_falling = earlier.is_some_and(|earlier| earlier > last.time);
            }
        }
        self.before = Some(last);
    }
}

/// The consecutive rows of a repeated hour, and the rounds on both sides of them.
struct Hour<'a> {
    events: &'a Events,
    first_row: usize,
    folds: &'a [Fold],
    before: Option<Round>,
    after: Option<Round>,
}

impl Hour<'_> {
    fn times(&self, was_falling: bool) -> Vec<Time> {
        let is_falling = self.is_falling(was_falling);
        let passes = match self.repeats().or_else(|| self.turn(is_falling)) {
            Some(again) => again.into_iter().map(|is_again| is_again != is_falling).collect(),
            // The file has only one pass. If it starts or ends there, that is the nearer one.
            None => {
                let is_second = self.sides().map(|side| side.time).min() > Some(self.start());
                vec![is_second; self.folds.len()]
            }
        };
        self.folds.iter().zip(passes).map(|(fold, is_second)| instant(fold, is_second)).collect()
    }

    fn start(&self) -> Time {
        self.folds[0].first
    }

    fn sides(&self) -> impl Iterator<Item = Round> {
        self.before.into_iter().chain(self.after)
    }

    /// Whether the newest rows come first.
    fn is_falling(&self, was_falling: bool) -> bool {
        let is_later = |side: Option<Round>| side.map(|side| side.time > self.start());
        match (is_later(self.before), is_later(self.after)) {
            (Some(before), Some(after)) if before == after => was_falling,
            (Some(before), _) => before,
            (None, Some(after)) => !after,
            (None, None) => {
                let steps = self.folds.windows(2).map(|pair| pair[1].first.cmp(&pair[0].first));
                steps.map(|step| step as i64).sum::<i64>() < 0
            }
        }
    }

    /// For each row, whether it follows the point at which the clock steps against the file's order.
    fn turn(&self, is_falling: bool) -> Option<Vec<bool>> {
        let steps_against = |at: &usize| {
            let (earlier, own) = (self.folds[at - 1].first, self.folds[*at].first);
            JITTER < if is_falling { own - earlier } else { earlier - own }
        };
        let mut turns = (1..self.folds.len()).filter(steps_against);
        let turn = turns.next()?;
        if turns.next().is_none() {
            return Some((0..self.folds.len()).map(|at| at >= turn).collect());
        }
        // Some devices trail others, so each row goes with the one before it.
        let mut near = instant(&self.folds[0], is_falling);
        let is_again = |fold: &Fold| {
            let (once, again) = (instant(fold, is_falling), instant(fold, !is_falling));
            near = if distance(once, near) < distance(again, near) { once } else { again };
            near == again
        };
        Some(self.folds.iter().map(is_again).collect())
    }

    /// For each row, whether it repeats a reading that stands before it. That is how an hourly file
    /// shows the second pass, and one that was sorted by its local times.
    fn repeats(&self) -> Option<Vec<bool>> {
        let is_near = |a: &Fold, b: &Fold| distance(a.first, b.first) <= JITTER;
        let is_brief = |round: &[Fold]| round.iter().all(|own| is_near(own, &round[0]));
        let is_dense = !self.folds.chunk_by(is_near).all(is_brief);
        let rounds = self.folds.chunk_by(|a, b| if is_dense { a == b } else { is_near(a, b) });
        let times = Vec::from_iter(rounds.clone().map(|round| round[0].first));
        let is_sorted = times.is_sorted() || times.iter().rev().is_sorted();
        let is_crossed = self.sides().filter(|side| side.time < self.start()).count() == 1
            && self.sides().count() == 2;
        if !is_sorted || !(if is_dense { is_crossed } else { self.is_regular() }) {
            return None;
        }
        let usual = self.sides().map(|own| if is_dense { own.exact_rows } else { own.rows }).max();
        let mut again = Vec::new();
        for round in rounds {
            let row = self.first_row + again.len();
            again.extend(self.halves(row..row + round.len(), usual));
        }
        again.contains(&true).then_some(again)
    }

    /// Whether readings come at an interval that divides the change of the clocks, so that both
    /// passes can show the same times. Other rows that share a time do so by chance.
    fn is_regular(&self) -> bool {
        let shift = (self.folds[0].second - self.start()).seconds();
        let divides = |side: Round| {
            let all = self.folds.iter().flat_map(|fold| [fold.first, fold.second]);
            let gap = all.map(|time| distance(time, side.time)).min().unwrap_or_default();
            let interval = shift / (shift / gap.seconds()).round().max(1.0);
            gap > JITTER && (gap.seconds() - interval).abs() <= interval / 30.0
        };
        self.sides().next().is_none() || self.sides().any(divides)
    }

    /// Splits the rows of one local time: the later half of each device's rows is the repeat.
    /// `usual` is how many rows a time has outside the hour.
    fn halves(&self, rows: Range<usize>, usual: Option<usize>) -> Vec<bool> {
        let (mut devices, mut has_names) = (vec![0; rows.len()], false);
        for (field, declared) in self.events.fields.iter().enumerate() {
            if !matches!(declared.ty, Type::Text | Type::Int) {
                continue;
            }
            let mut numbers = HashMap::new();
            let finer = Vec::from_iter(rows.clone().zip(&devices).map(|(row, &device)| {
                let next = numbers.len();
                *numbers.entry((device, self.events.value(row, field).to_string())).or_insert(next)
            }));
            has_names |= declared.ty == Type::Text && numbers.len() > 1;
            // A field names devices if most of their rows still come in pairs. A reading does not.
            let paired: usize = counts(&finer).iter().map(|count| count - count % 2).sum();
            if 2 * paired > rows.len() {
                devices = finer;
            }
        }
        let is_doubled = match usual {
            Some(usual) => rows.len() > usual,
            None => !has_names || devices.iter().any(|&device| device > 0),
        };
        let (all, mut seen) = (counts(&devices), vec![0; rows.len()]);
        let is_repeat = |&device: &usize| {
            seen[device] += 1;
            is_doubled && seen[device] > all[device].div_ceil(2)
        };
        devices.iter().map(is_repeat).collect()
    }
}

/// How often each number occurs. None is as large as the list is long.
fn counts(numbers: &[usize]) -> Vec<usize> {
    let mut counts = vec![0; numbers.len()];
    numbers.iter().for_each(|&number| counts[number] += 1);
    counts
}

fn is_same_hour(a: &Option<Fold>, b: &Option<Fold>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => distance(a.first, b.first) < a.second - a.first,
        _ => a.is_none() && b.is_none(),
    }
}

fn first_round<'a>(times: impl Iterator<Item = &'a Time> + Clone) -> Option<Round> {
    let time = *times.clone().next()?;
    let within = |most| times.clone().take_while(|own| distance(**own, time) <= most).count();
    Some(Round { time, rows: within(JITTER), exact_rows: within(Duration::ZERO) })
}

fn instant(fold: &Fold, is_second: bool) -> Time {
    if is_second { fold.second } else { fold.first }
}

fn distance(a: Time, b: Time) -> Duration {
    a.max(b) - a.min(b)
}

/// Moves an event, and with it each TIME field that holds the event's time.
fn set_time(events: &mut Events, row: usize, time: Time) {
    let old = std::mem::replace(&mut events.times[row], time);
    for (field, column) in events.fields.iter().zip(&mut events.columns) {
        if let (Type::Time, Data::Int(micros)) = (&field.ty, &mut column.data)
            && micros[row] == old.micros()
        {
            micros[row] = time.micros();
        }
    }
}
