//! Where the other events of a candidate may lie, given its first or last one.

use fogcep_model::Time;

use super::Context;
use crate::pattern::model::Side;
use crate::pattern::store::{Cut, Head, KeyHash, Span};
use crate::state::Position;

/// The events that an earlier result's skip leaves to the later results of its partition.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Floor {
    /// The events after that instant.
    AfterInstant(Time),
    /// The events that follow that event.
    After(Head),
    /// The events that do not precede that event.
    From(Head),
}

impl Floor {
    #[inline]
    pub(crate) fn cut(&self, stream: u32) -> Cut {
        match self {
            Self::AfterInstant(time) => Cut::end_of(*time),
            Self::After(head) => Cut::after(head, stream),
            Self::From(head) => Cut::before(head, stream),
        }
    }

    pub(crate) fn time(&self) -> Time {
        match self {
            Self::AfterInstant(time)
            | Self::After(Head { time, .. })
            | Self::From(Head { time, .. }) => *time,
        }
    }
}

/// The events that can be in one candidate with a pin. Any choice of them fits in `WITHIN`.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub(crate) pin: &'a Head,
    pub(crate) side: Side,
    pub(crate) earliest: Time,
    pub(crate) latest: Time,
    pub(crate) floor: Option<&'a Floor>,
    /// For each variable, a time before which it has no event. This may be empty.
    pub(crate) reach: &'a [Time],
}

impl<'a> Window<'a> {
    /// The window leaves out expired events, which matters when an old pin is replayed.
    #[inline]
    pub(crate) fn around(cx: &Context<'_>, pin: &'a Head, side: Side) -> Self {
        let (earliest, latest) = match side {
            Side::First => (pin.time, pin.time + cx.model.window),
            Side::Last => (pin.time.max(cx.store.from) - cx.model.window, pin.time),
        };
        Self { pin, side, earliest: earliest.max(cx.begins), latest, floor: None, reach: &[] }
    }

    #[inline]
    pub(crate) fn partition(&self) -> KeyHash {
        self.pin.partition
    }

    #[inline]
    pub(crate) fn earliest_of(&self, variable: usize) -> Time {
        self.reach.get(variable).map_or(self.earliest, |&reach| reach.max(self.earliest))
    }

    /// Whether the variable's event is too old for this pin and all later ones, or skipped.
    #[inline]
    pub(crate) fn has_left(&self, variable: usize, head: &Head) -> bool {
        head.time < self.earliest_of(variable)
            || self.floor.is_some_and(|floor| floor.cut(head.stream).is_past(head))
    }

    /// Whether the variable may take that event, which may have expired.
    #[inline]
    pub(crate) fn holds(&self, cx: &Context<'_>, variable: usize, event: Position) -> bool {
        let log = cx.buffer(variable).log();
        event >= log.start() && {
            let head = log.header(event);
            self.span(variable, head.stream, false).contains(head)
        }
    }

    /// The events that a variable of that stream may take, with or without the pin itself.
    #[inline]
    pub(crate) fn span(&self, variable: usize, stream: u32, with_pin: bool) -> Span {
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
