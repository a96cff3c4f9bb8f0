//! A seeded search for a history in which a fleet breaks its promise.
//!
//! `FOGCEP_SEEDS=10000` tries more seeds than usual, and `FOGCEP_SEED=7` replays one.

mod devices;
mod faults;
mod homes;
mod lateness;
mod rules;
mod sinks;
pub(crate) mod techniques;
mod teeth;
mod thrifty;
mod world;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Mutex;

use fogcep_formats::Status;
use fogcep_model::Duration;
use fogcep_model::rules::{At, Body};
use fogcep_plan::Flow;
use fogcep_simulations::{Comparison, Fleet, Report, Transit};

use self::world::World;

/// Far more than any seed needs, unless its nodes never come to rest.
const MAX_TURNS: u64 = 2_000_000;

/// How a seed went wrong.
#[derive(Debug)]
enum Finding {
    /// The results are not the central ones.
    Difference(String),
    /// The fleet failed, or did not come to rest.
    Breakdown(String),
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Difference(what) | Self::Breakdown(what)) = self;
        f.write_str(what)
    }
}

fn play(world: &World, prepare: impl FnOnce(&mut Fleet)) -> Result<(Fleet, Report), Finding> {
    let run = || {
        let mut fleet = world.scenario.fleet(world.options.clone());
        fleet.limit_turns(MAX_TURNS);
        prepare(&mut fleet);
        let played = world.scenario.play(&mut fleet, |_| {});
        played.map_err(|failure| Finding::Breakdown(failure.to_string()))?;
        if std::env::var_os("FOGCEP_SEED").is_some() {
            fleet.results().for_each(|row| println!("{}", row.to_json()));
        }
        let report = Report::of(&fleet, Comparison::of(&fleet, world.judge));
        // An edit that changes a rule's keys cannot take over the corrections that were still due, and a
        // new reader lacks the results that homes have given.
        let is_of_edit = |gap: &String| {
            gap.starts_with("`latecomer` at ")
                && (gap.contains(" lacks `latecomer") || gap.contains(" lacks `r` of cloud"))
        };
        let lost_nothing = report.gaps.iter().all(is_of_edit) && report.events.late == 0;
        if !report.central.holds() || !(world.may_lose || lost_nothing) {
            let Report { central, gaps, problems, events, .. } = report;
            return Err(Finding::Difference(format!(
                "{central:#?}\n{gaps:#?}\n{problems:#?}\n{events:?}"
            )));
        }
        if fleet.is_settled() && !world.may_lose {
            sinks::check(&fleet).map_err(Finding::Difference)?;
            if report.events.accepted_late == 0 {
                homes::check(&fleet, &world.scenario).map_err(Finding::Difference)?;
            }
        }
        match fleet.is_settled() || world.may_lose {
            true => Ok((fleet, report)),
            false => Err(Finding::Breakdown(format!("it did not converge: {:?}", report.problems))),
        }
    };
    catch_unwind(AssertUnwindSafe(run)).unwrap_or(Err(Finding::Breakdown("it panicked".into())))
}

/// As [`play`], with the flows that nodes were given to run.
fn watch(world: &World) -> Result<(Fleet, Report, Vec<Flow>), Finding> {
    let flows = Rc::new(RefCell::new(Vec::new()));
    let seen = flows.clone();
    let note = move |message: &mut Transit| seen.borrow_mut().extend(techniques::defined(message));
    let (fleet, report) = play(world, |fleet| fleet.intercept(note))?;
    Ok((fleet, report, flows.take()))
}

/// Each thing that a seed can exercise, and whether this one did.
fn explore(seed: u64) -> Result<Vec<(String, bool)>, Finding> {
    let (mut fleet, report, flows) = watch(&World::new(seed))?;
    let (homes, program) = (homes::features(&mut fleet), fleet.program());
    let rules = || program.rules.iter();
    let reads_rule = |name: &fogcep_model::Name| program.rule(name).is_some();
    let features = [
        ("plan: staged fallback used", report.changes.iter().any(|change| change.fallback)),
        ("rule: pattern", rules().any(|rule| matches!(rule.body, Body::Pattern(_)))),
        ("rule: query", rules().any(|rule| matches!(rule.body, Body::Query(_)))),
        ("rule: alarm", rules().any(|rule| matches!(rule.body, Body::Alarm(_)))),
        ("rule: reads a rule", rules().any(|rule| rule.streams().iter().any(reads_rule))),
        ("rule: reads a written table", rules().any(|rule| rule.reads_written_table)),
        ("rule: AT EACH NODE", rules().any(|rule| rule.at == Some(At::EachNode))),
        ("rule: AT EACH label", rules().any(|rule| matches!(rule.at, Some(At::EachLabel(_))))),
        ("result: compared", report.central.results > 0),
        ("result: some left out", !report.central.left_out.is_empty()),
        ("result: provisional", report.results.provisional > 0),
        ("result: retracted", report.results.retracted > 0),
        ("result: late", fleet.results().any(|row| row.late)),
        (
            "result: corrected",
            fleet.results().any(|row| row.revision > 0 && row.status == Status::Final),
        ),
        ("result: corrected twice", fleet.results().any(|row| row.revision > 1)),
        (
            "result: taken back",
            fleet.results().any(|row| row.revision > 0 && row.status == Status::Retracted),
        ),
        (
            "result: on its key's clock",
            fleet.trace().batches.iter().any(|(_, own)| own.verdict.lag > Duration::ZERO),
        ),
        ("result: estimated", fleet.results().any(|row| !row.estimated.is_empty())),
        ("result: gap recorded", !report.gaps.is_empty()),
        ("result: changed by a gap", report.central.missing + report.central.extra > 0),
    ];
    let kinds = BTreeSet::from_iter(report.changes.iter().map(|change| change.kind));
    let faults = kinds.into_iter().map(|kind| (format!("fault: {kind}"), true));
    let features = features
        .into_iter()
        .chain(techniques::features(&flows))
        .chain(sinks::features(&fleet))
        .chain(homes);
    Ok(features.map(|(feature, has_it)| (feature.into(), has_it)).chain(faults).collect())
}

#[test]
fn no_seed_breaks_the_promise() {
    const USUAL_SEEDS: u64 = 200;
    /// The kinds of `Change` that faults use.
    const FAULTS: usize = 17;

    let seeds = fogcep_testkit::seeds(USUAL_SEEDS);
    let (queue, outcomes) = (Mutex::new(seeds.clone()), Mutex::new(BTreeMap::new()));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let outcome = explore(seed);
                    outcomes.lock().unwrap().insert(seed, outcome);
                }
            });
        }
    });

    let (mut exercised, mut findings) = (BTreeMap::<String, u64>::new(), Vec::new());
    for (seed, outcome) in outcomes.into_inner().unwrap() {
        match outcome {
            Ok(features) => {
                for (feature, has_it) in features {
                    *exercised.entry(feature).or_default() += u64::from(has_it);
                }
            }
            Err(Finding::Difference(what) | Finding::Breakdown(what)) => {
                findings.push((seed, what))
            }
        }
    }
    println!("seeds {seeds:?}, and how many of them exercised what:");
    exercised.iter().for_each(|(feature, count)| println!("{count:>8}  {feature}"));
    if let Some((seed, what)) = findings.first() {
        let all: Vec<_> = findings.iter().map(|finding| finding.0).collect();
        let world = World::new(*seed);
        panic!("{world}\n{what}\nreplay it with FOGCEP_SEED={seed}; these seeds fail: {all:?}");
    }
    if seeds.end - seeds.start >= USUAL_SEEDS {
        let faults = exercised.keys().filter(|feature| feature.starts_with("fault")).count();
        assert!(
            faults == FAULTS && !exercised.values().any(|&count| count == 0),
            "something was never exercised"
        );
    }
}

/// In 2969 late events come after a recording has ended. In 8739 a key on its own clock is replayed
/// while it still owes a window.
#[test]
fn rare_histories_keep_the_promise() {
    for seed in [2969, 8739] {
        if let Err(Finding::Difference(what) | Finding::Breakdown(what)) = explore(seed) {
            panic!("seed {seed}: {what}");
        }
    }
}
