//! What each origin does to a stream before it sends it.

use std::sync::Arc;

use fogcep_model::rules::{Column, Expr, ExprKind, Program, Slicing};
use fogcep_model::{Duration, Field, Name, Time};

use crate::{Flow, PartialMatch};

/// A stream, filtered and projected.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// A declared stream, or a rule.
    pub stream: Name,
    /// The fields that the reader expects. One that stored events lack is null.
    pub fields: Arc<[Field]>,
    /// Only events of which this is true go on. It reads them as source 0.
    pub filter: Option<Expr>,
    /// The numbers of the fields that go on, ascending.
    pub columns: Vec<usize>,
}

impl Source {
    /// Every event of the stream, with all its fields.
    pub fn whole(stream: Name, fields: Arc<[Field]>) -> Self {
        Self { stream, columns: (0..fields.len()).collect(), fields, filter: None }
    }

    /// Lets the fields that a condition reads go on too.
    pub fn keep_columns_of(&mut self, condition: &Expr) {
        condition.walk(&mut |part| {
            if let ExprKind::Field { column: Column::Field(field), .. } = part.kind
                && let Err(place) = self.columns.binary_search(&field)
            {
                self.columns.insert(place, field);
            }
        });
    }
}

/// The steps that run for each supplier of a stream, in the order of these fields.
#[derive(Clone, Debug)]
pub struct Gather {
    /// What a [host](crate::Supplier::host) reads in place of the supplier's journal.
    pub supply: Option<Flow>,
    /// The events that may matter.
    pub source: Source,
    /// The columns by which a pull picks among them.
    pub asked_by: Vec<usize>,
    /// Turns them into partial aggregates. Unless those pass an edge filter or are pulled, relays merge them.
    pub slicing: Option<Slicing>,
    /// Drops the events that turn out not to matter.
    pub edge_filter: Option<EdgeFilter>,
    /// Unasked, events go up together at these times.
    pub pace: Option<Grid>,
}

impl Gather {
    /// A gather that only filters and projects.
    pub fn of(source: Source) -> Self {
        let asked_by = Vec::new();
        Self { supply: None, source, asked_by, slicing: None, edge_filter: None, pace: None }
    }

    /// The fields and the columns of what it gives.
    pub fn output(&self) -> Source {
        let Source { stream, fields, columns, .. } = self.source.clone();
        let (fields, columns) = match &self.slicing {
            Some(slicing) => (slicing.row_fields(), slicing.sent_columns()),
            None => (fields, columns),
        };
        Source { stream, fields, columns, filter: None }
    }
}

/// The reasons for which an origin sends an event. One is enough.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EdgeFilter {
    /// Some reader needs every event of which this is true.
    pub always: Option<Expr>,
    /// Some reader needs it, if this origin is alone with its key.
    pub locals: Vec<Local>,
    /// The event shows that its key is alive at this origin.
    pub heartbeats: Vec<Heartbeat>,
}

impl EdgeFilter {
    /// How far before a position the filter must start, to rebuild the state that it would have there.
    pub fn horizon(&self) -> Duration {
        let windows = self.locals.iter().filter_map(|local| match local {
            Local::Match(part) => Some(part.pattern.within),
            Local::NoChange(_) | Local::Having(_) => None,
        });
        let periods = self.heartbeats.iter().filter(|heartbeat| heartbeat.is_read);
        windows.chain(periods.map(|heartbeat| heartbeat.period.0)).max().unwrap_or_default()
    }
}

/// A judgement that an origin makes as if it saw all events of its keys. Where it does not, a
/// [ownership conflict](crate::Cause::Conflict) fetches what it has dropped.
#[derive(Clone, Debug, PartialEq)]
pub enum Local {
    /// The event takes part in a match.
    Match(PartialMatch),
    /// The event may change an alarm.
    NoChange(NoChange),
    /// The slice is a whole window, and passes the `HAVING` of this program's only rule.
    Having(Arc<Program>),
}

/// The no-change filter, which drops the events that would leave a condition alarm as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct NoChange {
    /// The columns of the alarm's partition.
    pub keys: Vec<usize>,
    /// The alarm's `WHERE`.
    pub filter: Option<Expr>,
    /// `RAISE WHEN`.
    pub raise: Expr,
    /// `CLEAR WHEN`.
    pub clear: Expr,
    /// The `FOR` of `CLEAR WHEN`.
    pub clear_hold: Option<Duration>,
    /// Whether a raised alarm can give a result without an event, and so shows its latest one.
    pub shows_latest: bool,
    /// How long an event is evidence of the alarm's state.
    pub memory: Duration,
}

/// Sends enough events of each key that no event is more than two periods after one that was sent:
/// the first after a pause at once, and the last of each period when that ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    /// The columns of the key.
    pub keys: Vec<usize>,
    /// Which events count.
    pub filter: Option<Expr>,
    /// How often a key that stays alive is heard of.
    pub period: Grid,
    /// Whether a silence alarm reads these events, and so needs the very last one of each key.
    pub is_read: bool,
}

/// Time cut into equal spans, aligned to the epoch. The infinities are on every grid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid(pub Duration);

impl Grid {
    /// The start of the span that holds that instant.
    pub fn floor(self, time: Time) -> Time {
        time - Duration::from_micros(time.micros().rem_euclid(self.0.micros().max(1)))
    }

    /// The end of that span.
    pub fn end(self, time: Time) -> Time {
        self.floor(time) + self.0
    }
}
