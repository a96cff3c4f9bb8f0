//! Follows the nodes as they join, move and leave.

use fogcep_model::Duration;

use super::roster::{Moment, News};
use super::{Coordinator, Error, Switch};

/// How many switches are remembered.
const KEPT_SWITCHES: usize = 1000;

impl Coordinator {
    pub(super) fn have_members_changed(&self) -> bool {
        self.members_seen != self.node.members_revision()
    }

    pub(super) fn follow_members(&mut self) -> Result<(), Error> {
        self.members_seen = self.node.members_revision();
        match self.update_roster() {
            News::Origins => return self.replan(Duration::ZERO),
            News::Routes => self.agenda.call_for_renewal(self.steady()),
            News::None => {}
        }
        if let Some(switch) = self.routing.follow(&self.node) {
            let moved = switch.moved.join(", ");
            tracing::info!(moved, fallback = switch.fallback, "the tree changed");
            self.switches.drain(..self.switches.len().saturating_sub(KEPT_SWITCHES - 1));
            self.switches.push_back(switch);
            self.command_cloud()?;
        }
        if self.admissions().next().is_some() {
            return self.issue_orders();
        }
        self.dispatch.send(&mut self.node);
        Ok(())
    }

    fn update_roster(&mut self) -> News {
        let (time, last_incarnation) = (self.time(), self.register.last_incarnation);
        let moment = Moment { time, program: &self.rulebook.program, last_incarnation };
        let news = self.node.members().map(|member| self.roster.update(member, moment)).max();
        if news > Some(News::None) {
            self.roster.save(self.node.journal());
        }
        news.unwrap_or(News::None)
    }

    /// The latest changes of the tree since it started, and how each was met.
    pub fn switches(&self) -> impl Iterator<Item = &Switch> {
        self.switches.iter()
    }
}
