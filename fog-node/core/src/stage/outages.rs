//! What a stage makes of the spans in which an origin did not listen.
//!
//! An outage reaches the stage as a gap does. But its events may only be misplaced, so it is not listed
//! as a loss and marks no result for ever. Alarms wait it out, and windows that it touches say `missing`.

use std::sync::Arc;

use fogcep_engine::{Concerns, Outage};
use fogcep_model::columns::Origin;
use fogcep_model::rules::{Body, Rule, Source, Window};
use fogcep_model::{Duration, Time};
use fogcep_plan::{Gap, Stage};

/// A stage remembers an outage this long, for replays and for long silences.
const MEMORY: Duration = Duration::from_seconds(7 * 86_400);

/// Adds outages to those of a stage at `position`.
pub(super) fn add(known: &mut Vec<Gap>, new: impl IntoIterator<Item = Gap>, position: Time) {
    known.retain(|outage| position < outage.until + MEMORY);
    new.into_iter().for_each(|outage| outage.add_to(known));
}

/// Whether the outage is of a stream that the stage reads itself, and not through another rule.
fn is_direct(outage: &Gap, stage: &Stage) -> bool {
    stage.program.stream(&outage.stream).is_some_and(|stream| stream.intake().is_some())
}

/// The outages as the stage's engines need them. A provisional copy also has the spans in which it did
/// not read a node.
pub(super) fn for_engine(outages: &[Gap], unread: &[Gap], stage: &Stage) -> Arc<[Outage]> {
    let reads_results = stage.program.streams.iter().any(|own| own.source == Source::Results);
    let of = |outage @ Gap { node, from, until, .. }: &Gap| {
        // A result tells from which node it stems only if its rule runs at each node.
        let is_traced = !reads_results
            || is_direct(outage, stage)
            || stage.cover.suppliers().any(|(_, own)| own.scope.as_ref() == Some(node));
        let concerns = if is_traced { Concerns::MaybeAt(Origin::new(node)) } else { Concerns::All };
        Outage { concerns, from: *from, until: *until }
    };
    // In a large fleet some node is always absent, so that must not excuse the keys of unknown place.
    let absence = |&Gap { ref node, from, until, .. }: &Gap| {
        // The results of an `AT` rule have its scope for their origin.
        let suppliers = stage.cover.streams().flat_map(|(_, all)| all.on(node));
        let origins = suppliers.map(|own| Origin::new(own.scope.as_ref().unwrap_or(node)));
        Vec::from_iter(origins.map(|own| Outage { concerns: Concerns::HeardAt(own), from, until }))
    };
    let mut all = Vec::from_iter(outages.iter().map(of).chain(unread.iter().flat_map(absence)));
    all.sort_by_key(|outage| outage.from);
    all.into()
}

/// The outages as the readers of a stage's results get them, each with whether the stage's own
/// results say `missing` in it.
pub(super) fn for_results(outages: &[Gap], stage: &Stage) -> Vec<(Gap, bool)> {
    let blur = stage.program.rules.iter().filter_map(|rule| blur(rule)).max();
    // An alarm waits the outage out. Other rules pass on the doubt of the results that they read.
    let passes_on = stage.program.rules.iter().any(|rule| !matches!(rule.body, Body::Alarm(_)));
    let of = |outage: &Gap| {
        let widened = Gap { until: outage.until + blur.unwrap_or_default(), ..outage.clone() };
        (widened, blur.is_some() || passes_on && !is_direct(outage, stage))
    };
    outages.iter().map(of).collect()
}

/// For how long after an outage the rule's results may be wrong because of it, if they can be at all.
fn blur(rule: &Rule) -> Option<Duration> {
    let window = match &rule.body {
        Body::Alarm(alarm) => {
            let mut triggers = alarm.clear.iter().chain([&alarm.raise]);
            let holds = triggers.any(|own| own.condition.is_some() && own.hold.is_some());
            return holds.then_some(Duration::ZERO);
        }
        Body::Pattern(pattern) => pattern.within,
        Body::Query(query) => match &query.window {
            Some(Window::Tumbling(period, _)) => period.longest(),
            Some(Window::Hopping { size, .. } | Window::Sliding(size) | Window::Session(size)) => {
                *size
            }
            Some(Window::Last(_) | Window::Batch(_) | Window::Latest(..)) | None => Duration::ZERO,
        },
    };
    Some(rule.reach().unwrap_or(window)).filter(|&blur| blur > Duration::ZERO)
}
