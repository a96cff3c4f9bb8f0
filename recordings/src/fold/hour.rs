//! Tells the passes of one repeated hour, in rows that are taken to be sorted.

use std::collections::HashMap;
use std::ops::Range;

use fogcep_model::columns::Events;
use fogcep_model::eval::Fold;
use fogcep_model::{Duration, Time, Type};

use super::{JITTER, Row, distance};

/// Fewer rows than this may crowd into an hour by chance.
const MIN_CROWD: usize = 12;

/// Consecutive rows of about one time.
#[derive(Clone, Copy)]
struct Round {
    time: Time,
    rows: usize,
    /// How many of them have just that time.
    exact_rows: usize,
}

/// The consecutive rows of a repeated hour, and the rounds on both sides of them.
pub(super) struct Hour<'a> {
    events: &'a Events,
    rows: &'a [Row],
    folds: Vec<Fold>,
    /// All rows before and after the hour.
    outside: [&'a [Row]; 2],
    before: Option<Round>,
    after: Option<Round>,
}

impl<'a> Hour<'a> {
    pub(super) fn new(events: &'a Events, all: &'a [Row], run: Range<usize>) -> Self {
        let (outside, rows) = ([&all[..run.start], &all[run.end..]], &all[run]);
        Self {
            events,
            rows,
            folds: rows.iter().filter_map(|row| row.fold).collect(),
            outside,
            before: first_round(outside[0].iter().rev().map(|row| row.time)),
            after: first_round(outside[1].iter().map(|row| row.time)),
        }
    }

    /// `is_falling` says that the newest rows come first. Returns `None` if the rows are not sorted
    /// after all, or if both passes seem to be mixed.
    pub(super) fn times(&self, is_falling: bool) -> Option<Vec<Time>> {
        let steps_against = |at: &usize| {
            let (earlier, own) = (self.folds[at - 1].first, self.folds[*at].first);
            JITTER < if is_falling { own - earlier } else { earlier - own }
        };
        let turns = Vec::from_iter((1..self.folds.len()).filter(steps_against).take(2));
        let passes = match (self.repeats(), &turns[..]) {
            (Some(again), _) => again.into_iter().map(|is_again| is_again != is_falling).collect(),
            (None, &[turn]) => (0..self.folds.len()).map(|at| (at >= turn) != is_falling).collect(),
            // The file has only one pass. If it starts or ends there, that is the nearer one.
            (None, []) if !self.is_crowded() => {
                let is_second = self.sides().map(|side| side.time).min() > Some(self.start());
                vec![is_second; self.folds.len()]
            }
            _ => return None,
        };
        let instant =
            |(fold, is_second): (&Fold, bool)| if is_second { fold.second } else { fold.first };
        Some(self.folds.iter().zip(passes).map(instant).collect())
    }

    /// Whether the hour has far more rows than the hours around it, as when the two passes of
    /// irregular readings were sorted into one.
    fn is_crowded(&self) -> bool {
        let shift = (self.folds[0].second - self.start()).seconds();
        let usual = |side: &[Row]| {
            let span = distance(side.first()?.time, side.last()?.time);
            (span > JITTER).then(|| (side.len() - 1) as f64 * shift / span.seconds())
        };
        let usual = self.outside.into_iter().filter_map(usual).reduce(f64::max);
        self.rows.len() >= MIN_CROWD && usual.is_some_and(|own| self.rows.len() as f64 > 1.5 * own)
    }

    fn start(&self) -> Time {
        self.folds[0].first
    }

    fn sides(&self) -> impl Iterator<Item = Round> {
        self.before.into_iter().chain(self.after)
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
            again.extend(self.halves(&self.rows[again.len()..][..round.len()], usual));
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
    fn halves(&self, rows: &[Row], usual: Option<usize>) -> Vec<bool> {
        let (mut devices, mut has_names) = (vec![0; rows.len()], false);
        for (field, declared) in self.events.fields.iter().enumerate() {
            if !matches!(declared.ty, Type::Text | Type::Int) {
                continue;
            }
            let mut numbers = HashMap::new();
            let finer = Vec::from_iter(rows.iter().zip(&devices).map(|(row, &device)| {
                let next = numbers.len();
                *numbers
                    .entry((device, self.events.value(row.at, field).to_string()))
                    .or_insert(next)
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

fn first_round(times: impl Iterator<Item = Time> + Clone) -> Option<Round> {
    let time = times.clone().next()?;
    let within = |most| times.clone().take_while(|own| distance(*own, time) <= most).count();
    Some(Round { time, rows: within(JITTER), exact_rows: within(Duration::ZERO) })
}
