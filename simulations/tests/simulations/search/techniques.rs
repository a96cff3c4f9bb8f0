//! Which ways of sending less a fleet has used, as seen on its links.

use fogcep_plan::{Flow, Gather, Local, Op};
use fogcep_proto::{Down, Wire, down};
use fogcep_simulations::Transit;

/// The flow that the message defines. A node asks for that when it is first to run one.
pub(crate) fn defined(message: &Transit) -> Option<Flow> {
    let Transit::Down(Down { body: Some(down::Body::Define(define)) }) = message else {
        return None;
    };
    Some(Flow::from_wire(define.flow.clone()).unwrap())
}

/// Each technique, and whether one of those flows has it.
pub(crate) fn features(flows: &[Flow]) -> [(&'static str, bool); 16] {
    let gathers = Vec::from_iter(flows.iter().flat_map(Flow::gathers));
    let any = |has: &dyn Fn(&Gather) -> bool| gathers.iter().any(|gather| has(gather));
    let step =
        |is_it: fn(&Op) -> bool| flows.iter().flat_map(Flow::parts).any(|own| is_it(own.op()));
    let local = |is_it: fn(&Local) -> bool| any(&|own| locals(own).iter().any(is_it));
    // The flow of a pull runs only once something has given cause for it.
    let pulled = |is_conflict: bool| {
        let settles = |pull: &Gather| any(&|filtered| settles(pull, filtered)) == is_conflict;
        flows
            .iter()
            .any(|own| matches!(own.op(), Op::Gather(g) if !g.asked_by.is_empty() && settles(g)))
    };
    let silences = |own: &Gather| {
        own.edge_filter
            .iter()
            .flat_map(|own| &own.heartbeats)
            .filter(|heartbeat| heartbeat.is_read)
            .count()
    };
    let shows_life = |own: &Gather| silences(own) > 0;
    let reasons = |own: &Gather| {
        let always =
            own.edge_filter.iter().filter(|edge_filter| edge_filter.always.is_some()).count();
        always + locals(own).len() + usize::from(shows_life(own))
    };
    let is_rival = |one: &Gather, other: &Gather| {
        one.source.stream == other.source.stream && one.slicing.is_some() && other.slicing.is_none()
    };
    [
        ("plan: filter at the origin", any(&|own| own.source.filter.is_some())),
        ("plan: partial match", step(|op| matches!(op, Op::Match(..)))),
        ("plan: pull for a rare step", pulled(false)),
        ("plan: pull from a relay", step(|op| matches!(op, Op::Pull(..)))),
        ("plan: slices", any(&|own| own.slicing.is_some())),
        ("plan: slices beside events", any(&|one| any(&|other| is_rival(one, other)))),
        ("plan: local keys of a pattern", local(|own| matches!(own, Local::Match(_)))),
        ("plan: local keys of an alarm", local(|own| matches!(own, Local::NoChange(_)))),
        ("plan: local keys of a window", local(|own| matches!(own, Local::Having(_)))),
        ("plan: ownership conflict pulled", pulled(true)),
        ("plan: heartbeats for a silence", any(&shows_life)),
        ("plan: several heartbeats on one flow", any(&|own| silences(own) > 1)),
        ("plan: one edge filter for several rules", any(&|own| reasons(own) > 1)),
        ("plan: paced by DELAY", any(&|own| own.pace.is_some())),
        ("plan: origin's part done above it", any(&|own| own.supply.is_some())),
        ("plan: columns left out", any(&|own| own.source.columns.len() < own.source.fields.len())),
    ]
}

fn locals(gather: &Gather) -> &[Local] {
    gather.edge_filter.as_ref().map_or(&[], |edge_filter| &edge_filter.locals)
}

/// Whether a pull fetches what the origins of an edge-filtered flow have judged alone.
fn settles(pull: &Gather, filtered: &Gather) -> bool {
    let mut heartbeats =
        filtered.edge_filter.iter().flat_map(|edge_filter| &edge_filter.heartbeats);
    let (own, other) = (&pull.source, &filtered.source);
    (&own.stream, &own.columns, &pull.slicing) == (&other.stream, &other.columns, &filtered.slicing)
        && heartbeats.any(|heartbeat| {
            let is_alike = pull.slicing.is_some() || heartbeat.filter == own.filter;
            !heartbeat.is_read && heartbeat.keys == pull.asked_by && is_alike
        })
}
