//! Builds the flows of a group's stages from their ways.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::rules::{self, Pattern, Program, Slicing, Stream};
use fogcep_model::{Duration, Name};
use fogcep_plan::{
    Cause, EdgeFilter, Flow, Gather, Grid, Heartbeat, Local, NoChange, Op, PartialMatch, Pull,
    Source,
};

use crate::add_new;
use crate::choose::Choice;
use crate::demand::Demand;
use crate::group::{Group, pace};
use crate::relax::relaxation;
use crate::ways::{Part, Reduction, StepPull, Take, pattern_of, shared_takes};

/// What one stage takes of a stream.
type Reader<'a> = (&'a Arc<Program>, &'a Take);

pub(crate) struct Builder<'a> {
    group: &'a Group,
    periods: &'a BTreeMap<Name, Duration>,
    /// For each stream that has hosts, the flow by which the hosts read it.
    supplies: &'a BTreeMap<Name, Flow>,
    /// For each stream, the flow that serves all who read its events.
    shared_flows: BTreeMap<&'a Name, Flow>,
    /// The slices that serve several windows, each with its flow.
    slices: Vec<(Slicing, Flow)>,
}

impl<'a> Builder<'a> {
    /// Builds the input of each stage, given the stages' programs.
    pub(crate) fn inputs(
        group: &'a Group,
        programs: &[&'a Arc<Program>],
        choice: &'a Choice,
        supplies: &'a BTreeMap<Name, Flow>,
    ) -> Vec<Flow> {
        let mut readers = BTreeMap::<&Name, Vec<Reader>>::new();
        for (&program, way) in programs.iter().zip(&choice.ways) {
            for take in shared_takes(way).filter(|take| can_share(group, program, take)) {
                readers.entry(&take.stream.name).or_default().push((program, take));
            }
        }
        let (shared_flows, slices) = (BTreeMap::new(), Vec::new());
        let mut builder = Self { group, periods: &choice.periods, supplies, shared_flows, slices };
        for (stream, readers) in readers {
            let is_sliced =
                |(_, take): &Reader| matches!(take.reduction, Some(Reduction::Slices { .. }));
            let (sliced, others): (Vec<_>, Vec<_>) = readers.into_iter().partition(is_sliced);
            builder.share_slices(&sliced);
            if !others.is_empty() {
                builder.shared_flows.insert(stream, builder.shared_flow(&others));
            }
        }
        let input = |(program, way): (&&Arc<Program>, &Vec<Part>)| match &way[..] {
            [] => Flow::new(Op::Clock(Duration::ZERO)),
            parts => {
                Flow::merged(parts.iter().map(|part| builder.part(program, part, true)).collect())
            }
        };
        programs.iter().zip(&choice.ways).map(input).collect()
    }

    /// The flow of a part that shares nothing with other stages.
    pub(crate) fn private(group: &Group, program: &Arc<Program>, part: &Part) -> Flow {
        let (periods, supplies) = (&BTreeMap::new(), &BTreeMap::new());
        let builder =
            Builder { group, periods, supplies, shared_flows: BTreeMap::new(), slices: Vec::new() };
        builder.part(program, part, false)
    }

    fn part(&self, program: &Arc<Program>, part: &Part, is_at_home: bool) -> Flow {
        let inner = |part| self.part(program, part, is_at_home);
        Flow::new(match part {
            Part::Take(take) if is_at_home && can_share(self.group, program, take) => {
                self.shared(program, take)
            }
            Part::Take(Take { stream, demand, .. }) => {
                return Gather { pace: pace(program), ..Gather::of(demand.source(stream)) }.into();
            }
            Part::Match(steps, inputs) => Op::Match(
                partial_match(program, steps),
                Flow::merged(inputs.iter().map(inner).collect()),
            ),
            Part::Pull(request, input) => {
                Op::Pull(pull(pattern_of(program), request), inner(input))
            }
            Part::At(node, input) => Op::At(node.clone(), self.part(program, input, false)),
        })
    }

    fn shared(&self, program: &Arc<Program>, take: &Take) -> Op {
        let flow = match &take.reduction {
            Some(Reduction::Slices { slicing, keys: Some(_) }) => {
                self.local_windows(program, take, slicing)
            }
            Some(Reduction::Slices { slicing, keys: None }) => {
                let serves = |(shared, _): &&(Slicing, Flow)| {
                    shared.shared_with(slicing).as_ref() == Some(shared)
                };
                self.slices.iter().find(serves).expect("its slices were shared").1.clone()
            }
            _ => {
                let shared_flow = self.shared_flows[&take.stream.name].clone();
                return Op::Shared(take.demand.source(&take.stream), shared_flow);
            }
        };
        let rows = flow.gathers().next().expect("slices are gathered").output();
        Op::Shared(rows, flow)
    }

    fn gather(&self, source: Source) -> Gather {
        Gather { supply: self.supplies.get(&source.stream).cloned(), ..Gather::of(source) }
    }

    fn shared_flow(&self, readers: &[Reader]) -> Flow {
        let stream = &readers[0].1.stream;
        let union = |is_in: fn(&Take) -> bool| {
            let demands =
                Vec::from_iter(readers.iter().filter(|own| is_in(own.1)).map(|own| &own.1.demand));
            (!demands.is_empty()).then(|| Demand::union(demands).source(stream))
        };
        let paces = readers.iter().map(|(program, _)| pace(program).map(|pace| pace.0));
        let source = union(|_| true).expect("it has readers");
        let mut gather = Gather { pace: paces.min().flatten().map(Grid), ..self.gather(source) };
        let always = union(|take| take.reduction.is_none()).map(|plain| plain.filter);
        if always == Some(None) || readers.iter().all(|(_, take)| take.reduction.is_none()) {
            return gather.into();
        }

        let period = self.periods.get(&stream.name).copied().unwrap_or_default();
        let mut edge_filter = EdgeFilter { always: always.flatten(), ..EdgeFilter::default() };
        let (mut before, mut after) = (Duration::ZERO, Duration::ZERO);
        for (program, take) in readers {
            match &take.reduction {
                Some(Reduction::Match { steps, .. }) => {
                    let part = partial_match(program, steps);
                    (before, after) =
                        (before.max(part.pattern.within), after.max(part.pattern.within));
                    add_new(&mut edge_filter.locals, Local::Match(part));
                }
                Some(Reduction::NoChange { no_change, .. }) => {
                    let memory = Duration::from_micros(period.micros() / 4);
                    after = after.max(no_change.clear_hold.unwrap_or_default() + memory + memory);
                    let no_change = NoChange { memory, ..no_change.clone() };
                    add_new(&mut edge_filter.locals, Local::NoChange(no_change));
                }
                Some(Reduction::Silence { keys, silence }) => {
                    let period = Grid(Duration::from_micros(silence.micros() / 2));
                    let (keys, filter) = (keys.clone(), take.demand.filter());
                    let heartbeat = Heartbeat { keys, filter, period, is_read: true };
                    add_new(&mut edge_filter.heartbeats, heartbeat);
                }
                Some(Reduction::Slices { .. }) | None => {}
            }
        }
        let Some(keys) = readers.iter().find_map(|(_, take)| take.local_keys()) else {
            return Gather { edge_filter: Some(edge_filter), ..gather }.into();
        };
        let filter = union(|take| take.local_keys().is_some()).and_then(|local| local.filter);
        let local = Gather::of(Source { filter, ..gather.source.clone() });
        gather.edge_filter = Some(edge_filter);
        with_conflict_pulls(
            gather,
            local,
            keys,
            Cause::Conflict { period: Grid(period), before, after },
        )
    }

    /// Windows over the same events and keys get one flow of slices.
    fn share_slices(&mut self, readers: &[Reader]) {
        let mut all = Vec::<(Slicing, &Arc<Stream>)>::new();
        for (_, take) in readers {
            let Some(Reduction::Slices { slicing, keys: None }) = &take.reduction else { continue };
            match all.iter_mut().find_map(|(own, _)| Some((own.shared_with(slicing)?, own))) {
                Some((both, own)) => *own = both,
                None => all.push((slicing.clone(), &take.stream)),
            }
        }
        for (slicing, stream) in all {
            let source =
                Demand::filtered(slicing.columns(), slicing.filter.as_ref()).source(stream);
            let gather = Gather { slicing: Some(slicing.clone()), ..self.gather(source) };
            self.slices.push((slicing, gather.into()));
        }
    }

    fn local_windows(&self, program: &Arc<Program>, take: &Take, slicing: &Slicing) -> Flow {
        let (source, length) = (take.demand.source(&take.stream), slicing.length.micros());
        let windows = (self.periods[&program.rules[0].name].micros() / length).max(1);
        let local = Gather { slicing: Some(slicing.clone()), ..Gather::of(source.clone()) };
        let edge_filter =
            EdgeFilter { locals: vec![Local::Having(program.clone())], ..EdgeFilter::default() };
        let (slices, edge_filter) = (Some(slicing.clone()), Some(edge_filter));
        let gather = Gather { slicing: slices, edge_filter, ..self.gather(source) };
        // Two rows of one window lie in one period.
        let period = Grid(Duration::from_micros(length * windows));
        let cause = Cause::Conflict { period, before: Duration::ZERO, after: Duration::ZERO };
        with_conflict_pulls(gather, local, &slicing.keys, cause)
    }
}

/// Whether a stage can read that stream together with others. It cannot share the results of its own
/// node, which it may read provisionally, or a table's writer, which it reads from the beginning.
fn can_share(group: &Group, program: &Program, take: &Take) -> bool {
    let stream = &take.stream;
    let is_ordinary = stream.intake().is_some()
        || group.suppliers[&stream.name].on(&group.home).is_empty()
            && !program.is_writer(&stream.name);
    take.reduction.is_some() || is_ordinary && group.is_remote(&stream.name)
}

/// Adds heartbeats to an edge-filtered flow, by which origins show which keys they hold. The events of
/// a key that two origins hold are pulled through `local`.
fn with_conflict_pulls(mut gather: Gather, local: Gather, keys: &[usize], cause: Cause) -> Flow {
    if let (Some(edge_filter), &Cause::Conflict { period, .. }) = (&mut gather.edge_filter, &cause)
    {
        // Slices have been filtered already.
        let filter = local.source.filter.clone().filter(|_| local.slicing.is_none());
        let heartbeat = Heartbeat { keys: keys.into(), filter, period, is_read: false };
        edge_filter.heartbeats.push(heartbeat);
    }
    let flow = Gather { asked_by: keys.into(), ..local }.into();
    Flow::new(Op::Pull(Pull { cause, keys: keys.into(), flow }, gather.into()))
}

fn partial_match(program: &Program, steps: &[usize]) -> PartialMatch {
    let pattern = relaxation(pattern_of(program), steps);
    let named =
        program.streams.iter().filter(|own| pattern.variables.iter().any(|v| v.stream == own.name));
    // A flow does not depend on how its streams are decoded, so that is left out of its definition.
    let bare =
        |stream: &Arc<Stream>| Stream { source: rules::Source::Results, ..(**stream).clone() };
    PartialMatch { streams: named.map(|stream| Arc::new(bare(stream))).collect(), pattern }
}

fn pull(pattern: &Pattern, request: &StepPull) -> Pull {
    let StepPull { cause: (step, conditions, keys), before, after, beside, .. } = request.clone();
    let (stream, window) = (pattern.variables[step].stream.clone(), pattern.within);
    let source = request.demand.source(&request.stream);
    Pull {
        cause: Cause::Step { stream, filter: conditions.filter(), window, before, after, beside },
        keys,
        flow: Gather { asked_by: request.keys.clone(), ..Gather::of(source) }.into(),
    }
}
