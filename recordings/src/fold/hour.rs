//! Tells the passes of one repeated hour, in rows that are taken to be sorted.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use fogcep_model::columns::Events;
use fogcep_model::eval::Fold;
use fogcep_model::{Duration, Time, Type};

use super::{JITTER, Row, distance};

/// Fewer rows than this may crowd into an hour by chance.
const MIN_CROWD: usize = 12;
/// Fewer rows than this may come in pairs by chance.
const MIN_PAIRED: usize = 4;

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
        let repeats = (turns.len() < 2).then(|| self.pairs(turns.first().copied())).flatten();
        let repeats = repeats.or_else(|| self.repeats());
        // A crowd has both passes, so a few repeats do not explain it.
        let explains =
            |again: &Vec<bool>| 3 * again.iter().filter(|&&it| it).count() >= again.len();
        let repeats = repeats.filter(|again| explains(again) || !self.is_crowded());
        let passes = match (repeats, &turns[..]) {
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

    /// For each row, whether it is its device's second of that very time, if most rows come in such
    /// pairs and those around the hour do not. Devices need not measure at the same times. A row
    /// without a partner goes by the `turn`, where the clock steps against the file's order.
    fn pairs(&self, turn: Option<usize>) -> Option<Vec<bool>> {
        let [before, after] = self.outside;
        let count = self.rows.len();
        let around = before.iter().rev().take(count).chain(after.iter().take(count));
        let around = Vec::from_iter(around.filter(|row| row.fold.is_none()).copied());
        let by_time = |rows: &[Row]| numbered(rows.iter().map(|row| row.time));
        let (mut inside, mut outside) = (by_time(self.rows), by_time(&around));
        let mut fields = Vec::from_iter(0..self.events.fields.len());
        fields.sort_by_key(|&field| self.events.fields[field].ty != Type::Text);
        for field in fields {
            let is_needed = 4 * paired(&outside) > outside.len();
            if is_needed && let Some(finer) = self.refined(self.rows, &inside, field) {
                (inside, outside) = (finer, self.parted(&around, &outside, field));
            }
        }
        let is_clear = 3 * paired(&inside) >= 2 * count && 4 * paired(&outside) <= outside.len();
        let (sizes, later) = (counts(&inside), later_halves(&inside));
        let is_again = |at: usize| match turn {
            Some(turn) if sizes[inside[at]] % 2 == 1 => at >= turn,
            _ => later[at],
        };
        (count >= MIN_PAIRED && !around.is_empty() && is_clear)
            .then(|| (0..count).map(is_again).collect())
    }

    /// Parts the rows' groups by a field, if that names devices. It does if most of their rows
    /// still come in pairs. A reading does not.
    fn refined(&self, rows: &[Row], groups: &[usize], field: usize) -> Option<Vec<usize>> {
        let may_name = matches!(self.events.fields[field].ty, Type::Text | Type::Int);
        let finer = may_name.then(|| self.parted(rows, groups, field))?;
        (2 * paired(&finer) > rows.len()).then_some(finer)
    }

    fn parted(&self, rows: &[Row], groups: &[usize], field: usize) -> Vec<usize> {
        numbered(groups.iter().zip(rows.iter().map(|row| self.events.value(row.at, field))))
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
            let differs = |row: &Row| {
                self.events.value(row.at, field) != self.events.value(rows[0].at, field)
            };
            has_names |= declared.ty == Type::Text && rows.iter().any(differs);
            devices = self.refined(rows, &devices, field).unwrap_or(devices);
        }
        let is_doubled = match usual {
            Some(usual) => rows.len() > usual,
            None => !has_names || devices.iter().any(|&device| device > 0),
        };
        if is_doubled { later_halves(&devices) } else { vec![false; rows.len()] }
    }
}

/// Numbers the different keys from 0, in the order in which they first come.
fn numbered<K: Eq + Hash>(keys: impl Iterator<Item = K>) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let number = |key| {
        let next = numbers.len();
        *numbers.entry(key).or_insert(next)
    };
    keys.map(number).collect()
}

/// How many rows have a partner in their group.
fn paired(groups: &[usize]) -> usize {
    counts(groups).iter().map(|count| count - count % 2).sum()
}

/// For each row, whether it is in the later half of its group.
fn later_halves(groups: &[usize]) -> Vec<bool> {
    let (all, mut seen) = (counts(groups), vec![0; groups.len()]);
    let is_later = |&group: &usize| {
        seen[group] += 1;
        seen[group] > all[group].div_ceil(2)
    };
    groups.iter().map(is_later).collect()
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
