//! The runs of one shared flow, and who is on which.

use crate::codec::Terms;
use fogcep_model::{Duration, Time};
use fogcep_plan::{Cover, EdgeFilter, Flow};
use fogcep_store::Error;

use super::member::{Gives, Member};
use crate::context::{Context, earliest};
use crate::flow::{self, BUFFER_ROWS, IDLE_STEP, Reader};

/// A reader that holds this many events is left out, if another waits for more.
const LAG_ROWS: usize = 4 * BUFFER_ROWS;
/// It then keeps apart for this long.
const APART: Duration = Duration::from_seconds(60);
/// Runs this close are joined. The one ahead waits while the other catches up.
const NEAR: Duration = Duration::from_seconds(10);

pub(super) struct Feed {
    flow: Flow,
    cover: Cover,
    gives: Gives,
    runs: Vec<Run>,
    /// The readers that are on no run.
    waiting: Vec<u64>,
}

struct Run {
    /// None until it is opened.
    reader: Option<Box<dyn Reader>>,
    members: Vec<u64>,
}

/// What decides whether two runs can be one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    /// Where its readers go on in the middle of a slice, which then counts from there.
    mid_slice: Option<Time>,
    keeps_apart: bool,
    place: Time,
}

impl Feed {
    pub(super) fn new(flow: &Flow, cover: Cover) -> Self {
        let gives = match flow.slices() {
            Some(_) => Gives::Slices,
            None if flow.holds_back() => Gives::LateEvents,
            None => Gives::Events,
        };
        Self { flow: flow.clone(), cover, gives, runs: Vec::new(), waiting: Vec::new() }
    }

    pub(super) fn admit(&mut self, member: u64) {
        self.waiting.push(member);
    }

    pub(super) fn is_unused(&self) -> bool {
        self.runs.is_empty() && self.waiting.is_empty()
    }

    pub(super) fn work(&mut self, cx: &mut Context) -> Result<(), Error> {
        self.waiting.retain(|member| cx.shares.members.contains_key(member));
        self.runs.retain_mut(|run| {
            run.members.retain(|member| cx.shares.members.contains_key(member));
            run.reader
                .take_if(|_| run.members.is_empty())
                .into_iter()
                .for_each(|mut own| own.close(cx));
            !run.members.is_empty()
        });
        let is_ready = |member: &mut u64| cx.shares.members[member].rows() < BUFFER_ROWS;
        let ready = self.waiting.extract_if(.., is_ready);
        self.runs.extend(ready.map(|member| Run { reader: None, members: vec![member] }));
        if self.runs.len() > 1 {
            self.join_runs(cx);
        }
        for run in &mut self.runs {
            let (rows, now) = (|member: &u64| cx.shares.members[member].rows(), cx.clock.steady());
            if run.members.iter().all(|member| rows(member) >= BUFFER_ROWS) {
                continue;
            }
            for member in Vec::from_iter(run.members.extract_if(.., |own| rows(own) >= LAG_ROWS)) {
                cx.shares.members.entry(member).and_modify(|own| own.apart_until = now + APART);
                self.waiting.push(member);
            }
            if run.reader.is_none() {
                let terms = run.terms(&self.flow, cx);
                run.reader = Some(flow::open(&self.flow, &self.cover, &terms.into(), cx));
                cx.moved = true;
            }
            let reader = run.reader.as_mut().expect("it is open");
            let Some(slice) = reader.poll(cx)? else { continue };
            for member in &run.members {
                let member = cx.shares.members.get_mut(member).expect("it has not left");
                member.give(&slice, self.gives);
            }
        }
        Ok(())
    }

    fn standing(&self, run: &Run, cx: &Context) -> Standing {
        let is_mid_slice =
            |from: &Time| self.flow.slices().is_some_and(|own| own.floor(*from) < *from);
        Standing {
            mid_slice: run
                .members(cx)
                .map(|member| member.terms(&self.flow).from)
                .find(is_mid_slice),
            keeps_apart: run.members(cx).any(|member| member.apart_until > cx.clock.steady()),
            place: run.members(cx).map(Member::place).min().unwrap_or(Time::MIN),
        }
    }

    fn join_runs(&mut self, cx: &mut Context) {
        let runs = std::mem::take(&mut self.runs);
        let mut runs = Vec::from_iter(runs.into_iter().map(|run| (self.standing(&run, cx), run)));
        runs.sort_by_key(|(standing, _)| *standing);
        let mut last: Option<(Standing, bool)> = None;
        for (standing, mut run) in runs {
            let is_new = run.reader.is_none();
            let joins = last.replace((standing, is_new)).is_some_and(|(last, was_new)| {
                // Idle stages that start together may be that far apart.
                let near = if is_new && was_new { IDLE_STEP } else { NEAR };
                (last.mid_slice, last.keeps_apart) == (standing.mid_slice, standing.keeps_apart)
                    && (is_new && was_new || !standing.keeps_apart)
                    && standing.place <= last.place + near
            });
            match self.runs.last_mut().filter(|_| joins) {
                Some(other) => {
                    other.members.append(&mut run.members);
                    other
                        .reader
                        .take()
                        .into_iter()
                        .chain(run.reader)
                        .for_each(|mut own| own.close(cx));
                }
                None => self.runs.push(run),
            }
        }
    }

    pub(super) fn want(&mut self, cx: &mut Context) {
        for run in &mut self.runs {
            let wanted = earliest(run.members(cx).map(Member::unanswered));
            run.reader.iter_mut().for_each(|reader| reader.want(wanted, cx));
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.runs.iter().flat_map(|run| &run.reader).map(|reader| reader.memory_bytes()).sum()
    }
}

impl Run {
    /// What serves all its readers.
    fn terms(&self, flow: &Flow, cx: &Context) -> Terms {
        let all = Vec::from_iter(self.members(cx).map(|member| member.terms(flow)));
        let since = all.iter().map(|own| own.since).max().expect("a run has a reader");
        // The flow looks back from the foremost, so it must be opened earlier for the others.
        let edge_filters = flow.gathers().filter_map(|gather| gather.edge_filter.as_ref());
        let horizon = edge_filters.map(EdgeFilter::horizon).max().unwrap_or_default();
        let from = |own: &Terms| {
            if own.since < since { own.from.min(own.since - horizon) } else { own.from }
        };
        Terms::at(since).moved_to(all.iter().map(from).fold(since, Time::min))
    }

    fn members<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a Member> {
        self.members.iter().filter_map(|member| cx.shares.members.get(member))
    }
}
