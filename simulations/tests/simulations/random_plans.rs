//! Plans that are drawn at random, whatever they cost.
//!
//! The cost model would choose some ways only under rare traffic, and each must be correct anyway.

use fastrand::Rng;
use fogcep_model::Duration;
use fogcep_planner::{Chooser, Search, Strategy};
use fogcep_simulations::Options;

/// A value for [`Options::chooser`]. Each new plan is another draw from the fleet's seed.
pub(crate) fn random_plans(options: &Options) -> Box<dyn Chooser> {
    Box::new(Random(Rng::with_seed(options.seed)))
}

#[derive(Debug)]
struct Random(Rng);

impl Chooser for Random {
    fn strategy(&self) -> Strategy {
        Strategy::Auto
    }

    /// With assumed figures, no way has to wait for statistics.
    fn uses_samples(&self) -> bool {
        false
    }

    fn ways(&mut self, search: &Search<'_>) -> Vec<usize> {
        let counts = search.way_counts();
        let mut picks = vec![0; counts.len()];
        for (stage, count) in counts.into_iter().enumerate() {
            picks[stage] = self.0.usize(..count);
            if !search.is_allowed(stage, &picks) {
                picks[stage] = 0;
            }
        }
        picks
    }

    fn period(&mut self, _: Duration) -> Duration {
        Duration::from_millis(250 << self.0.u32(..9))
    }

    fn takes_work(&mut self, _: bool) -> bool {
        self.0.u8(..4) > 0
    }
}
