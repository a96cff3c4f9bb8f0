//! Orders, with their stages and flows.

use fogcep_model::Malformed;
use fogcep_proto::plan::*;

use super::{Decoded, Input, choices, decoders, get, records, some, variant};

records! {
    Orders { streams, admission, stages, parent }
    orders::Declared { stream: some, since }
    orders::Admission { floors, time }
    takes::Streams { names }
    Assignment { stage: some, incarnation, start, paused, departed }
    Stage { name, home, scope, program: some, input: some, cover: some, look_back }
    Gap { node, stream, from, until, lacks }

    Cover { streams }
    cover::Suppliers { list }
    cover::Supplier { node, disk, scope, host }

    Source { stream, fields, filter, columns }
    Gather { source: some, asked_by, slicing, edge_filter, pace }
    EdgeFilter { always, locals, heartbeats }
    NoChange { keys, filter, raise: some, clear: some, clear_hold, shows_latest, memory }
    Heartbeat { keys, filter, period, is_read }
    PartialMatch { streams, pattern: some }
    Pull { cause: some, keys }
    cause::Step { stream, filter, window, before, after, beside }
    cause::Conflict { period, before, after }
}

choices! {
    Takes, takes::Kind { All, Only }
    Local, local::Kind { Match, NoChange, Having }
    Cause, cause::Kind { Step, Conflict }
}

decoders! {
    for Flow: |bytes| flow(bytes)?;
}

/// Version 1 nested a flow's inputs, and version 2 lists their operators before its own.
fn flow(bytes: &mut Input) -> Decoded<Flow> {
    use operator::Kind;
    let (kind, inputs): (_, Vec<Flow>) = match variant(bytes)? {
        0 => {
            let (supply, gather): (Option<Flow>, _) = get(bytes)?;
            (Kind::Gather(gather), Vec::from_iter(supply))
        }
        1 => (Kind::Merge(()), get(bytes)?),
        2 => (Kind::Match(get(bytes)?), vec![get(bytes)?]),
        3 => {
            let (pull, (pulled, causes)) = get(bytes)?;
            (Kind::Pull(pull), vec![causes, pulled])
        }
        4 => (Kind::At(get(bytes)?), vec![get(bytes)?]),
        5 => (Kind::Shared(get(bytes)?), vec![get(bytes)?]),
        6 => (Kind::Clock(Default::default()), vec![]),
        _ => return Err(Malformed),
    };
    let own = Operator { inputs: inputs.len() as u32, kind: Some(kind) };
    let operators = inputs.into_iter().flat_map(|input| input.operators);
    Ok(Flow { operators: operators.chain([own]).collect() })
}
