//! Reads a stage's input as it is in the journals, whatever its plan does to save bytes.

use std::collections::BTreeMap;

use fogcep_model::columns::{Events, Origin};
use fogcep_model::rules::{Expr, ExprKind, Function, Program};
use fogcep_model::{Duration, Name, Time, Type};
use fogcep_plan::{Cover, Flow, Gather, Local, Op, Source, Stage};
use fogcep_store::{Error, Journal};

use super::evaluator::Evaluator;
use crate::codec::{Span, Terms};
use crate::flow::{Condition, FlowContext, Opening, RunningFlow};
use crate::late::changes::{self, Mark};
use crate::late::inbox_name;

/// A replayed key stays detached at least this long, since late events seldom come alone.
const SHORTEST_SHADOW: Duration = Duration::from_seconds(60);

/// The events and the changes that may matter to a stage.
pub(super) struct Sources {
    /// It only filters and projects, and can be pulled by key.
    flow: Flow,
    streams: BTreeMap<Name, Input>,
    /// For how long after a change the stage's own flow may drop events that the change makes matter.
    pub(super) shadow: Duration,
}

struct Input {
    source: Source,
    condition: Condition,
    /// A node may run the stages of several scopes, which share its inbox.
    origins: Option<Vec<Origin>>,
    /// The changes that came before this watermark were not for this stage.
    heard_from: Time,
}

impl Sources {
    /// The stage began at `start`.
    pub(super) fn new(stage: &Stage, start: Time, rules: &Evaluator) -> Self {
        let (program, mut needs) = (&*stage.program, BTreeMap::new());
        add_needs(&stage.input, program, &mut needs);
        // A stage whose keys are all at their homes reads nothing yet.
        for own in program.streams.iter().filter(|own| own.intake().is_some()) {
            needs
                .entry(own.name.clone())
                .or_insert_with(|| Source::whole(own.name.clone(), own.fields.clone()));
        }
        let (mut gathers, mut streams) = (Vec::new(), BTreeMap::new());
        for (stream, mut source) in needs {
            let asked_by = rules.key_columns(&stream).to_vec();
            // A change that withdraws or repeats an event names it by all its values. Slices are made
            // from fewer columns than the stage needs to judge an event itself.
            let intake = program.stream(&stream).and_then(|own| own.intake());
            let is_needed = |column: &usize| {
                intake.is_none_or(|own| own.distinct)
                    || stage.input.slices().is_some()
                    || source.columns.contains(column)
                    || asked_by.contains(column)
            };
            source.columns = (0..source.fields.len()).filter(is_needed).collect();
            gathers.push(Gather { asked_by, ..Gather::of(source.clone()) }.into());

            let suppliers = stage.cover.of(&stream).into_iter().flat_map(|all| all.iter());
            let origins = suppliers.map(|own| Origin::new(own.scope.as_ref().unwrap_or(&own.node)));
            let input = Input {
                condition: Condition::new(source.filter.as_ref(), &source.fields),
                source,
                origins: stage.scope.is_some().then(|| origins.collect()),
                heard_from: if program.is_writer(&stream) { Time::MIN } else { start },
            };
            streams.insert(stream, input);
        }
        Self { flow: Flow::merged(gathers), streams, shadow: shadow(stage) }
    }

    pub(super) fn flow(&self) -> &Flow {
        &self.flow
    }

    /// Pulls those spans from `from` on. The streams in `whole` come from wherever the spans begin.
    pub(super) fn pull(
        &self,
        spans: Vec<Span>,
        (from, whole): (Time, Vec<Name>),
        cover: &Cover,
        cx: &mut FlowContext,
    ) -> Option<RunningFlow> {
        let terms = Terms::asking(spans).filter(|_| self.flow.within(cover).is_some())?;
        let opening = Opening { terms: terms.moved_to(from), whole: whole.into(), previews: false };
        let mut flow = RunningFlow::idle(from);
        flow.read((&self.flow, cover), from, &opening, cx);
        Some(flow)
    }

    /// The next changes to a stream that the inbox has from `from` until at most `until`.
    pub(super) fn read_inbox(
        &mut self,
        stream: &Name,
        (from, until): (Time, Time),
        journal: &mut Journal,
    ) -> Result<Option<Heard>, Error> {
        let read = journal.read(&inbox_name(stream), from)?.filter(|_| from < until);
        let Some(read) = read else { return Ok(None) };
        let changes = read.events.zip(self.streams.get_mut(stream)).map(|(mut filed, input)| {
            let filed = Events { stream: stream.clone(), ..filed.take_before(until) };
            let changes = changes::by_event_time(filed, &input.source.fields);
            let mut rows = input.condition.rows(&changes);
            rows.retain(|&row| {
                input.origins.as_ref().is_none_or(|own| own.contains(&changes.origins[row]))
                    && Mark::of(&changes, row).heard >= input.heard_from
                    && changes.times[row].is_finite()
            });
            changes.select(rows.into_iter())
        });
        Ok(Some(Heard { changes, until: read.until.min(until), is_lost: read.lost }))
    }
}

/// A stretch of the inbox.
pub(super) struct Heard {
    pub(super) changes: Option<Events>,
    pub(super) until: Time,
    pub(super) is_lost: bool,
}

/// Widens each stream's source to what that flow reads of the stream.
fn add_needs(flow: &Flow, program: &Program, needs: &mut BTreeMap<Name, Source>) {
    let source = match flow.op() {
        Op::Gather(gather) => &gather.source,
        Op::Shared(source, _) if flow.slices().is_none() => source,
        op => return op.inputs().for_each(|input| add_needs(input, program, needs)),
    };
    if program.fields(&source.stream) != Some(&source.fields) {
        let fields = program.fields(&source.stream).cloned();
        needs.extend(
            fields.map(|own| (source.stream.clone(), Source::whole(source.stream.clone(), own))),
        );
        return;
    }
    let all = needs.entry(source.stream.clone()).or_insert(source.clone());
    all.columns.extend(&source.columns);
    if all.filter != source.filter {
        let either = |(one, other)| Expr {
            ty: Type::Bool,
            kind: ExprKind::Call(Function::Or, vec![one, other]),
        };
        all.filter = all.filter.take().zip(source.filter.clone()).map(either);
    }
}

/// A prefilter looks back one window. The no-change filter goes by evidence that can be renewed by
/// older evidence, so it takes a few times its memory to forget.
fn shadow(stage: &Stage) -> Duration {
    let edge_filters = stage.input.gathers().filter_map(|gather| gather.edge_filter.as_ref());
    let memories = edge_filters.flat_map(|own| &own.locals).map(|local| match local {
        Local::NoChange(own) => own.memory + own.clear_hold.unwrap_or_default(),
        Local::Match(_) | Local::Having(_) => Duration::ZERO,
    });
    let slice = stage.input.slices().map(|grid| grid.0);
    let longest = memories.chain(slice).fold(stage.look_back, Duration::max);
    (longest + longest + longest).max(SHORTEST_SHADOW)
}
