//! `fogcep simulate`.

mod page;
mod text;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Context;
use fogcep_engine::Mechanism;
use fogcep_planner::Strategy;
use fogcep_simulations::{Comparison, Fleet, Options, Report, Scenario, ScenarioError};

use self::page::{Page, Run};
use crate::failure::{bad_usage, note};
use crate::progress::Progress;
use crate::words::{counted, printable};

/// Replay a fleet and its changes in virtual time, on the nodes' real code
#[derive(clap::Args)]
pub(crate) struct Simulate {
    /// A .toml file
    scenario: PathBuf,
    /// Decides every random choice; the same seed gives the same output
    #[arg(long, default_value_t, value_name = "N")]
    seed: u64,
    /// auto (the planner), central (ship every event) or filter (filter at the gateway, then ship)
    #[arg(long, default_value_t)]
    strategy: Strategy,
    /// What finds the candidates of patterns: auto, nfa, tree, join or reference
    #[arg(long, default_value_t)]
    mechanism: Mechanism,
    /// Stage no fallback plans
    #[arg(long)]
    no_fallbacks: bool,
    /// Write all that the coordinator emitted, as JSON Lines
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Write a page that plays the run back, and compares it with runs under the other strategies
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// Whatever is wrong with a scenario is bad usage.
pub(super) fn load_scenario(path: &Path, seed: u64) -> anyhow::Result<Scenario> {
    Scenario::load(path, seed).map_err(|error| match error {
        ScenarioError::Rules(errors) => errors.into(),
        other => bad_usage(printable(&other.to_string())),
    })
}

impl Simulate {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let started = Instant::now();
        if self.scenario.is_dir() || self.scenario.extension().is_some_and(|it| it == "cep") {
            return Err(bad_usage(format!(
                "{} is no scenario. That is a .toml file which names rules, nodes and their feeds, \
                 as docs/simulation.md shows; `fogcep run` runs rules alone",
                self.scenario.display()
            )));
        }
        let scenario = load_scenario(&self.scenario, self.seed)?;
        scenario.remarks.iter().for_each(|remark| note(printable(remark)));
        let create = |path: &PathBuf| {
            File::create(path).map_err(|error| bad_usage(format!("{}: {error}", path.display())))
        };
        let results = self.results.as_ref().map(create).transpose()?;
        let html = self.html.as_ref().map(create).transpose()?;

        let fleet = self.play(&scenario, self.strategy)?;
        let report = Report::of(&fleet, Comparison::of(&fleet, Mechanism::Auto));
        if let Some((file, path)) = results.zip(self.results.as_ref()) {
            write_results(&fleet, file).with_context(|| path.display().to_string())?;
        }
        let printed = match self.json {
            true => serde_json::to_string_pretty(&report)? + "\n",
            false => text::report(&report),
        };
        io::stdout().write_all(printed.as_bytes())?;
        if let Some((mut file, path)) = html.zip(self.html.as_ref()) {
            let page = self.page(&scenario, fleet, report.clone())?.html()?;
            file.write_all(page.as_bytes()).with_context(|| path.display().to_string())?;
        }

        let nodes = counted(report.nodes.len() as u64, "node");
        note(format_args!("simulated {nodes} in {:.1} s", started.elapsed().as_secs_f64()));
        if report.central.holds() {
            return Ok(ExitCode::SUCCESS);
        }
        note("error: the results differ from a central run's, and no gap accounts for that");
        Ok(ExitCode::FAILURE)
    }

    fn page(&self, scenario: &Scenario, fleet: Fleet, report: Report) -> anyhow::Result<Page> {
        // Each fleet is dropped before the next one is made.
        let recorded = |mut fleet: Fleet| fleet.take_timeline().expect("--html records every run");
        let (timeline, traffic) = recorded(fleet);
        let mut runs = vec![Run::new(self.strategy, report, traffic)];
        let strategies = [Strategy::Auto, Strategy::Filter, Strategy::Central];
        for strategy in strategies.into_iter().filter(|&other| other != self.strategy) {
            let fleet = self.play(scenario, strategy)?;
            let report = Report::of(&fleet, Comparison::of(&fleet, Mechanism::Auto));
            runs.push(Run::new(strategy, report, recorded(fleet).1));
        }
        let name = self.scenario.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Page { scenario: name, seed: self.seed, runs, timeline })
    }

    fn play(&self, scenario: &Scenario, strategy: Strategy) -> anyhow::Result<Fleet> {
        let mut fleet = scenario.fleet(Options {
            seed: self.seed,
            strategy,
            mechanism: self.mechanism,
            fallbacks: !self.no_fallbacks,
            ..Options::default()
        });
        if self.html.is_some() {
            fleet.record(scenario.extent());
        }
        let (first, last) = scenario.span().context("the scenario has no events")?.into_inner();
        let since_first = move |time: fogcep_model::Time| (time - first).micros() as u64;
        let done = Arc::new(AtomicU64::new(0));
        let shown = done.clone();
        let _bar = Progress::watch("simulating", move || {
            (shown.load(Ordering::Relaxed), since_first(last))
        });
        scenario.play(&mut fleet, |now| done.store(since_first(now), Ordering::Relaxed))?;
        Ok(fleet)
    }
}

fn write_results(fleet: &Fleet, file: File) -> io::Result<()> {
    let (mut file, mut line) = (BufWriter::new(file), Vec::new());
    for row in fleet.results() {
        line.clear();
        row.write_json(&mut line);
        line.push(b'\n');
        file.write_all(&line)?;
    }
    file.flush()
}
