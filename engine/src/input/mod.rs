//! Reads the events of a query or an alarm from several streams, one at a time, each into a row.
//!
//! Events come in order of time and then of stream name. The right sides of `JOIN LATEST` come
//! first, as a left event meets those of its own instant.

mod history;
mod layout;

use fogcep_model::columns::Events;
use fogcep_model::rules::{Branch, Column, Expr, ExprKind, Input};
use fogcep_model::{Time, Type, Value};
use smallvec::SmallVec;

pub(crate) use self::history::History;
pub(crate) use self::layout::{Kept, Layout};
use crate::expr::contains;
use crate::filter::Subscription;
use crate::output::Identity;
use crate::setup::Setup;
use crate::snapshot::{Kind, Loader, Restored, Saver};
use crate::state::{Cell, Keys, Slot};
use crate::step::{Selected, Step};

/// Merges a rule's streams.
pub(crate) struct Reader {
    /// The feeds stand in the order in which their events come at equal times.
    feeds: Vec<Feed>,
    key_count: usize,
    /// Every key that has had an event, if the rule has ticks that must reach them.
    pub(crate) seen: Option<Keys>,
}

/// One stream in one role.
struct Feed {
    subscription: Subscription,
    source: usize,
    /// The feed's number among the branches of a `UNION`.
    branch: usize,
    comes_first: bool,
    is_tick: bool,
    /// The cells that the feed fills. A cell without a column is a field that this branch lacks.
    loads: Vec<(usize, Option<Column>)>,
}

/// What is left of a step's events.
pub(crate) struct Cursor<'a> {
    /// The remaining events of each feed.
    rest: SmallVec<[Selected<'a>; 4]>,
    /// The partition that the current tick reaches next.
    next_partition: Slot,
}

/// An event whose source's cells have been filled.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub(crate) time: Time,
    pub(crate) source: usize,
    pub(crate) branch: usize,
    pub(crate) events: &'a Events,
    pub(crate) row: usize,
}

impl Arrival<'_> {
    /// Adds this event, which is of source 0, to a result's identity.
    #[inline]
    pub(crate) fn identify(&self, identity: Identity) -> Identity {
        identity.event(self.branch, self.events.id(self.row))
    }
}

/// Splits `WHERE` into the conjuncts that the shared filters can test, and the others.
pub(crate) fn split_filter<'e>(
    filter: Option<&'e Expr>,
    expressions: &[&Expr],
    must_see_all: bool,
) -> (Vec<&'e Expr>, Vec<&'e Expr>) {
    let looks_back = |kind: &ExprKind| matches!(kind, ExprKind::Previous(_) | ExprKind::Newest(_));
    let must_see_all = must_see_all || expressions.iter().any(|own| contains(own, looks_back));
    let conjuncts = filter.into_iter().flat_map(Expr::conjuncts);
    conjuncts.partition(|conjunct| !must_see_all && conjunct.reads_only(|source| source == 0))
}

/// Whether the input has ticks that must go to each partition, because they have no key.
pub(crate) fn broadcasts(input: &Input, keys: &[Expr], setup: &Setup<'_>) -> bool {
    let has_ticks = input.branches.iter().any(|branch| setup.program.is_schedule(&branch.stream));
    has_ticks && !keys.is_empty() && keys.iter().all(|key| key.reads_only(|source| source == 0))
}

impl Reader {
    /// Reads as source 0 the input's events that meet the conditions. The layout must be complete.
    pub(crate) fn new(
        input: &Input,
        conditions: &[&Expr],
        broadcasts: bool,
        layout: &Layout<'_>,
        setup: &mut Setup<'_>,
    ) -> Self {
        let feeds = input.branches.iter().enumerate().map(|(number, branch)| {
            let conditions: Vec<_> = conditions.iter().map(|c| in_branch(c, branch)).collect();
            let columns = layout.columns(|source| source == 0).into_iter();
            Feed {
                subscription: setup.subscribe(&branch.stream, &Vec::from_iter(&conditions)),
                source: 0,
                branch: number,
                comes_first: false,
                is_tick: setup.program.is_schedule(&branch.stream),
                loads: columns.map(|(cell, column)| (cell, own_column(column, branch))).collect(),
            }
        });
        let key_count = layout.key_count();
        Self { feeds: feeds.collect(), key_count, seen: broadcasts.then(|| Keys::new(key_count)) }
    }

    /// The reader's subscription, if it reads just one stream and has no ticks to copy.
    pub(crate) fn only_subscription(&self) -> Option<Subscription> {
        let [only] = &self.feeds[..] else { return None };
        self.seen.is_none().then_some(only.subscription)
    }

    /// Also reads the right side of a join.
    pub(crate) fn add(
        &mut self,
        source: usize,
        subscription: Subscription,
        comes_first: bool,
        layout: &Layout<'_>,
    ) {
        let columns = layout.columns(|own| own == source).into_iter();
        let loads = columns.map(|(cell, column)| (cell, Some(column))).collect();
        self.feeds.push(Feed {
            subscription,
            source,
            branch: 0,
            comes_first,
            is_tick: false,
            loads,
        });
        self.feeds.sort_by_key(|feed| (!feed.comes_first, feed.subscription.stream(), feed.source));
    }

    #[inline]
    pub(crate) fn cursor<'a>(&self, step: &Step<'a>) -> Cursor<'a> {
        self.cursor_from(step.from, step)
    }

    /// As [`Reader::cursor`], with the backfill from that time on.
    #[inline]
    pub(crate) fn cursor_from<'a>(&self, time: Time, step: &Step<'a>) -> Cursor<'a> {
        let mut rest = SmallVec::new();
        self.feeds.iter().for_each(|feed| rest.push(step.selected_from(time, feed.subscription)));
        Cursor { rest, next_partition: 0 }
    }

    /// Loads the next event into its source's cells, unless it is later than `last`.
    #[inline(always)]
    pub(crate) fn next<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        cells: &mut [Cell],
        last: Time,
    ) -> Option<Arrival<'a>> {
        if self.seen.is_some() {
            return self.next_broadcasting(cursor, cells, last);
        }
        let (feed, rest) = cursor.earliest()?;
        let arrival = self.feeds[feed].load(rest, cells).filter(|arrival| arrival.time <= last)?;
        rest.rows = &rest.rows[1..];
        Some(arrival)
    }

    /// Gives a tick once for each partition, with that partition's key.
    fn next_broadcasting<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        cells: &mut [Cell],
        last: Time,
    ) -> Option<Arrival<'a>> {
        loop {
            let partition = std::mem::take(&mut cursor.next_partition);
            let (feed, rest) = cursor.earliest()?;
            let (feed, seen) = (&self.feeds[feed], self.seen.as_mut()?);
            let arrival = feed.load(rest, cells).filter(|arrival| arrival.time <= last)?;
            if feed.is_tick
                && let Some(partition) = seen.first_from(partition)
            {
                cells[..self.key_count].clone_from_slice(seen.key(partition));
                cursor.next_partition = partition + 1;
                return Some(arrival);
            }
            rest.rows = &rest.rows[1..];
            if !feed.is_tick {
                if feed.source == 0 {
                    seen.insert(&cells[..self.key_count]);
                }
                return Some(arrival);
            }
        }
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.seen.as_ref().map_or(0, Keys::memory_bytes)
    }

    pub(crate) fn save(&self, saver: &mut Saver<'_>) {
        self.seen
            .iter()
            .flat_map(Keys::iter)
            .for_each(|(_, key)| saver.key(Kind::Seen, 0, key, |_| {}));
    }

    pub(crate) fn restore(&mut self, key_types: &[Type], loader: &mut Loader<'_>) -> Restored {
        let Some(seen) = &mut self.seen else { return Ok(()) };
        loader.each(Kind::Seen, 0, key_types, |stored| seen.restore(&stored.key).map(drop))
    }
}

impl Feed {
    /// Loads the first of the rows, if there is one.
    #[inline(always)]
    fn load<'a>(&self, rest: &Selected<'a>, cells: &mut [Cell]) -> Option<Arrival<'a>> {
        let (events, row) = (rest.events, *rest.rows.first()? as usize);
        let time = events.times[row];
        for &(cell, column) in &self.loads {
            match column {
                Some(Column::Field(field)) => cells[cell].load(&events.columns[field], row),
                Some(Column::Time) => cells[cell] = time.into(),
                None => cells[cell] = Cell::Null,
            }
        }
        Some(Arrival { time, source: self.source, branch: self.branch, events, row })
    }
}

impl<'a> Cursor<'a> {
    /// The time of the next event; [`Time::MAX`] if there is none.
    #[inline]
    pub(crate) fn next_time(&mut self) -> Time {
        self.earliest().map_or(Time::MAX, |(_, rest)| first_time(rest))
    }

    /// The feed whose event comes next, and its rows.
    #[inline(always)]
    fn earliest(&mut self) -> Option<(usize, &mut Selected<'a>)> {
        match &mut self.rest[..] {
            [only] => Some((0, only)),
            many => many.iter_mut().enumerate().min_by_key(|(_, rest)| first_time(rest)),
        }
    }
}

#[inline]
fn first_time(Selected { events, rows }: &Selected<'_>) -> Time {
    rows.first().map_or(Time::MAX, |&row| events.times[row as usize])
}

fn own_column(column: Column, branch: &Branch) -> Option<Column> {
    match column {
        Column::Field(field) => branch.columns[field].map(Column::Field),
        Column::Time => Some(Column::Time),
    }
}

/// Rewrites a condition on a `UNION`'s fields to read the fields of one of its streams.
fn in_branch(condition: &Expr, branch: &Branch) -> Expr {
    let mut condition = condition.clone();
    condition.rewrite(&mut |part| {
        if let ExprKind::Field { column, .. } = &mut part.kind {
            match own_column(*column, branch) {
                Some(own) => *column = own,
                None => part.kind = ExprKind::Literal(Value::Null),
            }
        }
    });
    condition
}
