//! Finds an order of the rows that tells the passes of a repeated hour, and none in a shuffled file.

use std::collections::HashMap;
use std::ops::Range;

use fogcep_model::columns::Events;
use fogcep_model::{Duration, Time, Type};

use super::hour::Hour;
use super::{JITTER, Row, distance};

/// A row that trails those before it by less than this is only slightly out of order.
const SLIGHT: Duration = Duration::from_seconds(20 * 60);
/// In a file of several ordered parts, at most one step in so many leads to a new part. In a
/// shuffled file every second one would.
const STEPS_PER_JUMP: usize = 8;

/// The events in and around repeated hours.
pub(super) struct Window<'a> {
    pub(super) events: &'a Events,
    /// Whether no hour was cut for its size.
    pub(super) is_whole: bool,
}

/// Whether the oldest or the newest rows come first.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Rising,
    Falling,
}

/// A way to find the times of some rows, if they have a certain order.
type Reading<'a> = &'a dyn Fn(&[Row], Direction) -> Option<Vec<Time>>;

impl Window<'_> {
    /// Each row's time, by the first order that the rows have.
    pub(super) fn times(&self, rows: &[Row]) -> Option<Vec<Time>> {
        let steps = rows.windows(2).map(|pair| pair[1].time.cmp(&pair[0].time) as i64);
        let directions = match steps.sum::<i64>() {
            0.. => [Direction::Rising, Direction::Falling],
            _ => [Direction::Falling, Direction::Rising],
        };
        let either = |read: Reading| directions.into_iter().find_map(|own| read(rows, own));
        either(&|rows, direction| self.in_order(rows, direction)).or_else(|| {
            let groupings = self.groupings(rows);
            let by_device = |read: Reading| {
                groupings.iter().find_map(|own| either(&|_, direction| own.times(direction, read)))
            };
            by_device(&|rows, direction| self.in_order(rows, direction))
                .or_else(|| either(&|rows, direction| self.in_parts(rows, direction)))
                .or_else(|| by_device(&|rows, direction| self.in_parts(rows, direction)))
        })
    }

    fn in_order(&self, rows: &[Row], direction: Direction) -> Option<Vec<Time>> {
        self.in_strict_order(rows, direction).or_else(|| in_rough_order(rows, direction))
    }

    /// Reads rows that are sorted, by their instants or by their local times.
    fn in_strict_order(&self, rows: &[Row], direction: Direction) -> Option<Vec<Time>> {
        let local = Vec::from_iter(rows.iter().map(|row| row.time));
        let mut times = local.clone();
        for run in hours(rows) {
            let hour = self.is_whole.then(|| Hour::new(self.events, rows, run.clone()))?;
            times[run].copy_from_slice(&hour.times(direction == Direction::Falling)?);
        }
        let is_sorted = |times: &[Time]| {
            lateness(times, direction).enumerate().all(|(at, late)| {
                let beside = &rows[at.saturating_sub(1)..=at];
                late <= JITTER || late < SLIGHT && beside.iter().all(|row| row.fold.is_none())
            })
        };
        (is_sorted(&times) || is_sorted(&local)).then_some(times)
    }

    /// Reads rows that are a few long parts, each in order, as in files that were joined.
    fn in_parts(&self, rows: &[Row], direction: Direction) -> Option<Vec<Time>> {
        let goes_on = |a: &Row, b: &Row| match direction {
            Direction::Rising => a.time - b.latest() < SLIGHT,
            Direction::Falling => b.time - a.latest() < SLIGHT,
        };
        let jumps = rows.chunk_by(goes_on).count() - 1;
        let mut all = (jumps * STEPS_PER_JUMP <= rows.len()).then(Vec::new)?;
        for part in rows.chunk_by(goes_on) {
            if hours(part).next().is_none() {
                all.extend(part.iter().map(|row| row.time));
                continue;
            }
            let times = self.in_order(part, direction)?;
            // A stray row makes a part too.
            (jumps == 0 || shows_passes(part, &times)).then_some(())?;
            all.extend(times);
        }
        Some(all)
    }

    /// The rows of each device, for each choice of the fields that may name one: a field, or all
    /// texts together. The coarsest comes first, as few rows are in order by chance.
    fn groupings(&self, rows: &[Row]) -> Vec<Grouping> {
        let fields = &self.events.fields;
        let of_type = |ty: Type| (0..fields.len()).filter(move |&field| fields[field].ty == ty);
        let singles = of_type(Type::Text).chain(of_type(Type::Int)).map(|field| vec![field]);
        let group = |key: Vec<usize>| {
            let mut groups = HashMap::<_, Vec<Row>>::new();
            for row in rows {
                let name = Vec::from_iter(key.iter().map(|&at| self.events.value(row.at, at)));
                groups.entry(name).or_default().push(*row);
                (3 * groups.len() <= rows.len()).then_some(())?;
            }
            let is_alone = |group: &Vec<Row>| group.len() == 1 && group[0].fold.is_some();
            let is_block = |group: &Vec<Row>| group.windows(2).all(|it| it[0].at + 1 == it[1].at);
            let groups = Vec::from_iter(groups.into_values());
            let are_devices =
                key.iter().all(|&at| fields[at].ty == Type::Text) || groups.iter().all(is_block);
            (groups.len() > 1 && !groups.iter().any(is_alone))
                .then_some(Grouping { groups, are_devices })
        };
        let mut all =
            Vec::from_iter(singles.chain([of_type(Type::Text).collect()]).filter_map(group));
        all.sort_by_key(|own| own.groups.len());
        all
    }
}

/// The window's rows, parted by the values of some fields.
struct Grouping {
    groups: Vec<Vec<Row>>,
    /// An INT may as well be a reading, whose rows of one value seem to have only one pass.
    are_devices: bool,
}

impl Grouping {
    /// Reads each group by itself, and puts the times back in the order of the window's rows.
    fn times(&self, direction: Direction, read: Reading) -> Option<Vec<Time>> {
        let mut all = vec![Time::MIN; self.groups.iter().map(Vec::len).sum()];
        for rows in &self.groups {
            let times =
                read(rows, direction).filter(|own| self.are_devices || shows_passes(rows, own))?;
            rows.iter().zip(times).for_each(|(row, time)| all[row.at] = time);
        }
        Some(all)
    }
}

/// Whether each hour has both passes, or else is an end from which the other rows run on.
fn shows_passes(rows: &[Row], times: &[Time]) -> bool {
    hours(rows).all(|run| {
        let seconds = run.clone().filter(|&at| times[at] != rows[at].time).count();
        let shift = rows[run.start].latest() - rows[run.start].time;
        let is_near = |at: usize| distance(times[at - 1], times[at]) <= shift;
        match (run.start > 0, run.end < rows.len()) {
            _ if (1..run.len()).contains(&seconds) => true,
            (true, false) => run.len() > 1 && is_near(run.start),
            (false, true) => run.len() > 1 && is_near(run.end),
            _ => false,
        }
    })
}

/// Reads rows that are slightly out of order. They take the passes that make the way from row to
/// row shortest (Viterbi's algorithm), if no slight disorder could favour a row's other pass.
fn in_rough_order(rows: &[Row], direction: Direction) -> Option<Vec<Time>> {
    let passes = |row: &Row| [row.time, row.latest()];
    // For each row and pass, the shortest way there from the start, in seconds.
    let ways = |rows: &mut dyn Iterator<Item = &Row>| {
        let mut last: Option<([Time; 2], [f64; 2])> = None;
        Vec::from_iter(rows.map(|row| {
            let way = |to: Time| {
                let Some((from, ways)) = last else { return 0.0 };
                let over = |pass: usize| ways[pass] + distance(from[pass], to).seconds();
                over(0).min(over(1))
            };
            let ways = passes(row).map(way);
            last = Some((passes(row), ways));
            ways
        }))
    };
    let (to, from) = (ways(&mut rows.iter()), ways(&mut rows.iter().rev()));
    let choose = |(row, (to, from)): (&Row, (&[f64; 2], &[f64; 2]))| {
        let margin = (to[0] + from[0]) - (to[1] + from[1]);
        // A late row lengthens the way by twice its lateness.
        let is_clear = row.fold.is_none() || margin.abs() >= 2.0 * SLIGHT.seconds();
        is_clear.then(|| passes(row)[usize::from(margin > 0.0)])
    };
    let times: Vec<_> =
        rows.iter().zip(to.iter().zip(from.iter().rev())).map(choose).collect::<Option<_>>()?;
    let is_ordered = lateness(&times, direction).all(|late| late < SLIGHT);
    is_ordered.then_some(times)
}

/// Whether times jump too often, both forth and back, to be in any order.
pub(super) fn is_shuffled(times: &[Time]) -> bool {
    let forth = times.windows(2).filter(|pair| pair[1] - pair[0] >= SLIGHT).count();
    let back = times.windows(2).filter(|pair| pair[0] - pair[1] >= SLIGHT).count();
    forth.min(back) * STEPS_PER_JUMP > times.len()
}

/// How far each time trails the foremost of those before it.
fn lateness(times: &[Time], direction: Direction) -> impl Iterator<Item = Duration> {
    times.iter().scan(times[0], move |front, &time| {
        *front = if direction == Direction::Rising { time.max(*front) } else { time.min(*front) };
        Some(distance(*front, time))
    })
}

/// The runs of consecutive rows that lie in one repeated hour.
fn hours(rows: &[Row]) -> impl Iterator<Item = Range<usize>> {
    let is_same_hour =
        |a: &Row, b: &Row| b.fold.is_some() && distance(a.time, b.time) < a.latest() - a.time;
    let runs = rows.chunk_by(is_same_hour).scan(0, |end, run| {
        *end += run.len();
        Some(*end - run.len()..*end)
    });
    runs.filter(|run| rows[run.start].fold.is_some())
}
