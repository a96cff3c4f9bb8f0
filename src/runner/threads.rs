//! One thread reads, and the others run engines. Results come in the order of a single engine.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use fogcep_engine::shard::{self, Shard};
use fogcep_engine::{Engine, Options, RuleStatus, Stride};
use fogcep_model::columns::Results;
use fogcep_model::rules::Program;

use super::Sink;

use super::steps::{Step, Steps};

/// How far a thread may run ahead of the next.
const QUEUED_STEPS: usize = 8;

pub(super) fn feed(
    program: &Program,
    options: &Options,
    threads: usize,
    steps: &mut Steps,
    sink: &mut impl Sink,
) -> anyhow::Result<Vec<RuleStatus>> {
    let shards = if threads > 2 { shard::divide(program, threads - 1) } else { Vec::new() };
    if shards.len() > 1 {
        return feed_shards(program, &shards, options, steps, sink);
    }
    thread::scope(|scope| {
        let (sender, receiver) = sync_channel(QUEUED_STEPS);
        scope.spawn(move || steps.try_for_each(|step| sender.send(step).ok()));
        super::feed(program, options, receiver.into_iter(), sink)
    })
}

fn feed_shards(
    program: &Program,
    shards: &[Shard],
    options: &Options,
    steps: &mut Steps,
    sink: &mut impl Sink,
) -> anyhow::Result<Vec<RuleStatus>> {
    // All engines begin at the recording's first event, which may be of one shard only.
    let first = steps.next().transpose()?;
    let start = if let Some(Step::Batch(batch)) = &first { batch.first_time() } else { None };
    let options = &Options { start, ..options.clone() };
    let numbers: HashMap<_, _> =
        program.rules.iter().map(|rule| &rule.name).zip(0_usize..).collect();

    thread::scope(|scope| {
        let (mut inboxes, mut outboxes, mut workers) = (Vec::new(), Vec::new(), Vec::new());
        for shard in shards {
            let (inbox, steps) = sync_channel(QUEUED_STEPS);
            let (results, outbox) = sync_channel(QUEUED_STEPS);
            workers.push(scope.spawn(move || work(shard, options, steps, results)));
            inboxes.push(inbox);
            outboxes.push(outbox);
        }
        let reader = scope.spawn(move || {
            for step in first.map(Ok).into_iter().chain(steps) {
                let step = Arc::new(step?);
                if inboxes.iter().any(|inbox| inbox.send(step.clone()).is_err()) {
                    break;
                }
            }
            anyhow::Ok(())
        });
        while let Ok(step) = outboxes.iter().map(Receiver::recv).collect::<Result<Vec<_>, _>>() {
            let mut by_rule: BTreeMap<usize, Vec<Results>> = BTreeMap::new();
            for results in step.into_iter().flatten() {
                by_rule.entry(numbers[&results.events.stream]).or_default().push(results);
            }
            for parts in by_rule.into_values() {
                sink.take(&shard::merge(parts));
            }
            sink.end_step()?;
        }
        drop(outboxes);
        join(reader)?;
        let mut statuses: Vec<_> = workers.into_iter().flat_map(join).collect();
        statuses.sort_by_key(|status| numbers[&status.rule]);
        let rules = statuses.chunk_by(|a, b| a.rule == b.rule);
        Ok(rules.filter_map(|parts| parts.iter().cloned().reduce(add_status)).collect())
    })
}

fn work(
    shard: &Shard,
    options: &Options,
    steps: Receiver<Arc<Step>>,
    results: SyncSender<Vec<Results>>,
) -> Vec<RuleStatus> {
    let mut engine = Engine::new(&shard.program, options.clone());
    for step in steps {
        let own = if let Step::Batch(batch) = &*step { shard.select(batch) } else { None };
        let own = own.map(|batch| Step::Batch(Cow::Owned(batch)));
        let send = |engine: &mut Engine| results.send(engine.drain_batches().collect());
        if engine.drive(own.as_ref().unwrap_or(&step), Stride::WHOLE, send).is_err() {
            break;
        }
    }
    engine.status()
}

fn add_status(mut sum: RuleStatus, part: RuleStatus) -> RuleStatus {
    sum.events += part.events;
    sum.results += part.results;
    sum.faults += part.faults;
    sum.memory_bytes += part.memory_bytes;
    let overloads = sum.overloaded.take().into_iter().chain(part.overloaded);
    sum.overloaded = overloads.min_by_key(|overload| overload.at);
    sum
}

fn join<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
