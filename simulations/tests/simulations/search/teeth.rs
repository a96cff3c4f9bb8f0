//! Bugs that are put in on purpose, from outside the cores. The search must find each.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use fogcep_language::rules::{Column, Comparison, Expr, ExprKind, Function, Pick};
use fogcep_language::{Duration, Time, Type, Value};
use fogcep_plan::{Flow, PartialMatch, Source, versioned};
use fogcep_proto::{Down, down};
use fogcep_simulations::{Fleet, Transit};
use fogcep_store::{Disk, MemoryDisk};

use super::world::World;
use super::{Finding, defined, play};

/// Some seed must pass without the bug, and give other results with it.
fn assert_caught(sabotage: impl Fn(&World, &mut Fleet, Vec<Flow>)) {
    let caught = (0..300).find(|&seed| {
        let (world, flows) = (World::new(seed), Rc::new(RefCell::new(Vec::new())));
        let seen = flows.clone();
        let watch = move |message: &mut Transit| seen.borrow_mut().extend(defined(message));
        play(&world, |fleet| fleet.intercept(watch)).is_ok()
            && matches!(
                play(&world, |fleet| sabotage(&world, fleet, flows.take())),
                Err(Finding::Difference(_))
            )
    });
    println!("first caught by seed {}", caught.expect("no seed catches it"));
}

/// Has children run `change(flow, from)` whenever one of those flows is asked of them.
fn swap_flows(fleet: &mut Fleet, flows: Vec<Flow>, change: impl Fn(&Flow, Time) -> Flow + 'static) {
    let known: BTreeMap<_, _> =
        flows.into_iter().map(|flow| (flow.id().0.to_vec(), flow)).collect();
    let mut swapped = BTreeMap::new();
    fleet.intercept(move |message| match message {
        Transit::Down(Down { body: Some(down::Body::Subscribe(subscribe)) }) => {
            if let Some(flow) = known.get(&subscribe.flow) {
                let changed = change(flow, Time::from_micros(subscribe.from));
                subscribe.flow = changed.id().0.to_vec();
                swapped.insert((subscribe.subscription, flow.id()), changed);
            }
        }
        Transit::Down(Down { body: Some(down::Body::Define(define)) }) => {
            let flow: Flow = versioned::decode(&define.flow).unwrap();
            if let Some(changed) = swapped.get(&(define.subscription, flow.id())) {
                define.flow = versioned::encode(changed);
            }
        }
        _ => {}
    });
}

/// `change` is given each source, and the horizon of the partial match above it, if there is one.
fn map_sources(
    flow: &Flow,
    horizon: Option<Duration>,
    change: &impl Fn(&Arc<Source>, Option<Duration>) -> Flow,
) -> Flow {
    let below = |flow| map_sources(flow, horizon, change);
    match flow {
        Flow::Source(source) => change(source, horizon),
        Flow::Remote(remote) => Flow::remote(remote.node.clone(), below(&remote.flow)),
        Flow::Merge(inputs) => Flow::Merge(inputs.iter().map(below).collect()),
        Flow::Match(part) => {
            let input = map_sources(&part.input, Some(part.horizon()), change);
            Flow::Match(PartialMatch { input, ..(**part).clone() }.into())
        }
        Flow::Clock => Flow::Clock,
    }
}

/// The source without its events before that time.
fn starting_at(source: &Source, time: Time) -> Flow {
    let call = |function, parts| Expr { ty: Type::Bool, kind: ExprKind::Call(function, parts) };
    let ts = ExprKind::Field { source: 0, pick: Pick::Current, column: Column::Time };
    let sides =
        [ts, ExprKind::Literal(Value::Time(time))].map(|kind| Expr { ty: Type::Time, kind });
    let is_new = call(Function::Compare(Comparison::GreaterOrEqual), sides.into());
    let filter = match source.filter.clone() {
        Some(own) => call(Function::And, vec![own, is_new]),
        None => is_new,
    };
    Flow::Source(Source { filter: Some(filter), ..source.clone() }.into())
}

/// A partial match that is subscribed again looks back only half as far as it should.
#[test]
fn a_shortened_horizon_is_caught() {
    assert_caught(|world, fleet, flows| {
        let first_event = *world.scenario.span().unwrap().start();
        swap_flows(fleet, flows, move |flow, from| {
            map_sources(flow, None, &|source, horizon| match horizon {
                Some(horizon) if from > first_event => {
                    starting_at(source, from + Duration::from_micros(horizon.micros() / 2))
                }
                _ => Flow::Source(source.clone()),
            })
        });
    });
}

/// A flow that is subscribed again merges one origin twice.
#[test]
fn a_doubled_origin_is_caught() {
    assert_caught(|world, fleet, flows| {
        let first_event = *world.scenario.span().unwrap().start();
        swap_flows(fleet, flows, move |flow, from| {
            map_sources(flow, None, &|source, _| {
                let is_doubled = from > first_event && &*source.node == "gateway-1";
                Flow::merged(vec![Flow::Source(source.clone()); 1 + usize::from(is_doubled)])
            })
        });
    });
}

/// Leaves out every second sync.
struct Forgetful {
    disk: MemoryDisk,
    skips: bool,
}

impl Disk for Forgetful {
    fn sync(&mut self, file: &str) -> io::Result<()> {
        self.skips = !self.skips;
        if self.skips { Ok(()) } else { self.disk.sync(file) }
    }

    fn list(&mut self) -> io::Result<Vec<(String, u64)>> {
        self.disk.list()
    }

    fn read(&mut self, file: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.disk.read(file, offset, buffer)
    }

    fn append(&mut self, file: &str, bytes: &[u8]) -> io::Result<()> {
        self.disk.append(file, bytes)
    }

    fn truncate(&mut self, file: &str, length: u64) -> io::Result<()> {
        self.disk.truncate(file, length)
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn remove(&mut self, file: &str) -> io::Result<()> {
        self.disk.remove(file)
    }
}

#[test]
fn a_skipped_sync_is_caught() {
    assert_caught(|_, fleet, _| fleet.wrap_disks(|disk| Box::new(Forgetful { disk, skips: true })));
}
