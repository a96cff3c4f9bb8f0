//! A node's parts, and the order in which they work.

use fogcep_model::columns::Cursor;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{CLOUD, DiskId, Orders};
use fogcep_proto::node::Boots;
use fogcep_proto::{Down, Member, Plain, Report, RuleReport, Samples, Up, Wire, down};
use fogcep_store::{Disk, Error, Journal};

use crate::action::{Action, LinkId, NotTaken};
use crate::clock::{Clock, Now, earliest};
use crate::event_cost::EventCost;
use crate::flow::{FlowContext, SharedFlows, Subscribers};
use crate::intake::{Intake, IntakeHandle};
use crate::late::LateLog;
use crate::links::{Links, Parent};
use crate::orders::Fence;
use crate::result_log::{self, ResultBatch, ResultLog, StageId};
use crate::settings::Settings;
use crate::sink::Sinks;
use crate::stage::Stages;
use crate::status::{Progress, Reporter};
use crate::streams::{Demand, Streams, query};
use crate::survey::Surveyor;

const BOOTS_NOTE: &str = "boots";

/// One turn advances each flow by at most this many batches, so a backlog does not delay new input.
const ROUNDS: usize = 8;

/// What a driver needs of a [`Node`], and of a coordinator that contains one.
pub trait Core: Send {
    /// The node, for its `handle_*` and `poll_*` methods.
    fn node(&mut self) -> &mut Node;

    /// Acts on everything that was handed in. When this returns, that input is on disk and may be
    /// acknowledged. After an error the core must be opened again.
    fn work(&mut self) -> Result<(), Error>;

    /// The steady time at which to call `work` even without input. It may have passed already.
    /// Ask for it after polling the actions.
    fn next_deadline(&self) -> Option<Time>;

    /// The node's status.
    fn report(&self) -> Report;
}

/// A node of the fleet. It may take in events, relay those of others, and run stages.
///
/// A driver takes turns with it:
///
/// 1. [`handle_time`](Self::handle_time);
/// 2. any number of the other `handle_*` methods, and those of its [`intake`](Self::intake);
/// 3. [`work`](Core::work), which makes their input durable, usually with one sync;
/// 4. [`poll_action`](Self::poll_action) until it gives nothing, and [`poll_up`](Self::poll_up) or
///    [`poll_down`](Self::poll_down) whenever a link has room;
/// 5. sleep until there is input, or until [`next_deadline`](Core::next_deadline).
pub struct Node {
    settings: Settings,
    clock: Clock,
    links: Links,
    streams: Streams,
    intake: Option<Intake>,
    shared: SharedFlows,
    subscribers: Subscribers,
    stages: Stages,
    results: ResultLog,
    sinks: Sinks,
    surveyor: Surveyor,
    event_cost: EventCost,
    fence: Fence,
    /// The digest of the orders that the node follows.
    orders: u64,
    reporter: Reporter,
    progress: Progress,
    /// Whether the last round advanced anything, so that another one is needed.
    moved: bool,
}

/// The parts of a node that run flows, borrowed apart from what those flows use.
pub(crate) struct Parts<'a> {
    pub(crate) cx: FlowContext<'a>,
    pub(crate) results: &'a mut ResultLog,
    parent: &'a mut Parent,
    shared: &'a mut SharedFlows,
    pub(crate) stages: &'a mut Stages,
    sinks: &'a mut Sinks,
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
        let boot =
            journal.read_note::<Plain<Boots>>(BOOTS_NOTE)?.pop().map_or(0, |last| last.0.count) + 1;
        journal.put_note(BOOTS_NOTE, &Plain(Boots { count: boot }));
        let (fence, stored) = Fence::load(&mut journal)?;

        let by_clock = settings.inlet.as_ref().is_some_and(|inlet| !inlet.events_clock);
        let declared = stored.orders.streams.iter().filter(|_| by_clock);
        let watermarks = declared.map(|declared| journal.watermark(&declared.stream.name));
        let last_seen = watermarks.filter(|time| time.is_finite()).max().max(stored.taken);
        let is_root = &*settings.name == CLOUD;
        let (epoch, position) = (stored.epoch.to_wire(), stored.position.to_wire());
        let own = Member { disk: journal.id().0, boot, epoch, position, ..settings.describe() };
        let intake = settings.inlet.as_ref().map(|own| Intake::load(own, &settings, &mut journal));
        let mut node = Self {
            clock: Clock::new(now, is_root, last_seen),
            links: Links::new(own, is_root, settings.ping_interval, rng),
            intake: intake.transpose()?,
            results: ResultLog::load(&mut journal)?,
            sinks: Sinks::load(&settings, &mut journal)?,
            streams: Streams::load(journal)?,
            shared: SharedFlows::default(),
            subscribers: Subscribers::default(),
            stages: Stages::default(),
            surveyor: Surveyor::new(),
            event_cost: EventCost::default(),
            fence,
            orders: 0,
            reporter: Reporter::default(),
            progress: Progress::default(),
            moved: true,
            settings,
        };
        // The root stores no orders, and must retract nothing until the coordinator gives it some.
        node.follow(&stored.orders, |_| true)?;
        Ok(node)
    }

    /// Begins a turn.
    pub fn handle_time(&mut self, now: Now) {
        self.clock.set(now);
    }

    /// A child has dialled in.
    pub fn handle_accepted(&mut self) -> LinkId {
        self.links.accept(self.clock.steady())
    }

    /// Takes a message from a child. One that breaks the protocol ends the link with a `Refusal`.
    pub fn handle_up(&mut self, link: LinkId, message: Up) {
        let _span = tracing::info_span!("link", node = %self.settings.name, id = link.0).entered();
        self.links.handle_up(link, message);
    }

    /// Takes a message from a parent. One that breaks the protocol ends the link.
    pub fn handle_down(&mut self, link: LinkId, message: Down) {
        let _span = tracing::info_span!("link", node = %self.settings.name, id = link.0).entered();
        let Parts { mut cx, parent, .. } = self.parts();
        let body = message.body.and_then(|body| parent.handle(link, body, &mut cx));
        self.send(Down { body });
    }

    /// Something has come from a dialled address, if only a handshake. A driver need tell this only
    /// before it reports the link closed.
    pub fn handle_answered(&mut self, link: LinkId) {
        self.links.parent.uplink.handle_answered(link);
    }

    /// For the status: a carrier would bill about this much for all links that the node has dialled.
    pub fn set_billed_bytes(&mut self, bytes: u64) {
        self.links.parent.billed_bytes = bytes;
    }

    /// A link has ended, or a dial has failed.
    pub fn handle_closed(&mut self, link: LinkId) {
        let Parts { mut cx, parent, .. } = self.parts();
        cx.children.close(link);
        parent.uplink.handle_closed(link, cx.clock.steady());
        parent.follow_uplink(&mut cx);
    }

    /// A sink has settled the first parcels of its delivery. Each was delivered, or never can be.
    pub fn handle_settled(&mut self, sink: &str, outcomes: Vec<Result<(), String>>) {
        if let Some(sink) = self.sinks.find(sink) {
            sink.handle_settled(outcomes, self.clock.time(), &mut self.streams.journal);
        }
    }

    /// A receiver has refused the first parcel of a delivery, which ends there. The parcel is set
    /// aside once it has had that many `attempts`.
    pub fn handle_refusal(&mut self, sink: &str, reason: String, attempts: u32) {
        if let Some(sink) = self.sinks.find(sink) {
            sink.handle_refusal(reason, attempts, self.clock.time(), &mut self.streams.journal);
        }
    }

    /// A sink hands back the rest of its delivery, in which some parcels may have become too old.
    pub fn handle_return(&mut self, sink: &str) {
        if let Some(sink) = self.sinks.find(sink) {
            sink.take_back();
        }
    }

    /// An attempt of a sink has failed, and the sink will try again.
    pub fn handle_outage(&mut self, sink: &str, reason: String) {
        if let Some(sink) = self.sinks.find(sink) {
            sink.handle_outage(reason);
        }
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        let for_links = self.links.parent.uplink.actions.pop_front();
        let for_brokers = || self.intake.as_mut()?.poll_action(&self.streams, &self.clock);
        for_links.or_else(for_brokers).or_else(|| self.sinks.poll_action())
    }

    /// The next message for a link that this node dialled.
    pub fn poll_up(&mut self, link: LinkId) -> Option<Up> {
        self.links.parent.poll(link, self.clock.steady())
    }

    /// The next message for a child's link. After a `Refusal` the driver closes the link.
    pub fn poll_down(&mut self, link: LinkId) -> Option<Down> {
        self.links.children.poll(link)
    }

    /// The steady time from which a child owes this node a watermark. It may lie ahead. A driver that
    /// hears nothing after it must find out whether the link is dead.
    pub fn awaited_from(&mut self, link: LinkId) -> Option<Time> {
        let due = self.links.children.awaited(link)?;
        Some(self.clock.deadline(due).unwrap_or(self.clock.steady()))
    }

    /// Delivers a message of the coordinator's to the node that it names, which may be this one.
    /// A `Poll` that names none goes to all. A message for an unreachable node is dropped.
    pub fn send(&mut self, message: Down) {
        let Self { settings, clock, streams, links: Links { parent, children, .. }, .. } = self;
        if let Some(node) = addressee(&message).filter(|node| **node != *settings.name) {
            return children.route(&node.into(), message);
        }

        match message.body {
            Some(down::Body::TellTime(told)) => clock.confirm(Time::from_micros(told.time)),
            // Orders for an earlier disk would let a wiped node skip its admission.
            Some(down::Body::Orders(orders)) if orders.disk == parent.own.disk => {
                self.fence.handle(orders, clock.steady());
            }
            Some(down::Body::Fallbacks(fallbacks)) => match Wire::from_wire(fallbacks.flows) {
                Ok(flows) => parent.serving.cache.set_fallbacks(flows),
                Err(error) => tracing::error!(%error, "cannot read the fallbacks"),
            },
            Some(down::Body::Surveys(surveys)) => match Wire::from_wire(surveys.surveys) {
                Ok(surveys) => self.surveyor.ask(surveys),
                Err(error) => tracing::error!(%error, "cannot read the surveys"),
            },
            Some(down::Body::SinkRequest(request)) => self.sinks.handle_request(request),
            Some(down::Body::JournalQuery(asked)) => {
                let by_clock = settings.inlet.as_ref().is_none_or(|inlet| !inlet.events_clock);
                let now = clock.time().filter(|_| by_clock);
                let page = match self.intake.as_ref().filter(|_| asked.rejects.is_some()) {
                    Some(intake) => intake.read_rejects(&mut streams.journal, asked, now),
                    None => query::answer(&mut streams.journal, asked, now),
                };
                parent.reply(page.into());
            }
            Some(down::Body::Poll(poll)) if poll.round != self.reporter.round => {
                self.reporter.handle_poll(&poll, parent.uplink.link().is_some(), clock.steady());
                self.stages.refresh(clock.watermark());
                self.progress.urge(clock.time());
                if poll.node.is_none() {
                    children.broadcast(poll.into());
                }
                self.measure_events();
            }
            _ => {}
        }
    }

    /// Follows these orders from the next `work` on. The coordinator calls this for the root.
    /// Provisional results of stages that run neither here nor elsewhere are retracted.
    pub fn follow(
        &mut self,
        orders: &Orders,
        runs_elsewhere: impl Fn(&StageId) -> bool,
    ) -> Result<(), Error> {
        self.orders = orders.digest();
        let parent = &mut self.links.parent;
        parent.uplink.set_addresses(orders.parent.as_ref(), &self.settings.uplinks);
        parent.ping_interval.patience = orders.patience;
        let millis = |span: Duration| (span.micros() / 1000).try_into().unwrap_or(u32::MAX);
        let late = orders.streams.iter().filter_map(|it| Some(it.stream.intake()?.late)).min();
        (parent.own.patience_ms, parent.own.late_ms) =
            (orders.patience.map(millis), late.map(millis));
        if let Some(intake) = &mut self.intake {
            intake.follow(orders, &self.settings, &mut self.streams, &self.clock);
        }
        let Parts { mut cx, stages, results, .. } = self.parts();
        stages.follow(&orders.stages, runs_elsewhere, results, &mut cx)?;
        self.progress.keep(self.stages.positions().map(|(stage, _)| stage));
        Ok(())
    }

    /// The part that takes in events, if the node has an inlet.
    pub fn intake(&mut self) -> Result<IntakeHandle<'_>, NotTaken> {
        let Self { settings, clock, streams, intake, .. } = self;
        let intake = intake.as_mut().ok_or(NotTaken::NotReady("it has no inlet"))?;
        Ok(IntakeHandle { name: &settings.name, intake, streams, clock })
    }

    /// How the node was set up.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The time of this turn.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The node's place in the tree.
    pub fn links(&self) -> &Links {
        &self.links
    }

    /// The links, for the coordinator to take replies from.
    pub fn links_mut(&mut self) -> &mut Links {
        &mut self.links
    }

    /// The stages that run here.
    pub fn stages(&self) -> &Stages {
        &self.stages
    }

    /// The journal, for notes that must be committed together with the node's own.
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.streams.journal
    }

    /// The cursor of the last result in the result log.
    pub fn last_cursor(&self) -> Cursor {
        self.streams.journal.last_cursor()
    }

    /// The next batches that hold a result after that cursor, with about `max_results` results
    /// unless there are no more. The first batch may begin at or before the cursor.
    pub fn results(
        &mut self,
        after: Cursor,
        max_results: usize,
    ) -> Result<Vec<ResultBatch>, Error> {
        result_log::read(&mut self.streams.journal, after, max_results)
    }

    /// About how much memory the node's events, buffers and rules take.
    pub fn memory_bytes(&self) -> usize {
        self.stages.memory_bytes()
            + self.streams.journal.usage().memory_bytes
            + self.links.children.inboxes.memory_bytes()
            + self.links.parent.serving.memory_bytes()
            + self.shared.memory_bytes()
            + self.subscribers.memory_bytes()
    }

    pub(crate) fn parts(&mut self) -> Parts<'_> {
        let Self { settings, clock, streams, subscribers, moved, .. } = self;
        let Self { links: Links { parent, children, .. }, results, shared, stages, sinks, .. } =
            self;
        let cx = FlowContext { settings, clock, streams, children, subscribers, moved };
        Parts { cx, results, parent, shared, stages, sinks }
    }

    /// Finds out for the status what the node's events would cost if all were sent.
    fn measure_events(&mut self) {
        let Self { clock, streams, intake, event_cost, .. } = self;
        let mut report = Report::default();
        intake.iter().for_each(|intake| intake.report(&mut report, streams, clock));
        event_cost.renew(report.streams, &mut streams.journal, clock.steady());
    }

    /// Commits, lets every flow, stage and sink take a step, and collects what they then wait for.
    fn round(&mut self) -> Result<(), Error> {
        self.moved = false;
        self.intake.iter_mut().for_each(|intake| intake.stage(&mut self.streams, &self.clock));
        self.intake.iter().for_each(|intake| intake.move_clock(&mut self.clock));
        self.streams.commit(&self.clock)?;

        let Parts { ref mut cx, results, parent, shared, stages, sinks } = self.parts();
        let tree = cx.children.tree.revision();
        shared.work(cx)?;
        stages.work(results, cx)?;
        let reply = |answer: fogcep_proto::SinkAnswer| parent.reply(answer.into());
        *cx.moved |= sinks.work(cx.clock, &mut cx.streams.journal, reply)?;

        cx.streams.demand = Demand::default();
        parent.serving.work(cx)?;
        stages.want(results, cx);
        shared.want(cx);
        // A child that sent bad data has lost its link, which the stages must see.
        *cx.moved |= cx.children.tree.revision() != tree;

        // The clock may already allow a watermark that was just asked for.
        self.intake.iter_mut().for_each(|intake| intake.stage(&mut self.streams, &self.clock));
        self.moved |= self.streams.journal.has_staged();
        Ok(())
    }
}

/// The node that a message is for. Other messages are for whichever node receives them.
fn addressee(message: &Down) -> Option<&str> {
    match message.body.as_ref()? {
        down::Body::Orders(orders) => Some(&orders.node),
        down::Body::Fallbacks(fallbacks) => Some(&fallbacks.node),
        down::Body::Surveys(surveys) => Some(&surveys.node),
        down::Body::SinkRequest(request) => Some(&request.node),
        down::Body::JournalQuery(query) => Some(&query.node),
        down::Body::Probe(probe) => Some(&probe.node),
        down::Body::Poll(poll) => poll.node.as_deref(),
        _ => None,
    }
}

impl Core for Node {
    fn node(&mut self) -> &mut Node {
        self
    }

    fn work(&mut self) -> Result<(), Error> {
        let _span = tracing::info_span!("node", name = %self.settings.name).entered();
        let (now, time) = (self.clock.steady(), self.clock.time());
        let positions = self.stages.iter().map(|stage| stage.position());
        if let Some(new) = self.fence.take(positions, time, &mut self.streams.journal) {
            let own = &mut self.links.parent.own;
            (own.epoch, own.position) = (new.epoch.to_wire(), new.position.to_wire());
            self.follow(&new.orders, |_| false)?;
        }
        self.links.dial(now);
        let Parts { mut cx, parent, .. } = self.parts();
        parent.follow_uplink(&mut cx);
        for _ in 0..ROUNDS {
            self.round()?;
            if !self.moved {
                break;
            }
        }
        if let Some(intake) = &mut self.intake {
            intake.write_rejects(&mut self.streams.journal, &self.clock)?;
        }
        // All that follows comes after this commit, so no message says what a crash could undo.
        self.streams.commit(&self.clock)?;
        self.streams.backlog.review(self.streams.journal.ring(), now);

        let (reaches_cloud, parent) = (self.links.reaches_cloud(), &mut self.links.parent);
        // The root's own events cross no link, but their statistics matter to the plan for others.
        let sent_bytes = if parent.own.name == CLOUD { u64::MAX } else { parent.sent_bytes };
        if self.intake.is_some()
            && let Some(samples) =
                self.surveyor.work(sent_bytes, reaches_cloud, now, &mut self.streams.journal)?
        {
            let node = self.settings.name.to_string();
            parent.reply(Samples { node, samples: samples.to_wire() }.into());
        }

        parent.ping_interval.follow_intake(self.intake.as_ref().map_or(0, Intake::accepted), now);
        if self.intake.as_ref().is_none_or(Intake::is_subscribed) {
            parent.own.orders = self.orders;
        }
        parent.own.stalled = self.streams.outputs.stalled().iter().map(Name::to_string).collect();
        if !LateLog::streams(&self.streams.journal).eq(&parent.own.late) {
            parent.own.late = LateLog::streams(&self.streams.journal).map(String::from).collect();
        }
        let leaving = self.stages.leaving(
            self.settings.memory_bytes,
            self.streams.journal.last_cursor(),
            now,
        );
        if parent.own.leaving != leaving {
            parent.own.leaving = leaving.into();
        }
        parent.own.expiring = self.streams.expiring().map(Time::micros);
        self.links.announce(&self.clock);
        self.progress.follow(self.stages.positions(), self.clock.time());
        let traffic = self.links.parent.traffic();
        if self.reporter.wants_look(&traffic, now) {
            self.measure_events();
            let news = self.reporter.consider(self.report(), &traffic, now);
            news.into_iter().for_each(|news| self.links.parent.reply(news));
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        let Self { clock, streams, .. } = self;
        let own = [
            self.moved.then(|| clock.steady()),
            self.links.parent.uplink.next_deadline(),
            self.links.parent.ping_interval.next_deadline(),
            self.reporter.next_deadline(),
            self.sinks.next_deadline(),
            self.intake.as_ref().and_then(|intake| intake.next_deadline(streams, clock)),
            streams.demand.clock.and_then(|time| clock.deadline(time)),
        ];
        earliest(own.into_iter().chain(self.stages.iter().map(|stage| stage.next_deadline())))
    }

    fn report(&self) -> Report {
        let Self { clock, streams, links, stages, .. } = self;
        let problems = [clock.problem(), self.fence.problem(clock.steady())];
        let rules = stages.iter().zip(stages.positions()).flat_map(|(stage, (name, _))| {
            let as_of = clock.time().map(|now| self.progress.as_of(&name, now).micros());
            stage.report(&self.results).map(move |rule| RuleReport { as_of, ..rule })
        });
        let mut report = Report {
            round: self.reporter.round,
            node: self.settings.name.to_string(),
            clock: clock.time().map(Time::micros),
            memory_bytes: self.memory_bytes() as u64,
            journal_bytes: streams.journal.usage().disk_bytes,
            sent_bytes: links.parent.sent_bytes,
            status_bytes: links.parent.status_bytes,
            billed_bytes: links.parent.billed_bytes,
            event_bytes: self.event_cost.event_bytes,
            links: links.children.report(clock.steady()),
            problems: problems.into_iter().flatten().collect(),
            rules: rules.collect(),
            sinks: self.sinks.report(&self.settings, stages.iter().map(|stage| stage.program())),
            ..Report::default()
        };
        self.intake.iter().for_each(|intake| intake.report(&mut report, streams, clock));
        report.problems.extend(report.sinks.iter().flat_map(|sink| sink.problems.clone()));
        report
    }
}
