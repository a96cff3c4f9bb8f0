//! Wires the coordinator's parts together, and orders their work.

use fogcep_model::columns::Cursor;
use fogcep_model::{Duration, Name, Time};
use fogcep_node_core::{self as node, Core, Node, Now, ResultBatch};
use fogcep_plan::CLOUD;
use fogcep_planner::{Chooser, Strategy};
use fogcep_proto::{JournalPage, Report, SinkAnswer, up};
use fogcep_store::{Disk, Error, Index};

use super::catalog::Catalog;
use super::catalog::change::{Applied, Change};
use super::catalog::draft::Draft;
use super::membership::{Fleet, Membership};
use super::refusal::Refused;
use super::requests::Requests;
use super::results::ResultViews;
use super::results::alarms::Alarms;
use super::scheduler::Scheduler;
use super::status::nodes::NodeStatus;
use super::status::rules::RuleStatus;

/// How a [`Coordinator`] is set up.
#[derive(Debug)]
pub struct Settings {
    /// The settings of the root node, which is called `cloud` and has no uplinks.
    pub node: node::Settings,
    /// Makes the planner's decisions. It is usually a [`Strategy`].
    pub chooser: Box<dyn Chooser>,
    /// Whether plans for likely failures are made and staged beforehand.
    pub fallbacks: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let mut node = node::Settings::new(CLOUD);
        // The root's journal holds the results, which are dropped only for lack of room.
        node.journal.age = None;
        Self { node, chooser: Box::new(Strategy::Auto), fallbacks: true }
    }
}

/// The root of a fleet. It is driven through [`Core`], as a [`Node`] is.
///
/// An accepted command is on disk, whole, after the next `work`.
pub struct Coordinator {
    pub(crate) root: Node,
    pub(crate) catalog: Catalog,
    pub(crate) membership: Membership,
    pub(crate) scheduler: Scheduler,
    pub(crate) results: ResultViews,
    pub(crate) queries: Requests<JournalPage>,
    pub(crate) sink_requests: Requests<SinkAnswer>,
}

impl Coordinator {
    /// Recovers the coordinator on `disk`, or starts a new one there.
    pub fn open(
        Settings { node, chooser, fallbacks }: Settings,
        disk: Box<dyn Disk>,
        index: Box<dyn Index>,
        seed: u64,
        now: Now,
    ) -> Result<Self, Error> {
        let node = node::Settings { name: CLOUD.into(), uplinks: Vec::new(), ..node };
        let mut root = Node::open(node, disk, seed, now)?;
        let catalog = Catalog::load(root.journal())?;
        let mut membership = Membership::load(root.journal())?;
        let results = ResultViews::open(index, &root)?;
        let scheduler = Scheduler::open(chooser, fallbacks, &catalog, &mut membership, &mut root)?;
        let (queries, sink_requests) = Default::default();
        Ok(Self { root, catalog, membership, scheduler, results, queries, sink_requests })
    }

    /// The streams, tables and rules.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The scheduler, which knows the plan and the switches between plans.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// The next `limit` stored results after the cursor `after`, of one rule or of all. Whole batches
    /// are given, so there may be more at either end. There are fewer only at the end of the log.
    pub fn results(
        &mut self,
        after: Cursor,
        rule: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ResultBatch>, Error> {
        let cursors = after.next()..=self.root.last_cursor();
        Ok(self.results.read(&mut self.root, cursors, rule, limit as u64)?.0)
    }

    /// The cursor, in the result log of `node`, of the last result that was copied from there.
    pub fn copied_from(&self, node: &str) -> Cursor {
        self.scheduler.mirrors.copied(node)
    }

    /// Reads a few more results for their alarms, and tells whether all have been read.
    pub(crate) fn follow_alarms(&mut self) -> Result<bool, Error> {
        self.results.follow_alarms(self.catalog.program(), &self.scheduler.stages, &mut self.root)
    }

    pub(crate) fn open_alarms(&mut self, limit: usize) -> Alarms {
        self.results.alarms.list(limit, self.catalog.program(), &self.scheduler.stages)
    }

    /// Asks every reachable node for a report. Wait for the answers, or for a second, before
    /// reading the status or applying rules under `--clock events`.
    pub fn poll_fleet(&mut self) {
        self.membership.reports.poll(&mut self.root);
    }

    /// Has the nodes keep their reports up to date, at little cost to their links. Call it before each
    /// reading. Returns whether any node was polled, as all are if the reports must be fresh.
    pub fn watch_fleet(&mut self, is_fresh: bool) -> bool {
        self.membership.reports.watch(is_fresh, &mut self.root)
    }

    /// The status of every node, in the order of their names.
    pub fn nodes(&self) -> Vec<NodeStatus> {
        NodeStatus::all(&self.fleet(), &self.scheduler)
    }

    /// The status of every rule, each after the rules that it reads.
    pub fn rules(&self) -> Vec<RuleStatus> {
        let now = self.root.clock().time_or_steady();
        RuleStatus::all(&self.catalog, &self.fleet(), &self.scheduler, now)
    }

    pub(crate) fn fleet(&self) -> Fleet<'_> {
        self.membership.observe(&self.root, self.report())
    }

    /// Adds or changes streams, tables and rules as one version.
    pub fn apply(&mut self, change: &Change) -> Result<Applied, Refused> {
        let draft = self.catalog.draft_change(change)?;
        if change.dry_run {
            draft.check_sends(self.catalog.program(), self.root.settings())?;
            let Draft { difference, skipped, .. } = draft;
            return Ok(Applied { version: self.catalog.version(), difference, skipped });
        }
        self.adopt(draft, "apply".into(), change.since.unwrap_or_default())
    }

    /// Removes rules, streams or tables that nothing else needs.
    pub fn remove(&mut self, names: &[Name]) -> Result<Applied, Refused> {
        self.adopt(self.catalog.draft_removal(names)?, "remove".into(), Duration::ZERO)
    }

    /// Makes a new version that equals an earlier one; by default, the one before the current.
    pub fn rollback(&mut self, version: Option<u64>) -> Result<Applied, Refused> {
        let number = version.unwrap_or(self.catalog.version().saturating_sub(1));
        let draft = self.catalog.draft_rollback(number, self.root.journal())?;
        self.adopt(draft, format!("rollback to {number}"), Duration::ZERO)
    }

    fn adopt(&mut self, draft: Draft, cause: String, since: Duration) -> Result<Applied, Refused> {
        let Self { root, catalog, membership, scheduler, .. } = self;
        draft.check_sends(catalog.program(), root.settings())?;
        let applied = catalog.adopt(draft, cause, root.clock().time_or_steady(), root.journal());
        scheduler.replan(since, catalog, membership, root)?;
        Ok(applied)
    }

    /// Stops a rule where it is. Rules that read it wait.
    pub fn pause(&mut self, rule: &str) -> Result<(), Refused> {
        self.catalog.set_paused(rule, true, self.root.journal())?;
        self.issue_orders()
    }

    /// Lets a paused rule go on where it stopped, so it misses nothing that the journals still hold.
    pub fn resume(&mut self, rule: &str) -> Result<(), Refused> {
        self.catalog.set_paused(rule, false, self.root.journal())?;
        self.issue_orders()
    }

    /// Stops waiting for a node, for good. Its events that stages have not read become a gap. If
    /// the node starts again, it joins as a new origin.
    pub fn retire(&mut self, node: &str) -> Result<(), Refused> {
        let Self { root, catalog, membership, scheduler, .. } = self;
        membership.retire(node, scheduler.as_of(catalog, root), root.journal())?;
        Ok(scheduler.replan(Duration::ZERO, catalog, membership, root)?)
    }

    /// Tells a node to prefer another parent, given by its name or by its URL.
    pub fn move_node(&mut self, node: &str, to: &str) -> Result<(), Refused> {
        self.membership.move_node(node, to, self.root.journal())?;
        self.issue_orders()
    }

    fn issue_orders(&mut self) -> Result<(), Refused> {
        Ok(self.scheduler.issue_orders(&self.catalog, &mut self.membership, &mut self.root)?)
    }
}

impl AsRef<Node> for Coordinator {
    fn as_ref(&self) -> &Node {
        &self.root
    }
}

impl Core for Coordinator {
    fn node(&mut self) -> &mut Node {
        &mut self.root
    }

    fn work(&mut self) -> Result<(), Error> {
        let Self { root, catalog, membership, scheduler, results, queries, sink_requests } = self;
        // Members come first, so that no stage moves past an origin that has just joined.
        if membership.is_behind(root) {
            let change = membership.update(scheduler.as_of(catalog, root), root);
            scheduler.follow_members(change, catalog, membership, root)?;
        }
        scheduler.work(catalog, membership, root)?;
        root.work()?;
        scheduler.homes.follow_root(root);
        let mut samples = Vec::new();
        while let Some(reply) = root.links_mut().poll_received() {
            match reply {
                up::Body::Report(report) => membership.handle_report(report),
                up::Body::ReportChange(change) => membership.reports.handle_change(&change),
                up::Body::Samples(own) => samples.push(own),
                up::Body::JournalPage(page) => {
                    queries.handle_reply(page.request, page.node.clone(), page)
                }
                up::Body::SinkAnswer(it) => {
                    sink_requests.handle_reply(it.ticket, it.node.clone(), it)
                }
                _ => {}
            }
        }
        scheduler.planning.handle_samples(samples, membership, root);
        results.work(root)
    }

    fn report(&self) -> Report {
        let mut report = self.root.report();
        report.problems.extend(self.scheduler.problems(&self.root));
        report
    }

    fn next_deadline(&self) -> Option<Time> {
        let is_busy = self.membership.is_behind(&self.root)
            || self.results.is_behind(&self.root)
            || self.scheduler.mirrors.is_busy();
        let at_once = is_busy.then(|| self.root.clock().steady());
        let deadlines = [self.root.next_deadline(), self.scheduler.next_deadline(), at_once];
        deadlines.into_iter().flatten().min()
    }
}
