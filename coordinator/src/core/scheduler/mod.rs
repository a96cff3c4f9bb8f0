//! Decides where the rules run, and gets each node its orders.
//!
//! The `planning` picks a plan, and `stages` gives each of its stages an incarnation and a start.
//! `routing` knows whether the plan or one of its fallbacks is in force. From these the `orders` of
//! every node are derived, and the `outbox` sends them until the node confirms that it follows them.
//! Orders carry the coordinator's `epoch`, by which nodes refuse a coordinator that was replaced.

mod admission;
mod epoch;
pub(super) mod loops;
mod orders;
mod outbox;
pub(crate) mod placement;
mod planning;
pub(super) mod restore;
pub(super) mod routing;
pub(super) mod stages;
mod surveys;

use fogcep_model::{Duration, Name, Time};
use fogcep_node_core::{Homes, Mirrors, Need, Node, Origin, Setting};
use fogcep_plan::CLOUD;
use fogcep_planner::{self as planner, Chooser, Explanation, Plan, Strategy};
use fogcep_proto::Member;
use fogcep_store::Error;

use self::admission::admissions;
use self::epoch::OwnEpoch;
use self::orders::OrderWriter;
use self::outbox::Outbox;
use self::placement::{Loss, Placement};
use self::planning::{Due, Planning};
use self::restore::Restore;
use self::routing::{Routing, Switch};
use self::stages::StageTable;
use super::catalog::Catalog;
use super::membership::departure::AsOf;
use super::membership::record::NodeRecord;
use super::membership::{MemberChange, Membership};

/// Keeps a plan in force for the catalog's rules on the membership's nodes.
pub struct Scheduler {
    pub(super) planning: Planning,
    pub(super) routing: Routing,
    pub(super) stages: StageTable,
    epoch: OwnEpoch,
    outbox: Outbox,
    /// Copies the results of the stages that run on other nodes.
    pub(super) mirrors: Mirrors,
    /// Knows where the keys of each rule are decided.
    pub(super) homes: Homes,
    pub(super) restore: Restore,
    prepares_fallbacks: bool,
}

impl Scheduler {
    /// Records the root as a member, and puts the first plan of this process in force.
    pub(super) fn open(
        chooser: Box<dyn Chooser>,
        prepares_fallbacks: bool,
        catalog: &Catalog,
        membership: &mut Membership,
        root: &mut Node,
    ) -> Result<Self, Error> {
        let mut stages = StageTable::load(root.journal())?;
        let (time, program) = (root.clock().time_or_steady(), catalog.program());
        let as_of = AsOf { time, program, last_incarnation: stages.last_incarnation() };
        membership.update(as_of, root);
        let restore = Restore::load(root.clock().steady(), root.journal())?;
        if restore.is_waiting() {
            stages.skip_incarnations(restore.restored_micros());
            // Events that the cloud itself took in after the backup were in no other journal.
            membership.lose_cloud_events(as_of, root.journal());
        }
        let mut scheduler = Self {
            routing: Routing::new(Plan::empty(membership.topology(), chooser.strategy())),
            planning: Planning::new(chooser),
            epoch: OwnEpoch::load(restore.restored_micros(), root)?,
            outbox: Outbox::default(),
            mirrors: Mirrors::default(),
            homes: Homes::load(root)?,
            stages,
            restore,
            prepares_fallbacks,
        };
        scheduler.replan(Duration::ZERO, catalog, membership, root)?;
        scheduler.stage_fallbacks(root);
        Ok(scheduler)
    }

    /// The plan, and the fallbacks that are ready.
    pub fn explain(&self) -> Explanation<'_> {
        Explanation::new(self.routing.plan(), self.routing.fallbacks())
    }

    /// Where the parts of `rule` run, if there is such a rule.
    pub fn placement(&self, rule: &str) -> Option<Placement> {
        Placement::new(rule, &self.routing)
    }

    /// The latest changes of the tree since the coordinator started, oldest first.
    pub fn switches(&self) -> impl ExactSizeIterator<Item = &Switch> {
        self.routing.switches()
    }

    /// What would follow from the loss of `node`, if there is such a node.
    pub(crate) fn loss(&self, node: &str, membership: &Membership) -> Option<Loss> {
        Loss::new(node, membership, &self.routing, !self.planning.awaits_renewal())
    }

    /// Whether a reachable node follows its current orders, and is admitted if it has an inlet.
    pub(super) fn is_ready(&self, record: &NodeRecord, member: &Member) -> bool {
        !record.awaits_admission() && self.outbox.is_confirmed(member)
    }

    /// The reachable nodes that are not ready.
    pub(crate) fn behind(&self, membership: &Membership, root: &Node) -> Vec<Name> {
        let behind = membership.active().filter(|(name, record)| {
            root.links().member(name).is_some_and(|member| !self.is_ready(record, member))
        });
        behind.map(|(name, _)| name.clone()).collect()
    }

    /// What is wrong with the coordinator itself, for the cloud's status.
    pub(super) fn problems(&self, root: &Node) -> impl Iterator<Item = String> {
        self.epoch.problem(root).into_iter().chain(self.mirrors.problems())
    }

    pub(super) fn as_of<'a>(&self, catalog: &'a Catalog, root: &Node) -> AsOf<'a> {
        let last_incarnation = self.stages.last_incarnation();
        AsOf { time: root.clock().time_or_steady(), program: catalog.program(), last_incarnation }
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        let all = [
            self.planning.next_deadline(),
            self.restore.next_deadline(),
            self.homes.next_deadline(),
        ];
        all.into_iter().flatten().min()
    }

    /// Does whatever has fallen due.
    pub(super) fn work(
        &mut self,
        catalog: &Catalog,
        membership: &mut Membership,
        root: &mut Node,
    ) -> Result<(), Error> {
        if let Some(due) = self.planning.poll_due(root.clock().steady()) {
            let plan = self.best_plan(catalog, membership);
            if due == Due::Renewal || planning::is_improvement(&plan, self.routing.plan()) {
                self.enact(plan, Duration::ZERO, catalog, membership, root)?;
                self.stage_fallbacks(root);
            }
        }
        if self.restore.end_if_due(root.clock().steady(), root.journal()) {
            self.stages.save(root.journal());
            self.command_cloud(catalog, membership, root)?;
        }
        self.mirrors.work(&mut self.homes, root)?;
        match self.homes.work(&self.mirrors, root)? {
            Need::Nothing => {}
            Need::Renewal => self.planning.request_renewal(root.clock().steady()),
            Need::Orders => self.issue_orders(catalog, membership, root)?,
            Need::Plan => self.replan(Duration::ZERO, catalog, membership, root)?,
        }
        Ok(())
    }

    /// Reacts to nodes that have joined, moved, left or confirmed their orders.
    pub(super) fn follow_members(
        &mut self,
        change: MemberChange,
        catalog: &Catalog,
        membership: &mut Membership,
        root: &mut Node,
    ) -> Result<(), Error> {
        match change {
            MemberChange::Origins => return self.replan(Duration::ZERO, catalog, membership, root),
            MemberChange::Routes => self.planning.request_renewal(root.clock().steady()),
            MemberChange::None => {}
        }
        if self.routing.follow(root) {
            self.command_cloud(catalog, membership, root)?;
        }
        let plan = self.routing.plan();
        if !admissions(plan, &self.stages, &self.outbox, membership, root).is_empty() {
            return self.issue_orders(catalog, membership, root);
        }
        self.outbox.send(&self.epoch.renew(root), root);
        Ok(())
    }

    /// Plans for the rules and the tree as they are now. New stages begin `since` earlier.
    pub(super) fn replan(
        &mut self,
        since: Duration,
        catalog: &Catalog,
        membership: &mut Membership,
        root: &mut Node,
    ) -> Result<(), Error> {
        self.planning.update_surveys(catalog, membership, root);
        let origin = |(node, record): (&Name, &NodeRecord)| Origin {
            node: node.clone(),
            disk: record.disk,
            takes: record.takes.clone(),
            events_clock: record.events_clock,
        };
        let setting = Setting {
            program: catalog.program(),
            origins: membership.active().map(origin).collect(),
            running: self.stages.rules(),
            is_allowed: self.planning.strategy() == Strategy::Auto,
        };
        self.homes.review(&setting, root)?;
        let plan = self.best_plan(catalog, membership);
        self.enact(plan, since, catalog, membership, root)
    }

    fn best_plan(&mut self, catalog: &Catalog, membership: &Membership) -> Plan {
        let topology = membership.topology();
        let homes = planner::Homes {
            labels: self.stages.label_homes(&topology),
            keys: self.homes.layout(),
        };
        self.planning.plan(catalog.program(), topology, &homes, self.routing.plan())
    }

    fn enact(
        &mut self,
        plan: Plan,
        since: Duration,
        catalog: &Catalog,
        membership: &mut Membership,
        root: &mut Node,
    ) -> Result<(), Error> {
        let mut starts = stages::starts(&plan, since, catalog.program(), membership, root);
        if self.restore.is_waiting() {
            self.stages.start_homes_with_their_rules(&plan, &mut starts);
        }
        self.stages.update(&plan, &starts, root.journal());
        membership.mark_homes(plan.stages.iter().map(|placed| &placed.stage.home), root.journal());
        self.routing.set_plan(plan);
        self.planning.request_renewal(root.clock().steady());
        self.issue_orders(catalog, membership, root)
    }

    /// Completes a renewal, by sending the nodes the flows that they would run after a failure.
    fn stage_fallbacks(&mut self, root: &mut Node) {
        self.planning.mark_renewed();
        if self.prepares_fallbacks {
            self.outbox.set_fallbacks(self.routing.prepare_fallbacks());
            self.outbox.send(&self.epoch.renew(root), root);
        }
    }

    /// Derives every node's orders, has the root follow its own, and sends the others.
    pub(super) fn issue_orders(
        &mut self,
        catalog: &Catalog,
        membership: &mut Membership,
        root: &mut Node,
    ) -> Result<(), Error> {
        self.epoch.has_rules = catalog.version() > 0;
        // An origin is admitted once its readers have their orders, and that changes its own orders.
        loop {
            self.command_cloud(catalog, membership, root)?;
            let writer = OrderWriter {
                catalog,
                membership,
                stages: &self.stages,
                homes: &self.homes,
                settings: root.settings(),
            };
            for (node, orders) in writer.for_fog_nodes(self.routing.plan()) {
                self.outbox.set_orders(node, &orders);
            }
            let admitted =
                admissions(self.routing.plan(), &self.stages, &self.outbox, membership, root);
            if admitted.is_empty() {
                self.outbox.send(&self.epoch.renew(root), root);
                return Ok(());
            }
            membership.admit(admitted, root.journal());
        }
    }

    fn command_cloud(
        &mut self,
        catalog: &Catalog,
        membership: &Membership,
        root: &mut Node,
    ) -> Result<(), Error> {
        let plan = self.routing.plan();
        root.links_mut().expect(&plan.routes(self.routing.fallback()));
        let writer = OrderWriter {
            catalog,
            membership,
            stages: &self.stages,
            homes: &self.homes,
            settings: root.settings(),
        };
        let mut orders = writer.for_cloud(&self.routing);
        orders.stages.iter_mut().for_each(|stage| stage.paused |= self.restore.is_waiting());
        self.outbox.set_orders(&CLOUD.into(), &orders);
        self.mirrors.follow(self.stages.elsewhere(membership, plan), root)?;
        root.follow(&orders, |stage| self.mirrors.runs(stage))?;
        self.homes.follow(root)
    }
}
