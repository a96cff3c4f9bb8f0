//! A node's parts, and the order in which they work.

use std::collections::BTreeMap;

use fogcep_model::{Name, Time};
use fogcep_plan::{Assignment, CLOUD, DiskId, Orders};
use fogcep_proto::{Hello, PROTOCOL, Report, Samples};
use fogcep_store::{Disk, Error, Journal};
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::context::{Context, Wanted, earliest};
use super::flow::Shares;
use super::holes::Holes;
use super::intake::Intake;
use super::ledger::Ledger;
use super::links::{Children, Serving, Uplink};
use super::mirror::Mirrors;
use super::peek::Peeks;
use super::sink::{Requests, Sink};
use super::stage::Stage;
use super::status::Status;
use super::survey::Surveyor;
use super::{Action, Core, Elsewhere, LinkId, Now, Settings};

const BOOTS_NOTE: &str = "boots";
const ORDERS_NOTE: &str = "orders";

/// One `work` moves each flow at most this many steps, so that a backlog delays no new input.
const ROUNDS: usize = 8;

/// A node of the fleet: origin, relay and home of stages, in any mixture.
///
/// A driver takes turns with it:
///
/// 1. [`handle_time`](Self::handle_time);
/// 2. any number of the other `handle_*` methods, the more the fewer syncs;
/// 3. [`work`](Core::work), after which their events are on disk;
/// 4. [`poll_action`](Self::poll_action) until it gives nothing, and [`poll_up`](Self::poll_up) or
///    [`poll_down`](Self::poll_down) whenever a link has room;
/// 5. sleep until there is input, or until [`next_deadline`](Core::next_deadline).
pub struct Node {
    pub(crate) cx: Context,
    pub(crate) uplink: Uplink,
    pub(crate) serving: Serving,
    pub(crate) intake: Option<Intake>,
    /// Each after those whose results it reads.
    pub(crate) stages: Vec<Stage>,
    pub(crate) mirrors: Mirrors,
    pub(crate) sinks: Vec<Sink>,
    pub(crate) sink_requests: Requests,
    pub(crate) status: Status,
    pub(crate) surveyor: Surveyor,
    /// Orders that have come and are not yet followed.
    pub(crate) new_orders: Option<Issued>,
    /// The coordinator and the serial of the newest orders.
    pub(crate) issue: (u64, u64),
    /// The link whose subscriptions it serves.
    pub(crate) served: Option<LinkId>,
    /// At the root: what has come since it was last asked.
    pub(crate) reports: Vec<Report>,
    pub(crate) peeks: Peeks,
    pub(crate) samples: Vec<Samples>,
    last_link: u64,
}

/// Orders as a node stores them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Issued {
    pub(crate) issue: (u64, u64),
    pub(crate) orders: Orders,
    /// The furthest that its stages had come when it took them.
    pub(crate) position: Option<Time>,
    /// The time of day when it took them.
    pub(crate) taken: Option<Time>,
}

impl Node {
    /// Recovers the node on `disk`, or starts a new one there. `seed` must differ between starts.
    pub fn open(
        settings: Settings,
        disk: Box<dyn Disk>,
        seed: u64,
        now: Now,
    ) -> Result<Self, Error> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut journal = Journal::open(disk, settings.journal, DiskId(rng.u64(..)))?;
        let boot = journal.note::<u32>(BOOTS_NOTE)?.pop().unwrap_or(0) + 1;
        journal.set_note(BOOTS_NOTE, &boot);
        let issued: Issued = journal.note(ORDERS_NOTE)?.pop().unwrap_or_default();

        let by_clock = settings.inlet.as_ref().is_some_and(|inlet| !inlet.events_clock);
        let streams =
            issued.orders.streams.iter().filter(|_| by_clock).map(|declared| &declared.stream.name);
        let last_seen =
            streams.map(|stream| journal.watermark(stream)).filter(|time| time.is_finite()).max();
        let mut cx = Context {
            clock: Clock::new(now, &*settings.name == CLOUD, last_seen.max(issued.taken)),
            holes: Holes::load(&mut journal)?,
            ledger: Ledger::load(&mut journal)?,
            children: Children::new(settings.name.clone()),
            backlog: Default::default(),
            roll: Default::default(),
            shares: Shares::default(),
            wanted: Wanted::default(),
            previews: BTreeMap::new(),
            stalled: Default::default(),
            expiring: None,
            local_revision: 0,
            input_ended: false,
            moved: true,
            journal,
            settings,
        };
        let hello = Hello {
            protocol: PROTOCOL,
            name: cx.settings.name.to_string(),
            disk: cx.journal.id().0,
        };
        let sinks =
            cx.settings.sinks.iter().map(|name| Sink::load(name, &cx.settings, &mut cx.journal));
        let mut node = Self {
            sinks: sinks.collect::<Result<_, _>>()?,
            sink_requests: Requests::default(),
            intake: cx
                .settings
                .inlet
                .clone()
                .map(|inlet| Intake::load(inlet, &issued.orders, &mut cx))
                .transpose()?,
            uplink: Uplink::new(hello, rng),
            serving: Serving::default(),
            stages: Vec::new(),
            mirrors: Mirrors::default(),
            status: Status::new(boot, &cx),
            new_orders: None,
            issue: issued.issue,
            served: None,
            reports: Vec::new(),
            peeks: Peeks::default(),
            samples: Vec::new(),
            surveyor: Surveyor::new(),
            last_link: 0,
            cx,
        };
        node.follow(&issued)?;
        Ok(node)
    }

    /// At the root, which stores no orders: follows these from the next `work` on.
    pub fn command(&mut self, orders: Orders, elsewhere: Elsewhere) -> Result<(), Error> {
        self.mirrors.follow(elsewhere, &mut self.cx)?;
        self.follow(&Issued { orders, ..Issued::default() })?;
        self.retract_orphans();
        Ok(())
    }

    /// At the root: says through which of its children each absent node will probably come back.
    pub fn expect(&mut self, routes: &BTreeMap<Name, Name>) {
        self.cx.children.expect(routes);
    }

    fn take_new_orders(&mut self) -> Result<(), Error> {
        let Some(mut issued) = self.new_orders.take() else { return Ok(()) };
        (issued.position, issued.taken) =
            (self.stages.iter().map(Stage::position).max(), self.cx.clock.time());
        self.cx.journal.set_note(ORDERS_NOTE, &issued);
        self.follow(&issued)?;
        self.retract_orphans();
        Ok(())
    }

    fn follow(&mut self, issued: &Issued) -> Result<(), Error> {
        let (cx, orders) = (&mut self.cx, &issued.orders);
        self.uplink.set_addresses(orders.parent.as_ref(), &cx.settings.uplinks);
        if let Some(intake) = &mut self.intake {
            intake.follow(orders, cx);
        }
        let id = |assignment: &Assignment| (assignment.stage.name.clone(), assignment.incarnation);
        let mut old: BTreeMap<_, _> =
            self.stages.drain(..).map(|stage| (stage.id(), stage)).collect();
        let kept: Vec<_> =
            orders.stages.iter().map(|assignment| old.remove(&id(assignment))).collect();
        old.into_values().for_each(|stage| stage.remove(cx));
        for (assignment, kept) in orders.stages.iter().cloned().zip(kept) {
            self.stages.push(match kept {
                Some(mut stage) => stage.follow(assignment, cx).map(|()| stage)?,
                None => Stage::open(assignment, cx)?,
            });
        }
        self.status.follow(issued);
        cx.moved = true;
        Ok(())
    }

    fn retract_orphans(&mut self) {
        let own: BTreeMap<_, _> = self
            .stages
            .iter()
            .filter(|stage| stage.has_input())
            .map(|stage| (stage.id(), stage.program()))
            .collect();
        self.cx.ledger.retract_orphans(&mut self.cx.journal, |stage, rule| match own.get(stage) {
            Some(program) => program.rule(rule).is_none(),
            None => !self.mirrors.elsewhere.runs(stage),
        });
    }

    /// Begins a turn.
    pub fn handle_time(&mut self, now: Now) {
        self.cx.clock.set(now);
    }

    /// In a simulation: it has taken in its last event, so its streams are complete.
    pub fn handle_end_of_input(&mut self) {
        self.cx.input_ended = true;
    }

    /// A child has dialled in.
    pub fn handle_accepted(&mut self) -> LinkId {
        self.last_link += 1;
        self.cx.children.accept(LinkId(self.last_link));
        self.status.traffic.open(LinkId(self.last_link), self.cx.clock.steady());
        LinkId(self.last_link)
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        let for_links = self.uplink.actions.pop_front();
        let for_broker = for_links.or_else(|| self.intake.as_mut()?.poll_action(&self.cx));
        for_broker.or_else(|| self.sinks.iter_mut().find_map(|sink| sink.action.take()))
    }

    /// Commits, and then lets every flow and stage take a step.
    fn round(&mut self) -> Result<(), Error> {
        let cx = &mut self.cx;
        cx.moved = false;
        self.intake.iter_mut().for_each(|intake| intake.stage(cx));
        commit(cx)?;
        let revision = cx.revision();
        Shares::work(cx)?;
        for stage in &mut self.stages {
            stage.work(cx)?;
            // Stages that read the same events also take their checkpoints at the same time.
            if cx.journal.has_staged_much() {
                commit(cx)?;
                cx.moved = true;
            }
        }
        self.mirrors.work(cx)?;
        self.work_sinks()?;

        let cx = &mut self.cx;
        cx.wanted = Wanted::default();
        self.serving.work(cx)?;
        // Readers first, so that what they want of a stage is known when it asks for its own.
        self.stages.iter_mut().rev().for_each(|stage| stage.want(cx));
        Shares::want(cx);
        // What is wanted may be there for the asking.
        self.intake.iter_mut().for_each(|intake| intake.stage(cx));
        cx.moved |= cx.journal.has_staged() || cx.revision() != revision;
        Ok(())
    }
}

fn commit(cx: &mut Context) -> Result<(), Error> {
    let now = cx.clock.time().unwrap_or(Time::MIN);
    if cx.journal.needs_commit(now) {
        cx.journal.commit(now)?;
        // In steps of an eighth of the ring, so that saying so stays rare.
        if cx.journal.beyond_eighths(7, now) > cx.expiring.unwrap_or(Time::MIN) {
            cx.expiring = Some(cx.journal.beyond_eighths(6, now));
            cx.local_revision += 1;
        }
    }
    Ok(())
}

impl Core for Node {
    fn node(&mut self) -> &mut Node {
        self
    }

    fn work(&mut self) -> Result<(), Error> {
        let _span = tracing::info_span!("node", name = %self.cx.settings.name).entered();
        self.take_new_orders()?;
        self.uplink.work(self.cx.clock.steady(), || {
            self.last_link += 1;
            LinkId(self.last_link)
        });
        self.follow_uplink();
        for _ in 0..ROUNDS {
            self.round()?;
            if !self.cx.moved {
                break;
            }
        }
        commit(&mut self.cx)?;
        self.cx.backlog.review(self.cx.journal.ring(), self.cx.clock.steady());
        self.survey()?;
        self.tell_parent();
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        let cx = &self.cx;
        let own = [
            cx.moved.then(|| cx.clock.steady()),
            self.uplink.next_deadline(),
            self.intake.as_ref().and_then(|intake| intake.next_deadline(cx)),
            cx.wanted.clock.and_then(|time| cx.clock.deadline(time)),
        ];
        earliest(own.into_iter().chain(self.stages.iter().map(Stage::next_deadline)))
    }
}
