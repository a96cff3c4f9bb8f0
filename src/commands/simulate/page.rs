//! A simulation's report as a page that plays it back.

use fogcep_planner::Strategy;
use fogcep_simulations::{Report, Timeline, Traffic};
use serde::Serialize;

/// What `console/types/simulation.d.ts` describes.
#[derive(Serialize)]
pub(super) struct Page {
    pub(super) scenario: String,
    pub(super) seed: u64,
    /// The run that is played back comes first.
    pub(super) runs: Vec<Run>,
    pub(super) timeline: Timeline,
}

#[derive(Serialize)]
pub(super) struct Run {
    strategy: String,
    report: Report,
    traffic: Traffic,
}

impl Run {
    pub(super) fn new(strategy: Strategy, report: Report, traffic: Traffic) -> Self {
        Self { strategy: strategy.to_string(), report, traffic }
    }
}

impl Page {
    pub(super) fn html(&self) -> serde_json::Result<String> {
        Ok(fogcep_console::report(&serde_json::to_string(self)?))
    }
}
