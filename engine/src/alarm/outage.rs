//! The time for which an origin did not listen is not silence.

use fogcep_model::columns::Origin;
use fogcep_model::{Duration, Time};

/// A span in which events could not arrive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outage {
    /// Whose events those are.
    pub concerns: Concerns,
    /// Its first instant.
    pub from: Time,
    /// The first instant after it.
    pub until: Time,
}

/// The keys for which an outage is not silence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concerns {
    /// Every key.
    All,
    /// The keys whose latest event has this origin, and those without any, which may be anywhere.
    MaybeAt(Origin),
    /// Only the keys whose latest event has this origin.
    HeardAt(Origin),
}

impl Concerns {
    fn includes(self, heard_at: Option<Origin>) -> bool {
        match self {
            Self::All => true,
            Self::MaybeAt(origin) => heard_at.is_none_or(|own| own == origin),
            Self::HeardAt(origin) => heard_at == Some(origin),
        }
    }
}

/// The wait for a silence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Wait {
    pub(super) end: Time,
    /// The outages before this time are allowed for.
    pub(super) counted: Time,
    pub(super) length: Duration,
}

impl Wait {
    pub(super) fn new(start: Time, end: Time) -> Self {
        Self { end, counted: start, length: end - start }
    }

    /// The wait that follows this one, unless the silence has been long enough at its end. A wait that
    /// ends in an outage starts afresh after it, because the device may have reported in vain. Any
    /// other is made longer by the outages within it. So only the outages up to its end must be known.
    ///
    /// `outages` are sorted by their start, and may overlap.
    pub(super) fn postponed(self, origin: Option<Origin>, outages: &[Outage]) -> Option<Self> {
        let (mut counted, mut unheard) = (self.counted, Duration::ZERO);
        for Outage { concerns, from, until } in outages {
            if *from <= counted.max(self.end) && counted < *until && concerns.includes(origin) {
                unheard = unheard + (*until - counted.max(*from));
                counted = *until;
            }
        }
        if unheard == Duration::ZERO {
            None
        } else if counted > self.end {
            Some(Self { end: counted + self.length, counted, ..self })
        } else {
            Some(Self { end: self.end + unheard, counted: self.end, ..self })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which a silence of 10 s at `a`, from second 0 on, is long enough.
    fn end(outages: &[(&str, i64, i64)]) -> i64 {
        let outage = |&(origin, from, until): &(&str, i64, i64)| Outage {
            concerns: if origin.is_empty() {
                Concerns::All
            } else {
                Concerns::MaybeAt(Origin::new(origin))
            },
            from: Time::from_seconds(from),
            until: Time::from_seconds(until),
        };
        let outages = Vec::from_iter(outages.iter().map(outage));
        let first = Wait::new(Time::from_seconds(0), Time::from_seconds(10));
        let next = |wait: &Wait| wait.postponed(Some(Origin::new("a")), &outages);
        std::iter::successors(Some(first), next).last().unwrap().end.micros() / 1_000_000
    }

    #[test]
    fn only_the_time_in_which_the_origin_listened_is_silence() {
        assert_eq!(end(&[("a", -9, -1), ("b", 2, 50), ("a", 11, 50)]), 10);
        assert_eq!(end(&[("a", -5, 2)]), 12);
        assert_eq!(end(&[("a", 2, 5), ("", 4, 6), ("a", 11, 12)]), 15);
        assert_eq!(end(&[("a", 8, 30)]), 40);
        assert_eq!(end(&[("a", 8, 12), ("a", 12, 30), ("a", 33, 34)]), 41);
    }

    #[test]
    fn nothing_but_an_outage_postpones_a_wait() {
        let backwards = Wait::new(Time::from_seconds(10), Time::from_seconds(0));
        assert_eq!(backwards.postponed(None, &[]), None);
    }
}
