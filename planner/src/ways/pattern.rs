//! The ways of a pattern: which steps are pushed, where they are matched, and which are pulled.

use std::collections::BTreeSet;
use std::sync::Arc;

use fogcep_model::Name;
use fogcep_model::rules::{Pattern, Program, Stream};

use super::{Part, Reduction, Sites, StepPull, Take, Way, inputs, is_key, is_live, streams, walk};
use crate::demand::Demand;
use crate::relax::{equalities, is_plain, obstacle, precedes, relaxation};

/// At most this many steps are tried as the rare one, whose events cause pulls.
const MAX_CAUSES: usize = 8;

struct Lister<'a, S> {
    program: &'a Program,
    pattern: &'a Pattern,
    sites: &'a S,
}

/// Steps that every candidate binds, and how their events come.
struct Anchor {
    steps: Vec<usize>,
    part: Part,
}

pub(super) fn ways(program: &Program, pattern: &Pattern, sites: &impl Sites) -> Vec<Way> {
    let lister = Lister { program, pattern, sites };
    let (below, local) = (lister.matched_below(), lister.matched_at_origins());
    let mut ways = Vec::new();
    for anchors in [&below, &local].into_iter().filter(|anchors| !anchors.is_empty()) {
        ways.push(lister.completed(anchors.iter().map(|anchor| anchor.part.clone()).collect()));
    }
    // Which keys a tick reaches would depend on events that were never asked for.
    if pattern.variables.iter().all(|variable| !program.is_schedule(&variable.stream)) {
        let anchors = below.into_iter().chain(lister.anchors_on_one_stream());
        anchors.for_each(|anchor| lister.add_pulls(&anchor, &mut ways));
    }
    ways
}

impl<S: Sites> Lister<'_, S> {
    fn live_streams(&self) -> impl Iterator<Item = &Arc<Stream>> {
        inputs(self.program).filter(|own| is_live(self.program, own) && !self.steps(own).is_empty())
    }

    fn steps(&self, stream: &Stream) -> Vec<usize> {
        let variables = &self.pattern.variables;
        (0..variables.len()).filter(|&step| variables[step].stream == stream.name).collect()
    }

    fn is_bound(&self, step: usize) -> bool {
        obstacle(self.pattern, step).is_none()
    }

    fn demand(&self, stream: &Stream, steps: &[usize]) -> Demand {
        Demand::of(self.program, stream).for_steps(self.pattern, steps)
    }

    fn take(&self, stream: &Arc<Stream>, steps: &[usize]) -> Take {
        Take::plain(stream, self.demand(stream, steps))
    }

    /// Completes those parts to a way, by filtering each stream that they lack.
    fn completed(&self, mut parts: Vec<Part>) -> Way {
        let given: BTreeSet<_> = parts.iter().flat_map(streams).collect();
        let rest = inputs(self.program).filter(|stream| !given.contains(&stream.name));
        parts.extend(rest.map(|own| Part::filtered(self.program, own)));
        parts
    }

    /// Matches at each node that is the first to see more of the streams whose steps are all bound.
    fn matched_below(&self) -> Vec<Anchor> {
        let is_whole = |own: &&Arc<Stream>| self.steps(own).iter().all(|&step| self.is_bound(step));
        let start = |stream: &Arc<Stream>| {
            let steps = self.steps(stream);
            let part = Part::Take(self.take(stream, &steps));
            (self.sites.above(&stream.name), Anchor { part, steps })
        };
        let mut anchors: Vec<(Vec<Name>, Anchor)> =
            self.live_streams().filter(is_whole).map(start).collect();
        // Each anchor climbs, the deepest first, and takes along those that it meets.
        while let Some(path) =
            anchors.iter().map(|(path, _)| path).max_by_key(|path| path.len()).cloned()
            && let Some(node) = path.first()
        {
            let (mut here, rest): (Vec<_>, _) =
                anchors.into_iter().partition(|(own, _)| *own == path);
            let mut steps: Vec<_> =
                here.iter().flat_map(|(_, anchor)| anchor.steps.clone()).collect();
            steps.sort_unstable();
            let is_new =
                steps.len() > 1 && !matches!(here[..], [(_, Anchor { part: Part::At(..), .. })]);
            let part =
                Part::Match(steps.clone(), here.iter().map(|(_, own)| own.part.clone()).collect());
            if is_new && self.sites.fits(node, &part) {
                let part = Part::At(node.clone(), part.into());
                here = vec![(path.clone(), Anchor { steps, part })];
            }
            here.iter_mut().for_each(|(path, _)| _ = path.remove(0));
            anchors = rest.into_iter().chain(here).collect();
        }
        let anchors = anchors.into_iter().map(|(_, anchor)| anchor);
        anchors.filter(|anchor| matches!(anchor.part, Part::At(..))).collect()
    }

    /// For each stream with several steps that are all bound, a match at each of its origins.
    fn matched_at_origins(&self) -> Vec<Anchor> {
        let anchor = |stream: &Arc<Stream>| {
            let steps = self.steps(stream);
            let take = self.local_take(stream, &steps)?;
            Some(Anchor { steps, part: Part::Take(take) })
        };
        self.live_streams().filter_map(anchor).collect()
    }

    fn local_take(&self, stream: &Arc<Stream>, steps: &[usize]) -> Option<Take> {
        if steps.len() < 2 || !steps.iter().all(|&step| self.is_bound(step)) {
            return None;
        }
        let part = relaxation(self.pattern, steps);
        let is_tied = |column: usize, step: usize| {
            let ties = |own, other| equalities(&part, own, other).contains(&(column, column));
            (0..step).any(|other| ties(step, other) || ties(other, step))
        };
        let is_common = |&column: &usize| {
            part.variables[0].keys.contains(&column)
                || (1..steps.len()).all(|step| is_tied(column, step))
        };
        let keys =
            (0..stream.fields.len()).filter(|&column| is_key(stream, column)).filter(is_common);
        let reduction = Reduction::Match { steps: steps.into(), keys: keys.collect() };
        Some(Take { reduction: Some(reduction), ..self.take(stream, steps) })
    }

    /// An anchor for each bound step alone, and one for all bound steps of each stream.
    fn anchors_on_one_stream(&self) -> Vec<Anchor> {
        let mut anchors = Vec::new();
        for stream in self.live_streams() {
            let steps =
                Vec::from_iter(self.steps(stream).into_iter().filter(|&own| self.is_bound(own)));
            let alone = |&step: &usize| Anchor {
                steps: vec![step],
                part: Part::Take(self.take(stream, &[step])),
            };
            anchors.extend(steps.iter().take(MAX_CAUSES).map(alone));
            // Origins also send heartbeats. Matching again keeps those from causing pulls.
            let local = self.local_take(stream, &steps).into_iter();
            let takes = local.flat_map(|local| [self.take(stream, &steps), local]);
            let matched = |take| Part::Match(steps.clone(), vec![Part::Take(take)]);
            anchors.extend(takes.map(|take| Anchor { steps: steps.clone(), part: matched(take) }));
        }
        anchors
    }

    /// Adds the ways that pull all other steps around the anchor's, or those of one stream.
    fn add_pulls(&self, anchor: &Anchor, ways: &mut Vec<Way>) {
        let own = streams(&anchor.part);
        let others = |stream: &Stream| {
            let steps = self.steps(stream).into_iter();
            Vec::from_iter(steps.filter(|step| !anchor.steps.contains(step)))
        };
        let (near, far): (Vec<_>, Vec<_>) = self
            .live_streams()
            .filter(|stream| !others(stream).is_empty())
            .partition(|stream| own.contains(&stream.name));
        let mut choices = vec![far.clone()];
        if far.len() > 1 {
            choices.extend(far.iter().map(|&stream| vec![stream]));
        }
        if !far.is_empty() {
            choices.push(Vec::new());
        }
        for &cause in anchor.steps.iter().take(MAX_CAUSES) {
            for pulled in
                choices.iter().map(|far| [&near[..], far].concat()).filter(|all| !all.is_empty())
            {
                let pull = |part, stream: &&Arc<Stream>| {
                    Part::Pull(self.request(cause, stream, &others(stream)), Box::new(part))
                };
                let part = pulled.iter().fold(anchor.part.clone(), pull);
                ways.extend(self.lowered(&part).map(|lowered| self.completed(vec![lowered])));
                ways.push(self.completed(vec![part]));
            }
        }
    }

    /// Moves the part to the lowest node that sees all its streams and has room for it.
    fn lowered(&self, part: &Part) -> Option<Part> {
        let is_reduced = walk([part]).any(|(own, _)| own.is_reduced());
        let paths = Vec::from_iter(streams(part).iter().map(|stream| self.sites.above(stream)));
        let is_site = |node: &&Name| {
            paths.iter().all(|path| path.contains(node)) && self.sites.fits(node, part)
        };
        let node = paths[0].iter().filter(|_| !is_reduced).find(is_site)?;
        Some(Part::At(node.clone(), part.clone().into()))
    }

    fn request(&self, cause: usize, stream: &Arc<Stream>, steps: &[usize]) -> StepPull {
        let (shape, variables) = (&self.pattern.shape, &self.pattern.variables);
        let keys_of = |step: usize| variables[step].keys.iter().copied();
        let mut pairs = Vec::from_iter(keys_of(steps[0]).zip(keys_of(cause)));
        if let &[step] = steps
            && variables[step].until.is_none()
            && !variables[cause].repeated
        {
            pairs.extend(equalities(self.pattern, step, cause));
            if is_plain(&variables[step]) {
                let owned_by_cause = equalities(self.pattern, cause, step).into_iter();
                pairs.extend(owned_by_cause.map(|(other, own)| (own, other)));
            }
        }
        let (keys, cause_keys) = pairs.into_iter().filter(|&(own, _)| is_key(stream, own)).unzip();
        let cause_stream =
            self.program.stream(&variables[cause].stream).expect("a step has a stream");
        StepPull {
            cause: (cause, self.demand(cause_stream, &[cause]), cause_keys),
            stream: stream.clone(),
            demand: self.demand(stream, steps),
            keys,
            before: !steps.iter().all(|&step| precedes(shape, cause, step)),
            // Events of two streams at one instant are in no order, but one of them may veto.
            beside: stream.name == variables[cause].stream
                || steps.iter().any(|&own| variables[own].negated),
            after: !steps.iter().all(|&step| precedes(shape, step, cause)),
        }
    }
}
