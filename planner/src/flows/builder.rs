//! From the ways of a group's stages to their flows.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::rules::{self, Pattern, Program, Slicing, Stream};
use fogcep_model::{Duration, Name};
use fogcep_plan::{
    Cause, EdgeFilter, Flow, Gather, Grid, Heartbeat, Local, NoChange, Op, PartialMatch, Pull,
    Source,
};

use crate::demand::Demand;
use crate::group::{Choice, Group, pace};
use crate::relax::relaxation;
use crate::ways::{Asking, Part, Reduction, Take, pattern_of, shared_takes};

/// What one stage takes of a stream.
type Reader<'a> = (&'a Arc<Program>, &'a Take);

pub(crate) struct Builder<'a> {
    group: &'a Group,
    periods: &'a BTreeMap<Name, Duration>,
    /// For the streams that have hosts, what those read.
    supplies: &'a BTreeMap<Name, Flow>,
    /// For each stream, the flow that serves all who read its events.
    trunks: BTreeMap<&'a Name, Flow>,
    /// The slices that serve several windows, each with its flow.
    slices: Vec<(Slicing, Flow)>,
}

impl<'a> Builder<'a> {
    /// The input of each stage, given their programs.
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
        let (trunks, slices) = (BTreeMap::new(), Vec::new());
        let mut builder = Self { group, periods: &choice.periods, supplies, trunks, slices };
        for (stream, readers) in readers {
            let is_sliced =
                |(_, take): &Reader| matches!(take.reduction, Some(Reduction::Slices { .. }));
            let (sliced, others): (Vec<_>, Vec<_>) = readers.into_iter().partition(is_sliced);
            builder.share_slices(&sliced);
            if !others.is_empty() {
                builder.trunks.insert(stream, builder.trunk(&others));
            }
        }
        let input = |(program, way): (&&Arc<Program>, &Vec<Part>)| match &way[..] {
            [] => Flow::new(Op::Clock),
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
            Builder { group, periods, supplies, trunks: BTreeMap::new(), slices: Vec::new() };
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
            Part::Pull(asking, input) => Op::Pull(pull(pattern_of(program), asking), inner(input)),
            Part::At(node, input) => Op::At(node.clone(), self.part(program, input, false)),
        })
    }

    fn shared(&self, program: &Arc<Program>, take: &Take) -> Op {
        let flow = match &take.reduction {
            Some(Reduction::Slices { slicing, keys: Some(_) }) => {
                self.judged_windows(program, take, slicing)
            }
            Some(Reduction::Slices { slicing, keys: None }) => {
                let serves = |(shared, _): &&(Slicing, Flow)| {
                    shared.shared_with(slicing).as_ref() == Some(shared)
                };
                self.slices.iter().find(serves).expect("its slices were shared").1.clone()
            }
            _ => {
                return Op::Shared(
                    take.demand.source(&take.stream),
                    self.trunks[&take.stream.name].clone(),
                );
            }
        };
        let rows = flow.gathers().next().expect("slices are gathered").output();
        Op::Shared(rows, flow)
    }

    fn gather(&self, source: Source) -> Gather {
        Gather { supply: self.supplies.get(&source.stream).cloned(), ..Gather::of(source) }
    }

    fn trunk(&self, readers: &[Reader]) -> Flow {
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
                Some(Reduction::NoChange { calm, .. }) => {
                    let memory = Duration::from_micros(period.micros() / 4);
                    after = after.max(calm.clear_hold.unwrap_or_default() + memory + memory);
                    add_new(
                        &mut edge_filter.locals,
                        Local::NoChange(NoChange { memory, ..calm.clone() }),
                    );
                }
                Some(Reduction::Silence { keys, silence }) => {
                    let period = Grid(Duration::from_micros(silence.micros() / 2));
                    let (keys, filter) = (keys.clone(), take.demand.filter());
                    add_new(
                        &mut edge_filter.heartbeats,
                        Heartbeat { keys, filter, period, is_read: true },
                    );
                }
                Some(Reduction::Slices { .. }) | None => {}
            }
        }
        let Some(keys) = readers.iter().find_map(|(_, take)| take.local_keys()) else {
            return Gather { edge_filter: Some(edge_filter), ..gather }.into();
        };
        let filter = union(|take| take.local_keys().is_some()).and_then(|judged| judged.filter);
        let judged = Gather::of(Source { filter, ..gather.source.clone() });
        gather.edge_filter = Some(edge_filter);
        contested(gather, judged, keys, Cause::Conflict { period: Grid(period), before, after })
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

    fn judged_windows(&self, program: &Arc<Program>, take: &Take, slicing: &Slicing) -> Flow {
        let (source, length) = (take.demand.source(&take.stream), slicing.length.micros());
        let windows = (self.periods[&program.rules[0].name].micros() / length).max(1);
        let judged = Gather { slicing: Some(slicing.clone()), ..Gather::of(source.clone()) };
        let edge_filter =
            EdgeFilter { locals: vec![Local::Having(program.clone())], ..EdgeFilter::default() };
        let gather = Gather {
            slicing: Some(slicing.clone()),
            edge_filter: Some(edge_filter),
            ..self.gather(source)
        };
        // Two rows of one window lie in one period.
        let period = Grid(Duration::from_micros(length * windows));
        let cause = Cause::Conflict { period, before: Duration::ZERO, after: Duration::ZERO };
        contested(gather, judged, &slicing.keys, cause)
    }
}

/// Whether a stage can read that stream together with others. Its own node's results may be read
/// provisionally, and a table's writer from its very beginning.
fn can_share(group: &Group, program: &Program, take: &Take) -> bool {
    let stream = &take.stream;
    let is_ordinary = stream.intake().is_some()
        || group.suppliers[&stream.name].on(&group.home).is_empty()
            && !program.is_writer(&stream.name);
    take.reduction.is_some() || is_ordinary && group.is_remote(&stream.name)
}

/// A thinned flow whose origins show which keys they hold, and give `judged` where two hold one.
fn contested(mut gather: Gather, judged: Gather, keys: &[usize], cause: Cause) -> Flow {
    if let (Some(edge_filter), &Cause::Conflict { period, .. }) = (&mut gather.edge_filter, &cause)
    {
        // Slices have been filtered already.
        let filter = judged.source.filter.clone().filter(|_| judged.slicing.is_none());
        edge_filter.heartbeats.push(Heartbeat {
            keys: keys.into(),
            filter,
            period,
            is_read: false,
        });
    }
    let flow = Gather { asked_by: keys.into(), ..judged }.into();
    Flow::new(Op::Pull(Pull { cause, keys: keys.into(), flow }, gather.into()))
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

fn partial_match(program: &Program, steps: &[usize]) -> PartialMatch {
    let pattern = relaxation(pattern_of(program), steps);
    let named =
        program.streams.iter().filter(|own| pattern.variables.iter().any(|v| v.stream == own.name));
    // How they are decoded is no concern of a flow.
    let bare =
        |stream: &Arc<Stream>| Stream { source: rules::Source::Results, ..(**stream).clone() };
    PartialMatch { streams: named.map(|stream| Arc::new(bare(stream))).collect(), pattern }
}

fn pull(pattern: &Pattern, asking: &Asking) -> Pull {
    let Asking { cause: (step, conditions, keys), before, after, beside, .. } = asking.clone();
    let (stream, window) = (pattern.variables[step].stream.clone(), pattern.within);
    let source = asking.demand.source(&asking.stream);
    Pull {
        cause: Cause::Step { stream, filter: conditions.filter(), window, before, after, beside },
        keys,
        flow: Gather { asked_by: asking.keys.clone(), ..Gather::of(source) }.into(),
    }
}
