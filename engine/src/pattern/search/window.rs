//! Where the other events of a candidate may lie, given its first or last one.

use fogcep_model::Time;

use super::Context;
use crate::pattern::model::Side;
use crate::pattern::store::{Cut, Head, KeyHash, Span};
use crate::state::Position;

/// What an earlier result leaves to the later ones of its partition.
#[derive(Clone, Copy, Debug)]
pub(in crate::pattern) enum Floor {
    /// The events after that instant.
    AfterInstant(Time),
    /// Those that follow that event.
    After(Head),
    /// Those that do not precede it.
    From(Head),
}

impl Floor {
    #[inline]
    pub(in crate::pattern) fn cut(&self, stream: u32) -> Cut {
        match self {
            Self::AfterInstant(time) => Cut::end_of(*time),
            Self::After(head) => Cut::after(head, stream),
            Self::From(head) => Cut::before(head, stream),
        }
    }

    pub(in crate::pattern) fn time(&self) -> Time {
        match self {
            Self::AfterInstant(time)
            | Self::After(Head { time, .. })
            | Self::From(Head { time, .. }) => *time,
        }
    }
}

/// The events that can be in one candidate with a pin. Any choice of them fits in `WITHIN`.
#[derive(Clone, Copy)]
pub(in crate::pattern) struct Window<'a> {
    pub(in crate::pattern) pin: &'a Head,
    pub(in crate::pattern) side: Side,
    pub(in crate::pattern) earliest: Time,
    pub(in crate::pattern) latest: Time,
    pub(in crate::pattern) floor: Option<&'a Floor>,
    /// For each variable, or for none, a time before which it has no event.
    pub(in crate::pattern) reach: &'a [Time],
}

impl<'a> Window<'a> {
    /// It leaves out what has expired, which matters where an old event is gone over again.
    #[inline]
    pub(in crate::pattern) fn around(cx: &Context<'_>, pin: &'a Head, side: Side) -> Self {
        let (earliest, latest) = match side {
            Side::First => (pin.time, pin.time + cx.model.window),
            Side::Last => (pin.time.max(cx.store.from) - cx.model.window, pin.time),
        };
        Self { pin, side, earliest: earliest.max(cx.begins), latest, floor: None, reach: &[] }
    }

    #[inline]
    pub(in crate::pattern) fn partition(&self) -> KeyHash {
        self.pin.partition
    }

    #[inline]
    pub(in crate::pattern) fn earliest_of(&self, variable: usize) -> Time {
        self.reach.get(variable).map_or(self.earliest, |&reach| reach.max(self.earliest))
    }

    /// Whether the variable's event is too old for this pin and all later ones, or skipped.
    #[inline]
    pub(in crate::pattern) fn has_left(&self, variable: usize, head: &Head) -> bool {
        head.time < self.earliest_of(variable)
            || self.floor.is_some_and(|floor| floor.cut(head.stream).is_past(head))
    }

    /// Whether the variable may take that event, which may have expired.
    #[inline]
    pub(in crate::pattern) fn holds(
        &self,
        cx: &Context<'_>,
        variable: usize,
        event: Position,
    ) -> bool {
        let log = cx.buffer(variable).log();
        event >= log.start() && {
            let head = log.header(event);
            self.span(variable, head.stream, false).contains(head)
        }
    }

    /// The events that a variable of that stream may take, with or without the pin itself.
    #[inline]
    pub(in crate::pattern) fn span(&self, variable: usize, stream: u32, with_pin: bool) -> Span {
        let mut span = Span::during(self.earliest_of(variable), self.latest);
        match self.side {
            Side::First => span.from = Cut::listed(self.pin, stream, !with_pin),
            Side::Last => span.to = Cut::listed(self.pin, stream, with_pin),
        }
        if let Some(floor) = self.floor {
            span.start_by(floor.cut(stream));
        }
        span
    }
}
