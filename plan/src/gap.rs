//! Input that is lost for good.

use std::fmt;

use fogcep_model::{Name, Time};

/// A span of an origin's stream that a stage will never evaluate.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// The node whose events are missing.
    pub node: Name,
    /// Their stream.
    pub stream: Name,
    /// The first instant that is missing.
    pub from: Time,
    /// The first instant that is not.
    pub until: Time,
    /// If the events are there but were stored without a field, that field.
    pub lacks: Option<Name>,
}

/// A list holds at most so many gaps of one stream and node. More are joined, which overstates them.
const MAX_GAPS: usize = 16;

impl Gap {
    /// Adds this gap to a list, joining it with those that it touches.
    pub fn add_to(mut self, gaps: &mut Vec<Self>) {
        let Self { node, stream, lacks, .. } = self.clone();
        let is_kin = |gap: &Self| gap.node == node && gap.stream == stream && gap.lacks == lacks;
        let is_full = gaps.iter().filter(|gap| is_kin(gap)).count() >= MAX_GAPS;
        gaps.retain(|gap| {
            let joins =
                is_kin(gap) && (is_full || gap.from <= self.until && self.from <= gap.until);
            if joins {
                (self.from, self.until) = (self.from.min(gap.from), self.until.max(gap.until));
            }
            !joins
        });
        gaps.push(self);
    }

    /// The part of this gap from `from` until `until`, if it has one.
    pub fn clipped(&self, from: Time, until: Time) -> Option<Self> {
        let (from, until) = (self.from.max(from), self.until.min(until));
        (from < until).then(|| Self { from, until, ..self.clone() })
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` of {}", self.stream, self.node)?;
        if self.from.is_finite() {
            write!(f, " from {}", self.from)?;
        }
        if self.until.is_finite() { write!(f, " until {}", self.until) } else { f.write_str(" on") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap(node: &str, from: i64, until: i64) -> Gap {
        let (from, until) = (Time::from_seconds(from), Time::from_seconds(until));
        Gap { node: node.into(), stream: "s".into(), from, until, lacks: None }
    }

    #[test]
    fn gaps_join_where_they_touch_and_never_pile_up() {
        let mut gaps = vec![gap("a", 0, 2), gap("b", 2, 3), gap("a", 4, 5), gap("a", 7, 8)];
        gap("a", 2, 4).add_to(&mut gaps);
        assert_eq!(gaps, [gap("b", 2, 3), gap("a", 7, 8), gap("a", 0, 5)]);

        (5..20).for_each(|n| gap("a", 2 * n, 2 * n + 1).add_to(&mut gaps));
        assert_eq!(gaps, [gap("b", 2, 3), gap("a", 0, 39)]);
    }
}
