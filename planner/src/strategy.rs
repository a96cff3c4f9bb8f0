//! How much the planner may do, and what makes its decisions.

use std::fmt;
use std::str::FromStr;

use fogcep_model::Duration;

use crate::Search;

/// Makes the decisions that the planner leaves open. Whatever it decides, the results are the same.
///
/// A [`Strategy`] decides by the estimated costs, as the provided methods do.
pub trait Chooser: fmt::Debug + Send {
    /// Limits the ways among which it decides.
    fn strategy(&self) -> Strategy;

    /// Whether origins should count their events. If not, the planner assumes typical figures.
    fn uses_samples(&self) -> bool {
        self.strategy() == Strategy::Auto
    }

    /// Picks the number of a way for each stage of a group.
    fn ways(&mut self, search: &Search<'_>) -> Vec<usize> {
        search.cheapest()
    }

    /// Decides how often origins renew their local keys, given the cheapest period.
    fn period(&mut self, cheapest: Duration) -> Duration {
        cheapest
    }

    /// Decides whether a node does an origin's work, given whether that work fits its memory.
    fn takes_work(&mut self, fits: bool) -> bool {
        fits
    }
}

impl Chooser for Strategy {
    fn strategy(&self) -> Strategy {
        *self
    }
}

/// How much work is done below the cloud. The results are the same under each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Strategy {
    /// The planner may use every way.
    #[default]
    Auto,
    /// Every event goes whole, once, to the cloud.
    Central,
    /// Origins only filter and project.
    Filter,
}

impl Strategy {
    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Central => "central",
            Self::Filter => "filter",
        }
    }
}

impl FromStr for Strategy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Auto, Self::Central, Self::Filter].into_iter();
        all.find(|own| own.name().eq_ignore_ascii_case(text))
            .ok_or("the strategies are auto, central and filter")
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
