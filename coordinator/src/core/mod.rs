//! The coordinator without IO: a node, and the catalog that tells all nodes what to do.
//!
//! The catalog lives in notes of the node's own journal, so a change of it is committed together
//! with what the cloud's stages make of it. Plans and orders follow from it, and are never stored.
//!
//! A rule comes in by `commands` and is checked and kept in the `rulebook`. `planning` places it on
//! the `roster`'s tree and enters its stages in the `register`. `orders` works out what each node
//! is to run, and `dispatch` gets that there.

mod admission;
mod alarms;
mod catalog;
mod change;
mod commands;
mod difference;
mod dispatch;
mod members;
mod orders;
mod origins;
mod placement;
mod planning;
mod register;
mod restoration;
mod results;
mod roster;
mod routing;
mod rulebook;
mod status;
mod surveys;

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::Time;
use fogcep_model::rules::Program;
use fogcep_node_core::{self as node, Core, Node, Now, ResultBatch};
use fogcep_plan::CLOUD;
use fogcep_planner::{Explanation, Plan, Strategy};
use fogcep_proto::Report;
use fogcep_store::{Disk, Error, Index};

pub(crate) use self::alarms::Alarms;
use self::alarms::OpenAlarms;
pub(crate) use self::catalog::{Catalog, Checked, Statement};
pub use self::change::{Change, TableFile};
pub use self::commands::{Applied, Refused};
pub use self::difference::Difference;
use self::dispatch::Dispatch;
pub(crate) use self::placement::Loss;
pub use self::placement::{Placement, Share};
use self::planning::Agenda;
use self::register::Register;
pub(crate) use self::restoration::Restoration;
use self::results::Results;
use self::roster::Roster;
use self::routing::Routing;
pub use self::routing::Switch;
use self::rulebook::Rulebook;
pub use self::rulebook::Version;
pub use self::status::nodes::{NodeState, NodeStatus};
pub(crate) use self::status::overview::Overview;
pub use self::status::rejects::Rejected;
pub use self::status::rules::{RuleState, RuleStatus};
pub use self::status::sinks::{Failed, SetAside, SinkState, SinkStatus};
use self::surveys::Surveys;

/// How a [`Coordinator`] is set up.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Those of its own node, which is called `cloud` and has no uplinks.
    pub node: node::Settings,
    /// How much the planner leaves to the cloud.
    pub strategy: Strategy,
    /// Whether plans for likely changes are made and staged beforehand.
    pub fallbacks: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let mut node = node::Settings::new(CLOUD);
        // Its journal holds the results, which only lack of room removes.
        node.journal.age = None;
        Self { node, strategy: Strategy::Auto, fallbacks: true }
    }
}

/// The root of a fleet. It is driven as a [`Node`] is, through [`Core`].
pub struct Coordinator {
    node: Node,
    strategy: Strategy,
    prepares_fallbacks: bool,
    rulebook: Rulebook,
    roster: Roster,
    register: Register,
    routing: Routing,
    /// Grows whenever the plan in force may have changed.
    plan_revision: u64,
    surveys: Surveys,
    dispatch: Dispatch,
    results: Results,
    alarms: OpenAlarms,
    restoration: Restoration,
    /// The revision of the members that the roster has seen.
    members_seen: u64,
    agenda: Agenda,
    switches: VecDeque<Switch>,
    /// What each node last said of itself, and the last poll.
    reports: BTreeMap<String, Report>,
    round: u64,
}

impl Coordinator {
    /// Recovers the coordinator on `disk`, or starts a new one there.
    pub fn open(
        settings: Settings,
        disk: Box<dyn Disk>,
        index: Box<dyn Index>,
        seed: u64,
        now: Now,
    ) -> Result<Self, Error> {
        let own = node::Settings { name: CLOUD.into(), uplinks: Vec::new(), ..settings.node };
        let mut node = Node::open(own, disk, seed, now)?;
        let (rulebook, register) =
            (Rulebook::load(node.journal())?, Register::load(node.journal())?);
        let mut roster = Roster::load(node.journal())?;
        let moment = roster::Moment {
            time: now.wall,
            program: &rulebook.program,
            last_incarnation: register.last_incarnation,
        };
        node.members().for_each(|own| _ = roster.update(own, moment));
        roster.save(node.journal());
        let restoration = Restoration::load(node.journal())?;
        let mut coordinator = Self {
            strategy: settings.strategy,
            prepares_fallbacks: settings.fallbacks,
            routing: Routing::new(Plan::empty(roster.topology(), settings.strategy)),
            dispatch: Dispatch::new(restoration.epoch),
            restoration,
            results: Results::open(index, &node)?,
            alarms: OpenAlarms::default(),
            members_seen: node.members_revision(),
            plan_revision: 0,
            surveys: Surveys::default(),
            agenda: Agenda::default(),
            switches: VecDeque::new(),
            reports: BTreeMap::new(),
            round: 0,
            node,
            rulebook,
            roster,
            register,
        };
        coordinator.begin_restoration();
        coordinator.renew()?;
        Ok(coordinator)
    }

    fn steady(&self) -> Time {
        self.node.time().0
    }

    /// The time of day, if it trusts its clock.
    fn time(&self) -> Time {
        let (steady, time_of_day) = self.node.time();
        time_of_day.unwrap_or(steady)
    }

    /// The next stored results after that cursor, of one rule or of all: about `max_results`, or
    /// fewer; none only if there are no more. The first emission may begin at or before the cursor.
    pub fn results(
        &mut self,
        after: u64,
        rule: Option<&str>,
        max_results: usize,
    ) -> Result<Vec<ResultBatch>, Error> {
        match rule {
            Some(rule) => self.results.of_rule(&mut self.node, rule, after, max_results),
            None => self.node.emissions(after, max_results),
        }
    }

    /// The current streams, tables and rules.
    pub fn program(&self) -> &Program {
        &self.rulebook.program
    }

    /// The plan, and the fallbacks that are ready.
    pub fn explain(&self) -> Explanation<'_> {
        Explanation::new(&self.routing.plan, &self.routing.fallbacks)
    }
}

impl AsRef<Node> for Coordinator {
    fn as_ref(&self) -> &Node {
        &self.node
    }
}

impl Core for Coordinator {
    fn node(&mut self) -> &mut Node {
        &mut self.node
    }

    fn work(&mut self) -> Result<(), Error> {
        // Before any stage moves on, so that none passes an origin that has just joined.
        if self.have_members_changed() {
            self.follow_members()?;
        }
        self.plan_if_due()?;
        self.end_restoration_if_due()?;
        self.node.work()?;
        self.take_samples();
        self.take_reports();
        if self.results.is_behind(&self.node) {
            self.results.index_step(&mut self.node)?;
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        let is_busy = self.have_members_changed() || self.results.is_behind(&self.node);
        let deadlines = [
            self.node.next_deadline(),
            self.agenda.next_deadline(),
            self.restoration.held_until,
            is_busy.then(|| self.steady()),
        ];
        deadlines.into_iter().flatten().min()
    }
}
